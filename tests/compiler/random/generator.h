#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace rewarp::test {

/// A kernel `run(const uint8_t* input, uint8_t* output, uint32_t scalar)` with the output that it must give.
struct RandomProgram {
  std::string ptx;
  unsigned blocks = 2;
  std::array<unsigned, 3> block{};
  uint32_t scalar = 0;
  std::vector<uint8_t> input, expected;  ///< The output starts as zeros.
};

/// The expected output comes from running the same statements one thread at a time, with no part of Rewarp involved.
RandomProgram generateProgram(uint64_t seed);

/// The same, for generic pointers that pass through selects, branches, integers and memory.
RandomProgram generatePointerProgram(uint64_t seed);

/// The same, a warp at a time, for matrix fragments.
RandomProgram generateFragmentProgram(uint64_t seed);

/// The same, for singles that may be subnormal.
RandomProgram generateSubnormalProgram(uint64_t seed);

}  // namespace rewarp::test
