#pragma once

#include <array>
#include <cstddef>
#include <numbers>

namespace rewarp::codegen::cpu {

/// Taylor's series of 2^x, for x from -1/2 to 1/2. The constant term comes first.
inline constexpr std::array<double, 8> kExp2Series = [] {
  std::array<double, 8> terms{1};
  for (size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] * std::numbers::ln2 / static_cast<double>(i);
  return terms;
}();

}  // namespace rewarp::codegen::cpu
