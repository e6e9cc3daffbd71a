#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rewarp::oracle {

/// Every case runs on three blocks of 256 threads, each with its own inputs.
inline constexpr unsigned kBlockThreads = 256, kThreads = 768;

/// The type of an input or an output: one of PTX's, or lanes of one such as e4m3x4.
struct ValueType {
  unsigned laneBits = 32, lanes = 1;
  unsigned exponentBits = 0;  ///< Zero unless it is a float.
  unsigned unusedBits = 0;    ///< The low bits that a tf32 leaves out.

  bool isPredicate() const { return laneBits == 1; }
  unsigned fractionBits() const { return laneBits - 1 - exponentBits; }
  /// Of its register, and of its place in a buffer.
  unsigned bytes() const { return laneBits * lanes <= 16 ? 2 : laneBits * lanes / 8; }
};

std::optional<ValueType> parseValueType(std::string_view name);

struct Range {
  double least = 0, most = 0;
  bool whole = true;
};

/// One value for each thread. Without a range, the first two inputs of a case go through every pair of their types'
/// edge values and then turn random. Recordings depend on these, so they are the same on every machine.
std::vector<uint64_t> generateInputs(const ValueType& type, const std::optional<Range>& range, size_t position,
                                     bool onlyInput);

/// A float passes if it meets any one of these.
struct Tolerance {
  double ulps = 0, absolute = 0, relative = 0;
  /// Zero agrees with the least normal number: PTX does not say whether .ftz looks at a result before or after
  /// rounding.
  bool underflow = false;
};

/// Any NaN agrees with a NaN.
bool agrees(const ValueType& type, uint64_t expected, uint64_t actual, const Tolerance& tolerance);

}  // namespace rewarp::oracle
