#pragma once

#include <string>
#include <vector>

#include "support/threads.h"

// For use inside `support` only.
namespace rewarp {

/// A pipe that stays ours: a child that the host forks does not hold it open, and it takes no standard stream's number.
class Pipe {
 public:
  /// Throws OperatingSystem.
  Pipe();
  ~Pipe();
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  /// Negative once closed.
  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }
  void closeReader() { closeEnd(ends_[0]); }
  void closeWriter() { closeEnd(ends_[1]); }

 private:
  static void closeEnd(int& end);

  int ends_[2] = {-1, -1};
};

/// A running program that the host cannot notice. It gets no signal of the host's or of its terminal, holds none of its
/// files, sends it no SIGCHLD and is not seen by its `wait`. It may run for any time, whatever becomes of the thread
/// that started it, and ends with the host at the latest.
class Child {
 public:
  /// The first word is a path. Throws OperatingSystem.
  Child(std::vector<std::string> command, std::vector<std::string> environment);
  /// Closes the pipes, and waits for the program to take the hint.
  ~Child();

  /// The exit status, or 128 plus the signal. Throws OperatingSystem if the program could not be started.
  int wait();

  Pipe input, output, errors;

 private:
  void supervise();
  void closeProgramsEnds();

  const std::vector<std::string> command_, environment_;
  int status_ = 0, startError_ = 0;
  Thread supervisor_;
};

}  // namespace rewarp
