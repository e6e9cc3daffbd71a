// The warp-wide matrix product.
//
// The 32 lanes' copies of one register read as 8 rows (of A) or columns (of B) of 16 bytes each, along k. A's registers
// 0 and 2 hold rows 0 to 7, and 1 and 3 rows 8 to 15; 2 and 3 hold the upper half of k, as does B's second. C's
// registers 2h and 2h + 1 hold the even and the odd columns of rows 8h to 8h + 7.

#include <immintrin.h>

#include <cmath>
#include <utility>

#include "compiler/ir/floats.h"
#include "driver/device/cpu/routines.h"
#include "support/processor.h"

namespace rewarp::device::cpu {
namespace {

using ir::MatrixKind;

/// Positions in the scratch buffer, in lines of 16 bytes.
constexpr size_t kLinesOfB = 32, kLinesOfC = 48;

constexpr size_t lineOfA(size_t row, size_t half) { return 16 * half + row; }
constexpr size_t lineOfB(size_t column, size_t half) { return kLinesOfB + 8 * half + column; }
constexpr size_t lineOfC(size_t row, size_t odd) { return kLinesOfC + row / 8 * 16 + 8 * odd + row % 8; }

constexpr bool isSigned(MatrixKind kind, bool isA) {
  return kind == MatrixKind::S8S8 || kind == (isA ? MatrixKind::S8U8 : MatrixKind::U8S8);
}

template <class T>
T* widenedA(const MatrixProduct& product, Scratch& scratch) {
  return reinterpret_cast<T*>(scratch.widenedA[product.slotOfA]);
}

template <class T>
T* widenedB(const MatrixProduct& product, Scratch& scratch) {
  return reinterpret_cast<T*>(scratch.widenedB[product.slotOfB]);
}

/// `widen(element, line)` gives a float, or a 16-bit integer whose products add up in 32 bits.
template <class Element, class Widen>
void multiplyAdd(const MatrixProduct& product, Scratch& scratch, Widen widen) {
  using Wide = decltype(widen(Element{}, 0));
  using Sum = std::conditional_t<std::is_integral_v<Wide>, uint32_t, float>;
  constexpr size_t kLength = 16 / sizeof(Element);
  Wide *a = widenedA<Wide>(product, scratch), *b = widenedB<Wide>(product, scratch);
  const auto widenLines = [&](Wide* into, size_t first, size_t count) {
    for (size_t i = 0; i < count * kLength; ++i) into[i] = widen(dataAs<Element>(scratch)[first * kLength + i], first);
  };
  if (product.isAFresh) widenLines(a, 0, lineOfA(0, product.panels));
  if (product.isBFresh) widenLines(b, kLinesOfB, size_t{8} * product.panels);
  for (size_t row = 0; row < 16; ++row) {
    for (size_t column = 0; column < 8; ++column) {
      Sum sum = 0;
      for (size_t half = 0; half < product.panels; ++half) {
        const Wide *left = a + lineOfA(row, half) * kLength, *right = b + (8 * half + column) * kLength;
        for (size_t k = 0; k < kLength; ++k) sum += left[k] * right[k];
      }
      dataAs<Sum>(scratch)[4 * lineOfC(row, column % 2) + column / 2] += sum;
    }
  }
}

/// A line becomes eight floats (four from tf32), or eight pairs of 16-bit integers.
[[gnu::target("avx2,fma,f16c")]] inline __m256 widenLine(MatrixKind kind, Scratch& scratch, size_t line, bool isA) {
  const __m128i bits = dataAs<__m128i>(scratch)[line];
  if (kind == MatrixKind::Tf32) return _mm256_zextps128_ps256(_mm_castsi128_ps(bits & _mm_set1_epi32(~0x1fff)));
  if (kind == MatrixKind::F16) return _mm256_cvtph_ps(bits);
  if (kind == MatrixKind::Bf16) return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
  return _mm256_castsi256_ps(isSigned(kind, isA) ? _mm256_cvtepi8_epi16(bits) : _mm256_cvtepu8_epi16(bits));
}

/// Eight lines of B become one vector for each k, with the even columns first.
[[gnu::target("avx2,fma,f16c")]] inline void transposeLines(const __m256* lines, __m256* byK) {
  __m256 quarters[2][4];
#pragma GCC unroll 2
  for (size_t odd = 0; odd < 2; ++odd) {
    const __m256* from = lines + odd;
    const __m256 low = _mm256_unpacklo_ps(from[0], from[2]), laterLow = _mm256_unpacklo_ps(from[4], from[6]);
    const __m256 high = _mm256_unpackhi_ps(from[0], from[2]), laterHigh = _mm256_unpackhi_ps(from[4], from[6]);
    quarters[odd][0] = _mm256_shuffle_ps(low, laterLow, 0x44);
    quarters[odd][1] = _mm256_shuffle_ps(low, laterLow, 0xee);
    quarters[odd][2] = _mm256_shuffle_ps(high, laterHigh, 0x44);
    quarters[odd][3] = _mm256_shuffle_ps(high, laterHigh, 0xee);
  }
#pragma GCC unroll 4
  for (size_t k = 0; k < 4; ++k) {
    byK[k] = _mm256_permute2f128_ps(quarters[0][k], quarters[1][k], 0x20);
    byK[k + 4] = _mm256_permute2f128_ps(quarters[0][k], quarters[1][k], 0x31);
  }
}

template <bool kIntegers>
[[gnu::target("avx2,fma,f16c")]] inline __m256 accumulate(__m256 a, __m256 b, __m256 sum) {
  if constexpr (!kIntegers) return _mm256_fmadd_ps(a, b, sum);
  const __m256i products = _mm256_madd_epi16(_mm256_castps_si256(a), _mm256_castps_si256(b));
  return _mm256_castsi256_ps(_mm256_add_epi32(products, _mm256_castps_si256(sum)));
}

template <MatrixKind kKind>
[[gnu::target("avx2,fma,f16c")]] void multiplyAddWithAvx2(const MatrixProduct& product, Scratch& scratch) {
  constexpr bool kIntegers = kKind >= MatrixKind::S8S8;
  __m256 *lines = widenedA<__m256>(product, scratch), *byK = widenedB<__m256>(product, scratch);
  const size_t halves = product.panels;
  for (size_t half = 0; product.isAFresh && half < halves; ++half) {
#pragma GCC unroll 16
    for (size_t row = 0; row < 16; ++row)
      lines[lineOfA(row, half)] = widenLine(kKind, scratch, lineOfA(row, half), true);
  }
  for (size_t half = 0; product.isBFresh && half < halves; ++half) {
    __m256 columns[8];
#pragma GCC unroll 8
    for (size_t column = 0; column < 8; ++column)
      columns[column] = widenLine(kKind, scratch, lineOfB(column, half), false);
    transposeLines(columns, byK + 8 * half);
  }
  for (size_t first = 0; first < 16; first += 8) {
    __m256 sums[8];
#pragma GCC unroll 8
    for (size_t row = 0; row < 8; ++row) {
      sums[row] = _mm256_set_m128(dataAs<__m128>(scratch)[lineOfC(first + row, 1)],
                                  dataAs<__m128>(scratch)[lineOfC(first + row, 0)]);
    }
    for (size_t k = 0; k < 8 * halves; k += kKind == MatrixKind::Tf32 && k % 8 == 3 ? 5 : 1) {
      const float* a = reinterpret_cast<const float*>(lines + lineOfA(first, k / 8)) + k % 8;
#pragma GCC unroll 8
      for (size_t row = 0; row < 8; ++row)
        sums[row] = accumulate<kIntegers>(_mm256_broadcast_ss(a + 8 * row), byK[k], sums[row]);
    }
#pragma GCC unroll 8
    for (size_t row = 0; row < 8; ++row) {
      dataAs<__m128>(scratch)[lineOfC(first + row, 0)] = _mm256_castps256_ps128(sums[row]);
      dataAs<__m128>(scratch)[lineOfC(first + row, 1)] = _mm256_extractf128_ps(sums[row], 1);
    }
  }
}

/// The low or the high part of each word: a float, or its even or odd bytes as two 16-bit integers.
template <MatrixKind kKind>
[[gnu::target("avx512bw")]] inline __m512 partOfWords(Scratch& scratch, size_t line, size_t part) {
  using Words = uint32_t __attribute__((vector_size(64)));
  using Halves = uint16_t __attribute__((vector_size(32)));
  const Words words = dataAs<Words>(scratch)[line / 4];
  if constexpr (kKind == MatrixKind::Tf32) return __m512(words & ~0x1fffU);
  if constexpr (kKind == MatrixKind::Bf16) return __m512(words >> 16 * part << 16);
  if constexpr (kKind == MatrixKind::F16)
    return _mm512_maskz_cvtph_ps(0xffff, __m256i(__builtin_convertvector(words >> 16 * part, Halves)));
  const auto high = __m512i(words << 8 * part);
  return __m512(isSigned(kKind, line < kLinesOfB) ? _mm512_srai_epi16(high, 8) : _mm512_srli_epi16(high, 8));
}

/// A vector holds four rows as C's registers do, so only A and B have to be spread.
template <MatrixKind kKind>
[[gnu::target("avx512bw")]] void multiplyAddWithAvx512(const MatrixProduct& product, Scratch& scratch) {
  using Places = int32_t __attribute__((vector_size(64)));
  constexpr Places kRows{0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12};
  constexpr Places kEvenColumns{0, 8, 16, 24, 0, 8, 16, 24, 0, 8, 16, 24, 0, 8, 16, 24};
  __m512 sums[8];
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; ++i) sums[i] = dataAs<__m512>(scratch)[lineOfC(i / 2 * 4, i % 2) / 4];
  const size_t steps = size_t{2} * product.panels;
  for (size_t step = 0; step < steps; step += kKind == MatrixKind::Tf32 ? 2 : 1) {
    __m512 *a = widenedA<__m512>(product, scratch) + 4 * step, *b = widenedB<__m512>(product, scratch) + 2 * step;
    if (product.isAFresh) {
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) a[i] = partOfWords<kKind>(scratch, lineOfA(4 * i, step / 2), step % 2);
    }
    if (product.isBFresh) {
#pragma GCC unroll 2
      for (size_t i = 0; i < 2; ++i) b[i] = partOfWords<kKind>(scratch, lineOfB(4 * i, step / 2), step % 2);
    }
#pragma GCC unroll 32
    for (int n = 0; n < 32; ++n) {
      const int word = n / 8, i = n % 8;
      const __m512 left = _mm512_maskz_permutexvar_ps(0xffff, __m512i(kRows + word), a[i / 2]);
      const __m512 right = _mm512_permutex2var_ps(b[0], __m512i(kEvenColumns + i % 2 * 4 + word), b[1]);
      sums[i] = kKind < MatrixKind::S8S8
                    ? _mm512_fmadd_ps(left, right, sums[i])
                    : __m512(_mm512_add_epi32(_mm512_madd_epi16(__m512i(left), __m512i(right)), __m512i(sums[i])));
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; ++i) dataAs<__m512>(scratch)[lineOfC(i / 2 * 4, i % 2) / 4] = sums[i];
}

template <size_t... kKinds>
void multiplyAddWithVectors(const MatrixProduct& product, Scratch& scratch, std::index_sequence<kKinds...> /*kinds*/) {
  static constexpr void (*kRoutines[2][sizeof...(kKinds)])(const MatrixProduct&, Scratch&) = {
      {multiplyAddWithAvx2<static_cast<MatrixKind>(kKinds)>...},
      {multiplyAddWithAvx512<static_cast<MatrixKind>(kKinds)>...}};
  kRoutines[hostProcessor().levelNumber - 3][static_cast<size_t>(product.kind)](product, scratch);
}

/// The operands of a DoubleProduct, after its mask.
struct DoubleOperands {
  double result[kWarpSize], a[kWarpSize], b[kWarpSize], c[kWarpSize];
};

[[gnu::target("avx2,fma")]] void multiplyDoublesWithAvx2(DoubleOperands& operands, const double* b) {
  __m256d byK[4];
#pragma GCC unroll 4
  for (size_t k = 0; k < 4; ++k) byK[k] = _mm256_setr_pd(b[k], b[8 + k], b[16 + k], b[24 + k]);
#pragma GCC unroll 8
  for (size_t row = 0; row < kWarpSize; row += 4) {
    __m256d sums = _mm256_loadu_pd(operands.c + row);
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; ++k) sums = _mm256_fmadd_pd(_mm256_set1_pd(operands.a[row + k]), byK[k], sums);
    _mm256_storeu_pd(operands.result + row, sums);
  }
}

}  // namespace

void multiplyDoubles(unsigned odd, Scratch& scratch) {
  DoubleOperands& operands = *dataAs<DoubleOperands>(scratch);
  const double* b = operands.b + size_t{4} * odd;
  if (hostProcessor().levelNumber >= 3) return multiplyDoublesWithAvx2(operands, b);
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    double sum = operands.c[lane];
    for (size_t k = 0; k < 4; ++k) sum = std::fma(operands.a[lane / 4 * 4 + k], b[lane % 4 * 8 + k], sum);
    operands.result[lane] = sum;
  }
}

void mma(const MatrixProduct& product, Scratch& scratch, uint32_t /*mask*/) {
  const MatrixKind kind = product.kind;
  constexpr size_t kKinds = static_cast<size_t>(MatrixKind::U8U8) + 1;
  if (hostProcessor().levelNumber >= 3)
    return multiplyAddWithVectors(product, scratch, std::make_index_sequence<kKinds>());
  if (kind == MatrixKind::Tf32) {
    return multiplyAdd<uint32_t>(product, scratch,
                                 [](uint32_t bits, size_t) { return ir::floatFromBits(bits & ~0x1fffU); });
  }
  if (kind >= MatrixKind::S8S8) {
    return multiplyAdd<uint8_t>(product, scratch, [kind](uint8_t bits, size_t line) {
      return static_cast<int16_t>(isSigned(kind, line < kLinesOfB) ? static_cast<int8_t>(bits) : bits);
    });
  }
  multiplyAdd<uint16_t>(product, scratch, [kind](uint16_t bits, size_t) {
    return kind == MatrixKind::F16 ? floatFromHalf(bits) : floatFromBfloat(bits);
  });
}

}  // namespace rewarp::device::cpu
