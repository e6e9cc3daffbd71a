#pragma once

#include <string>
#include <string_view>

namespace rewarp {

/// XXH3-128 as 32 hexadecimal digits. It guards against accidents, not against forgery.
std::string hashOf(std::string_view content);

}  // namespace rewarp
