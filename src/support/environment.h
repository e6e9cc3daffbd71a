#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rewarp {

/// An empty variable counts as unset.
std::optional<std::string> environment(const char* name);

/// A whole number with an optional K, M or G (powers of 1024).
std::optional<uint64_t> parseSize(const std::string& text);

/// As `parseSize`. Anything else gets a warning and counts as unset.
std::optional<uint64_t> environmentNumber(const char* name);

}  // namespace rewarp
