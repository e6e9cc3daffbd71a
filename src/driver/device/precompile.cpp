#include "driver/device/precompile.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "compiler/codegen/cache.h"
#include "driver/device/gpu/occupancy.h"
#include "driver/device/gpu/variants.h"
#include "support/bits.h"

namespace rewarp::device {
namespace {

using codegen::gpu::Target;
using codegen::gpu::Variant;
using Targets = std::vector<const Target*>;

uint32_t sharedBytesOf(const ir::Kernel& kernel, const Target& target, const Launch& launch) {
  return codegen::gpu::totalSharedBytes(kernel, launch.dynamicSharedBytes, reservedSharedBytes(kernel, target));
}

Variant variantFor(const ir::Kernel& kernel, const Target& target, const Launch& launch) {
  return gpu::bestVariant(target, launch, sharedBytesOf(kernel, target, launch));
}

class CompilingKernel : public Kernel {
 public:
  CompilingKernel(Device& device, ir::Kernel kernel, Targets targets)
      : inner_(device.load(kernel)), kernel_(std::move(kernel)), targets_(std::move(targets)) {}

  Kernel& compileFor(const Launch& launch) {
    const std::lock_guard lock(mutex_);
    for (const Target* target : targets_) {
      const std::pair wanted(target, variantFor(kernel_, *target, launch));
      if (std::count(done_.begin(), done_.end(), wanted) != 0) continue;
      lookUpOrCompile(generate(kernel_, *target, wanted.second));
      done_.push_back(wanted);
    }
    return *inner_;
  }

  /// As a GPU does, it measures the largest block so far, so that the GPU finds that variant in the cache.
  uint32_t residentBlocks(const Launch& launch) override {
    const uint64_t threads = launch.block.count();
    const std::lock_guard lock(mutex_);
    uint32_t blocks = inner_->residentBlocks(launch);
    for (const Target* target : targets_) {
      Measured& measured = measured_[target];
      if (threads > measured.threads)
        measured = {threads,
                    gpu::wavesByRegisters(
                        *target, lookUpOrCompile(generate(kernel_, *target, variantFor(kernel_, *target, launch))))};
      const uint32_t byRegisters = measured.waves / divideRoundingUp(threads, target->waveSize);
      blocks = std::min({blocks, std::max(byRegisters, 1U),
                         gpu::capacityOf(*target).blocksOf(threads, sharedBytesOf(kernel_, *target, launch))});
    }
    return blocks;
  }

 private:
  struct Measured {
    uint64_t threads = 0;
    uint32_t waves = 0;
  };

  const std::unique_ptr<Kernel> inner_;
  const ir::Kernel kernel_;
  const Targets targets_;
  std::mutex mutex_;
  std::vector<std::pair<const Target*, Variant>> done_;
  std::map<const Target*, Measured> measured_;
};

class CompilingQueue : public Queue {
 public:
  explicit CompilingQueue(std::unique_ptr<Queue> inner) : inner_(std::move(inner)) {}

  void launch(Kernel& kernel, const Launch& launch) override {
    inner_->launch(static_cast<CompilingKernel&>(kernel).compileFor(launch), launch);
  }
  void copy(const Copy& copy) override { inner_->copy(copy); }
  void fill(const Fill& fill) override { inner_->fill(fill); }
  void call(std::function<void()> function) override { inner_->call(std::move(function)); }
  std::shared_ptr<Event> record(bool timed) override { return inner_->record(timed); }
  void wait(std::shared_ptr<Event> event) override { inner_->wait(std::move(event)); }
  void await(std::function<bool()> condition) override { inner_->await(std::move(condition)); }
  void returnToHost(Address address, size_t bytes) override { inner_->returnToHost(address, bytes); }
  bool idle() override { return inner_->idle(); }
  void synchronize() override { inner_->synchronize(); }
  Status failure() noexcept override { return inner_->failure(); }
  Loan lend() override { return inner_->lend(); }

 private:
  const std::unique_ptr<Queue> inner_;
};

class CompilingDevice : public Device {
 public:
  CompilingDevice(std::unique_ptr<Device> inner, Targets targets)
      : inner_(std::move(inner)), targets_(std::move(targets)), info_(inner_->info()) {
    // The size of a stack is part of the code.
    info_.stackBytes = codegen::gpu::kDefaultStackBytes;
    info_.localBytes = std::ranges::min(targets_, {}, &Target::localBytes)->localBytes;
    // Programs choose their kernels by this, so they are told of the target that has the least.
    const auto sharedBytes = [](const Target* target) { return gpu::capacityOf(*target).sharedBytesPerBlock; };
    info_.capacity = gpu::capacityOf(*std::ranges::min(targets_, {}, sharedBytes));
  }

  bool takesCalls() const override { return inner_->takesCalls(); }
  std::unique_ptr<Kernel> load(ir::Kernel kernel) override {
    return std::make_unique<CompilingKernel>(*inner_, std::move(kernel), targets_);
  }
  std::unique_ptr<Queue> createQueue() override { return std::make_unique<CompilingQueue>(inner_->createQueue()); }
  std::unique_ptr<Queue> createUrgentQueue() override {
    return std::make_unique<CompilingQueue>(inner_->createUrgentQueue());
  }
  const Info& info() const override { return info_; }
  void fetch(Address address, size_t bytes) override { inner_->fetch(address, bytes); }
  void advise(Address address, size_t bytes, Advice advice, bool aboutHost) override {
    inner_->advise(address, bytes, advice, aboutHost);
  }
  uint64_t freeBytes() override { return inner_->freeBytes(); }
  Address allocate(size_t bytes, MemoryKind kind) override { return inner_->allocate(bytes, kind); }
  void release(Address address, size_t bytes, MemoryKind kind) override { inner_->release(address, bytes, kind); }
  Address pin(void* memory, size_t bytes) override { return inner_->pin(memory, bytes); }
  void unpin(void* memory) override { inner_->unpin(memory); }
  bool reaches(const Info& peer) const override { return inner_->reaches(peer); }
  void connect(const Info& peer) override { inner_->connect(peer); }
  VirtualMemory* virtualMemory() override { return inner_->virtualMemory(); }

 private:
  const std::unique_ptr<Device> inner_;
  const Targets targets_;
  Info info_;
};

}  // namespace

void precompile(const ir::Kernel& kernel, const std::string& architecture) {
  const Target& target = codegen::gpu::requireTarget(architecture);
  lookUpOrCompile(
      generate(kernel, target, gpu::generalized(variantFor(kernel, target, {}), gainsFromWholeRows(kernel, target))));
}

std::unique_ptr<Device> alsoCompilingFor(std::unique_ptr<Device> device, const std::string& architectures) {
  Targets targets;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = architectures.find(',', start);
    targets.push_back(&codegen::gpu::requireTarget(architectures.substr(start, end - start)));
  }
  return std::make_unique<CompilingDevice>(std::move(device), std::move(targets));
}

}  // namespace rewarp::device
