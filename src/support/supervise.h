#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rewarp {

class InputReplay;

struct Supervision {
  std::map<std::string, std::string> variables;  ///< On top of this process's environment.
  /// The child gets our streams and terminal, and signals sent to us. Otherwise it gets only `input`, its output is
  /// kept, and whatever it started ends with it.
  bool standIn = false;
  double seconds = 0;  ///< Its time limit. Zero for none.
  InputReplay* input = nullptr;
};

struct Outcome {
  int status = 0;  ///< Zero if a signal ended it.
  int signal = 0;
  bool timedOut = false;
  double seconds = 0;
  uint64_t peakBytes = 0;
  std::string output, errors;
  uint32_t process = 0;  ///< The number that it had.

  bool good() const { return status == 0 && signal == 0 && !timedOut; }
  /// Such as "exited with status 3".
  std::string describe() const;
};

/// Runs `command`, looked for as a shell would, to its end. Unlike runProcess it takes over signals meanwhile, so it is
/// for Rewarp's own programs while they have one thread. Throws FileNotFound or OperatingSystem if it cannot start.
Outcome supervise(const std::vector<std::string>& command, const Supervision& supervision);

}  // namespace rewarp
