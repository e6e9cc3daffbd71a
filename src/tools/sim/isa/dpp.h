#pragma once

#include <memory>

#include "tools/sim/isa/syntax.h"

namespace rewarp::sim {

/// Data-parallel primitives: a fixed pattern by which each lane reads its first operand from another.
struct Dpp {
  static constexpr int8_t kNoLane = -1;

  std::array<int8_t, kMaxLanes> from{};
  uint64_t enabled = ~uint64_t{0};
  bool readsInactive = false;
  /// Whether a lane without a source reads zero. Otherwise it is not written.
  bool zeroFills = false;

  /// Returns the lanes that may be written. `in` and `out` may be the same.
  uint64_t permute(const Wave& wave, const uint32_t* in, uint32_t* out) const;
};

/// Null if the instruction has no such pattern.
std::shared_ptr<const Dpp> decodeDpp(Syntax& syntax);

}  // namespace rewarp::sim
