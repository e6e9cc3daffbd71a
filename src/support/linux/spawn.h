#pragma once

#include <string>
#include <vector>

#include "support/descriptor.h"

// What the ways of starting a program have in common. For use inside `support` only.
namespace rewarp {

/// Null-terminated, as `argv` is.
std::vector<char*> pointersTo(const std::vector<std::string>& words);

/// A descriptor above 2 for a child's input or output.
int createMemoryFile();

std::string contentOf(const Descriptor& file);

}  // namespace rewarp
