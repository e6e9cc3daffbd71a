#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/interface.h"
#include "driver/device/loan.h"
#include "support/error.h"

/// What the runtime needs from a piece of hardware. It knows nothing of CUDA's contexts, streams or modules.
/// Every method is safe on any thread and reports failure by throwing Error.
namespace rewarp::device {

using Address = uint64_t;
using ir::Dim3;

/// What one processor holds at once. Programs tune themselves to it. The defaults are those of compute capability 8.6,
/// whose 99 KB of shared memory a block may have on any device, however slowly.
struct Capacity {
  uint32_t threads = 1536, blocks = 16;
  uint32_t sharedBytes = 100 << 10;
  uint32_t sharedBytesPerBlock = 99 << 10;
  /// A block takes this much more shared memory than it asks for, and then a whole number of granules.
  uint32_t reservedSharedBytes = 1 << 10, sharedGranule = 128;

  /// How many such blocks fit. At least one.
  uint32_t blocksOf(uint64_t blockThreads, uint64_t blockSharedBytes) const;
};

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
  bool integrated = false;  ///< A GPU inside the processor, whose memory is part of the host's.
  /// A kernel's add, exchange and compare-and-swap on pinned memory are atomic for the host's threads too.
  bool hostAtomics = true;
  bool concurrentManagedAccess = true;  ///< The host may use managed memory while kernels run.
  bool migratesManagedMemory = false;   ///< `fetch`, `returnToHost` and `advise` have an effect.
  bool cooperativeLaunches = true;      ///< The blocks of a launch can be made to wait for each other.
  /// For each thread: the stack of a recursive kernel under CUDA's default limit, and the most local memory.
  uint32_t stackBytes = 16 << 10, localBytes = 512 << 10;
  Capacity capacity;
  int vendorOrdinal = -1;  ///< Its number in the vendor's runtime, if it has one.
};

/// Kernels reach Pinned and Managed memory at the same address as the host does.
enum class MemoryKind : uint8_t { Device, Pinned, Managed };

/// What an application can say about managed memory. The numbers are CUDA's and HIP's.
enum class Advice : uint8_t { ReadMostly = 1, NotReadMostly, Preferred, NoPreference, AccessedBy, NotAccessedBy };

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
  uint32_t processors = 0;             ///< The most that it should use, or zero for all. Only the CPU keeps to it.
};

/// Compiled when first launched. Launches in flight keep what they need of it alive.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// How many of the launch's blocks one processor holds, where that is fewer than its Capacity says. A cooperative
  /// launch of so many for each processor must run. Only the block and the shared memory count. It may compile.
  virtual uint32_t residentBlocks(const Launch& /*launch*/) { return UINT32_MAX; }
};

struct KernelLaunch {
  Kernel* kernel = nullptr;
  Launch launch;
};

/// One of a series. A copy is short, and within the device's own memory.
using SeriesStep = std::variant<KernelLaunch, Copy>;

/// What a device keeps of a series, to run them again at less cost.
class Recording {
 public:
  virtual ~Recording() = default;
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
  /// As `launch` or `copy` for each. `recording` is null at first, and then goes with the very same steps to any queue
  /// of the device, from one thread at a time.
  virtual void replay(std::span<const SeriesStep> steps, std::shared_ptr<Recording>& recording);
  /// Runs `function` on some other thread, and later work waits for it. It must neither throw nor use this device.
  virtual void call(std::function<void()> function) = 0;
  virtual std::shared_ptr<Event> record(bool timed) = 0;
  /// Later work waits for an event of any queue of any device that was opened with this one.
  virtual void wait(std::shared_ptr<Event> event) = 0;
  /// Later work waits until `condition` holds, and no other queue does. Another thread asks it again and again, once
  /// earlier work is done. It may use this device's other queues.
  virtual void await(std::function<bool()> condition);
  /// Moves managed memory to the host, after earlier work.
  virtual void returnToHost(Address /*address*/, size_t /*bytes*/) {}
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
  /// For brief work that must not get stuck behind a long kernel of another queue.
  virtual std::unique_ptr<Queue> createUrgentQueue() { return createQueue(); }
  /// Moves managed memory to the device now, if it can.
  virtual void fetch(Address /*address*/, size_t /*bytes*/) {}
  /// The advice is about this device, or about the host.
  virtual void advise(Address /*address*/, size_t /*bytes*/, Advice /*advice*/, bool /*aboutHost*/) {}
  /// Whether `load` takes a kernel that has callees. If not, it gets everything in one body.
  virtual bool takesCalls() const { return false; }
  virtual std::unique_ptr<Kernel> load(ir::Kernel kernel) = 0;
  /// Whether its kernels and copies can use the memory of another device that was opened with it, after `connect`.
  virtual bool reaches(const Info& peer) const { return info().sharesHostMemory && peer.sharesHostMemory; }
  /// Lasts for good, and costs little when it is repeated.
  virtual void connect(const Info& /*peer*/) {}
  /// Null where the device cannot map or share memory. See virtual_memory.h.
  virtual VirtualMemory* virtualMemory() { return nullptr; }
};

/// The devices that `selection` names: auto, cpu, amd[:N], vulkan[:N], sim[:gfxNNNN] or nvidia[:N].
/// Never empty. Throws NoDevice with the reason.
std::vector<std::unique_ptr<Device>> openDevices(const std::string& selection);

}  // namespace rewarp::device
