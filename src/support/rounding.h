#pragma once

#include <stdint.h>

namespace rewarp {

/// The four modes of IEEE 754. Nearest takes a tie to the even neighbour.
enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

}  // namespace rewarp
