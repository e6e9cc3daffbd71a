#pragma once

#include <functional>

// LLVM, ROCm and Mesa call `srand` and `rand`, whose one sequence the whole process shares. A program that seeds it for
// its test data would so get other numbers under Rewarp, and new ones on each run.
namespace rewarp {

/// Makes those of the GPU vendors' libraries that are loaded by now draw from a sequence of their own.
void giveVendorsOwnDraws();

/// For a call that loads such libraries and may use them at once. Afterwards the program's sequence goes on where it
/// was.
void startVendor(const std::function<void()>& start);

}  // namespace rewarp
