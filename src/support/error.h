#pragma once

#include <stdexcept>
#include <string>

#include "support/format.h"
#include "support/status.h"

namespace rewarp {

/// Every failure inside Rewarp. The message is one line that names the cause, written for the user.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <class... Args>
[[noreturn, gnu::cold]] void fail(Status status, fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Error(status, formatArguments(pattern, fmt::make_format_args(args...)));
}

/// For a fault of Rewarp's own, as opposed to bad input.
inline void ensure(bool condition, const char* expectation) {
  if (!condition) fail(Status::Internal, "internal error: expected that {}", expectation);
}

}  // namespace rewarp
