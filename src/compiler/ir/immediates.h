#pragma once

#include "compiler/ir/ir.h"

/// What `imm` holds in the operations on pairs, matrices and asynchronous copies.
namespace rewarp::ir {

/// The two numbers in a word. The first is in the low bits.
enum class PairFormat : uint8_t { Halves, Bfloats };

constexpr bool isPairOperation(Op op) { return op >= Op::PairAdd && op <= Op::PairFromSingles; }

/// PTX requires all of a warp's lanes at the same such instruction.
constexpr bool isMatrixOperation(Op op) { return op >= Op::Mma && op <= Op::TransposeMatrix; }

/// Of an Fma that is part of an Mma. Its factors are so short that a target may multiply and add apart.
inline constexpr uint64_t kExactProduct = 1;

/// The bits of a word that count as a Tf32.
inline constexpr uint32_t kTf32Bits = 0xffffe000;

/// Of an Mma. K is cut into *panels* of 16 bytes: a lane has two words of A and one of B for each. One with two panels
/// and 32-bit sums is *plain*, and then `imm` is just its MatrixKind.
struct Product {
  MatrixKind kind = MatrixKind::F16;
  unsigned panels = 2;    ///< 1 or 2.
  bool halfSums = false;  ///< C and D are pairs of halves. Only with F16.

  static Product of(const Inst& inst) {
    return {static_cast<MatrixKind>(inst.imm & 7), (inst.imm & 8) != 0 ? 1U : 2U, (inst.imm & 16) != 0};
  }
  uint64_t imm() const { return static_cast<uint64_t>(kind) | (panels == 1 ? 8 : 0) | (halfSums ? 16 : 0); }

  bool isPlain() const { return panels == 2 && !halfSums; }
  bool isInteger() const { return kind >= MatrixKind::S8S8; }
  bool isSignedA() const { return kind == MatrixKind::S8S8 || kind == MatrixKind::S8U8; }
  bool isSignedB() const { return kind == MatrixKind::S8S8 || kind == MatrixKind::U8S8; }

  // Where each matrix starts among the operands. A follows the mask.
  static constexpr size_t kFirstOfA = 1;
  size_t firstOfB() const { return kFirstOfA + 2 * size_t{panels}; }
  size_t firstOfC() const { return firstOfB() + panels; }
  size_t sumWords() const { return halfSums ? 2 : 4; }
};

/// Of a LoadMatrix or StoreMatrix.
struct MatrixAccess {
  unsigned matrices = 1;  ///< 1, 2 or 4.
  bool transposed = false;

  static MatrixAccess of(const Inst& inst) { return {static_cast<unsigned>(inst.imm & 7), (inst.imm & 8) != 0}; }
  uint64_t imm() const { return matrices | (transposed ? 8 : 0); }
};

/// Of a CopyAsync. Only `bytes` bears on the result.
struct AsyncCopy {
  unsigned bytes = 16;  ///< 4, 8 or 16.
  bool bypassesNearestCache = false;
  unsigned prefetchBytes = 0;  ///< 0, 64, 128 or 256.

  static AsyncCopy of(const Inst& inst) {
    return {static_cast<unsigned>(inst.imm & 31), (inst.imm & 32) != 0, static_cast<unsigned>(inst.imm & ~63U)};
  }
  uint64_t imm() const { return bytes | (bypassesNearestCache ? 32 : 0) | prefetchBytes; }
};

}  // namespace rewarp::ir
