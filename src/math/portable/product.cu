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

constexpr int kSize = 128, kDepth = 8, kLoads = kSize * kDepth / kThreads;
constexpr int kPitch = kSize + 4;  // Keeps stores along the depth in different banks.
constexpr int kPanel = kPitch * kDepth;
using Four = float __attribute__((ext_vector_type(4)));

/// Moves one operand to shared memory a panel at a time, with neighbouring threads on neighbouring elements.
template <Type kType>
struct Feeder {
  using Element = __attribute__((address_space(1))) const char;
  Element* source;
  int64_t panelStep, loadStep;
  uint32_t slot, slotStep;
  int32_t depth, depthStep;
  uint32_t inside = 0;  ///< A bit for each load whose line the matrix has.
  float held[kLoads];

  REWARP_INLINE Feeder(const Matrix& matrix, int64_t batch, int64_t first, int64_t lines, int64_t lineStride,
                       int64_t depthStride) {
    const bool alongLines = lineStride == 1;
    const uint32_t line = alongLines ? thread() % kSize : thread() / kDepth,
                   lineStep = alongLines ? 0 : kThreads / kDepth;
    depth = alongLines ? thread() / kSize : thread() % kDepth;
    depthStep = alongLines ? kThreads / kSize : 0;
    slot = depth * kPitch + line;
    slotStep = depthStep * kPitch + lineStep;
    panelStep = depthStride * kDepth * bytesOf(kType);
    loadStep = (lineStep * lineStride + depthStep * depthStride) * bytesOf(kType);
    source = (Element*)matrix.base(batch) +
             (matrix.start(batch) + (first + line) * lineStride + depth * depthStride) * bytesOf(kType);
#pragma unroll
    for (int e = 0; e < kLoads; ++e) inside |= (first + line + e * lineStep < lines) << e;
  }

  REWARP_INLINE void fetch(int32_t remaining) {
#pragma unroll
    for (int e = 0; e < kLoads; ++e) {
      const bool present = inside >> e & (depth + e * depthStep < remaining);
      held[e] = present ? loadPart<float>((const char*)(source + e * loadStep), kType, 0) : 0;
    }
    source += panelStep;
  }

  REWARP_INLINE void deposit(float* panel) const {
#pragma unroll
    for (int e = 0; e < kLoads; ++e) panel[slot + e * slotStep] = held[e];
  }
};

/// A block computes 128 by 128 results and a thread 8 by 8, while the next panels are on their way.
template <Type kType>
REWARP_INLINE void plain(const Product& product) {
  float* panels = sharedArray<float, 4 * kPanel>();
  const Tile tile(product.m, product.n, kSize);
  Feeder<kType> left(product.a, tile.batch, tile.row, product.m, product.a.rowStride, product.a.columnStride);
  Feeder<kType> right(product.b, tile.batch, tile.column, product.n, product.b.columnStride, product.b.rowStride);
  // A warp covers 8 by 4 threads' results, so that it reads few different words of either panel.
  const uint32_t x = (thread() % 8 + thread() / 32 % 2 * 8) * 4, y = (thread() / 8 % 4 + thread() / 64 * 4) * 4;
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
  // Columns leave through shared memory, so that stores are contiguous and the code of `finish` appears once.
#pragma nounroll
  for (int column = 0; column < 8; ++column) {
    barrier();
#pragma unroll
    for (int e = 0; e < 8; ++e) panels[y / 4 * kSize + x + e % 4 + e / 4 * 64] = sums[e];
#pragma unroll
    for (int e = 8; e < 64; ++e) sums[e - 8] = sums[e];
    barrier();
#pragma nounroll
    for (uint32_t turn = 0; turn < 16 * kSize; turn += kThreads) {
      const uint32_t slot = turn + thread();
      const int64_t i = tile.row + slot % kSize, j = tile.column + slot / kSize * 4 + column % 4 + column / 4 * 64;
      if (i < product.m && j < product.n) product.finish(tile.batch, i, j, panels[slot]);
    }
  }
}

}  // namespace

KERNELS(tiled, Product)
KERNELS(sliced, Sliced<Product>)
KERNEL tiled_i32(const Product product) { tiled<int32_t>(product); }
KERNEL sliced_i32(const Sliced<Product> work) { sliced<int32_t>(work); }
KERNEL plain_f32(const Product product) { plain<Type::F32>(product); }
KERNEL plain_f16(const Product product) { plain<Type::F16>(product); }
KERNEL plain_bf16(const Product product) { plain<Type::BF16>(product); }

}  // namespace rewarp::math
