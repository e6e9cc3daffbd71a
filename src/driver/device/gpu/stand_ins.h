#pragma once

#include <atomic>
#include <map>

#include "driver/device/gpu/kernel.h"

// A trap only ends its own thread, and the host learns of it later. By then the queue may hold more work, which must do
// nothing. A kernel looks at its queue's fault record as it starts, but the vendor's copies and fills cannot. So while
// a kernel that can trap is unfinished, kernels of ours stand in for them.
namespace rewarp::device::gpu {

/// Where a queue's kernels record a trap. Both addresses hold a codegen::gpu::FaultWords.
struct FaultRecord {
  Address onHost = 0, onDevice = 0;

  uint32_t trapNumber() const;
  /// Keeps an earlier trap.
  void setOnHost(uint32_t trap) const;
};

/// Each function launches a kernel on `queue`, which takes GpuKernels. It gives false if it has done nothing, because
/// kernels cannot reach the memory or there is no compiler.
class StandIns {
 public:
  StandIns(std::shared_ptr<const Driver> driver, TrapTable& traps) : driver_(std::move(driver)), traps_(traps) {}

  /// Loads the kernels ahead of their use.
  void load();
  /// What runs a Transfer.
  GpuKernel& transfer();
  bool copy(Queue& queue, Copy copy);
  bool fill(Queue& queue, Fill fill);
  /// Makes the trap of another queue, if there has been one, a trap of this queue's too.
  bool inheritTrap(Queue& queue, const FaultRecord& from, const FaultRecord& to);
  /// Makes the queue's own trap, if there has been one, belong to no launch's number.
  bool ageTrap(Queue& queue, const FaultRecord& record);

 private:
  GpuKernel& kernel(const char* name);
  Address addressForKernels(Address start, size_t bytes) const;
  bool launch(Queue& queue, const char* name, Launch launch);

  const std::shared_ptr<const Driver> driver_;
  TrapTable& traps_;
  std::atomic<bool> loaded_ = false;
  std::mutex mutex_;
  std::map<std::string_view, GpuKernel> kernels_;
};

}  // namespace rewarp::device::gpu
