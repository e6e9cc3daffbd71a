#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

namespace rewarp {

/// This process's standard input, for several children that must each get all of it. It is read only as fast as a
/// child takes it, so an input that stays open, or never ends, holds nobody up. A terminal counts as empty.
class InputReplay : public std::enable_shared_from_this<InputReplay> {
 public:
  /// Writes it from its start to the writing end of a pipe, on a thread of its own, and then closes that.
  void feed(int descriptor);

 private:
  /// Empty at the end.
  std::string piece(size_t index);

  std::mutex reading_;  ///< Held while waiting for input, so it must not guard the pieces.
  std::mutex keeping_;
  std::deque<std::string> pieces_;
};

/// Waits for some of the standard input. Empty at its end, or if it is a terminal.
std::string readSomeInput();

}  // namespace rewarp
