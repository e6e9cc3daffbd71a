#pragma once

#include <fmt/core.h>

#include <string>

namespace rewarp {

std::string formatArguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, with fmt's implementation compiled once. Use this in place of fmt's own functions.
template <class... Args>
std::string format(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return formatArguments(pattern, fmt::make_format_args(args...));
}

}  // namespace rewarp
