#pragma once

#include <bit>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tools/sim/isa/half.h"
#include "tools/sim/isa/operand.h"

// A vector operation is written as a function of one lane's values. Its signature says how many operands the
// instruction has and how each is read; selection, modifiers, denormals, rounding and masking are applied around it.
namespace rewarp::sim {

/// An f16, held exactly. A result is rounded once, when it is stored.
struct Half {
  Half(double exact) : value(exact) {}
  operator double() const { return value; }
  double value;
};

/// Operands that are not converted, but whose inline constants have these formats.
struct HalfBits {
  uint16_t bits;
};
struct Bfloat {
  uint16_t bits;
};

/// An implicit operand: the lane's own number.
struct LaneIndex {
  uint32_t value;
};

/// A result with a second one, such as a carry, that goes to a lane mask. A `bool` alone is a lane mask too.
template <class T>
struct Flagged {
  T value;
  bool flag;
};

/// One value for each lane, in 32-bit halves.
struct Row {
  const uint32_t* low;
  const uint32_t* high;
};

struct Results {
  alignas(32) uint32_t low[kMaxLanes];
  alignas(32) uint32_t high[kMaxLanes];
  alignas(32) uint32_t flags[kMaxLanes];
};

constexpr unsigned kMaxSources = 4;
constexpr unsigned kLanesPerPass = 32;

struct VectorOp {
  /// "NAME+clamp" is the form of an integer instruction that saturates.
  std::string_view names;
  /// Computes kLanesPerPass lanes, from `first`.
  void (*compute)(const Row* sources, Results& results, size_t first);
  Type result;
  bool hasFlag;
  std::array<Type, kMaxSources> sources;
};

namespace lanewise {

template <class T>
constexpr Type typeOf() {
  if (std::is_same_v<T, bool>) return Type::Mask;
  if (std::is_same_v<T, Half>) return Type::F16;
  if (std::is_same_v<T, HalfBits>) return Type::HalfBits;
  if (std::is_same_v<T, Bfloat>) return Type::Bf16;
  if (std::is_same_v<T, LaneIndex>) return Type::LaneIndex;
  if (std::is_same_v<T, float>) return Type::F32;
  if (std::is_same_v<T, double>) return Type::F64;
  if (std::is_same_v<T, int64_t>) return Type::I64;
  return sizeof(T) == 2 ? Type::B16 : sizeof(T) == 4 ? Type::B32 : Type::B64;
}

template <class T>
T load(Row row, size_t lane) {
  const uint32_t low = row.low[lane];
  if constexpr (std::is_same_v<T, Half>) {
    return floatFromHalf(low);
  } else if constexpr (std::is_same_v<T, bool>) {
    return low & 1;
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(low | uint64_t{row.high[lane]} << 32);
  } else {
    return std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>(low));
  }
}

template <class T>
void store(Results& results, size_t lane, T value) {
  if constexpr (std::is_same_v<T, Half>) {
    results.low[lane] = halfFrom(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    results.flags[lane] = value;
  } else if constexpr (sizeof(T) == 8) {
    results.low[lane] = std::bit_cast<uint64_t>(value);
    results.high[lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else {
    results.low[lane] = std::bit_cast<std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>(value);
  }
}

template <class T>
void store(Results& results, size_t lane, Flagged<T> result) {
  store(results, lane, result.value);
  store(results, lane, result.flag);
}

template <class T>
constexpr std::pair<Type, bool> kResult = {std::is_same_v<T, bool> ? Type::None : typeOf<T>(), std::is_same_v<T, bool>};
template <class T>
constexpr std::pair<Type, bool> kResult<Flagged<T>> = {typeOf<T>(), true};

template <class Function, class... Sources, size_t... kIndex>
constexpr auto loop(std::index_sequence<kIndex...>) {
  return +[](const Row* sources, Results& __restrict results, size_t first) {
    const Row rows[] = {sources[kIndex]...};
    for (size_t i = 0; i < kLanesPerPass; ++i) {
      store(results, first + i, Function{}(load<Sources>(rows[kIndex], first + i)...));
    }
  };
}

template <class Function, class Result, class... Sources>
constexpr VectorOp describe(std::string_view names, Result (Function::*)(Sources...) const) {
  return {names,
          loop<Function, Sources...>(std::index_sequence_for<Sources...>{}),
          kResult<Result>.first,
          kResult<Result>.second,
          {typeOf<Sources>()...}};
}

}  // namespace lanewise

template <class Function>
constexpr VectorOp op(std::string_view names, Function) {
  return lanewise::describe(names, &Function::operator());
}

// The tables. Names lack their "v_".
std::span<const VectorOp> integerOps();
std::span<const VectorOp> floatOps();
std::span<const VectorOp> conversionOps();
std::span<const VectorOp> approximationOps();
std::span<const VectorOp> comparisonOps();
std::span<const VectorOp> dotOps();

}  // namespace rewarp::sim
