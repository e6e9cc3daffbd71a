#include "support/draws.h"

namespace rewarp {

// Each C runtime has a sequence of its own, and nvcc links one into the program.
void giveVendorsOwnDraws() {}

void startVendor(const std::function<void()>& start) { start(); }

}  // namespace rewarp
