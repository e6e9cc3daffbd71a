#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/windows/system.h"

// What the ways of starting a program have in common.
namespace rewarp::windows {

/// A file for a child's input or output, which stays in memory if it can and goes with its last handle.
Descriptor createScratchFile();
std::string contentOf(const Descriptor& file);

struct Start {
  std::optional<std::vector<std::string>> environment;  ///< NAME=VALUE entries that replace ours.
  /// Its input, output and errors, and all that it inherits. If empty, it gets everything of ours, the console too.
  std::vector<HANDLE> streams;
};

/// A process that has not run yet. One that never does is ended with this.
class Child {
 public:
  /// The first word is looked for as a shell would. Throws FileNotFound or OperatingSystem.
  Child(const std::vector<std::string>& command, const Start& start);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  HANDLE process() const { return handles_.hProcess; }
  HANDLE thread() const { return handles_.hThread; }
  /// Lets it run, and gives its exit code if it ends in time.
  std::optional<DWORD> run(DWORD milliseconds = INFINITE);

 private:
  PROCESS_INFORMATION handles_{};
  bool started_ = false;
};

}  // namespace rewarp::windows
