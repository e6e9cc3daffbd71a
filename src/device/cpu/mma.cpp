// The warp-wide matrix product.
//
// With P elements to a register, the 32 lanes' copies of one register read as 8 rows (of A) or columns (of B) of 4 P
// consecutive k. A's registers 0 and 2 hold rows 0 to 7, and 1 and 3 rows 8 to 15; 2 and 3 hold the upper half of k, as
// does B's second. C's registers 2h and 2h + 1 hold the even and the odd columns of rows 8h to 8h + 7.

#include <immintrin.h>

#include <cstring>

#include "device/cpu/routines.h"
#include "ir/floats.h"
#include "support/processor.h"

namespace rewarp::device::cpu {
namespace {

using ir::MatrixKind;

constexpr size_t kInputWords = 6 * kWarpSize;

/// `a` and `b` hold the operands' elements in register order. A row of C is one vector: even columns, then odd ones.
template <class T, size_t P>
[[gnu::always_inline]] inline void multiplyAdd(const T* a, const T* b, std::byte* c) {
  using Row [[gnu::vector_size(32)]] = T;
  constexpr size_t kHalf = 4 * P, kRegister = 8 * kHalf;
  Row columns[2 * kHalf];
#pragma GCC unroll 32
  for (size_t k = 0; k < 2 * kHalf; ++k) {
    const T* from = b + k / kHalf * kRegister + k % kHalf;
    columns[k] = Row{from[0],     from[2 * kHalf], from[4 * kHalf], from[6 * kHalf],
                     from[kHalf], from[3 * kHalf], from[5 * kHalf], from[7 * kHalf]};
  }
  for (size_t row = 0; row < 16; ++row) {
    const T* from = a + row / 8 * kRegister + row % 8 * kHalf;
    Row low{}, high{};
#pragma GCC unroll 16
    for (size_t k = 0; k < kHalf; ++k) {
      low += columns[k] * from[k];
      high += columns[kHalf + k] * from[2 * kRegister + k];
    }
    const Row sum = low + high;
    using Part [[gnu::vector_size(16)]] = T;
    auto* even = reinterpret_cast<Part*>(c) + row / 8 * 16 + row % 8;
    even[0] += Part{sum[0], sum[1], sum[2], sum[3]};
    even[8] += Part{sum[4], sum[5], sum[6], sum[7]};
  }
}

template <class WidenHalves>
[[gnu::always_inline]] inline void multiplyAdd(MatrixKind kind, Scratch& scratch, WidenHalves widenHalves) {
  std::byte* c = scratch.data + kInputWords * 4;
  if (kind >= MatrixKind::S8S8) {
    alignas(32) uint32_t elements[4 * kInputWords];
    const uint32_t signA = kind <= MatrixKind::S8U8 ? 0x80 : 0;
    const uint32_t signB = kind == MatrixKind::S8S8 || kind == MatrixKind::U8S8 ? 0x80 : 0;
    const uint8_t* bytes = dataAs<uint8_t>(scratch);
    for (size_t i = 0; i < 512; ++i) elements[i] = (bytes[i] ^ signA) - signA;
    for (size_t i = 512; i < 768; ++i) elements[i] = (bytes[i] ^ signB) - signB;
    return multiplyAdd<uint32_t, 4>(elements, elements + 512, c);
  }
  alignas(32) float elements[2 * kInputWords];
  if (kind == MatrixKind::Tf32) {
    for (size_t i = 0; i < kInputWords; ++i) elements[i] = ir::floatFromBits(dataAs<uint32_t>(scratch)[i] & ~0x1fffU);
    return multiplyAdd<float, 1>(elements, elements + 128, c);
  }
  if (kind == MatrixKind::F16) {
    widenHalves(dataAs<uint16_t>(scratch), elements);
  } else {
    for (size_t i = 0; i < 2 * kInputWords; ++i) elements[i] = ir::floatFromBfloat(dataAs<uint16_t>(scratch)[i]);
  }
  multiplyAdd<float, 2>(elements, elements + 256, c);
}

[[gnu::target("avx2,f16c")]] void widenWithF16c(const uint16_t* halves, float* floats) {
  for (size_t i = 0; i < 2 * kInputWords; i += 8) {
    _mm256_store_ps(floats + i, _mm256_cvtph_ps(_mm_load_si128(reinterpret_cast<const __m128i*>(halves + i))));
  }
}

[[gnu::target("avx2,f16c")]] void multiplyAddWithAvx2(MatrixKind kind, Scratch& scratch) {
  multiplyAdd(kind, scratch, widenWithF16c);
}

}  // namespace

void mma(const LaneOperation& operation, Scratch& scratch, uint32_t /*mask*/) {
  const auto kind = static_cast<MatrixKind>(operation.imm);
  if (hostProcessor().levelNumber >= 3) return multiplyAddWithAvx2(kind, scratch);
  multiplyAdd(kind, scratch, [](const uint16_t* halves, float* floats) {
    for (size_t i = 0; i < 2 * kInputWords; ++i) floats[i] = ir::floatFromHalf(halves[i]);
  });
}

}  // namespace rewarp::device::cpu
