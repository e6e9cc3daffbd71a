#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "compiler/ir/capabilities.h"
#include "compiler/ir/fragments/unit.h"

namespace rewarp::codegen::gpu {

/// Whose emitter writes the code, and in which of its dialects. Passes do not ask.
enum class Family : uint8_t { Gfx9, Gfx10, Gfx11, Gfx12, Nvidia };

enum class Atomics : uint8_t {
  AsInPtx,       ///< On any memory. Additions of singles flush in global memory.
  WithinDevice,  ///< Those of the device's scope work on any memory. Additions of singles never flush.
  ThroughBus,    ///< On host memory, only those work that the bus has. See host_atomics.h.
};

/// What a GPU can do. Generated code depends on nothing else about the GPU, so it can be made without one.
struct Target {
  std::string_view name;
  Family family = Family::Nvidia;
  /// The first clang that knows the GPU, or for RDNA 4 the first that waits for its scalar registers.
  unsigned oldestCompiler = 19;
  unsigned waveSize = 32;
  uint32_t sharedBytes = 0;  ///< The most on-chip shared memory that a block can have.
  uint32_t localBytes = 0;   ///< The most local memory that a thread can have.
  uint64_t mostThreadsInGrid = UINT64_MAX;
  Atomics atomics = Atomics::AsInPtx;
  ir::Capabilities capabilities;
  ir::MatrixUnit matrixUnit;
  bool hasDot4 = true;
  bool hasDeepByteProducts = false;  ///< Its unit takes 32 bytes of K at once.
  /// A graph may start a kernel while the one before it runs, since it can begin by waiting for that one's end.
  bool startsEarly = false;

  /// Whether the GPU does atomics of the device's scope by itself on any memory, without asking the bus.
  bool keepsDeviceAtomics() const { return atomics == Atomics::WithinDevice; }
  /// Whether it is only sold inside a processor. HIP 6.0 and 6.1 do not say so themselves.
  bool isIntegrated() const;
};

/// A recursive kernel's stack under CUDA's default limit. A large Radeon reserves it for some 100,000 threads.
inline constexpr uint32_t kDefaultStackBytes = 4096;

std::span<const Target> allTargets();

/// Takes "gfx1100", "gfx90a:xnack-" or "sm_90". Null if there is no such target.
const Target* findTarget(std::string_view architecture);

/// Throws NoBinaryForGpu, listing the targets.
const Target& requireTarget(std::string_view architecture);

}  // namespace rewarp::codegen::gpu
