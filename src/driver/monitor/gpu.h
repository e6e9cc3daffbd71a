#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "driver/monitor/inventory.h"
#include "support/sensors.h"

/// What NVML and nvidia-smi tell of a device, so that they agree with each other and with the driver.
namespace rewarp::monitor {

/// The first of NVIDIA's releases that runs programs built for CUDA 13.
inline constexpr const char* kDriverRelease = "580.65.06";

struct Memory {
  uint64_t total = 0, used = 0, free = 0;
};

/// One that has a context on the device.
struct Process {
  uint32_t id = 0;
  Reading bytes;
};

/// The generation of NVIDIA's GPUs that the reported compute capability belongs to.
struct Architecture {
  uint32_t firstCapability;
  const char* name;
  uint32_t nvmlNumber, coresPerProcessor;
};

const Architecture& reportedArchitecture();

/// Safe on any thread.
class Gpu {
 public:
  using List = std::vector<Listing> (*)();

  /// `listing` is at `index` in what `list` gives, which is asked again where no sensor knows the memory in use.
  Gpu(Listing listing, unsigned index, List list) : info_(std::move(listing.info)), index_(index), list_(list) {}

  const device::Info& info() const { return info_; }
  unsigned index() const { return index_; }
  /// As NVML writes it: "00000000:03:00.0".
  std::string busId() const;

  /// Clocks are never absent: where the system does not know one, it is the driver's nominal rate.
  Reading read(Sensor sensor);
  Memory memory();
  std::vector<Process> processes() const;

 private:
  bool isHost() const { return info_.sharesHostMemory; }
  std::string pciAddress() const;
  Reading measure(Sensor sensor) const;
  Reading hostBusyPercent();

  const device::Info info_;
  const unsigned index_;
  const List list_;
  std::mutex mutex_;
  ProcessorTime sample_;
  uint64_t sampledAt_ = 0;
  Reading busyPercent_;
};

}  // namespace rewarp::monitor
