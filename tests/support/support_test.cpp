#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/log.h"
#include "support/process.h"
#include "support/stack.h"

namespace rewarp {

TEST(Process, PassesInputAndSeparatesStreams) {
  const auto result = runProcess({"/bin/sh", "-c", "cat; echo bad >&2; exit 3"}, {.input = "text"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.output, "text");
  EXPECT_EQ(result.errors, "bad\n");
}

TEST(Process, WaitsForOutputWhenTheHostIgnoresChildren) {
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  const auto result = runProcess({"/bin/sh", "-c", "sleep 0.05; echo done"});
  std::signal(SIGCHLD, previous);
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.output, "done\n");
}

TEST(Process, PassesMoreThanAPipeHolds) {
  const std::string text(3 << 20, 'x');
  EXPECT_EQ(runProcess({"/bin/cat"}, {.input = text}).output, text);
  EXPECT_EQ(runProcess({"/bin/true"}, {.input = text}).status, 0);
}

TEST(Process, TellsASignalAndAMissingProgram) {
  EXPECT_EQ(runProcess({"/bin/sh", "-c", "kill -INT $$"}).status, 128 + SIGINT);
  EXPECT_THROW(runProcess({"/none"}), Error);
}

TEST(Process, GetsNoneOfTheHostsFiles) {
  const int held = fcntl(STDERR_FILENO, F_DUPFD, 50);
  EXPECT_EQ(runProcess({"/bin/sh", "-c", format("test -e /proc/$$/fd/{0} -o -e /proc/$PPID/fd/{0}", held)}).status, 1);
  close(held);
}

TEST(Process, EndsWithItsHost) {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/fifo";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const pid_t host = fork();
  if (host == 0) _exit(*runProcess({"/bin/sh", "-c", "sleep 1000 >$0; true", path}).status);
  const int fifo = open(path.c_str(), O_RDONLY);
  kill(host, SIGKILL);
  waitpid(host, nullptr, 0);
  char byte = 0;
  EXPECT_EQ(read(fifo, &byte, 1), 0);
  close(fifo);
}

TEST(Stack, HoldsDeepRecursionAndPassesErrorsOn) {
  const std::function<int(int)> depth = [&](int left) { return left == 0 ? 0 : 1 + depth(left - 1); };
  EXPECT_EQ(onOwnStack([&] { return depth(200000); }), 200000);
  EXPECT_THROW(runOnOwnStack([] { fail(Status::InvalidPtx, "bad"); }), Error);
}

TEST(LogDeathTest, AClosedPipeRaisesNoSignal) {
  const auto warnNobody = [] {
    int ends[2];
    if (pipe(ends) != 0 || close(ends[0]) != 0 || dup2(ends[1], STDERR_FILENO) < 0) _exit(1);
    warn("lost");
    _exit(0);
  };
  EXPECT_EXIT(warnNobody(), testing::ExitedWithCode(0), "");
}

TEST(File, RoundTripsAndNamesAMissingPath) {
  const TemporaryFolder folder;
  writeFileAtomically(folder.path() + "/a", "one");
  EXPECT_EQ(readFile(folder.path() + "/a"), "one");
  try {
    readFile(folder.path() + "/b");
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), Status::FileNotFound);
    EXPECT_NE(std::string(error.what()).find(folder.path() + "/b"), std::string::npos);
  }
}

TEST(Environment, ReadsSizes) {
  setenv("REWARP_TEST_SIZE", "3m", 1);
  EXPECT_EQ(environmentNumber("REWARP_TEST_SIZE"), 3U << 20);
  setenv("REWARP_TEST_SIZE", "lots", 1);
  EXPECT_FALSE(environmentNumber("REWARP_TEST_SIZE").has_value());
}

}  // namespace rewarp
