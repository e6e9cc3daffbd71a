#include <algorithm>
#include <cstring>
#include <utility>

#include "api/cuda/library.h"
#include "compiler/ptx/devicelib/tensor_layout.h"
#include "support/bits.h"

// Tensor maps. Encoding one checks it and works out all that a copy needs; tensor_layout.h has the words.
namespace rewarp::api {
namespace {

using ptx::TensorMap;
using ptx::TensorMode;
using ptx::TensorType;

constexpr uint32_t kChunkBytes = 16, kMaxBox = 256, kMaxStep = 8, kMaxPixels = 1024;
constexpr uint32_t kPaddedRowElements = 128, kMaxBoxBytes = 228 << 10;

static_assert(sizeof(CUtensorMap) == ptx::kTensorMapBytes);

/// What the three ways of encoding share.
struct Tensor {
  CUtensorMapDataType type;
  uint32_t rank;
  void* address;
  const cuuint64_t *sizes, *strides;
  const cuuint32_t* steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
};

bool isPadded(TensorType type) { return type == TensorType::PaddedU4 || type == TensorType::PaddedU6; }
bool isFloat(TensorType type) { return type >= TensorType::Half && type <= TensorType::FlushedTf32; }

uint32_t bitsOf(TensorType type) {
  switch (type) {
    case TensorType::U4:
    case TensorType::PaddedU4: return 4;
    case TensorType::PaddedU6: return 6;
    case TensorType::U8: return 8;
    case TensorType::U16:
    case TensorType::Half:
    case TensorType::Bfloat: return 16;
    case TensorType::U64:
    case TensorType::S64:
    case TensorType::Double: return 64;
    default: return 32;
  }
}

struct Swizzle {
  uint32_t spanBytes;
  uint8_t mask, shift;
};

Swizzle swizzleOf(CUtensorMapSwizzle swizzle) {
  switch (swizzle) {
    case CU_TENSOR_MAP_SWIZZLE_NONE: return {.spanBytes = 0, .mask = 0, .shift = 0};
    case CU_TENSOR_MAP_SWIZZLE_32B: return {.spanBytes = 32, .mask = 1, .shift = 4};
    case CU_TENSOR_MAP_SWIZZLE_64B: return {.spanBytes = 64, .mask = 3, .shift = 4};
    case CU_TENSOR_MAP_SWIZZLE_128B: return {.spanBytes = 128, .mask = 7, .shift = 4};
    case CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B:
    case CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B_FLIP_8B: return {.spanBytes = 128, .mask = 3, .shift = 5};
    case CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B: return {.spanBytes = 128, .mask = 1, .shift = 6};
    default: reject("a known swizzle");
  }
}

// The manual asks for 64 bytes, but NVIDIA's driver does not.
void requireAlignedMap(const CUtensorMap& map) { require(numberOf(&map) % kChunkBytes == 0, "an aligned tensor map"); }

/// All but the box's extent beyond the first dimension. A row has `rowElements`.
TensorMap encode(const Tensor& tensor, TensorMode mode, uint32_t rowElements) {
  currentContext();
  require(static_cast<uint32_t>(tensor.type) <= static_cast<uint32_t>(TensorType::PaddedU6), "a known type");
  require(tensor.interleave <= CU_TENSOR_MAP_INTERLEAVE_32B && tensor.promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B &&
              tensor.fill <= CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
          "a known interleaving, promotion and fill");
  const auto type = static_cast<TensorType>(tensor.type);
  const bool interleaved = tensor.interleave != CU_TENSOR_MAP_INTERLEAVE_NONE;
  const uint32_t leastRank = interleaved || mode != TensorMode::Tile ? 3 : 1;
  require(tensor.rank >= leastRank && tensor.rank <= ptx::kMaxTensorRank,
          "one to five dimensions, and at least three for im2col or interleaving");
  const auto sizes = arrayOf(tensor.sizes, tensor.rank), strides = arrayOf(tensor.strides, tensor.rank - 1);
  const auto steps = arrayOf(tensor.steps, tensor.rank);
  const uint64_t alignment = tensor.interleave == CU_TENSOR_MAP_INTERLEAVE_32B || isPadded(type) ? 32 : 16;
  require(numberOf(tensor.address) % alignment == 0, "an address that is aligned to 16 bytes, or 32 for this layout");
  for (const uint64_t size : sizes) require(size != 0 && size <= uint64_t{1} << 32, "sizes from 1 to 2^32");
  for (const uint32_t step : steps) require(step != 0 && step <= kMaxStep, "element strides from 1 to 8");
  for (const uint64_t stride : strides) {
    require(stride % alignment == 0 && stride < uint64_t{1} << 40, "aligned strides below 2^40");
  }
  require(rowElements != 0 && rowElements <= kMaxBox, "a box of 1 to 256 along each dimension");
  require(!isPadded(type) || (rowElements == kPaddedRowElements && sizes[0] % kPaddedRowElements == 0),
          "rows in whole runs of 128 for a padded type");
  require(type != TensorType::U4 || sizes[0] % 2 == 0, "rows of whole bytes");
  const bool fillsNan = tensor.fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  require(!fillsNan || isFloat(type), "a floating-point type, to fill with NaN");

  const uint32_t bits = bitsOf(type), chunkBytes = isPadded(type) ? 2 * bits : kChunkBytes;
  const uint32_t unitBits = interleaved ? 64 << tensor.interleave : bits;
  const uint32_t unitStep = interleaved ? steps[0] : 1;
  const uint32_t rowBits = divideRoundingUp(rowElements, unitStep) * unitBits;
  require(rowElements * bits % (8 * chunkBytes) == 0, "a box whose rows are a multiple of 16 bytes");
  const uint32_t chunks = rowBits / (8 * chunkBytes);
  const Swizzle swizzle = swizzleOf(tensor.swizzle);
  require(interleaved || swizzle.spanBytes == 0 || chunks * kChunkBytes <= swizzle.spanBytes,
          "a box whose rows are no longer than the swizzle's span");

  TensorMap map{.address = numberOf(tensor.address),
                .rowBytes = sizes[0] * unitBits / 8,
                .unitBits = unitBits,
                .kind = tensorKind(mode, tensor.rank),
                .sharedPitch = std::max(chunks * kChunkBytes, interleaved ? 0 : swizzle.spanBytes),
                .fill = fillsNan ? ptx::kOutsideNan : uint16_t{0},
                .chunks = static_cast<uint16_t>(chunks),

                .chunkBytes = static_cast<uint8_t>(chunkBytes),
                .elementBytes = static_cast<uint8_t>(divideRoundingUp(bits, 8U)),
                .type = type,
                .swizzleMask = swizzle.mask,
                .swizzleShift = swizzle.shift,
                .swapsHalves = tensor.swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B_FLIP_8B,
                .unitStep = static_cast<uint8_t>(unitStep)};
  for (uint32_t axis = 0; axis + 1 < tensor.rank; ++axis) {
    map.strides[axis] = strides[axis];
    // Coordinates are signed 32-bit numbers, so no copy reaches further.
    map.sizes[axis] = static_cast<uint32_t>(std::min(sizes[axis + 1], cuuint64_t{1} << 31));
    map.steps[axis] = static_cast<uint8_t>(steps[axis + 1]);
  }
  return map;
}

void store(CUtensorMap& out, const TensorMap& map) {
  requireAlignedMap(out);
  std::memset(&out, 0, sizeof out);
  std::memcpy(&out, &map, sizeof map);
}

/// An interleaved tensor's dimensions are (W, H, groups of channels, images), and a pixel is one unit of one group.
/// This makes them (groups, W, H, images), as they are without interleaving.
void putGroupsFirst(TensorMap& map, uint32_t rank, uint64_t width) {
  const uint32_t groupAxis = rank - 3;
  const auto unitBytes = static_cast<uint32_t>(map.unitBits / 8);
  map.rowBytes = (map.sizes[groupAxis] - 1) * map.strides[groupAxis] + unitBytes;
  map.unitBits = 8 * map.strides[groupAxis];
  const auto insertFirst = [&]<class T>(T* entries, uint64_t value) {
    std::shift_right(entries, entries + groupAxis + 1, 1);
    entries[0] = static_cast<T>(value);
  };
  insertFirst(map.strides, unitBytes);
  insertFirst(map.sizes, std::min(width, uint64_t{1} << 31));
  insertFirst(map.steps, std::exchange(map.unitStep, 1));
  map.chunks = static_cast<uint16_t>(unitBytes / kChunkBytes);
  map.sharedPitch = unitBytes;
  map.hasGroupsFirst = true;
}

/// The corners have an entry for W, and perhaps for H and D. Together those have 16 bits.
void setPixels(TensorMap& map, std::span<const int> lower, std::span<const int> upper, uint32_t pixels) {
  require(pixels != 0 && pixels <= kMaxPixels, "1 to 1024 pixels");
  map.rows = static_cast<uint16_t>(pixels);
  for (size_t axis = 0; axis < lower.size(); ++axis) {
    const int limit = 1 << (16 / lower.size() - 1);
    require(std::min(lower[axis], upper[axis]) >= -limit && std::max(lower[axis], upper[axis]) < limit,
            "corners within the range for so many dimensions");
    require(int64_t{map.sizes[axis]} + upper[axis] > lower[axis], "corners that enclose some pixels");
    map.lower[axis] = static_cast<int16_t>(lower[axis]);
    map.upper[axis] = static_cast<int16_t>(upper[axis]);
  }
}

void cuTensorMapEncodeTiled(CUtensorMap& out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                            const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                            const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                            CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  require(box != nullptr, "a box");
  TensorMap map = encode({type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill},
                         TensorMode::Tile, box[0]);
  uint64_t rows = 1;
  for (uint32_t axis = 0; axis + 1 < rank; ++axis) {
    require(box[axis + 1] != 0 && box[axis + 1] <= kMaxBox, "a box of 1 to 256 along each dimension");
    // An interleaved tensor has its groups of channels just before the last dimension, and a copy takes one group.
    const bool countsGroups = interleave != CU_TENSOR_MAP_INTERLEAVE_NONE && axis + 3 == rank;
    map.box[axis] = countsGroups ? 1 : static_cast<uint16_t>(box[axis + 1]);
    rows *= divideRoundingUp(uint32_t{map.box[axis]}, steps[axis + 1]);
  }
  require(rows * map.chunks * kChunkBytes <= kMaxBoxBytes, "a box that fits in shared memory");
  map.rows = static_cast<uint16_t>(rows);
  store(out, map);
}

void cuTensorMapEncodeIm2col(CUtensorMap& out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                             const cuuint64_t* sizes, const cuuint64_t* strides, const int* lower, const int* upper,
                             cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                             CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                             CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  TensorMap map = encode({type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill},
                         TensorMode::Columns, channels);
  if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) putGroupsFirst(map, rank, sizes[0]);
  setPixels(map, arrayOf(lower, rank - 2), arrayOf(upper, rank - 2), pixels);
  store(out, map);
}

// Only the instruction for lettered targets takes the other mode, which has 128 pixels.
void cuTensorMapEncodeIm2colWide(CUtensorMap& out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* sizes, const cuuint64_t* strides, int lower, int upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapIm2ColWideMode mode,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                 CUtensorMapFloatOOBfill fill) {
  require(mode <= CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128, "a known mode");
  require(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "no interleaving");
  TensorMap map = encode({type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill},
                         TensorMode::Wide, channels);
  setPixels(map, {&lower, 1}, {&upper, 1}, mode == CU_TENSOR_MAP_IM2COL_WIDE_MODE_W ? pixels : 128);
  store(out, map);
}

void cuTensorMapReplaceAddress(CUtensorMap& map, void* address) {
  requireAlignedMap(map);
  require(address != nullptr && numberOf(address) % kChunkBytes == 0, "an address that is aligned to 16 bytes");
  map.opaque[offsetof(TensorMap, address) / sizeof map.opaque[0]] = numberOf(address);
}

// The class says how far NVIDIA's hardware may read around a tensor. Our copies stay within its 16-byte chunks.
void cuTensorMapSetAllocationClass(CUtensorMap& map, CUtensorMapAllocClass wanted, CUtensorMapAllocClass* chosen) {
  storeIfWanted(chosen, CU_TENSOR_MAP_ALLOC_CLASS_SMALL);
  requireAlignedMap(map);
  require(wanted <= CU_TENSOR_MAP_ALLOC_CLASS_LARGE, "a known class");
}

}  // namespace
}  // namespace rewarp::api

#include "tensor_map.exports"
