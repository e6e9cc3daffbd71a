// Matrix products: two kernels for any operands, and a fast one for large plain matrices.

#include "math/portable/kernel.h"

namespace rewarp::math {
namespace {

template <class T>
struct AnyOperands {
  const Product& product;
  int64_t m = product.m, n = product.n, k = product.k, batches = product.batches;

  REWARP_INLINE T left(int64_t batch, int64_t i, int64_t k) const { return product.a.get<T>(batch, i, k); }
  REWARP_INLINE T right(int64_t batch, int64_t k, int64_t j) const { return product.b.get<T>(batch, k, j); }

  REWARP_INLINE void finish(int64_t batch, int64_t i, int64_t j, T sum) const {
    if constexpr (__is_same(T, int32_t)) {
      product.finish<double>(batch, i, j, sum);
    } else {
      product.finish(batch, i, j, sum);
    }
  }
};

template <class T>
REWARP_INLINE void tiled(const Product& product) {
  multiplyByTiles<T>(AnyOperands<T>{product});
}

template <class T>
REWARP_INLINE void sliced(const Sliced<Product>& work) {
  multiplyBySlices<T>(AnyOperands<T>{work.problem}, work.slicing);
}

/// A thread adds up one element, from the band of `a` alone.
template <class T>
REWARP_INLINE void banded(const Product& product) {
  const int64_t i = item() % product.m, j = item() / product.m % product.n, batch = item() / product.m / product.n;
  if (batch >= product.batches) return;
  const Matrix& a = product.a;
  const bool mirrored = a.structure >= Structure::Symmetric;
  const int64_t before = mirrored ? a.below + a.above : a.below, after = mirrored ? before : a.above;
  T sum{};
#pragma nounroll
  for (int64_t k = i > before ? i - before : 0; k < product.k && k - i <= after; ++k) {
    sum = multiplyAdd(a.get<T>(batch, i, k), product.b.get<T>(batch, k, j), sum);
  }
  product.finish(batch, i, j, sum);
}

constexpr int kSize = 128, kDepth = 8;
constexpr int kPitch = kSize + 4;  // Keeps stores along the depth in different banks.
constexpr int kPanel = kPitch * kDepth, kHalf = kSize * kSize / 2;
static_assert(kSize * kDepth == 4 * kThreads && 4 * kPanel <= kHalf);
using Four = float __attribute__((ext_vector_type(4)));

/// Moves one operand to shared memory a panel at a time. A thread moves four elements that are neighbours in memory,
/// with one load where they are aligned. One of the matrix's strides is 1.
template <Type kType, class Bits>
struct Feeder {
  using Held = Bits __attribute__((ext_vector_type(4)));
  using Element = __attribute__((address_space(1))) const Bits;
  using Elements = __attribute__((address_space(1))) const Held;
  Element* source;
  int64_t panelStep;
  uint32_t slot;
  int32_t depth;
  int32_t inside;  ///< How many of the four are in lines that the matrix has.
  bool alongLines, whole;
  Held held;  ///< Converted only when deposited, so that nothing waits for the load before then.

  REWARP_INLINE Feeder(const Matrix& matrix, int64_t batch, int64_t first, int64_t lines, int64_t lineStride,
                       int64_t depthStride)
      : panelStep(depthStride * kDepth), alongLines(lineStride == 1) {
    const uint32_t line = alongLines ? thread() * 4 % kSize : thread() * 4 / kDepth;
    const int64_t rest = lines - first - line;
    depth = alongLines ? thread() * 4 / kSize : thread() * 4 % kDepth;
    inside = rest <= 0 ? 0 : alongLines && rest < 4 ? rest : 4;
    slot = depth * kPitch + line;
    source = (Element*)matrix.base(batch) + matrix.start(batch) + (first + line) * lineStride + depth * depthStride;
    whole = inside == 4 && (uint64_t)source % sizeof(Held) == 0;
  }

  REWARP_INLINE void fetch(int32_t remaining) {
    if (whole && remaining >= kDepth) {
      held = *(Elements*)source;
    } else {
      const int32_t rest = remaining - depth, count = rest >= inside || (alongLines && rest > 0) ? inside : rest;
      // Backwards, or LLVM would take the last load out of the vector above, to share it with this one.
#pragma unroll
      for (int e = 3; e >= 0; --e) held[e] = e < count ? source[e] : 0;
    }
    source += panelStep;
  }

  REWARP_INLINE void deposit(float* panel) const {
    Four values;
#pragma unroll
    for (int e = 0; e < 4; ++e)
      values[e] = kType == Type::F32 ? floatOf(held[e]) : kType == Type::F16 ? fromHalf(held[e]) : fromBfloat(held[e]);
    if (alongLines) {
      *(Four*)(panel + slot) = values;
    } else {
#pragma unroll
      for (int e = 0; e < 4; ++e) panel[slot + e * kPitch] = values[e];
    }
  }
};

/// A block computes 128 by 128 results and a thread 8 by 8, while the next panels are on their way.
template <Type kType, class Bits>
REWARP_INLINE void plain(const Product& product) {
  float* panels = sharedArray<float, kHalf>();
  const Tile tile(product.m, product.n, kSize);
  Feeder<kType, Bits> left(product.a, tile.batch, tile.row, product.m, product.a.rowStride, product.a.columnStride);
  Feeder<kType, Bits> right(product.b, tile.batch, tile.column, product.n, product.b.columnStride, product.b.rowStride);
  // A warp covers 8 by 4 threads' results, and each four of its lanes 2 by 2, so that they read few different words.
  const uint32_t x = (thread() / 2 % 8 + thread() / 32 % 2 * 8) * 4;
  const uint32_t y = (thread() % 2 + thread() / 16 % 2 * 2 + thread() / 64 * 4) * 4;
  float sums[64] = {};
  int32_t remaining = product.k;
  left.fetch(remaining);
  right.fetch(remaining);
#pragma nounroll
  for (uint32_t side = 0; remaining > 0; side ^= 2 * kPanel) {
    float* panel = panels + side;
    left.deposit(panel);
    right.deposit(panel + kPanel);
    barrier();
    remaining -= kDepth;
    left.fetch(remaining);
    right.fetch(remaining);
#pragma unroll
    for (int depth = 0; depth < kDepth; ++depth) {
      const float* line = panel + depth * kPitch;
      const Four a[2] = {*(const Four*)(line + x), *(const Four*)(line + x + 64)};
      const Four b[2] = {*(const Four*)(line + kPanel + y), *(const Four*)(line + kPanel + y + 64)};
#pragma unroll
      for (int e = 0; e < 64; ++e) sums[e] = multiplyAdd(a[e / 4 % 2][e % 4], b[e / 32][e / 8 % 4], sums[e]);
    }
  }
  // Each half leaves through shared memory, so that stores are contiguous and the long code of `finish` appears once,
  // with registers to spare.
#pragma nounroll
  for (int half = 0; half < kSize; half += kSize / 2) {
    barrier();
#pragma unroll
    for (int e = 0; e < 32; ++e) {
      panels[(y + e / 8) * kSize + x + e % 4 + e / 4 % 2 * 64] = sums[e];
      sums[e] = sums[e + 32];
    }
    barrier();
#pragma nounroll
    for (uint32_t slot = thread(); slot < kHalf; slot += kThreads) {
      const int64_t i = tile.row + slot % kSize, j = tile.column + half + slot / kSize;
      if (i < product.m && j < product.n) product.finish(tile.batch, i, j, panels[slot]);
    }
  }
}

}  // namespace

KERNELS(banded, Product)
KERNELS(tiled, Product)
KERNELS(sliced, Sliced<Product>)
KERNEL tiled_i32(const Product product) { tiled<int32_t>(product); }
KERNEL sliced_i32(const Sliced<Product> work) { sliced<int32_t>(work); }
KERNEL plain_f32(const Product product) { plain<Type::F32, uint32_t>(product); }
KERNEL plain_f16(const Product product) { plain<Type::F16, uint16_t>(product); }
KERNEL plain_bf16(const Product product) { plain<Type::BF16, uint16_t>(product); }

}  // namespace rewarp::math
