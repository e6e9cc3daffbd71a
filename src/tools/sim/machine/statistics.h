#pragma once

#include <array>
#include <string>

#include "tools/sim/isa/instruction.h"
#include "tools/sim/isa/wave.h"

namespace rewarp::sim {

/// What one launch executed. An instruction counts once for a whole wave.
struct Statistics {
  uint64_t waves = 0;
  std::array<uint64_t, kUnitCount> instructions{};
};

/// Appends a line of JSON to the file that REWARP_SIM_STATS names, if any.
void report(const Statistics& statistics, const std::string& kernel, const Gpu& gpu, const Launch& launch);

}  // namespace rewarp::sim
