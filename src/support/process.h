#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rewarp {

struct ProcessResult {
  /// The exit status, or 128 plus the signal. Absent if the system does not tell it.
  std::optional<int> status;
  std::string output;
  std::string errors;
};

struct ProcessOptions {
  std::string_view input;
  /// NAME=VALUE entries that replace the caller's environment.
  std::optional<std::vector<std::string>> environment;
};

/// Runs `command`, whose first word is a path, to its end. On Linux it needs no disk. The host's signals, children and
/// standard streams neither disturb it nor show it. Throws OperatingSystem if the program cannot be started.
ProcessResult runProcess(const std::vector<std::string>& command, const ProcessOptions& options = {});

/// For a tool that must neither be redirected to our libraries nor follow the user's settings.
std::vector<std::string> plainEnvironment();

/// The executable that a shell would run for `name`.
std::optional<std::string> findProgram(const std::string& name);

}  // namespace rewarp
