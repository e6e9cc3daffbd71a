#pragma once

#include <chrono>
#include <cstdint>

namespace rewarp::sim {

/// The GPU's clocks follow the host's: the shader clock at 1 GHz, and the constant clock at 100 MHz as on hardware.
constexpr uint64_t kNanosecondsPerTick = 10;

inline uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace rewarp::sim
