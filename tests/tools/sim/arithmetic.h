#pragma once

#include <cfenv>
#include <cmath>
#include <limits>
#include <type_traits>

#include "harness.h"

namespace arithmetic {

using Half = _Float16;
template <class T>
using Pair = Vector<T, 2>;

constexpr unsigned kCases = 4096;
constexpr unsigned kUniformCases = 192;

inline uint64_t randomBits() {
  static uint64_t state = 1;
  uint64_t z = state += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

/// Bits that make edge cases both as integers and as floats of this width.
inline uint64_t interestingBits(unsigned width) {
  const unsigned fraction = width == 64 ? 52 : width == 32 ? 23 : width == 16 ? 10 : 3;
  const uint64_t sign = uint64_t{1} << (width - 1), unit = uint64_t{1} << fraction, infinity = sign - unit;
  const uint64_t one = sign / 2 - unit, bits = randomBits(), choice = randomBits();
  const uint64_t edges[] = {0, 1, unit - 1, unit, one, one - unit, one - 1, one + 1, infinity - 1, infinity, sign - 1};
  switch (choice % 8) {
    case 0: return edges[bits % std::size(edges)] | (choice & 8 ? sign : 0);
    case 1: return bits >> (choice >> 8) % 64;
    case 2:
    case 3: return (one - 4 * unit + bits % (12 * unit)) | (choice & 8 ? sign : 0);
    default: return bits;
  }
}

template <class T>
struct Element {
  using Type = T;
};
template <class T>
struct Element<Pair<T>> {
  using Type = T;
};

template <class T>
constexpr bool kIsFloat = !std::is_integral_v<T>;

template <class T>
std::vector<T> inputs() {
  using E = typename Element<T>::Type;
  std::vector<T> values(3 * kCases);
  for (size_t offset = 0; offset < values.size() * sizeof(T); offset += sizeof(E)) {
    uint64_t bits = interestingBits(sizeof(E) * 8);
    E value;
    std::memcpy(&value, &bits, sizeof value);
    // C leaves signalling NaNs open.
    if (kIsFloat<E> && value != value) value = E(NAN);
    std::memcpy(reinterpret_cast<char*>(values.data()) + offset, &value, sizeof value);
  }
  return values;
}

template <class T>
bool matches(T got, T wanted, double tolerance) {
  if constexpr (!std::is_same_v<T, typename Element<T>::Type>) {
    return matches(got.x, wanted.x, tolerance) && matches(got.y, wanted.y, tolerance);
  } else {
    if (std::memcmp(&got, &wanted, sizeof got) == 0 || (got != got && wanted != wanted)) return true;
    const double smallest = sizeof(T) == 8 ? 0x1p-1022 : 0x1p-126;
    return tolerance > 0 &&
           std::fabs(double(got) - double(wanted)) <= tolerance * std::fmax(std::fabs(double(wanted)), smallest);
  }
}

/// With one case to a block, the values are uniform and clang uses the scalar unit.
template <bool kUniform, class T, class R, class Function>
__global__ void apply(const T* __restrict in, R* __restrict out, Function function) {
  const unsigned i = kUniform ? blockIdx.x : blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = function(in[i], in[kCases + i], in[2 * kCases + i]);
}

template <class T>
unsigned long long bitsOf(T value) {
  unsigned long long bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T, bool kUniform = false, class Function, class Reference>
void compare(const char* name, Function function, Reference reference, double tolerance = 0) {
  using R = decltype(reference(T(), T(), T()));
  const std::vector<T> in = inputs<T>();
  const DeviceArray<T> input(in);
  const DeviceArray<R> output(kCases);
  apply<kUniform>
      <<<kUniform ? kUniformCases : kCases / 128, kUniform ? 1 : 128>>>(input.data(), output.data(), function);
  const std::vector<R> out = output.read();
  for (unsigned i = 0; i < (kUniform ? kUniformCases : kCases); ++i) {
    const T a = in[i], b = in[kCases + i], c = in[2 * kCases + i];
    if (matches(out[i], reference(a, b, c), tolerance)) continue;
    std::printf("%s of %#llx, %#llx, %#llx: %#llx, not %#llx\n", name, bitsOf(a), bitsOf(b), bitsOf(c), bitsOf(out[i]),
                bitsOf(reference(a, b, c)));
    ++failures;
    return;
  }
}

#define FUNCTION(T, R, expression) [] __host__ __device__(T a, T b, T c) -> R { return expression; }
#define CHECK(T, R, expression) compare<T>(#T ": " #expression, FUNCTION(T, R, expression), FUNCTION(T, R, expression))
#define CHECK_BOTH_UNITS(T, R, expression) \
  CHECK(T, R, expression),                 \
      compare<T, true>("uniform " #T ": " #expression, FUNCTION(T, R, expression), FUNCTION(T, R, expression))
#define CHECK_AGAINST(T, R, expression, reference, tolerance)                        \
  compare<T>(                                                                        \
      #T ": " #expression, [] __device__(T a, T b, T c) -> R { return expression; }, \
      [](T a, T b, T c) -> R { return reference; }, tolerance)

/// Folds many results into one, so that a single kernel tests them all.
template <class... T>
__host__ __device__ uint64_t mix(T... values) {
  uint64_t hash = 0;
  ((hash = hash * 0x100000001b3 + static_cast<uint64_t>(values)), ...);
  return hash;
}

template <class U>
__host__ __device__ uint64_t integerResults(U a, U b, U c) {
  using S = std::make_signed_t<U>;
  using Wide = std::common_type_t<U, unsigned>;
  constexpr unsigned kWidth = sizeof(U) * 8;
  const unsigned n = c % kWidth;
  const S x = a, y = b, z = c, divisor = y == 0 || y == -1 ? 3 : y;
  return mix(U(a + b), U(a - b), U(Wide(a) * b + c), U(a / (b | 1)), U(a % (b | 1)), S(x / divisor), S(x % divisor),
             U(a & ~b), U(a | b | c), U(~(a ^ b)), U((a & b) | (~a & c)), U(Wide(a) << n), U(a >> n), S(x >> n),
             U(a << 3) + b, U(a >> 3 & 15), S(a << 2) >> 5, a<b, x <= y, a == c, y> z ? a : b, std::min(a, b),
             std::max(x, y), std::max(std::min(x, y), std::min(std::max(x, y), z)), std::min(std::min(a, b), c),
             x < 0 ? U(-a) : a, __builtin_popcountg(a), __builtin_clzg(a, 99), __builtin_ctzg(b, 99),
             __builtin_elementwise_bitreverse(a), U(Wide(a) << n | a >> (kWidth - n) % kWidth),
             U(a + b) < a ? U(-1) : U(a + b), a > b ? U(a - b) : 0);
}

template <class T>
__host__ __device__ uint64_t comparisons(T a, T b, T c) {
  const bool fits = a > -30000 && a < 30000;
  return mix(a < b, a <= b, a == b, a != b, !(a > b), !(a >= c), a < b || a > b, __builtin_isunordered(a, b),
             __builtin_isinf(a), __builtin_isnormal(b), __builtin_isfpclass(c, 0x90), -a < T(0.5), fits ? int(a) : 0,
             fits && a > 0 ? unsigned(a) : 0, fits ? int64_t(a) : 0);
}

inline void integers() {
  CHECK_BOTH_UNITS(uint16_t, uint64_t, integerResults(a, b, c));
  CHECK_BOTH_UNITS(uint32_t, uint64_t, integerResults(a, b, c));
  CHECK_BOTH_UNITS(uint64_t, uint64_t, integerResults(a, b, c));
  CHECK(uint8_t, uint64_t, integerResults(a, b, c));
  CHECK_BOTH_UNITS(
      uint32_t, uint64_t,
      mix(uint64_t{a} * b >> 32, int64_t{int(a)} * int(b), (a & 0xffffff) * (b & 0xffffff) + c,
          int8_t(a >> 8) * int8_t(b), uint64_t(int64_t{int(a << 8) >> 8} * (int(b << 8) >> 8)), __builtin_bswap32(a),
          (a >> 16) + (b >> 8 & 255), (a & 0xffff) | b << 16, __builtin_elementwise_add_sat(int(a), int(b))));
  CHECK(Pair<uint16_t>, Pair<uint16_t>, ((a * b + c) << (c & 7)) - a.yx + (Pair<uint16_t>{3, 0xfffe}));
  CHECK(Pair<int16_t>, Pair<int16_t>,
        __builtin_elementwise_max(a >> (c & 7), b.xx) ^ __builtin_elementwise_sub_sat(a, b));
}

template <class T>
void exactFloats() {
  CHECK(T, T, T(T(a + b) * -c) - __builtin_elementwise_abs(b));
  CHECK(T, T, a / b);
  CHECK(T, T, __builtin_elementwise_floor(a));
  CHECK(T, T, __builtin_elementwise_roundeven(a) + T(__builtin_elementwise_ceil(b) - __builtin_elementwise_trunc(c)));
  CHECK(T, T, __builtin_elementwise_max(__builtin_elementwise_min(a, b), c) + T(0));
  CHECK(T, uint64_t, comparisons(a, b, c));
}

inline void floats() {
  exactFloats<Half>();
  exactFloats<float>();
  exactFloats<double>();
  CHECK_BOTH_UNITS(float, float, __builtin_fmaf(a, b, -c) * 0.15915494F + __builtin_fmaf(a, 3.25F, 4));
  CHECK_BOTH_UNITS(float, uint64_t, comparisons(a, b, c));
  CHECK_BOTH_UNITS(float, Half, a);
  CHECK(double, double, __builtin_fma(a, -b, 10.0) * 0.5);
  CHECK(double, double, 1 / a);
  CHECK(float, float, __builtin_sqrtf(a));
  CHECK(double, double, __builtin_sqrt(a));
  CHECK(double, float, a);
  CHECK(float, double, a);
  CHECK(uint64_t, float, float(a) + float(int(b)) + float(uint8_t(c >> 8)));
  CHECK(int64_t, double, double(a) + double(unsigned(b)));
  CHECK(float, float, __builtin_ldexpf(a, __builtin_bit_cast(int, b) % 300));
  CHECK(Half, float, __builtin_fmaf(a, b, float(c) * 3));
  CHECK(Pair<Half>, Pair<Half>, a * b.yx);
  CHECK(Pair<Half>, Pair<Half>, -a + (Pair<Half>{2, 2}));
  CHECK(Pair<float>, Pair<float>, a * b.yx + c * 2);
  CHECK_AGAINST(Half, Half, __builtin_fmaf16(a, b, c), Half(std::fma(double(a), double(b), double(c))), 0);
  CHECK_AGAINST(float, float, fminf(fmaxf(a + b, 0), 1), a + b > 0 ? std::fmin(a + b, 1) : 0, 0);
}

/// AMD's own maths library leans on the approximate and special-purpose instructions.
inline void library() {
  CHECK_AGAINST(float, float, sinf(a), std::sin(double(a)), 0x1p-21);
  CHECK_AGAINST(float, float, expf(a), std::exp(double(a)), 0x1p-21);
  CHECK_AGAINST(float, float, logf(a), std::log(double(a)), 0x1p-21);
  CHECK_AGAINST(float, float, powf(a, b), std::pow(double(a), double(b)), 0x1p-21);
  CHECK_AGAINST(float, float, fmodf(a, b), std::fmod(a, b), 0);
  CHECK_AGAINST(float, float, __cosf(fmodf(a, 4)) + 2, std::cos(std::fmod(a, 4.0)) + 2, 0x1p-19);
  CHECK_AGAINST(double, double, cos(a), std::cos(a), 0x1p-50);
  CHECK_AGAINST(double, double, log(a), std::log(a), 0x1p-50);
  CHECK_AGAINST(double, double, cbrt(a), std::cbrt(a), 0x1p-50);
}

/// The volatile operands keep each side's compiler from moving the operation out from under the mode.
template <int kHostMode, class T>
T roundedOnHost(T a, T b, T c) {
  const volatile T x = a, y = b, z = c;
  std::fesetround(kHostMode);
  const volatile T result = std::fma(x, y, z);
  std::fesetround(FE_TONEAREST);
  return result;
}

template <int kMode>
__device__ float fmaInMode(float a, float b, float c) {
  asm("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), %3\n s_nop 2\n v_fma_f32 %0, %1, %2, %0\n"
      "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), 0xf0"
      : "+v"(c)
      : "v"(a), "v"(b), "n"(kMode));
  return c;
}

template <int kMode>
__device__ double fmaInMode(double a, double b, double c) {
  asm("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), %3\n s_nop 2\n v_fma_f64 %0, %1, %2, %0\n"
      "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), 0xf0"
      : "+v"(c)
      : "v"(a), "v"(b), "n"(kMode));
  return c;
}

inline float flush(float a) { return std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(0.0F, a) : a; }

inline void modes() {
  CHECK_AGAINST(float, float, fmaInMode<0xf1>(a, b, c), roundedOnHost<FE_UPWARD>(a, b, c), 0);
  CHECK_AGAINST(float, float, fmaInMode<0xf7>(a, b, c), roundedOnHost<FE_TOWARDZERO>(a, b, c), 0);
  CHECK_AGAINST(double, double, fmaInMode<0xf9>(a, b, c), roundedOnHost<FE_DOWNWARD>(a, b, c), 0);
  CHECK_AGAINST(float, float, fmaInMode<0xc0>(a, b, c), flush(std::fma(flush(a), flush(b), flush(c))), 0);
}

inline int dot4(int a, int b, int sum) {
  for (int i = 0; i < 32; i += 8) sum = unsigned(sum) + int8_t(a >> i) * int8_t(b >> i);
  return sum;
}

__device__ inline int dot4OnDevice(int a, int b, int sum) {
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#else
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#endif
}

inline void test() {
  integers();
  floats();
  library();
  modes();
  CHECK_AGAINST(int, int, dot4OnDevice(a, b, c), dot4(a, b, c), 0);
}

}  // namespace arithmetic
