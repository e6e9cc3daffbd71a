#pragma once

#include <cstdint>
#include <string>

#include "api/boundary.h"

/// Calls in the raw log of support/trace.h. Values go in as they are; `rewarp trace` gives them their names.
namespace rewarp::api {

/// Records one call, on the stack of the thread that makes it.
///
/// A call is normally written as it begins, so that a crash inside it leaves a mark. Two kinds are held back until they
/// return. A query that the thread has already made since its last other call is only counted, if it gives the same
/// answer: that is all that a polling loop leaves. And once the log is full, a call is written only if its function has
/// not given that status since.
class CallTrace {
 public:
  explicit CallTrace(const Call& call) noexcept;
  CallTrace(const CallTrace&) = delete;
  CallTrace& operator=(const CallTrace&) = delete;

  /// Must be called once. `code` is the library's own, with zero for success.
  void finish(int code) noexcept;

 private:
  friend void traceFailure(const char* message) noexcept;

  void begin();
  void end(int code);

  const Call& call_;
  CallTrace* outer_;
  uint64_t start_;
  std::string entry_, failure_;
  bool isWritten_ = false;
};

/// Says why the calling thread's call is about to fail.
void traceFailure(const char* message) noexcept;

}  // namespace rewarp::api
