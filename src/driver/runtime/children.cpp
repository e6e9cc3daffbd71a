#include "driver/runtime/children.h"

#include <algorithm>
#include <cstring>

#include "compiler/ptx/devicelib/children_layout.h"
#include "driver/runtime/module.h"
#include "driver/runtime/stream.h"
#include "support/bits.h"

namespace rewarp::runtime {
namespace {

using ptx::ChildBuffer;
using ptx::ChildKernel;
using ptx::ChildRecord;
using ptx::DeviceError;

/// CUDA promises room for this many bytes of parameters in each pending launch.
constexpr size_t kBytesPerPendingLaunch = 4096 + sizeof(ChildRecord);
constexpr size_t kLeastPendingLaunches = 2048, kMostPendingLaunches = 1 << 16;

constexpr ChildBuffer::ErrorText kErrorTexts[ptx::kErrorTexts] = {
    {DeviceError::None, "cudaSuccess", "no error"},
    {DeviceError::InvalidValue, "cudaErrorInvalidValue", "invalid argument"},
    {DeviceError::MemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
    {DeviceError::InvalidConfiguration, "cudaErrorInvalidConfiguration", "invalid launch configuration"},
    {DeviceError::InvalidMemcpyDirection, "cudaErrorInvalidMemcpyDirection", "invalid direction of copy"},
    {DeviceError::PendingCountExceeded, "cudaErrorLaunchPendingCountExceeded", "too many pending launches"},
    {DeviceError::InvalidDeviceFunction, "cudaErrorInvalidDeviceFunction", "invalid device function"},
    {DeviceError::InvalidDevice, "cudaErrorInvalidDevice", "invalid device"},
    {DeviceError::UnsupportedLimit, "cudaErrorUnsupportedLimit", "unsupported limit"},
    {DeviceError::None, "unrecognized error code", "unrecognized error code"}};

std::atomic<int (*)(Device&, int)> attributeSource = nullptr;

/// What one family of grids needs to itself.
struct Workplace {
  Workplace(Device& device, size_t bytes)
      : memory(device, bytes, MemoryKind::Pinned), queue(device.backend().createQueue()) {
    ChildBuffer& out = buffer() = {.end = memory.address() + bytes,
                                   .ordinal = static_cast<uint32_t>(device.ordinal()),
                                   .deviceCount = static_cast<uint32_t>(deviceCount())};
    for (int i = 1; i < std::ssize(out.attributes); ++i) out.attributes[i] = attributeSource.load()(device, i);
    std::ranges::copy(kErrorTexts, out.errorTexts);
  }

  ChildBuffer& buffer() const { return *static_cast<ChildBuffer*>(pointerTo(memory.address())); }

  Storage memory;
  std::unique_ptr<device::Queue> queue;
};

class Workplaces final : public Context::Extension {
 public:
  explicit Workplaces(Context& context) : context_(context) {}

  std::unique_ptr<Workplace> take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [&](const auto& place) { return place->memory.bytes() < bytes; });
    if (idle_.empty()) return std::make_unique<Workplace>(context_.device(), bytes);
    auto place = std::move(idle_.back());
    idle_.pop_back();
    return place;
  }

  void giveBack(std::unique_ptr<Workplace> place) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(place));
  }

 private:
  Context& context_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workplace>> idle_;
};

ChildKernel describeKernel(Function& function) {
  const ptx::KernelSignature& signature = function.signature();
  Code& code = function.module().code();
  KernelFacts facts{.maxThreads = signature.maxThreads};
  try {
    facts = code.factsOf(signature);
  } catch (const Error&) {
    // A kernel that cannot be translated fails if it is launched, and no other does.
  }
  return {
      .pointer = signature.pointer,
      .parameterBytes = signature.parameterBytes,
      .maxThreads = facts.maxThreads,
      .sharedBytes = facts.sharedBytes,
      .maxDynamicSharedBytes = dynamicSharedLimit(facts, function.setting(&FunctionSettings::maxDynamicSharedBytes)),
      .localBytes = facts.localBytes,
      .constantBytes = static_cast<uint32_t>(code.constantBytes()),
      .architecture = signature.architecture};
}

/// A grid and its descendants. They run depth first, one grid at a time.
class Family {
 public:
  Family(Stream& stream, const LaunchOperation& parent) : stream_(stream), pending_{parent} {
    Module& module = parent.function->module();
    for (const ptx::KernelSignature* kernel : module.code().program().childKernels()) {
      kernels_.push_back(describeKernel(*functions_.emplace_back(module.function(*kernel))));
    }
  }

  void run() {
    const auto workplaces = stream_.context().extension<Workplaces>();
    const Context::Settings& settings = stream_.context().settings();
    const size_t launches = std::clamp(settings.pendingLaunches.load(), kLeastPendingLaunches, kMostPendingLaunches);
    place_ = workplaces->take(recordsOffset() + launches * kBytesPerPendingLaunch);
    ChildBuffer& buffer = place_->buffer();
    const size_t limits[] = {settings.stackBytes, settings.printfBytes, settings.heapBytes,
                             settings.synchronizationDepth, settings.pendingLaunches};
    std::ranges::copy(limits, buffer.limits);
    buffer.kernelCount = kernels_.size();
    std::ranges::copy(kernels_, reinterpret_cast<ChildKernel*>(&buffer + 1));
    resetActivity();
    while (!pending_.empty()) {
      const Work work = std::move(pending_.back());
      pending_.pop_back();
      std::visit([this](const auto& step) { start(step); }, work);
    }
    place_->queue->synchronize();
    workplaces->giveBack(std::move(place_));
  }

 private:
  struct Transfer : ptx::Transfer {
    bool isFill;
  };
  using Work = std::variant<LaunchOperation, Transfer>;

  size_t recordsOffset() const {
    return alignUp(sizeof(ChildBuffer) + kernels_.size() * sizeof(ChildKernel), alignof(ChildRecord));
  }

  void resetActivity() {
    ChildBuffer& buffer = place_->buffer();
    if (buffer.activity.anyErrors != 0) std::ranges::fill(buffer.errors, ChildBuffer::ErrorSlot{});
    buffer.activity = {.next = place_->memory.address() + recordsOffset()};
  }

  void start(const LaunchOperation& launch) {
    launchAside(*place_->queue, stream_, launch, place_->memory.address());
    if (!launch.function->load()->hasChildren) return;
    place_->queue->synchronize();
    collect();
    resetActivity();
  }

  void start(const Transfer& transfer) {
    const auto& [width, height, depth] = transfer.extent;
    const auto &to = transfer.destination, &from = transfer.source;
    for (uint64_t z = 0; z < depth && width != 0 && height != 0; ++z) {
      const Address destination = to.address + z * to.height * to.pitch;
      if (transfer.isFill) {
        place_->queue->fill({destination, static_cast<uint32_t>(from.address), 1, width, height, to.pitch});
      } else {
        place_->queue->copy(
            {destination, from.address + z * from.height * from.pitch, width, height, to.pitch, from.pitch});
      }
    }
  }

  /// The list runs from the last record to the first, and so does the stack: tail launches go below the rest.
  void collect() {
    const ChildBuffer& buffer = place_->buffer();
    const Address first = place_->memory.address() + recordsOffset();
    for (const uint32_t tails : {1, 0}) {
      size_t room = (std::min(buffer.activity.next, buffer.end) - first) / sizeof(ChildRecord);
      for (Address at = buffer.activity.last; at != 0;) {
        if (at < first || at > buffer.end - sizeof(ChildRecord) || at % alignof(ChildRecord) != 0 || room-- == 0)
          damaged();
        const auto& record = *static_cast<const ChildRecord*>(pointerTo(at));
        if (record.isTail == tails) pending_.push_back(workOf(record));
        at = record.previous;
      }
    }
  }

  Work workOf(const ChildRecord& record) const {
    const auto payload = [&](size_t bytes) {
      if (addressOf(&record + 1) + bytes > place_->buffer().end) damaged();
      const auto* start = reinterpret_cast<const std::byte*>(&record + 1);
      return std::vector(start, start + bytes);
    };
    if (record.kind != ChildRecord::Kind::Launch) {
      ptx::Transfer transfer;
      std::memcpy(&transfer, payload(sizeof transfer).data(), sizeof transfer);
      return Transfer{transfer, record.kind == ChildRecord::Kind::Fill};
    }
    if (record.kernel >= kernels_.size()) damaged();
    LaunchOperation launch{.function = functions_[record.kernel],
                           .grid = {record.grid[0], record.grid[1], record.grid[2]},
                           .block = {record.block[0], record.block[1], record.block[2]},
                           .dynamicSharedBytes = record.sharedBytes,
                           .parameters = payload(kernels_[record.kernel].parameterBytes)};
    validate(launch);
    return launch;
  }

  [[noreturn]] static void damaged() {
    fail(Status::IllegalAddress, "a kernel overwrote the records of its own launches");
  }

  Stream& stream_;
  std::vector<Work> pending_;  // A stack.
  std::vector<std::shared_ptr<Function>> functions_;
  std::vector<ChildKernel> kernels_;
  std::unique_ptr<Workplace> place_;
};

void runOrPoison(Family& family, Context& context) {
  try {
    family.run();
  } catch (const Error& error) {
    context.poison(error);
  } catch (const std::exception& error) {
    context.poison(Error(Status::LaunchFailed, format("cannot run a kernel's children: {}", error.what())));
  }
}

}  // namespace

void runWithChildren(Stream& stream, const LaunchOperation& parent) {
  if (parent.cooperative) fail(Status::NotPermitted, "a cooperative launch cannot use the device runtime");
  const auto family = std::make_shared<Family>(stream, parent);
  Context& context = stream.context();
  if (stream.device().info().sharesHostMemory) {
    return stream.call([family, &context](Status failure) {
      if (failure == Status::Ok) runOrPoison(*family, context);
    });
  }
  // A GPU's streams share hardware queues, so a stream that waited there could block the very work that it waits for.
  stream.enqueue([](device::Queue&) {});
  stream.wait();
  context.check();
  runOrPoison(*family, context);
}

void setAttributeSource(int (*source)(Device&, int)) { attributeSource = source; }

}  // namespace rewarp::runtime
