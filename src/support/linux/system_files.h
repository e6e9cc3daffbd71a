#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>

#include "support/error.h"
#include "support/file.h"

// Reading /sys and /proc. For use inside `support` only.
namespace rewarp {

inline std::string contentOrNothing(const std::string& path) {
  try {
    return readFile(path);
  } catch (const Error&) {
    return "";
  }
}

/// The first number after `name`, in the line that starts with it.
inline std::optional<uint64_t> numberAfter(const std::string& name, const std::string& lines) {
  const size_t line = ("\n" + lines).find("\n" + name);
  const size_t digit = line == std::string::npos ? line : lines.find_first_of("0123456789\n", line + name.size());
  if (digit == std::string::npos || lines[digit] == '\n') return std::nullopt;
  return std::strtoull(&lines[digit], nullptr, 10);
}

}  // namespace rewarp
