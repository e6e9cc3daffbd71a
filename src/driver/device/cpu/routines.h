#pragma once

#include "compiler/codegen/cpu/abi.h"

/// Whole-warp operations that the interpreter and compiled code share. abi.h says where their operands lie.
/// They run inside `runGuarded`, and a misaligned access abandons it.
namespace rewarp::device::cpu {

using namespace codegen::cpu;

void load(const Access& access, Scratch& scratch, uint32_t mask);
void store(const Access& access, Scratch& scratch, uint32_t mask);
void atomic(const Access& access, Scratch& scratch, uint32_t mask);
/// Also takes Shuffle, Ballot and WarpSync.
void compute(const LaneOperation& operation, Scratch& scratch, uint32_t mask);
void shuffle(const void* unused, Scratch& scratch, uint32_t mask);
/// Part of `compute`.
void multiplyDoubles(unsigned odd, Scratch& scratch);
void mma(const MatrixProduct& product, Scratch& scratch, uint32_t mask);

template <class T>
[[gnu::always_inline]] inline T* dataAs(Scratch& scratch) {
  return reinterpret_cast<T*>(scratch.data);
}

template <class Visit>
[[gnu::always_inline]] inline void forEachLane(uint32_t mask, Visit visit) {
  if (mask == ir::kFullMask) {
#pragma GCC unroll 4
    for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (; mask != 0; mask &= mask - 1) visit(static_cast<unsigned>(__builtin_ctz(mask)));
  }
}

/// Calls `visit` with a zero of the unsigned type that has so many bytes.
template <class Visit>
[[gnu::always_inline]] inline void withUnsigned(unsigned bytes, Visit visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

}  // namespace rewarp::device::cpu
