#pragma once

#include <optional>

#include "compiler/codegen/compiler.h"
#include "compiler/codegen/gpu/target.h"
#include "compiler/ir/ir.h"

/// From a kernel to LLVM IR for a GPU, and the contract between that code and whoever launches it.
namespace rewarp::codegen::gpu {

/// The kernel's own name as far as a symbol can hold it, so that profilers show it.
std::string symbolOf(const ir::Interface& kernel);

/// What a kernel is compiled for. The default serves any launch whose grid and shared memory fit the hardware.
struct Variant {
  std::optional<ir::Dim3> block;
  bool dynamicShared = true;  ///< If not, the code object reserves the shared memory and launches add none.
  /// The hardware's grid is one row: a run of the real grid's blocks that starts at `firstBlock`.
  bool sliced = false;
  /// Shared memory beyond the target's lies in `spill`. Needs `sliced` and `dynamicShared`.
  bool spillsShared = false;
  bool wholeRows = false;     ///< Serves only blocks whose width is a multiple of the warp size.
  bool busHasAtomics = true;  ///< See host_atomics.h.
  /// If not zero, it takes so few registers that a processor holds this many blocks. Needs `block`.
  uint32_t residentBlocks = 0;

  bool operator==(const Variant&) const = default;
};

struct AddressRange {
  uint64_t start = 0, bytes = 0;
};

inline constexpr size_t kNativeAtomicRanges = 4;

/// What the first trap in a queue leaves behind.
struct FaultWords {
  /// For a trap that the queue has inherited from another.
  static constexpr uint32_t kElsewhere = UINT32_MAX;
  /// Never zero or kElsewhere.
  static uint32_t numberFor(uint64_t launches) { return 1 + launches % (kElsewhere - 1); }

  uint32_t trap;    ///< The kernel's `firstTrap` plus the trap's index. Zero for none.
  uint32_t launch;  ///< The `number` of its launch. Only on the device.
};

/// The entry takes one argument: the kernel's own parameters, then this, then the addresses of its variables.
struct LaunchValues {
  /// Two FaultWords. The host watches one, and spinning threads and later launches the other.
  uint64_t faultOnHost = 0, faultOnDevice = 0;
  uint64_t spill = 0;  ///< `spillStride` bytes for each block of a slice.
  uint64_t firstBlock = 0;
  ir::Dim3 grid, block;
  uint32_t dynamicSharedBytes = 0;
  uint32_t processors = 1;
  uint32_t firstTrap = 1;
  uint32_t number = 1;
  uint32_t mayFollowTrap = 0;  ///< If not, the kernel starts without looking.
  uint32_t startsEarly = 0;    ///< See Target::startsEarly.
  uint32_t spillStride = 0;
  /// AMD's only counter that never wraps runs at a fixed, low rate.
  uint32_t cyclesPerTick = 1, nanosecondsPerTick = 1;
  /// Memory on which every atomic of the hardware works. host_atomics.h says what these three are for.
  AddressRange nativeAtomics[kNativeAtomicRanges];
  uint64_t hostRanges = 0, atomicLocks = 0;
};

uint32_t launchValuesOffset(const ir::Interface& kernel);
uint32_t argumentBytes(const ir::Interface& kernel);

/// Shared memory that the generated code may need for its barriers. It follows the kernel's own.
uint32_t reservedSharedBytes(const ir::Kernel& kernel, const Target& target);
uint32_t totalSharedBytes(const ir::Interface& kernel, uint32_t dynamicBytes, uint32_t reservedBytes);

/// Whether a variant for unknown blocks needs `wholeRows`, and no more, to do without the dispatch form.
bool gainsFromWholeRows(const ir::Kernel& kernel, const Target& target);

/// Throws NotSupported for an operation that the target cannot express, and LaunchOutOfResources for more local
/// memory than it has.
Job generate(ir::Kernel kernel, const Target& target, const Variant& variant);

}  // namespace rewarp::codegen::gpu
