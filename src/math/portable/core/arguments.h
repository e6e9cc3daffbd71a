#pragma once

#include "math/portable/matrix.h"

// The matrix core computes every large real product, and every convolution, as
//
//   results(row, column) = sum over k of left(row, k) right(column, k).
//
// Its words:
//   line    A row of `left` or a column of `right`. Both are `depth` long.
//   chunk   16 aligned bytes, the only unit in which operands are read. The host packs an operand that has none.
//   run     Chunks that follow each other in memory. Runs lie along the depth, and then each is a line, or across it.
//   tile    The results of one block. Its warps have equal parts of it.
//   panel   What a tile needs of one operand for a short stretch of the depth.
//   stage   Room in shared memory for a panel of each operand. One is multiplied while the others fill.
//   split   A part of the depth that has blocks of its own, when the tiles alone are too few to fill the device.
//
// A 256 x 128 tile of halves with panels 64 bytes deep has 32 elements of depth in each. If `left` is stored by rows,
// its panel is 256 runs of 4 chunks. If by columns, it is 32 runs of 32 chunks.
namespace rewarp::math {

inline constexpr int kChunkBytes = 16, kWarp = 32;

/// A thread moves at most this many chunks of a panel.
inline constexpr int kMostChunks = 8;

/// A warp's results leave through shared memory, this many rows at a time, with this many words between the rows.
inline constexpr int kSlabRows = 16, kSlabPadding = 8;

/// One index that counts through four dimensions of a tensor, of which the first varies fastest.
struct Nest {
  Divider sizes[3];
  int32_t strides[4] = {};
  int32_t innerLimit = INT32_MAX;  ///< The first dimension is padding from here on.

  struct Place {
    uint32_t at[4];
    int32_t offset;
  };

  REWARP_INLINE Place operator[](uint32_t index) const {
    const uint32_t first = sizes[0].take(index), second = sizes[1].take(index), third = sizes[2].take(index);
    const uint32_t offset = first * strides[0] + second * strides[1] + third * strides[2] + index * strides[3];
    return {{first, second, third, index}, static_cast<int32_t>(offset)};
  }
};

/// Where a window reads along one dimension: at `origin + point * stride + tap * step`, if that is under `size`.
struct Reach {
  int32_t origin = 0, stride = 1, step = 1, size = 1;
};

/// A matrix that is never written out. It has a run for each position of a window on an image whose channels are
/// contiguous, and the run holds the channels of each tap in turn. Offsets count chunks.
struct Unfolding {
  Nest points;       ///< Width, height, depth, image.
  Nest taps;         ///< Chunk of channels, width, height, depth.
  Reach reaches[3];  ///< Width, height, depth.
  uint32_t origin = 0;

  /// Only a `volumetric` image can be left through its depth.
  REWARP_INLINE bool isInside(const Nest::Place& point, const Nest::Place& tap, bool volumetric) const {
    bool inside = true;
#pragma GCC unroll 3
    for (int d = 0; d < 3; ++d) {
      const uint32_t at = point.at[d] * reaches[d].stride + (tap.at[d + 1] * reaches[d].step + reaches[d].origin);
      inside &= (d == 2 && !volumetric) | (at < static_cast<uint32_t>(reaches[d].size));
    }
    return inside;
  }
};

struct Operand {
  const void* data = nullptr;
  int64_t start = 0, batchStride = 0, pitch = 0;  ///< In bytes. The pitch is from one run to the next.
  int32_t lines = 0;
  Unfolding unfolding;
};

struct OperandSettings {
  bool alongDepth = true;
  bool indirect = false;  ///< `data` is an array of addresses, so only the kernel can see how they are aligned.
  bool unfolded = false;
  bool volumetric = false;  ///< The image has a depth.
};

/// What becomes of the sums: `product` has the factors, the epilogue and the result, and its operands are not used.
struct Results {
  Product product;
  int32_t rows = 0, columns = 0;
  Nest rowNest, columnNest;  ///< For a result that is a tensor, they turn a row or a column into an offset.
};

struct ResultSettings {
  enum class Form : uint8_t {
    Bits,     ///< The sums are stored as they are.
    Simple,   ///< Real, plain, and with the same factors for every row.
    General,  ///< Whatever Product::finish can do. Only the kernel that joins the splits has this form.
  };

  Form form = Form::Simple;
  Type type = Type::F32, biasType = Type::F32;
  Activation activation = Activation::None;
  bool transposed = false;  ///< The core's rows are the product's columns.
  bool nestedRows = false, nestedColumns = false;
  bool chunked = false;  ///< Each row consists of whole chunks.
  bool indirect = false, addsOld = false, biased = false;
  bool integers = false;  ///< The sums are.

  /// How many neighbouring columns a thread finishes at once.
  constexpr int width() const { return chunked ? kChunkBytes / bytesOf(type) : 1; }
};

/// The argument of the tiled kernels and of the one for few rows. With splits, `results` has a batch for each split of
/// each batch.
struct Tiled {
  Operand left, right;
  Results results;
  int32_t depth = 0, splitDepth = 0;
  Divider tilesDown, tilesAcross, splits;
};

struct TileSettings {
  Type type = Type::F32;  ///< Of both operands. The matrix units take F32 as tf32.
  uint8_t warpsDown = 1, warpsAcross = 1, stages = 2;
  bool readsAhead = false;  ///< A warp loads its next fragments before it multiplies the present ones.
  uint8_t fewRows = 0;      ///< For the kernel that has no tiles: how many rows there are.
  OperandSettings left, right;
  ResultSettings results;
};

/// In the kernel for few rows, each warp has this many columns.
inline constexpr int kColumnsPerWarp = 4;

/// Adds up the splits, in order, and finishes the results. `partial` is batches by splits by rows by `pitch`.
struct Joining {
  Results results;
  const void* partial = nullptr;
  int64_t pitch = 0;
  int32_t splits = 1;
  Divider blocksPerBatch, threadsPerRow;
};

/// Copies lines into runs of whole chunks, and fills the last chunk of each with zeros.
struct Packing {
  static constexpr int kRuns = 128, kChunks = 8;  ///< What a block has.

  Matrix source;  ///< Its rows become the runs.
  Nest nest;
  void* packed = nullptr;
  int32_t runs = 0, length = 0, chunks = 0;
  Divider tilesDown, tilesAcross;
};

struct PackingSettings {
  Type from = Type::F32, to = Type::F32;
  bool nested = false;
  bool transposes = false;  ///< It is the runs that are neighbours in the source.
};

}  // namespace rewarp::math
