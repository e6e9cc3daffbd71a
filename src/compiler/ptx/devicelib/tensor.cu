// Tensor copies. tensor_layout.h has the words, and lower/bulk.cpp makes the calls.
//
// Each function is inlined with a constant mode and rank, so the loops over dimensions are unrolled and mostly vanish.

#include "compiler/ptx/devicelib/tensor_layout.h"

using namespace rewarp::ptx;

#define INLINE [[gnu::always_inline]] inline

namespace {

template <class T>
using Shared = __attribute__((address_space(3))) T;
template <class T>
using Global = __attribute__((address_space(1))) T;
using Chunk = uint32_t __attribute__((ext_vector_type(4)));

constexpr uint32_t kChunkBytes = 16, kLineBytes = 128, kOuter = kMaxTensorRank - 1;

template <class T>
INLINE Shared<T>& sharedAt(uint32_t address) {
  return *reinterpret_cast<Shared<T>*>(uint64_t{address});
}

template <class T>
INLINE Global<T>& globalAt(uint64_t address) {
  return *reinterpret_cast<Global<T>*>(address);
}

struct Request {
  const TensorMap& map;
  TensorMode mode;
  uint32_t rank, shared;
  int32_t first;
  int32_t start[kOuter];
  int32_t offsets[kOuter];  ///< Added to each place that is visited.
  uint32_t extraRows;
};

/// One chunk of a copy. Its first `inside` bytes lie in the tensor.
struct Piece {
  uint64_t global;
  uint32_t shared, inside;
  bool swapsHalves;

  bool isPlain() const { return inside == kChunkBytes && !swapsHalves; }
  uint32_t sharedByte(uint32_t byte) const { return shared + (swapsHalves ? byte ^ 8 : byte); }
};

INLINE Request inOrderOfMap(const Request& given) {
  Request request = given;
  const bool rotates = given.mode == TensorMode::Columns && given.map.hasGroupsFirst;
#pragma unroll
  for (uint32_t axis = 0; axis < kOuter - 1; ++axis) {
    const int32_t before = axis == 0 ? given.first : given.start[axis - 1];
    if (rotates && axis + 3 <= given.rank) request.start[axis] = before;
    if (rotates && axis + 3 == given.rank) request.first = given.start[axis];
  }
  return request;
}

/// The rows' coordinates count like an odometer: each goes up to its limit, and then starts again.
struct Wheel {
  int32_t at, restart, limit, step;
};

INLINE Wheel wheelOf(const Request& request, uint32_t axis) {
  const TensorMap& map = request.map;
  const int32_t start = request.start[axis], step = map.steps[axis];
  if (request.mode == TensorMode::Tile) return {start, start, start + map.box[axis], step};
  const bool isImage = axis + 2 >= request.rank || axis == kOuter - 1;
  if (isImage) return {start, 0, INT32_MAX, step};
  if (request.mode == TensorMode::Wide && axis != 0) return {start, start, start, 1};
  return {start, map.lower[axis], static_cast<int32_t>(map.sizes[axis]) + map.upper[axis], step};
}

/// Gives the number of chunks.
template <class Visit>
INLINE uint32_t forEachPiece(const Request& given, Visit visit) {
  const TensorMap& map = given.map;
  const Request request = inOrderOfMap(given);
  Wheel wheels[kOuter];
#pragma unroll
  for (uint32_t axis = 0; axis < kOuter; ++axis) wheels[axis] = wheelOf(request, axis);
  const int64_t firstByte = request.first * static_cast<int64_t>(map.unitBits) >> 3;
  const uint32_t rows = map.rows + request.extraRows;
#pragma nounroll
  for (uint32_t row = 0; row < rows; ++row) {
    uint64_t address = map.address;
    bool inside = true, carries = true;
#pragma unroll
    for (uint32_t axis = 0; axis < kOuter; ++axis) {
      if (axis + 1 >= request.rank) break;
      Wheel& wheel = wheels[axis];
      const auto index = static_cast<uint32_t>(wheel.at + request.offsets[axis]);
      inside &= index < map.sizes[axis];
      address += index * map.strides[axis];
      wheel.at += carries ? wheel.step : 0;
      carries &= wheel.at >= wheel.limit;
      wheel.at = carries ? wheel.restart : wheel.at;
    }
#pragma nounroll
    for (uint32_t chunk = 0; chunk < map.chunks; ++chunk) {
      const uint32_t dense = chunk * map.chunkBytes, unitBytes = static_cast<uint32_t>(map.unitBits / 8);
      const uint64_t byte = firstByte + dense + (dense & -unitBytes) * (map.unitStep - 1);
      const uint64_t rest = inside && byte < map.rowBytes ? map.rowBytes - byte : 0;
      const uint32_t shared = request.shared + row * map.sharedPitch + chunk * kChunkBytes, line = shared / kLineBytes;
      visit(Piece{.global = address + byte,
                  .shared = shared ^ (line & map.swizzleMask) << map.swizzleShift,
                  .inside = rest < map.chunkBytes ? static_cast<uint32_t>(rest) : map.chunkBytes,
                  .swapsHalves = (map.swapsHalves & line) != 0});
    }
  }
  return rows * map.chunks;
}

INLINE uint32_t roundedToTf32(uint32_t single) {
  constexpr uint32_t kExponent = 0x7f800000, kSign = 0x80000000, kDropped = 13;
  if ((single & ~kSign) > kExponent) return 0x7fffe000;
  return (single + (1U << (kDropped - 1)) - 1 + (single >> kDropped & 1)) >> kDropped << kDropped;
}

INLINE void loadPiece(const TensorMap& map, const Piece& piece) {
  if (piece.isPlain()) {
    sharedAt<Chunk>(piece.shared) = globalAt<Chunk>(piece.global);
  } else {
    sharedAt<Chunk>(piece.shared) = map.fill * 0x10001U;
#pragma nounroll
    for (uint32_t byte = 0; byte < piece.inside; ++byte) {
      sharedAt<uint8_t>(piece.sharedByte(byte)) = globalAt<uint8_t>(piece.global + byte);
    }
  }
  if (map.type != TensorType::Tf32 && map.type != TensorType::FlushedTf32) return;
#pragma nounroll
  for (uint32_t byte = 0; byte < piece.inside; byte += sizeof(uint32_t)) {
    Shared<uint32_t>& single = sharedAt<uint32_t>(piece.sharedByte(byte));
    single = roundedToTf32(single);
  }
}

/// Shared memory has a byte for each value of six bits. Gives one byte of the same values with no gaps.
INLINE uint8_t packedSixes(const Piece& piece, uint32_t byte) {
  const uint32_t first = byte * 8 / 6;
  const uint32_t low = sharedAt<uint8_t>(piece.sharedByte(first)) & 63;
  const uint32_t high = sharedAt<uint8_t>(piece.sharedByte(first + 1)) & 63;
  return (low | high << 6) >> byte * 8 % 6;
}

/// As on an H200, a chunk that is partly inside the tensor is written whole.
INLINE uint32_t writtenBytes(const TensorMap& map, const Piece& piece) {
  return piece.inside == 0 ? 0 : map.chunkBytes;
}

INLINE void storePiece(const TensorMap& map, const Piece& piece) {
  if (piece.isPlain()) {
    globalAt<Chunk>(piece.global) = sharedAt<Chunk>(piece.shared);
    return;
  }
#pragma nounroll
  for (uint32_t byte = 0; byte < writtenBytes(map, piece); ++byte) {
    globalAt<uint8_t>(piece.global + byte) =
        map.type == TensorType::PaddedU6 ? packedSixes(piece, byte) : sharedAt<uint8_t>(piece.sharedByte(byte));
  }
}

// These three end reduceElement with one instruction of PTX.
#define REDUCE(instruction, Word, constraint)                                                                        \
  asm volatile("red.global." instruction " [%0], %1;" ::"l"(global), constraint(sharedAt<Word>(shared)) : "memory"); \
  return true

#define REDUCE_NUMBER(operation)                                             \
  switch (type) {                                                            \
    case TensorType::U32: REDUCE(operation ".u32", uint32_t, "r");           \
    case TensorType::S32: REDUCE(operation ".s32", uint32_t, "r");           \
    case TensorType::U64: REDUCE(operation ".u64", uint64_t, "l");           \
    case TensorType::S64: REDUCE(operation ".s64", uint64_t, "l");           \
    case TensorType::Half: REDUCE(operation ".noftz.f16", uint16_t, "h");    \
    case TensorType::Bfloat: REDUCE(operation ".noftz.bf16", uint16_t, "h"); \
    default: return false;                                                   \
  }

#define REDUCE_BITS(operation)                              \
  if (type == TensorType::U32 || type == TensorType::S32) { \
    REDUCE(operation ".b32", uint32_t, "r");                \
  }                                                         \
  if (type == TensorType::U64 || type == TensorType::S64) { \
    REDUCE(operation ".b64", uint64_t, "l");                \
  }                                                         \
  return false

/// False if the type does not have that reduction.
INLINE bool reduceElement(TensorReduction reduction, TensorType type, uint64_t global, uint32_t shared) {
  if (reduction == TensorReduction::Add) {
    switch (type) {
      case TensorType::Single:
      case TensorType::Tf32: REDUCE("add.noftz.f32", uint32_t, "r");
      case TensorType::FlushedSingle:
      case TensorType::FlushedTf32: REDUCE("add.f32", uint32_t, "r");
      case TensorType::Double: REDUCE("add.f64", uint64_t, "l");
      default: REDUCE_NUMBER("add");
    }
  }
  if (reduction == TensorReduction::Min) {
    REDUCE_NUMBER("min");
  }
  if (reduction == TensorReduction::Max) {
    REDUCE_NUMBER("max");
  }
  if (reduction == TensorReduction::And) {
    REDUCE_BITS("and");
  }
  if (reduction == TensorReduction::Or) {
    REDUCE_BITS("or");
  }
  if (reduction == TensorReduction::Xor) {
    REDUCE_BITS("xor");
  }
  if (type != TensorType::U32) return false;
  if (reduction == TensorReduction::Increment) {
    REDUCE("inc.u32", uint32_t, "r");
  }
  REDUCE("dec.u32", uint32_t, "r");
}

}  // namespace

extern "C" {

/// Gives the bytes that the copy counts for. In Columns mode, the last three arguments are the filter's offsets along
/// W, H and D. In Wide mode they are the pixels of the halo, and the offset along W.
uint32_t __rewarp_loadTensor(const TensorMap& map, TensorMode mode, uint32_t rank, uint32_t shared, int32_t c0,
                             int32_t c1, int32_t c2, int32_t c3, int32_t c4, int32_t first, int32_t second,
                             int32_t third) {
  const bool wide = mode == TensorMode::Wide;
  const Request request{.map = map,
                        .mode = mode,
                        .rank = rank,
                        .shared = shared,
                        .first = c0,
                        .start = {c1, c2, c3, c4},
                        .offsets = {wide ? second : first, wide ? 0 : second, third, 0},
                        .extraRows = static_cast<uint32_t>(wide ? first : 0)};
  return map.chunkBytes * forEachPiece(request, [&](const Piece& piece) { loadPiece(map, piece); });
}

void __rewarp_storeTensor(const TensorMap& map, TensorMode mode, uint32_t rank, uint32_t shared, int32_t c0, int32_t c1,
                          int32_t c2, int32_t c3, int32_t c4) {
  forEachPiece({map, mode, rank, shared, c0, {c1, c2, c3, c4}, {}, 0},
               [&](const Piece& piece) { storePiece(map, piece); });
}

/// Gives whether the map's type has that reduction.
uint32_t __rewarp_reduceTensor(const TensorMap& map, TensorMode mode, uint32_t rank, uint32_t shared, int32_t c0,
                               int32_t c1, int32_t c2, int32_t c3, int32_t c4, TensorReduction reduction) {
  bool allowed = true;
  forEachPiece({map, mode, rank, shared, c0, {c1, c2, c3, c4}, {}, 0}, [&](const Piece& piece) {
#pragma nounroll
    for (uint32_t byte = 0; byte < writtenBytes(map, piece); byte += map.elementBytes) {
      allowed &= reduceElement(reduction, map.type, piece.global + byte, piece.sharedByte(byte));
    }
  });
  return allowed;
}
}
