#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "tools/sim/kfd/allocations.h"
#include "tools/sim/machine/machine.h"

namespace rewarp::sim {

/// Stands in for amdkfd, the kernel driver behind /dev/kfd, with the GPUs of REWARP_SIM_GPUS. Safe on any thread.
class Driver {
 public:
  /// Created on first use, and never destroyed: the runtime calls it until the process is gone.
  static Driver& instance();

  const std::vector<const Gpu*>& gpus() const { return gpus_; }
  /// The machine must be paused.
  Allocations& allocations() { return allocations_; }
  Machine& machine() { return machine_; }

  /// Null if the topology has no file at this relative path.
  const std::string* topologyFile(const std::string& path) const;

  /// A new descriptor that serves as /dev/kfd or as the render node of one GPU.
  int openNode(size_t gpu);
  bool owns(int descriptor) const;
  size_t gpuOfNode(int descriptor);

  /// Returns zero or an errno.
  int control(unsigned long request, void* arguments);

 private:
  Driver();
  int controlEvents(unsigned long request, void* arguments);
  int controlSharing(unsigned long request, void* arguments);
  int controlMirroring(unsigned long request, void* arguments);
  int controlMemory(unsigned long request, void* arguments);
  int controlDevice(unsigned long request, void* arguments);

  std::vector<const Gpu*> gpus_;
  std::map<std::string, std::string> topology_;
  pid_t process_;
  Machine machine_;
  // Guarded by the machine's pause.
  Allocations allocations_;
  std::map<int, size_t> nodes_;
};

}  // namespace rewarp::sim
