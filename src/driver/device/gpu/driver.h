#pragma once

#include <memory>
#include <string>

#include "compiler/codegen/gpu/target.h"
#include "driver/device/device.h"
#include "driver/device/gpu/atomic_ranges.h"

/// One device for both vendors: HIP's module interface mirrors CUDA's driver interface, down to flags and most codes.
namespace rewarp::device::gpu {

using Handle = void*;

inline constexpr unsigned kPortableAndMapped = 3, kNonBlockingStream = 1;

// F(name, CUDA's symbol, HIP's symbol, parameters): the functions that differ only in their names.
#define REWARP_GPU_FUNCTIONS(F)                                                                                        \
  F(memoryInfo, cuMemGetInfo_v2, hipMemGetInfo, (size_t*, size_t*))                                                    \
  F(allocate, cuMemAlloc_v2, hipMalloc, (Address*, size_t))                                                            \
  F(allocateManaged, cuMemAllocManaged, hipMallocManaged, (Address*, size_t, unsigned))                                \
  F(allocateHost, cuMemHostAlloc, hipHostMalloc, (Address*, size_t, unsigned))                                         \
  F(release, cuMemFree_v2, hipFree, (Address))                                                                         \
  F(releaseHost, cuMemFreeHost, hipHostFree, (Address))                                                                \
  F(registerHost, cuMemHostRegister_v2, hipHostRegister, (void*, size_t, unsigned))                                    \
  F(unregisterHost, cuMemHostUnregister, hipHostUnregister, (void*))                                                   \
  F(deviceAddress, cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer, (Address*, void*, unsigned))                 \
  F(pointerAttribute, cuPointerGetAttribute, hipPointerGetAttribute, (void*, int, Address))                            \
  F(fill8, cuMemsetD8Async, hipMemsetD8Async, (Address, uint8_t, size_t, Handle))                                      \
  F(fill16, cuMemsetD16Async, hipMemsetD16Async, (Address, uint16_t, size_t, Handle))                                  \
  F(fill32, cuMemsetD32Async, hipMemsetD32Async, (Address, uint32_t, size_t, Handle))                                  \
  F(createStream, cuStreamCreate, hipStreamCreateWithFlags, (Handle*, unsigned))                                       \
  F(createRankedStream, cuStreamCreateWithPriority, hipStreamCreateWithPriority, (Handle*, unsigned, int))             \
  F(destroyStream, cuStreamDestroy_v2, hipStreamDestroy, (Handle))                                                     \
  F(queryStream, cuStreamQuery, hipStreamQuery, (Handle))                                                              \
  F(awaitStream, cuStreamSynchronize, hipStreamSynchronize, (Handle))                                                  \
  F(enqueueWait, cuStreamWaitEvent, hipStreamWaitEvent, (Handle, Handle, unsigned))                                    \
  F(enqueueCall, cuLaunchHostFunc, hipLaunchHostFunc, (Handle, void (*)(void*), void*))                                \
  F(createEvent, cuEventCreate, hipEventCreateWithFlags, (Handle*, unsigned))                                          \
  F(destroyEvent, cuEventDestroy_v2, hipEventDestroy, (Handle))                                                        \
  F(recordEvent, cuEventRecord, hipEventRecord, (Handle, Handle))                                                      \
  F(queryEvent, cuEventQuery, hipEventQuery, (Handle))                                                                 \
  F(awaitEvent, cuEventSynchronize, hipEventSynchronize, (Handle))                                                     \
  F(elapsedTime, cuEventElapsedTime, hipEventElapsedTime, (float*, Handle, Handle))                                    \
  F(loadModule, cuModuleLoadData, hipModuleLoadData, (Handle*, const void*))                                           \
  F(unloadModule, cuModuleUnload, hipModuleUnload, (Handle))                                                           \
  F(findFunction, cuModuleGetFunction, hipModuleGetFunction, (Handle*, Handle, const char*))                           \
  F(residentBlocks, cuOccupancyMaxActiveBlocksPerMultiprocessor, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,   \
    (int*, Handle, int, size_t))                                                                                       \
  F(createGraph, cuGraphCreate, hipGraphCreate, (Handle*, unsigned))                                                   \
  F(destroyGraph, cuGraphDestroy, hipGraphDestroy, (Handle))                                                           \
  F(addKernelNode, cuGraphAddKernelNode, hipGraphAddKernelNode, (Handle*, Handle, const Handle*, size_t, const void*)) \
  F(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, (Handle*, Handle, unsigned long long))     \
  F(destroyExecutable, cuGraphExecDestroy, hipGraphExecDestroy, (Handle))                                              \
  F(launchGraph, cuGraphLaunch, hipGraphLaunch, (Handle, Handle))                                                      \
  F(canAccessPeer, cuDeviceCanAccessPeer, hipDeviceCanAccessPeer, (int*, int, int))                                    \
  F(launch, cuLaunchKernel, hipModuleLaunchKernel,                                                                     \
    (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**))            \
  F(launchCooperative, cuLaunchCooperativeKernel, hipModuleLaunchCooperativeKernel,                                    \
    (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**))

/// A launch as the vendor takes it. The members begin in the order of CUDA_KERNEL_NODE_PARAMS_v1.
struct Dispatch {
  Handle function = nullptr;
  Dim3 grid, block;
  uint32_t sharedBytes = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
  bool startsEarly = false;  ///< Ours: as in its LaunchValues.
};

/// A vendor's runtime, bound to one of its GPUs. Its functions return the vendor's code, which is zero for success.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Makes the GPU current on this thread, as every other function needs.
  virtual int activate() const = 0;
  virtual int copy(const Copy& copy, Handle stream) const = 0;
  /// Adds a node after the last one, if there is any, and makes it the last.
  virtual int appendToGraph(Handle graph, Handle& last, const Dispatch& dispatch) const = 0;
  /// Lets this GPU use the memory of the one with that ordinal.
  virtual int enablePeer(int ordinal) const = 0;
  /// Lets launches ask for as much shared memory as the target has.
  virtual int allowAllSharedMemory(Handle function) const = 0;
  virtual Error explain(int code, std::string_view action) const = 0;

  /// From HIP 7 on, a failed call leaves an error behind, which ROCm's libraries would take for one of their own.
  virtual void forgetLastError() const {}

  /// These three are for managed memory. The last two are hints, so they do not fail.
  enum Place : bool { kGpu, kHost };
  virtual void prepareManaged(Address /*address*/, size_t /*bytes*/) const {}
  virtual void migrate(Address /*address*/, size_t /*bytes*/, Place /*to*/) const {}
  virtual void advise(Address /*address*/, size_t /*bytes*/, Advice /*advice*/, Place /*about*/) const {}

  /// An urgent stream has a hardware queue apart from those of the ordinary ones.
  Handle newStream(bool urgent) const;
  /// Device memory that is never released.
  Address allocateZeros(size_t bytes) const;

  /// Throws, saying that we could not do `action`.
  void check(int code, std::string_view action) const {
    if (code != 0) throw explain(code, action);
  }
  const Driver& current() const {
    check(activate(), "select the GPU");
    return *this;
  }

#define REWARP_DECLARE(name, cuda, hip, parameters) int(*name) parameters = nullptr;
  REWARP_GPU_FUNCTIONS(REWARP_DECLARE)
#undef REWARP_DECLARE

  Info info;
  std::string hipPath;  ///< Empty unless this is HIP.
  std::shared_ptr<VirtualMemory> virtualMemory;
  mutable NativeRanges nativeRanges;
  const codegen::gpu::Target* target = nullptr;
  uint32_t tickKilohertz = 100000;  ///< Of the clock that kernels read.
  bool launchesCooperatively = true;
  unsigned hostFlags = kPortableAndMapped;  ///< For `allocateHost`.
};

/// The Status with a vendor's number, or `otherwise` if it has none.
Status statusFor(int code, Status otherwise);

/// How many GPUs are open. Those that the application is not to see are closed before it starts.
int openGpuCount();

std::unique_ptr<Device> open(std::shared_ptr<const Driver> driver);

}  // namespace rewarp::device::gpu
