#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/process.h"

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
  EXPECT_FALSE(result.status.has_value());
  EXPECT_EQ(result.output, "done\n");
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
