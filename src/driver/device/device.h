#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/ir.h"
#include "driver/device/loan.h"
#include "support/error.h"

/// What the runtime needs from a piece of hardware. It knows nothing of CUDA's contexts, streams or modules.
/// Every method is safe on any thread and reports failure by throwing Error.
namespace rewarp::device {

using Address = uint64_t;
using ir::Dim3;

struct Info {
  std::string name;
  std::string architecture;  ///< As the compiler names it: "znver3", "gfx1100", "sm_90".
  uint64_t memoryBytes = 0;
  uint32_t processors = 1;  ///< What CUDA calls multiprocessors.
  uint32_t clockKilohertz = 1000000;
  uint32_t cacheBytes = 0;
  uint32_t pciDomain = 0, pciBus = 0, pciDevice = 0;
  /// Device addresses are ordinary addresses of this process: the host can use them and kernels can use the host's.
  bool sharesHostMemory = false;
  /// The vendor's runtime has applied CUDA_VISIBLE_DEVICES itself, so its indices must not be applied again.
  bool alreadyFiltered = false;
};

/// Kernels reach Pinned and Managed memory at the same address as the host does.
enum class MemoryKind : uint8_t { Device, Pinned, Managed };

/// `rows` runs of `bytes` bytes. Either side may be device memory or any host memory.
struct Copy {
  Address destination = 0, source = 0;
  size_t bytes = 0, rows = 1, destinationPitch = 0, sourcePitch = 0;
};

/// `rows` runs of `count` elements of 1, 2 or 4 bytes.
struct Fill {
  Address destination = 0;
  uint32_t pattern = 0, elementBytes = 1;
  size_t count = 0, rows = 1, pitch = 0;
};

/// The runtime has checked it against the limits that it reports. The spans need only last for the call.
struct Launch {
  Dim3 grid, block;
  uint32_t dynamicSharedBytes = 0;
  bool cooperative = false;  ///< All blocks must be able to wait for each other.
  std::span<const std::byte> parameters;
  std::span<const Address> variables;  ///< One for each of ir::Kernel::variables.
};

/// Compiled when first launched. Launches in flight keep what they need of it alive.
class Kernel {
 public:
  virtual ~Kernel() = default;
};

/// A point in one queue's work. It counts as reached even if the queue failed before it.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool reached() = 0;
  virtual void wait() = 0;
  /// Both events are reached, timed, and of the same device.
  virtual double millisecondsSince(Event& start) = 0;
};

/// Runs work in order and asynchronously. Memory that the work names must stay valid until it is done.
/// After a kernel fails, the queue skips its later copies, fills and launches, but still makes calls and reaches
/// events. Destroying a queue waits for its work.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void copy(const Copy& copy) = 0;
  virtual void fill(const Fill& fill) = 0;
  virtual void launch(Kernel& kernel, const Launch& launch) = 0;
  /// Runs `function` on some other thread, and later work waits for it. It must neither throw nor use this device.
  virtual void call(std::function<void()> function) = 0;
  virtual std::shared_ptr<Event> record(bool timed) = 0;
  /// Later work waits for an event of any queue of this device.
  virtual void wait(std::shared_ptr<Event> event) = 0;
  /// Both throw the failure of a kernel, from then on each time.
  virtual bool idle() = 0;
  virtual void synchronize() = 0;
  /// For use inside a `call`: the failure of an earlier kernel, as far as it can be known without using the device.
  virtual Status failure() noexcept { return Status::Ok; }
  virtual Loan lend() { return {}; }
};

class VirtualMemory;

class Device {
 public:
  virtual ~Device() = default;
  virtual const Info& info() const = 0;
  virtual uint64_t freeBytes() = 0;
  /// Aligned to 512 bytes. The content is unspecified.
  virtual Address allocate(size_t bytes, MemoryKind kind) = 0;
  virtual void release(Address address, size_t bytes, MemoryKind kind) = 0;
  /// Lets kernels reach the host's own memory, at the address returned.
  virtual Address pin(void* memory, size_t bytes) = 0;
  virtual void unpin(void* memory) = 0;
  virtual std::unique_ptr<Queue> createQueue() = 0;
  virtual std::unique_ptr<Kernel> load(ir::Kernel kernel) = 0;
  /// Null where the device cannot map or share memory. See virtual_memory.h.
  virtual VirtualMemory* virtualMemory() { return nullptr; }
};

/// The devices that `selection` names: auto, cpu, amd[:N], sim[:gfxNNNN] or nvidia[:N]. Never empty.
/// Throws NoDevice with the reason.
std::vector<std::unique_ptr<Device>> openDevices(const std::string& selection);

}  // namespace rewarp::device
