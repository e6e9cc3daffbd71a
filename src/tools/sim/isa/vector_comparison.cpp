#include "tools/sim/isa/bit_functions.h"
#include "tools/sim/isa/vector_op.h"

namespace rewarp::sim {
namespace {

// The decoder passes the relations that the mnemonic names as a third operand.
template <class T>
constexpr auto kCompare = [](T a, T b, uint32_t relations) { return holds(a, b, relations); };

/// Bits 0 to 9 of `classes`: signalling NaN, quiet NaN, then from minus to plus infinity.
bool isInClass(uint64_t bits, unsigned exponentWidth, unsigned fractionWidth, uint32_t classes) {
  const uint64_t fraction = bits & lowBits(fractionWidth);
  const uint64_t exponent = bitField(bits, fractionWidth, exponentWidth);
  const bool isLargest = exponent == lowBits(exponentWidth);
  if (isLargest && fraction) return classes >> (fraction >> (fractionWidth - 1)) & 1;
  const unsigned size = isLargest ? 3 : exponent ? 2 : fraction ? 1 : 0;
  return classes >> (bits >> (exponentWidth + fractionWidth) ? 5 - size : 6 + size) & 1;
}

constexpr VectorOp kOps[] = {
    op("cmp_i16", kCompare<int16_t>),
    op("cmp_u16", kCompare<uint16_t>),
    op("cmp_i32", kCompare<int32_t>),
    op("cmp_u32", kCompare<uint32_t>),
    op("cmp_i64", kCompare<int64_t>),
    op("cmp_u64", kCompare<uint64_t>),
    op("cmp_f16", kCompare<Half>),
    op("cmp_f32", kCompare<float>),
    op("cmp_f64", kCompare<double>),
    op("cmp_class_f16", [](HalfBits a, uint16_t b) { return isInClass(a.bits, 5, 10, b); }),
    op("cmp_class_f32", [](uint32_t a, uint32_t b) { return isInClass(a, 8, 23, b); }),
    op("cmp_class_f64", [](double a, uint32_t b) { return isInClass(std::bit_cast<uint64_t>(a), 11, 52, b); }),
};

}  // namespace

std::span<const VectorOp> comparisonOps() { return kOps; }

}  // namespace rewarp::sim
