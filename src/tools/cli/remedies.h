#pragma once

#include <string>

namespace rewarp::cli {

enum class Need { Compiler, Vulkan, Hip, Maths };

/// A sentence that tells how to get it, with the command for the system whose root folder is `root`.
std::string remedyFor(Need need, const std::string& root);

}  // namespace rewarp::cli
