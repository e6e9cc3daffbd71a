#include "driver/device/gpu/kernel.h"

#include <cstring>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/gpu/host_atomics.h"
#include "compiler/codegen/progress.h"
#include "driver/device/gpu/variants.h"
#include "support/symbol.h"

namespace rewarp::device::gpu {
namespace {

using codegen::gpu::Variant;

/// A program that sizes its blocks by its data would otherwise never stop compiling.
constexpr size_t kMostSpecialVariants = 6;

}  // namespace

uint32_t TrapTable::add(const ir::Interface& kernel) {
  const std::lock_guard lock(mutex_);
  const size_t first = traps_.size() + 1;
  for (const ir::Trap& trap : kernel.traps) {
    traps_.push_back({trap.status, format("kernel {}: {}", shortName(kernel.name), trap.message)});
  }
  return first;
}

Error TrapTable::explain(uint32_t number) const {
  const std::lock_guard lock(mutex_);
  if (number > traps_.size()) return {Status::IllegalAddress, "a kernel wrote outside its memory"};
  return {traps_[number - 1].status, traps_[number - 1].message};
}

Module::Module(std::shared_ptr<const Driver> driver, const Variant& variant, const std::string& code,
               const std::string& symbol)
    : driver_(std::move(driver)), variant_(variant), symbol_(symbol) {
  driver_->check(driver_->current().loadModule(&module_, code.c_str()), "load a compiled kernel");
  int status = driver_->findFunction(&function_, module_, symbol.c_str());
  if (status == 0 && variant.dynamicShared) status = driver_->allowAllSharedMemory(function_);
  if (status != 0) driver_->unloadModule(module_);
  driver_->check(status, "load a compiled kernel");
}

Module::~Module() {
  if (driver_->activate() == 0) driver_->unloadModule(module_);
}

GpuKernel::GpuKernel(std::shared_ptr<const Driver> driver, ir::Kernel kernel, TrapTable& traps)
    : driver_(std::move(driver)),
      kernel_(std::move(kernel)),
      firstTrap_(traps.add(kernel_)),
      reservedBytes_(reservedSharedBytes(kernel_, *driver_->target)),
      atomicPointerOffsets_(findAtomicPointers(kernel_, *driver_->target, driver_->info.hostAtomics)) {}

uint32_t GpuKernel::sharedBytes(const Launch& launch) const {
  return codegen::gpu::totalSharedBytes(kernel_, launch.dynamicSharedBytes, reservedBytes_);
}

std::optional<std::vector<Address>> GpuKernel::atomicPointers(const Launch& launch) const {
  if (!atomicPointerOffsets_) return std::nullopt;
  const size_t firstVariable = codegen::gpu::launchValuesOffset(kernel_) + sizeof(codegen::gpu::LaunchValues);
  std::vector<Address> pointers;
  for (const uint32_t offset : *atomicPointerOffsets_) {
    if (offset >= firstVariable) {
      pointers.push_back(launch.variables[(offset - firstVariable) / sizeof(Address)]);
    } else if (offset + sizeof(Address) <= launch.parameters.size()) {
      std::memcpy(&pointers.emplace_back(), &launch.parameters[offset], sizeof(Address));
    }
  }
  return pointers;
}

std::shared_ptr<const Module> GpuKernel::moduleFor(const Launch& launch) {
  Variant best = bestVariant(*driver_->target, launch, sharedBytes(launch));
  best.busHasAtomics = driver_->info.hostAtomics;
  const std::lock_guard lock(mutex_);
  for (const auto& [wanted, module] : modules_) {
    if (wanted == best) return module;
  }
  for (const auto& [wanted, module] : modules_) {
    if (!module->variant().block && module->variant() == generalFor(best)) return module;
  }
  return modules_.emplace_back(best, build(best)).second;
}

Variant GpuKernel::generalFor(const Variant& best) {
  if (!gainsFromRows_) gainsFromRows_ = gainsFromWholeRows(kernel_, *driver_->target);
  return generalized(best, *gainsFromRows_ && best.block->x % ir::kWarpSize == 0);
}

std::shared_ptr<const Module> GpuKernel::build(const Variant& best) {
  const auto load = [&](const Variant& variant, const std::string& code) {
    return std::make_shared<const Module>(driver_, variant, code, codegen::gpu::symbolOf(kernel_));
  };
  const codegen::Job special = generate(kernel_, *driver_->target, best);
  codegen::dumpIfAsked(kernel_.name, format("{}.ll", modules_.size()), [&] { return special.text; });
  if (const auto code = lookUp(special)) return load(best, *code);
  // `rewarp precompile` cannot know the shapes of blocks, so this is the one that it leaves.
  const Variant general = generalFor(best);
  const codegen::Job job = generate(kernel_, *driver_->target, general);
  if (const auto code = lookUp(job)) return load(general, *code);
  if (modules_.size() < kMostSpecialVariants) return load(best, compileForLaunch(special));
  return load(general, compileForLaunch(job));
}

}  // namespace rewarp::device::gpu
