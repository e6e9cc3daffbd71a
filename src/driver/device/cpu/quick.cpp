#include "driver/device/cpu/quick.h"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "compiler/codegen/cpu/approximations.h"
#include "driver/device/cpu/routines.h"
#include "support/processor.h"

namespace rewarp::device::cpu {
namespace {

using ir::Op, ir::Type;
using u64 = uint64_t;

constexpr __mmask16 kAllSingles = 0xffff;

bool hasAvx2() {
  static const bool has = hostProcessor().levelNumber >= 3;
  return has;
}

template <class Lane>
[[gnu::target("avx2,fma")]] void onAllLanes(u64* __restrict result, const u64* __restrict a, const u64* __restrict b,
                                            const u64* __restrict c) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if constexpr (std::is_invocable_v<Lane, u64>) {
      result[lane] = Lane{}(a[lane]);
    } else if constexpr (std::is_invocable_v<Lane, u64, u64>) {
      result[lane] = Lane{}(a[lane], b[lane]);
    } else {
      result[lane] = Lane{}(a[lane], b[lane], c[lane]);
    }
  }
}

template <class Lane>
QuickOperation each(Lane /*lambda*/) {
  return onAllLanes<Lane>;
}

/// Integers stay in 64 bits throughout, so that no lanes have to be packed.
template <unsigned kWidth>
QuickOperation findInteger(Op op) {
  constexpr u64 kAll = ~u64{0} >> (64 - kWidth), kSign = u64{1} << (kWidth - 1);
  // Both map numbers to ones that compare as signed 64-bit numbers, which is all that AVX2 can compare.
  static constexpr auto asSigned = [](u64 bits) { return static_cast<int64_t>(bits << (64 - kWidth)); };
  static constexpr auto asUnsigned = [](u64 bits) { return static_cast<int64_t>(kWidth == 64 ? bits ^ kSign : bits); };
  switch (op) {
    case Op::Add: return each([](u64 a, u64 b) { return (a + b) & kAll; });
    case Op::Sub: return each([](u64 a, u64 b) { return (a - b) & kAll; });
    case Op::Mul: return each([](u64 a, u64 b) { return a * b & kAll; });
    case Op::MinS: return each([](u64 a, u64 b) { return asSigned(a) < asSigned(b) ? a : b; });
    case Op::MaxS: return each([](u64 a, u64 b) { return asSigned(a) > asSigned(b) ? a : b; });
    case Op::MinU: return each([](u64 a, u64 b) { return asUnsigned(a) < asUnsigned(b) ? a : b; });
    case Op::MaxU: return each([](u64 a, u64 b) { return asUnsigned(a) > asUnsigned(b) ? a : b; });
    case Op::Shl: return each([](u64 a, u64 b) { return a << (b & (kWidth - 1)) & kAll; });
    case Op::ShrU: return each([](u64 a, u64 b) { return a >> (b & (kWidth - 1)); });
    case Op::ShrS:
      return each([](u64 a, u64 b) {
        const u64 shift = b & (kWidth - 1);
        return (((a ^ kSign) >> shift) - (kSign >> shift)) & kAll;
      });
    case Op::LessS: return each([](u64 a, u64 b) { return asSigned(a) < asSigned(b); });
    case Op::LessU: return each([](u64 a, u64 b) { return asUnsigned(a) < asUnsigned(b); });
    case Op::LessEqualS: return each([](u64 a, u64 b) { return asSigned(a) <= asSigned(b); });
    case Op::LessEqualU: return each([](u64 a, u64 b) { return asUnsigned(a) <= asUnsigned(b); });
    default: return nullptr;
  }
}

template <class Real, class Bits>
struct Floats {
  static constexpr u64 kSign = u64{1} << (8 * sizeof(Bits) - 1);

  static Real read(u64 bits) { return std::bit_cast<Real>(static_cast<Bits>(bits)); }
  static u64 write(Real value) { return std::bit_cast<Bits>(value); }

  template <u64 kWanted>
  static QuickOperation comparison() {
    return each([](u64 a, u64 b) {
      const Real x = read(a), y = read(b);
      const auto wants = [](u64 outcome) { return u64{(kWanted & outcome) != 0}; };
      return (wants(ir::kLess) & (x < y)) | (wants(ir::kEqual) & (x == y)) | (wants(ir::kGreater) & (x > y)) |
             (wants(ir::kUnordered) & ((x != x) | (y != y)));  // NOLINT(misc-redundant-expression)
    });
  }

  template <u64... kAll>
  static QuickOperation comparison(u64 wanted, std::integer_sequence<u64, kAll...> /*all*/) {
    return std::array{comparison<kAll>()...}.at(wanted);
  }

  static QuickOperation find(const ir::Operation& operation) {
    switch (operation.op) {
      case Op::FAdd: return each([](u64 a, u64 b) { return write(read(a) + read(b)); });
      case Op::FMul: return each([](u64 a, u64 b) { return write(read(a) * read(b)); });
      case Op::FDiv: return each([](u64 a, u64 b) { return write(read(a) / read(b)); });
      case Op::FNeg: return each([](u64 a) { return a ^ kSign; });
      case Op::FAbs: return each([](u64 a) { return a & ~kSign; });
      case Op::FCompare: return comparison(operation.imm, std::make_integer_sequence<u64, 2 * ir::kUnordered>());
      case Op::Fma:
        return each([](u64 a, u64 b, u64 c) {
          if constexpr (sizeof(Real) == 4) return write(__builtin_fmaf(read(a), read(b), read(c)));
          if constexpr (sizeof(Real) == 8) return write(__builtin_fma(read(a), read(b), read(c)));
        });
      default: return nullptr;
    }
  }
};

QuickOperation findResize(const ir::Operation& operation) {
  if (operation.op == Op::ExtendU) return each([](u64 a) { return a; });
  if (operation.op == Op::ExtendS && operation.operand == Type::B32)
    return each([](u64 a) { return (a ^ 0x80000000) - 0x80000000; });
  if (operation.op != Op::Truncate) return nullptr;
  if (operation.result == Type::B32) return each([](u64 a) { return a & 0xffffffff; });
  return operation.result == Type::B16 ? each([](u64 a) { return a & 0xffff; }) : nullptr;
}

/// The steps of the next two are those of codegen/cpu/avx512.cpp.
[[gnu::target("avx512dq")]] inline __m512 inverseRoot(__m512 x, __m512 /*b*/, __m512 /*c*/) {
  const __m512 guess = _mm512_maskz_rsqrt14_ps(kAllSingles, x);
  const __m512 error = _mm512_fnmadd_ps(x * guess, guess, _mm512_set1_ps(1));
  return _mm512_mask3_fmadd_ps(guess * 0.5F, error, guess, _mm512_cmp_ps_mask(error, error, _CMP_ORD_Q));
}

[[gnu::target("avx512dq")]] inline __m512 powerOfTwo(__m512 x, __m512 /*b*/, __m512 /*c*/) {
  const __m512 fraction = _mm512_maskz_reduce_ps(kAllSingles, x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  __m512 power = _mm512_set1_ps(static_cast<float>(kExp2Series.back()));
  for (const double next : kExp2Series | std::views::reverse | std::views::drop(1))
    power = _mm512_fmadd_ps(power, fraction, _mm512_set1_ps(static_cast<float>(next)));
  return _mm512_maskz_scalef_ps(kAllSingles, power, x - fraction);
}

[[gnu::target("avx512dq")]] inline __m512 fusedDown(__m512 a, __m512 b, __m512 c) {
  return _mm512_maskz_fmadd_round_ps(kAllSingles, a, b, c, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

template <auto kCompute, size_t kOperands>
[[gnu::target("avx512dq")]] void onAllSingles(u64* result, const u64* a, const u64* b, const u64* c) {
  alignas(64) uint32_t words[3][kWarpSize] = {};
  for (size_t i = 0; i < kOperands; ++i) std::copy_n(std::array{a, b, c}[i], kWarpSize, words[i]);
  for (unsigned lane = 0; lane < kWarpSize; lane += 16) {
    _mm512_store_ps(&words[0][lane], kCompute(_mm512_load_ps(&words[0][lane]), _mm512_load_ps(&words[1][lane]),
                                              _mm512_load_ps(&words[2][lane])));
  }
  std::copy_n(words[0], kWarpSize, result);
}

QuickOperation findWithAvx512(const ir::Operation& operation) {
  if (operation.op == Op::ApproxRsqrt) return onAllSingles<inverseRoot, 1>;
  if (operation.op == Op::ApproxExp2) return onAllSingles<powerOfTwo, 1>;
  // As CUDA's expf does.
  const bool fusesDown = operation.op == Op::Fma && operation.rounding == ir::Rounding::Down;
  return fusesDown && operation.operand == Type::B32 ? onAllSingles<fusedDown, 3> : nullptr;
}

[[gnu::target("avx2")]] void blendLanes(u64* target, const u64* values, uint32_t lanes) {
  // Each lane's bit is shifted to where the blend looks for it.
  __m256i bits = _mm256_sllv_epi64(_mm256_set1_epi64x(lanes), _mm256_set_epi64x(32, 33, 34, 35));
  for (int lane = kWarpSize - 4; lane >= 0; lane -= 4, bits = _mm256_slli_epi64(bits, 4)) {
    auto* place = reinterpret_cast<double*>(target + lane);
    const __m256d fresh = _mm256_loadu_pd(reinterpret_cast<const double*>(values + lane));
    _mm256_storeu_pd(place, _mm256_blendv_pd(_mm256_loadu_pd(place), fresh, _mm256_castsi256_pd(bits)));
  }
}

}  // namespace

QuickOperation findQuickOperation(const ir::Operation& operation) {
  if (!hasAvx2() || operation.flush) return nullptr;
  if (const QuickOperation quick = hostProcessor().levelNumber >= 4 ? findWithAvx512(operation) : nullptr) return quick;
  if (operation.rounding != ir::Rounding::Nearest) return nullptr;
  switch (operation.op) {
    case Op::And: return each([](u64 a, u64 b) { return a & b; });
    case Op::Or: return each([](u64 a, u64 b) { return a | b; });
    case Op::Xor: return each([](u64 a, u64 b) { return a ^ b; });
    case Op::Equal: return each([](u64 a, u64 b) { return a == b; });
    case Op::NotEqual: return each([](u64 a, u64 b) { return a != b; });
    case Op::Select: return each([](u64 condition, u64 a, u64 b) { return b ^ ((a ^ b) & -(condition & 1)); });
    case Op::Truncate:
    case Op::ExtendS:
    case Op::ExtendU: return findResize(operation);
    default: break;
  }
  const bool isFloat = has(operation.op, ir::kFloat);
  switch (operation.operand) {
    case Type::B16: return findInteger<16>(operation.op);
    case Type::B32: return isFloat ? Floats<float, uint32_t>::find(operation) : findInteger<32>(operation.op);
    case Type::B64: return isFloat ? Floats<double, uint64_t>::find(operation) : findInteger<64>(operation.op);
    default: return nullptr;
  }
}

void copyLanes(ir::LaneValues& target, const ir::LaneValues& values, uint32_t lanes) {
  if (hasAvx2()) return blendLanes(target.data(), values.data(), lanes);
  forEachLane(lanes, [&](unsigned lane) { target[lane] = values[lane]; });
}

uint32_t lanesThatHold(const ir::LaneValues& conditions) {
  uint32_t lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize; lane += 2) {
    const __m128i pair = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&conditions[lane]));
    lanes |= static_cast<uint32_t>(_mm_movemask_pd(_mm_castsi128_pd(_mm_slli_epi64(pair, 63)))) << lane;
  }
  return lanes;
}

}  // namespace rewarp::device::cpu
