#pragma once

#include <stdint.h>

/// A CUtensorMap, as both the driver and the device library see it.
///
/// A copy moves *rows*, which run along dimension 0, between a tensor in global memory and a dense box in shared
/// memory. A row consists of *chunks*, each 16 bytes of shared memory.
namespace rewarp::ptx {

inline constexpr uint32_t kMaxTensorRank = 5, kTensorMapBytes = 128;

/// What floats outside the tensor can read as, in each 16 bits. It is a NaN of any type.
inline constexpr uint16_t kOutsideNan = 0x7ff7;

/// Tile takes a box. Columns (im2col) takes a run of pixels, which goes on into the next line and the next image. Wide
/// (im2col::w) is the same within one line of each image.
enum class TensorMode : uint8_t { Tile, Columns, Wide };

/// The numbers are CUDA's.
enum class TensorType : uint8_t {
  U8,
  U16,
  U32,
  S32,
  U64,
  S64,
  Half,
  Single,
  Double,
  Bfloat,
  FlushedSingle,
  Tf32,
  FlushedTf32,
  U4,
  PaddedU4,
  PaddedU6,
};

enum class TensorReduction : uint8_t { Add, Min, Max, Increment, Decrement, And, Or, Xor };

/// The letters make it unlikely that other memory passes for a map.
constexpr uint32_t tensorKind(TensorMode mode, uint32_t rank) {
  return uint32_t{'T'} << 24 | uint32_t{'M'} << 16 | static_cast<uint32_t>(mode) << 8 | rank;
}

/// An array has an entry for each dimension after the first.
struct TensorMap {
  uint64_t address;
  uint64_t spare;     ///< CUTLASS and Triton clear a bit here, to mend NVIDIA's own encoding.
  uint64_t rowBytes;  ///< Of the tensor.
  uint64_t unitBits;  ///< How far one step of the first coordinate goes in global memory.
  uint64_t strides[kMaxTensorRank - 1];
  uint32_t sizes[kMaxTensorRank - 1];
  uint32_t kind;
  uint32_t sharedPitch;
  uint16_t rows;
  uint16_t fill;  ///< Each 16 bits that lie outside the tensor read as this.
  uint16_t box[kMaxTensorRank - 1];
  /// For the im2col modes: how far the pixels' range starts after the tensor does, and ends after it.
  int16_t lower[kMaxTensorRank - 2], upper[kMaxTensorRank - 2];
  uint16_t chunks;  ///< Of a row.
  uint8_t steps[kMaxTensorRank - 1];
  uint8_t chunkBytes;  ///< In global memory. The padded types have fewer than 16.
  uint8_t elementBytes;
  TensorType type;
  /// A chunk's shared address changes by the low bits of its 128-byte line's number: `(line & mask) << shift`.
  uint8_t swizzleMask, swizzleShift;
  bool swapsHalves;  ///< Of the chunks on odd lines.
  uint8_t unitStep;  ///< Interleaved layouts may skip units along dimension 0.
  /// For im2col with interleaving. The instruction names the group of channels last but one, and the map has it first.
  bool hasGroupsFirst;
};

static_assert(sizeof(TensorMap) <= kTensorMapBytes);

}  // namespace rewarp::ptx
