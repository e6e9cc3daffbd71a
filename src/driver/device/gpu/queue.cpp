#include "driver/device/gpu/queue.h"

#include <atomic>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "compiler/codegen/gpu/trap_place.h"
#include "driver/device/gpu/graph.h"
#include "driver/device/gpu/page_faults.h"
#include "driver/device/transfer.h"
#include "driver/device/virtual_memory.h"
#include "support/bits.h"
#include "support/log.h"

namespace rewarp::device::gpu {
namespace {

/// HIP refuses a copy or fill that runs from one mapping into the next, so such work is tried again in pieces.
constexpr int kRefused = static_cast<int>(Status::InvalidValue);

/// Up to a place near the middle where a mapping could end. All the bytes if there is none.
size_t firstPiece(Address start, size_t bytes) {
  const Address boundary = alignUp(start + bytes / 2 + 1, VirtualMemory::kGranularity);
  for (const Address end : {boundary, boundary - VirtualMemory::kGranularity}) {
    if (end > start && end < start + bytes) return end - start;
  }
  return bytes;
}

using codegen::gpu::LaunchValues;

constexpr unsigned kUntimedEvent = 2;
constexpr int kNotReady = static_cast<int>(Status::NotReady);
/// Enough blocks to fill any GPU with ones that each take a whole compute unit's shared memory.
constexpr uint64_t kSpillingSlice = 1024;

class GpuEvent : public Event {
 public:
  GpuEvent(std::shared_ptr<const Driver> driver, bool timed) : driver_(std::move(driver)) {
    driver_->check(driver_->current().createEvent(&handle_, timed ? 0 : kUntimedEvent), "create an event");
  }
  ~GpuEvent() override {
    if (driver_->activate() == 0) driver_->destroyEvent(handle_);
  }

  Handle handle() const { return handle_; }
  // A failure is the queue's to report.
  bool reached() override { return driver_->current().queryEvent(handle_) != kNotReady; }
  void wait() override { driver_->current().awaitEvent(handle_); }
  double millisecondsSince(Event& start) override {
    float milliseconds = 0;
    driver_->check(driver_->current().elapsedTime(&milliseconds, static_cast<GpuEvent&>(start).handle_, handle_),
                   "time two events");
    return milliseconds;
  }

  /// The record of its queue, if a kernel before it may have trapped, and that queue's GPU.
  std::shared_ptr<const FaultRecord> doubt;
  const Driver* gpu() const { return driver_.get(); }

 private:
  std::shared_ptr<const Driver> driver_;
  Handle handle_ = nullptr;
};

/// Fewer launches start sooner one by one.
constexpr size_t kLeastRecordedLaunches = 4;
/// Starting early costs each block a little.
constexpr uint64_t kMostBlocksThatStartEarly = 4096;
/// A series that goes to more queues than this is launched one by one on the others.
constexpr size_t kMostGraphsOfSeries = 4;

struct GpuRecording final : Recording {
  std::vector<std::shared_ptr<const VendorGraph>> graphs;  ///< One for each queue.
  bool impossible = false;
};

GpuKernel& kernelOf(const KernelLaunch& launch) { return *static_cast<SharedKernel*>(launch.kernel)->kernel; }

Error withThread(const Error& trap, const FaultRecord& record) {
  using codegen::gpu::TrapPlace;
  const auto& [isKnown, block, thread] = *reinterpret_cast<const TrapPlace*>(record.onHost + TrapPlace::kOffset);
  if (isKnown == 0) return trap;
  return {trap.status(), format("{}, in thread ({}, {}, {}) of block ({}, {}, {})", trap.what(), thread[0], thread[1],
                                thread[2], block[0], block[1], block[2])};
}

class GpuQueue : public Queue {
 public:
  GpuQueue(std::shared_ptr<Shared> shared, bool urgent)
      : shared_(std::move(shared)),
        driver_(*shared_->driver),
        fault_(shared_->takeRecord()),
        stream_(driver_.newStream(urgent)) {
    shared_->memory.addStream(stream_);
  }

  ~GpuQueue() override {
    const bool usable = driver_.activate() == 0;
    if (usable) driver_.awaitStream(stream_);
    shared_->memory.removeStream(stream_);
    if (!usable) return;
    driver_.destroyStream(stream_);
    if (spill_ != 0) shared_->memory.release(spill_, spillBytes_, MemoryKind::Device);
  }

  void copy(const Copy& copy) override {
    if (trapNumber() != 0 || copy.bytes == 0 || copy.rows == 0) return;
    if (inDoubt_ && (shared_->standIns.copy(*this, copy) || turnsOutToHaveTrapped())) return;
    const int code = driver_.current().copy(copy, stream_);
    if (code != kRefused) return driver_.check(code, "copy memory");
    Copy head = copy, tail = copy;
    if (copy.rows > 1) {
      head.rows = copy.rows / 2;
      tail.rows -= head.rows;
      tail.destination += head.rows * copy.destinationPitch;
      tail.source += head.rows * copy.sourcePitch;
    } else {
      head.bytes = std::min(firstPiece(copy.destination, copy.bytes), firstPiece(copy.source, copy.bytes));
      if (head.bytes == copy.bytes) throw driver_.explain(code, "copy memory");
      tail.bytes -= head.bytes;
      tail.destination += head.bytes;
      tail.source += head.bytes;
    }
    this->copy(head);
    this->copy(tail);
  }

  void fill(const Fill& fill) override {
    if (trapNumber() != 0 || fill.count == 0 || fill.rows == 0) return;
    if (inDoubt_ && (shared_->standIns.fill(*this, fill) || turnsOutToHaveTrapped())) return;
    const size_t bytes = fill.count * fill.elementBytes;
    const bool contiguous = fill.rows == 1 || fill.pitch == bytes;
    fillPieces(fill, contiguous ? fill.count * fill.rows : fill.count);
    // HIP fills rectangles with bytes only. Copying what is done so far serves every width.
    for (size_t done = 1; !contiguous && done < fill.rows; done *= 2) {
      copy({fill.destination + done * fill.pitch, fill.destination, bytes, std::min(done, fill.rows - done), fill.pitch,
            fill.pitch});
    }
  }

  void launch(Kernel& kernel, const Launch& launch) override {
    if (trapNumber() != 0) return;
    auto& own = static_cast<GpuKernel&>(kernel);
    const std::shared_ptr<const Module> module = own.moduleFor(launch);
    // NVIDIA's driver loads a module only once running kernels have ended, and this one may wait for the host.
    if (own.canTrap() && driver_.hipPath.empty()) shared_->standIns.load();
    const std::lock_guard lock(mutex_);
    inFlight_.modules.try_emplace(module, ++submitted_);
    driver_.current();
    LaunchValues values = valuesFor(own, launch, inDoubt_);
    if (own.canTrap()) inDoubt_ = true;
    describeMemory(own, launch, values);
    if (launch.cooperative && !own.holdsGrid(*module, launch)) refuseCooperative(launch);
    if (!module->variant().sliced) return submit(own, *module, launch, values, launch.grid);
    const uint64_t blocks = launch.grid.count();
    const uint64_t slice = module->variant().spillsShared ? kSpillingSlice : INT32_MAX / launch.block.count();
    if (launch.cooperative && blocks > slice) refuseCooperative(launch);
    if (module->variant().spillsShared) {
      values.spillStride = alignUp(own.sharedBytes(launch) - driver_.target->sharedBytes, 1024);
      values.spill = spillBuffer(values.spillStride * std::min(slice, blocks));
    }
    for (; values.firstBlock < blocks; values.firstBlock += slice) {
      submit(own, *module, launch, values, {static_cast<uint32_t>(std::min(slice, blocks - values.firstBlock))});
    }
  }

  void replay(std::span<const SeriesStep> steps, std::shared_ptr<Recording>& recording) override {
    if (trapNumber() != 0) return;
    if (!recording) recording = std::make_shared<GpuRecording>();
    const std::shared_ptr<const VendorGraph> graph = graphFor(steps, static_cast<GpuRecording&>(*recording));
    if (!graph) {
      for (const SeriesStep& step : steps) {
        const auto* each = std::get_if<KernelLaunch>(&step);
        each != nullptr ? launch(kernelOf(*each), each->launch) : copy(std::get<Copy>(step));
      }
      return;
    }
    // A kernel takes a trap with its own number for its own, and goes on. That of its last replay must not pass as one.
    if (graph->canTrap && inDoubt_ && !shared_->standIns.ageTrap(*this, *fault_) && turnsOutToHaveTrapped()) {
      return;
    }
    const std::lock_guard lock(mutex_);
    inFlight_.graphs.try_emplace(graph, ++submitted_);
    if (graph->canTrap) inDoubt_ = true;
    graph->launch(stream_);
  }

  void call(std::function<void()> function) override {
    using Function = std::function<void()>;
    auto held = std::make_unique<Function>(std::move(function));
    const auto run = [](void* pointer) { (*std::unique_ptr<Function>(static_cast<Function*>(pointer)))(); };
    driver_.check(driver_.current().enqueueCall(stream_, run, held.get()), "queue a host function");
    static_cast<void>(held.release());
  }

  std::shared_ptr<Event> record(bool timed) override {
    auto event = std::make_shared<GpuEvent>(shared_->driver, timed);
    driver_.check(driver_.recordEvent(event->handle(), stream_), "record an event");
    if (inDoubt_) event->doubt = fault_;
    return event;
  }

  void wait(std::shared_ptr<Event> event) override {
    auto& own = static_cast<GpuEvent&>(*event);
    driver_.check(driver_.current().enqueueWait(stream_, own.handle(), 0), "wait for an event");
    // Another GPU reports its own failure.
    if (own.doubt && own.doubt != fault_ && own.gpu() == &driver_) inheritTrap(own);
  }

  bool idle() override { return settle(driver_.current().queryStream); }
  void synchronize() override { settle(driver_.current().awaitStream); }

  Status failure() noexcept override {
    const uint32_t number = trapNumber();
    return number != 0 ? shared_->traps.explain(number).status() : Status::Ok;
  }

  Loan lend() override {
    if (driver_.hipPath.empty() || trapNumber() != 0) return {};
    driver_.forgetLastError();
    return {stream_, &driver_.current(), driver_.info.architecture.c_str(), driver_.hipPath.c_str(),
            shared_->cacheFolder.c_str()};
  }

 private:
  /// What unfinished work needs.
  struct InFlight {
    std::map<std::shared_ptr<const Module>, uint64_t> modules;  ///< With the number of the first such launch.
    std::map<std::shared_ptr<const VendorGraph>, uint64_t> graphs;
    std::set<std::shared_ptr<const FaultRecord>> records;
  };

  uint32_t trapNumber() const { return fault_->trapNumber(); }

  /// For work that no kernel can stand in for. The vendor waits before a copy of pageable memory anyway.
  bool turnsOutToHaveTrapped() {
    driver_.current().awaitStream(stream_);
    return trapNumber() != 0;
  }

  void inheritTrap(GpuEvent& event) {
    if (event.reached() && event.doubt->trapNumber() == 0) return;
    if (!shared_->standIns.inheritTrap(*this, *event.doubt, *fault_)) {
      event.wait();
      return fault_->setOnHost(event.doubt->trapNumber());
    }
    const std::lock_guard lock(mutex_);
    inFlight_.records.insert(event.doubt);
    inDoubt_ = true;
    ++submitted_;
  }

  std::vector<std::string> unfinishedKernels() {
    // A launch holds the lock while it waits for room in the hardware's queue.
    const std::unique_lock lock(mutex_, std::chrono::seconds(1));
    if (!lock) return {};
    std::multimap<uint64_t, std::string> byLaunch;
    for (const auto& [module, launch] : inFlight_.modules) byLaunch.emplace(launch, module->symbol());
    for (const auto& [graph, launch] : inFlight_.graphs) {
      for (const auto& module : graph->modules()) {
        if (!inFlight_.modules.contains(module)) byLaunch.emplace(launch, module->symbol());
      }
    }
    std::vector<std::string> names;
    for (auto& [launch, name] : byLaunch) names.push_back(std::move(name));
    return names;
  }

  /// Null if the launches must go one by one.
  std::shared_ptr<const VendorGraph> graphFor(std::span<const SeriesStep> steps, GpuRecording& recording) {
    if (recording.impossible || steps.size() < kLeastRecordedLaunches) return nullptr;
    const auto own = std::ranges::find_if(recording.graphs, [&](const auto& graph) { return graph->fault == fault_; });
    bool mayFollowTrap = inDoubt_;
    if (own != recording.graphs.end()) {
      const VendorGraph& graph = **own;
      const bool knowsMemory = !graph.removals || *graph.removals == driver_.nativeRanges.removals();
      if (knowsMemory && (graph.mayFollowTrap || !mayFollowTrap)) return *own;
      mayFollowTrap |= graph.mayFollowTrap;
      recording.graphs.erase(own);
    }
    if (recording.graphs.size() == kMostGraphsOfSeries) return nullptr;
    std::shared_ptr<const VendorGraph> graph = makeGraph(steps, mayFollowTrap);
    recording.impossible = !graph;
    return graph ? recording.graphs.emplace_back(std::move(graph)) : nullptr;
  }

  std::shared_ptr<const VendorGraph> makeGraph(std::span<const SeriesStep> steps, bool mayFollowTrap) try {
    auto graph = std::make_shared<VendorGraph>(shared_->driver, fault_);
    graph->mayFollowTrap = mayFollowTrap;
    const uint64_t removals = driver_.nativeRanges.removals();
    const auto append = [&](GpuKernel& kernel, const Launch& launch) {
      const std::shared_ptr<const Module> module = kernel.moduleFor(launch);
      if (launch.cooperative || module->variant().sliced) return false;
      const std::lock_guard lock(mutex_);
      ++submitted_;  // So that no other launch has this one's number.
      LaunchValues values = valuesFor(kernel, launch, mayFollowTrap || graph->canTrap);
      values.startsEarly = driver_.target->startsEarly && launch.grid.count() <= kMostBlocksThatStartEarly;
      if (describeMemory(kernel, launch, values)) graph->removals = removals;
      graph->canTrap |= kernel.canTrap();
      graph->append(module, dispatchOf(kernel, *module, launch, values));
      return true;
    };
    for (const SeriesStep& step : steps) {
      const auto* each = std::get_if<KernelLaunch>(&step);
      const bool isAppended = each != nullptr
                                  ? append(kernelOf(*each), each->launch)
                                  : append(shared_->standIns.transfer(), Transfer(std::get<Copy>(step)).launch());
      if (!isAppended) return nullptr;
    }
    graph->finish();
    return graph;
  } catch (const Error& error) {
    debug(format("{} kernels are launched one by one: {}", steps.size(), error.what()));
    return nullptr;
  }

  void fillPieces(Fill fill, size_t count) {
    const int code = fillRow(fill, count);
    const size_t first = firstPiece(fill.destination, count * fill.elementBytes) / fill.elementBytes;
    if (code != kRefused || first == count || first == 0) return driver_.check(code, "fill memory");
    fillPieces(fill, first);
    fill.destination += first * fill.elementBytes;
    fillPieces(fill, count - first);
  }

  int fillRow(const Fill& fill, size_t count) {
    driver_.current();
    if (fill.elementBytes == 1) return driver_.fill8(fill.destination, fill.pattern, count, stream_);
    if (fill.elementBytes == 2) return driver_.fill16(fill.destination, fill.pattern, count, stream_);
    return driver_.fill32(fill.destination, fill.pattern, count, stream_);
  }

  LaunchValues valuesFor(const GpuKernel& kernel, const Launch& launch, bool mayFollowTrap) const {
    return {.faultOnHost = fault_->onHost,
            .faultOnDevice = fault_->onDevice,
            .grid = launch.grid,
            .block = launch.block,
            .dynamicSharedBytes = launch.dynamicSharedBytes,
            .processors = driver_.info.processors,
            .firstTrap = kernel.firstTrap(),
            .number = codegen::gpu::FaultWords::numberFor(submitted_),
            .mayFollowTrap = mayFollowTrap && !kernel.runsAfterTrap,
            .cyclesPerTick = std::max(driver_.info.clockKilohertz / driver_.tickKilohertz, 1U),
            .nanosecondsPerTick = std::max(1000000 / driver_.tickKilohertz, 1U)};
  }

  /// False if the kernel needs no description.
  bool describeMemory(const GpuKernel& kernel, const Launch& launch, LaunchValues& values) {
    const auto pointers = kernel.atomicPointers(launch);
    if (!pointers) return false;
    driver_.nativeRanges.choose(*pointers, values);
    if (driver_.info.hostAtomics) return true;
    values.hostRanges = hostRangeTable(driver_);
    values.atomicLocks = shared_->memory.atomicLocks();
    return true;
  }

  Address spillBuffer(size_t bytes) {
    if (bytes <= spillBytes_) return spill_;
    if (spill_ != 0) {
      driver_.awaitStream(stream_);
      shared_->memory.release(std::exchange(spill_, 0), spillBytes_, MemoryKind::Device);
    }
    spillBytes_ = 0;
    spill_ = shared_->memory.allocate(bytes, MemoryKind::Device);
    spillBytes_ = bytes;
    return spill_;
  }

  [[noreturn]] static void refuseCooperative(const Launch& launch) {
    fail(Status::CooperativeLaunchTooLarge, "the GPU cannot hold all {} blocks of a cooperative launch at once",
         launch.grid.count());
  }

  /// Valid until the next call.
  Dispatch dispatchOf(const GpuKernel& kernel, const Module& module, const Launch& launch, const LaunchValues& values) {
    const size_t offset = codegen::gpu::launchValuesOffset(kernel.interface());
    arguments_.assign(codegen::gpu::argumentBytes(kernel.interface()), {});
    std::copy_n(launch.parameters.begin(), std::min(launch.parameters.size(), offset), arguments_.begin());
    std::memcpy(&arguments_[offset], &values, sizeof values);
    const auto variables = std::as_bytes(launch.variables);
    std::copy(variables.begin(), variables.end(), arguments_.data() + offset + sizeof values);
    argumentPointer_ = arguments_.data();
    return {.function = module.function(),
            .grid = launch.grid,
            .block = launch.block,
            .sharedBytes = kernel.requestedSharedBytes(module, launch),
            .arguments = &argumentPointer_,
            .startsEarly = values.startsEarly != 0};
  }

  void submit(const GpuKernel& kernel, const Module& module, const Launch& launch, const LaunchValues& values,
              Dim3 grid) {
    const Dispatch dispatch = dispatchOf(kernel, module, launch, values);
    const Dim3 block = launch.block;
    // HIP 6 counts only one of RDNA's pair of compute units, and would refuse a grid that needs both.
    const bool vendorCooperates =
        launch.cooperative && driver_.launchesCooperatively &&
        grid.count() <= uint64_t{module.vendorsBlocks(block.count(), dispatch.sharedBytes)} * driver_.info.processors;
    // Two such grids could each take half of the GPU, and wait for the rest.
    std::unique_lock turn(shared_->cooperativeMutex, std::defer_lock);
    if (launch.cooperative) turn.lock();
    if (turn && shared_->lastCooperative) {
      const Handle last = static_cast<GpuEvent&>(*shared_->lastCooperative).handle();
      driver_.check(driver_.enqueueWait(stream_, last, 0), "wait for a cooperative launch");
    }
    const int code = vendorCooperates
                         ? driver_.launchCooperative(module.function(), grid.x, grid.y, grid.z, block.x, block.y,
                                                     block.z, dispatch.sharedBytes, stream_, dispatch.arguments)
                         : driver_.launch(module.function(), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                          dispatch.sharedBytes, stream_, dispatch.arguments, nullptr);
    if (code != 0) throw driver_.explain(code, format("launch kernel {}", kernel.interface().name));
    if (!turn) return;
    const auto event = std::make_shared<GpuEvent>(shared_->driver, false);
    driver_.check(driver_.recordEvent(event->handle(), stream_), "record an event");
    shared_->lastCooperative = event;
  }

  /// Asks or waits, and lets go of the modules whose launches are known to be over.
  bool settle(int (*finish)(Handle)) {
    std::unique_lock lock(mutex_);
    InFlight finished;
    const uint64_t submitted = submitted_;
    lock.unlock();
    const int code = finish(stream_);
    checkForPageFault();
    if (code == kNotReady) return false;
    lock.lock();
    if (submitted == submitted_ && code == 0) {
      std::swap(finished, inFlight_);
      inDoubt_ = trapNumber() != 0;
    }
    lock.unlock();
    if (const uint32_t number = trapNumber()) throw withThread(shared_->traps.explain(number), *fault_);
    driver_.check(code, "finish the work of a stream");
    shared_->memory.tidy();
    return true;
  }

  const std::shared_ptr<Shared> shared_;
  const Driver& driver_;
  const std::shared_ptr<const FaultRecord> fault_;
  const Handle stream_;
  std::atomic<bool> inDoubt_ = false;  ///< Whether unfinished work may trap. See stand_ins.h.
  std::timed_mutex mutex_;             ///< For all that follows.
  InFlight inFlight_;
  uint64_t submitted_ = 0;
  std::vector<std::byte> arguments_;
  void* argumentPointer_ = nullptr;
  Address spill_ = 0;
  size_t spillBytes_ = 0;
  const Suspects suspects_{[this] { return unfinishedKernels(); }};
};

}  // namespace

std::shared_ptr<const FaultRecord> Shared::takeRecord() {
  constexpr size_t kBytes = 4096, kStride = 64;
  const std::lock_guard lock(mutex_);
  if (records_.empty()) {
    FaultRecord page;
    const char* action = "allocate a stream's fault record";
    driver->check(driver->current().allocateHost(&page.onHost, kBytes, driver->hostFlags), action);
    std::memset(reinterpret_cast<void*>(page.onHost), 0, kBytes);
    page.onDevice = driver->allocateZeros(kBytes);
    for (size_t at = 0; at < kBytes; at += kStride) records_.push_back({page.onHost + at, page.onDevice + at});
  }
  const FaultRecord record = records_.back();
  records_.pop_back();
  return {new FaultRecord(record), [self = shared_from_this()](const FaultRecord* taken) {
            const std::lock_guard lock(self->mutex_);
            if (taken->trapNumber() == 0) self->records_.push_back(*taken);
            delete taken;
          }};
}

std::unique_ptr<Queue> createQueue(std::shared_ptr<Shared> shared, bool urgent) {
  return std::make_unique<GpuQueue>(std::move(shared), urgent);
}

}  // namespace rewarp::device::gpu
