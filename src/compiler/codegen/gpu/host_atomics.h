#pragma once

#include <optional>
#include <vector>

#include "compiler/codegen/gpu/bind.h"

// A Radeon hands an atomic on pinned or managed memory to PCIe, which carries only add, swap and compare-and-swap, and
// on some machines nothing. The others are lost without a sign. Which memory an address is in is known only at run
// time, so each launch names a few ranges that are safe, and `atomicMax(p, x)` becomes:
//
//   if (p is in one of LaunchValues::nativeAtomics) the hardware's maximum
//   else                                            a loop around compare-and-swap, which is right on any memory
//
// Where the bus has no atomics, every kind gets that test. An address that fails it is sought in the table of host
// memory: if it is there, a load and a store under a lock do the work, and if not, the hardware's atomic does.
namespace rewarp::codegen::gpu {

/// An entry of LaunchValues::hostRanges is the number of a first page, above this many bits that count the pages.
/// An entry of zero ends the table.
inline constexpr unsigned kHostRangePageBits = 12, kHostRangeCountBits = 28;
/// The number of 32-bit words at LaunchValues::atomicLocks.
inline constexpr uint32_t kAtomicLockCount = 1024;

/// Leaves alone what is no atomic, or is safe as it stands. Float atomics must have been expanded.
ir::Expansion guardAtomic(ir::Builder& b, const ir::Inst& inst, const Target& target, const Variant& variant,
                          const Binder& binder);

/// Where in the entry's argument the pointers lie from which the kernel seems to reach its guarded atomics. It is a
/// guess, from which a launch chooses its ranges. Absent if no atomic is guarded.
std::optional<std::vector<uint32_t>> findAtomicPointers(const ir::Kernel& kernel, const Target& target,
                                                        bool busHasAtomics);

}  // namespace rewarp::codegen::gpu
