#include "driver/device/gpu/queue.h"

namespace rewarp::device::gpu {
namespace {

class GpuDevice : public Device {
 public:
  explicit GpuDevice(std::shared_ptr<const Driver> driver)
      : shared_(std::make_shared<Shared>(std::move(driver))), driver_(*shared_->driver) {}

  const Info& info() const override { return driver_.info; }

  uint64_t freeBytes() override {
    size_t free = 0, total = 0;
    driver_.check(driver_.current().memoryInfo(&free, &total), "ask for the GPU's free memory");
    return free;
  }

  Address allocate(size_t bytes, MemoryKind kind) override {
    constexpr unsigned kAttachGlobal = 1;
    Address address = 0;
    driver_.current();
    const int code = kind == MemoryKind::Device   ? driver_.allocate(&address, bytes)
                     : kind == MemoryKind::Pinned ? driver_.allocateHost(&address, bytes, driver_.hostFlags)
                                                  : driver_.allocateManaged(&address, bytes, kAttachGlobal);
    if (code != 0) throw driver_.explain(code, format("allocate {} bytes", bytes));
    return address;
  }

  // After a fault NVIDIA's driver refuses this too, and there is nothing that a caller could do about it.
  void release(Address address, size_t /*bytes*/, MemoryKind kind) override {
    if (driver_.activate() == 0) (kind == MemoryKind::Pinned ? driver_.releaseHost : driver_.release)(address);
  }

  Address pin(void* memory, size_t bytes) override {
    driver_.check(driver_.current().registerHost(memory, bytes, kPortableAndMapped), "pin host memory");
    Address address = 0;
    const int code = driver_.deviceAddress(&address, memory, 0);
    if (code != 0) driver_.unregisterHost(memory);
    driver_.check(code, "map host memory");
    return address;
  }

  void unpin(void* memory) override {
    if (driver_.activate() == 0) driver_.unregisterHost(memory);
  }

  VirtualMemory* virtualMemory() override { return driver_.virtualMemory.get(); }

  std::unique_ptr<Queue> createQueue() override { return gpu::createQueue(shared_); }

  std::unique_ptr<Kernel> load(ir::Kernel kernel) override {
    return std::make_unique<GpuKernel>(shared_->driver, std::move(kernel), shared_->traps);
  }

 private:
  const std::shared_ptr<Shared> shared_;
  const Driver& driver_;
};

}  // namespace

Status statusFor(int code, Status otherwise) {
  using enum Status;
  for (const Status status : {InvalidValue,
                              OutOfMemory,
                              NotInitialized,
                              Deinitialized,
                              NoDevice,
                              InvalidDevice,
                              InvalidImage,
                              InvalidContext,
                              NoBinaryForGpu,
                              InvalidPtx,
                              OperatingSystem,
                              InvalidHandle,
                              IllegalState,
                              NotFound,
                              NotReady,
                              IllegalAddress,
                              LaunchOutOfResources,
                              ContextDestroyed,
                              Assert,
                              HostMemoryAlreadyRegistered,
                              HostMemoryNotRegistered,
                              StackOverflow,
                              IllegalInstruction,
                              MisalignedAddress,
                              InvalidProgramCounter,
                              LaunchFailed,
                              CooperativeLaunchTooLarge,
                              NotPermitted,
                              NotSupported}) {
    if (static_cast<int>(status) == code) return status;
  }
  constexpr int kFirstKernelFault = 700, kLastKernelFault = 719;
  return code >= kFirstKernelFault && code <= kLastKernelFault ? LaunchFailed : otherwise;
}

std::unique_ptr<Device> open(std::shared_ptr<const Driver> driver) {
  return std::make_unique<GpuDevice>(std::move(driver));
}

}  // namespace rewarp::device::gpu
