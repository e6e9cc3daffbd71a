#include "compiler/codegen/cache.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"

namespace rewarp::codegen {
namespace {

/// Uses a compiler that copies its input.
class Cache : public testing::Test {
 protected:
  Cache() {
    useCompiler("cat");
    set("REWARP_CACHE_DIR", folder_);
  }
  ~Cache() override {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const char* name, const std::string& value) {
    saved_.emplace(name, environment(name));
    setenv(name, value.c_str(), 1);
  }
  void useCompiler(const std::string& script) {
    writeFileAtomically(root_.path() + "/compiler", "#!/bin/sh\n" + script + "\n", 0755);
    set("REWARP_CLANG", root_.path() + "/compiler");
  }
  std::string failureOfCompiling() {
    try {
      return "compiled " + compileAndStore(job_);
    } catch (const Error& error) {
      return error.what();
    }
  }

  TemporaryFolder root_;
  std::string folder_ = root_.path() + "/deep/cache";
  std::map<std::string, std::optional<std::string>> saved_;
  Job job_{"scale", "text", {"-O2"}};
};

TEST_F(Cache, IsKeyedByTextAndFlagsAndPrivate) {
  EXPECT_FALSE(lookUp(job_));
  EXPECT_EQ(compileAndStore(job_), "text");
  EXPECT_EQ(lookUp({"other name", "text", {"-O2"}}), "text");
  EXPECT_FALSE(lookUp({"scale", "text", {"-O3"}}));
  EXPECT_FALSE(lookUp({"scale", "texts", {"-O2"}}));
  struct stat info{};
  ASSERT_EQ(stat(folder_.c_str(), &info), 0);
  EXPECT_EQ(info.st_mode & 0777, 0700U);
}

TEST_F(Cache, AnotherCompilerRebuildsButNoneUsesWhatIsThere) {
  compileAndStore(job_);
  useCompiler("printf new");
  EXPECT_EQ(lookUpOrCompile(job_), "new");
  set("REWARP_CLANG", "/missing/clang");
  EXPECT_EQ(lookUp(job_), "new");
  EXPECT_EQ(failureOfCompiling(), "REWARP_CLANG=/missing/clang is not a clang of version 19 or later");
}

TEST_F(Cache, AFilledFolderServesAsABundle) {
  compileAndStore(job_);
  set("REWARP_BUNDLE", folder_);
  set("REWARP_CACHE_DIR", root_.path() + "/other");
  useCompiler("exit 1");
  EXPECT_EQ(lookUpOrCompile(job_), "text");
}

TEST_F(Cache, RebuildsADamagedEntry) {
  compileAndStore(job_);
  const std::string path = folder_ + "/" + listFolder(folder_).at(0).name;
  const std::string good = readFile(path);
  for (const std::string& bad : {std::string(), good.substr(0, 40), good.substr(0, good.size() - 1) + "!"}) {
    writeFileAtomically(path, bad);
    EXPECT_FALSE(lookUp(job_));
    EXPECT_EQ(lookUpOrCompile(job_), "text");
    EXPECT_EQ(readFile(path), good);
  }
}

TEST_F(Cache, WorksWithoutAFolderAndIgnoresOneThatOthersCanWrite) {
  compileAndStore(job_);
  chmod(folder_.c_str(), 0777);
  EXPECT_FALSE(lookUp(job_));
  set("REWARP_CACHE_DIR", root_.path() + "/compiler/cache");
  EXPECT_EQ(lookUpOrCompile(job_), "text");
}

TEST_F(Cache, StaysUnderItsLimitAndRemovesOnlyItsOwnFiles) {
  set("REWARP_CACHE_SIZE", "4K");
  createPrivateFolder(folder_);
  writeFileAtomically(folder_ + "/notes.kernel", std::string(9000, 'n'));
  for (char letter = 'a'; letter <= 'h'; ++letter) compileAndStore({"", std::string(1000, letter)});
  EXPECT_EQ(cacheUsage().entries, 3U);
  trimCache(0);
  EXPECT_EQ(listFolder(folder_).size(), 1U);
}

TEST_F(Cache, ReadersNeverSeeAPartOfAnEntry) {
  job_.text = std::string(1 << 20, 'x');
  compileAndStore(job_);
  const std::jthread writer([&] {
    for (int i = 0; i < 5; ++i) compileAndStore(job_);
  });
  for (int i = 0; i < 50; ++i) EXPECT_TRUE(lookUp(job_) == job_.text);
}

TEST_F(Cache, LearnsOfTheCompilersFailureWhenTheHostIgnoresChildren) {
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(failureOfCompiling(), "compiled text");
  useCompiler("echo part; echo 'note\n<stdin>:1: error: bad type' >&2; exit 1");
  EXPECT_TRUE(failureOfCompiling().ends_with("could not compile kernel scale: <stdin>:1: error: bad type"));
  std::signal(SIGCHLD, previous);
}

}  // namespace
}  // namespace rewarp::codegen
