#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

// What scalar and vector instructions compute alike.
namespace rewarp::sim {

template <class T>
uint32_t leadingZeros(T bits) {
  return bits ? std::countl_zero(bits) : ~0U;
}

template <class T>
uint32_t trailingZeros(T bits) {
  return bits ? std::countr_zero(bits) : ~0U;
}

template <class T>
uint32_t leadingSignBits(T bits) {
  return leadingZeros<T>(std::make_signed_t<T>(bits) < 0 ? ~bits : bits);
}

inline uint32_t reverseBits(uint32_t bits) {
  bits = __builtin_bswap32(bits);
  bits = (bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f);
  bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
  return (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
}

/// A comparison is the set of relations for which it holds.
enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
bool holds(T a, T b, uint32_t relations) {
  const uint32_t found = uint32_t{a < b} * kLess | uint32_t{a == b} * kEqual | uint32_t{a > b} * kGreater;
  return (relations & (found ? found : kUnordered)) != 0;
}

/// From the middle of a comparison's mnemonic.
inline std::optional<uint32_t> relationsNamed(std::string_view name) {
  constexpr std::string_view kNames[] = {"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                                         "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "t"};
  name = name == "ne" ? "lg" : name == "tru" ? "t" : name;
  for (uint32_t relations = 0; relations < 16; ++relations) {
    if (kNames[relations] == name) return relations;
  }
  return std::nullopt;
}

}  // namespace rewarp::sim
