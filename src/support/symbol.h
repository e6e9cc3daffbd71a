#pragma once

#include <string>

namespace rewarp {

/// A kernel's name for a message: "at::native::fill<...>" for what a C++ compiler has mangled. It has no result type
/// and no parameters, and template arguments only if they are short.
std::string shortName(const std::string& symbol);

}  // namespace rewarp
