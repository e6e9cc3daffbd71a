#include "driver/device/cpu/variant.h"

#include "compiler/codegen/memo.h"
#include "support/bits.h"
#include "support/format.h"
#include "support/processor.h"

namespace rewarp::device::cpu {
namespace {

/// A longer kernel is usually a switch over types, of which a launch runs one arm. Its length says nothing of its work.
constexpr uint32_t kLongestGuessedKernel = 5000;

std::string identityOf(const ir::Kernel& kernel, const Geometry& geometry) {
  const auto& [block, wideGrid, longRows] = geometry;
  const Processor& processor = hostProcessor();
  return format("cpu {} {} {} {} {}x{}x{} {} {}", processor.level, processor.hasByteInstructions, processor.tuning,
                codegen::fingerprintOf(kernel), block.x, block.y, block.z, wideGrid, longRows);
}

}  // namespace

Variant::Variant(std::shared_ptr<const ir::Kernel> kernel, const Geometry& geometry, Tier tier)
    : kernel_(std::move(kernel)),
      geometry_(geometry),
      tier_(tier == Tier::Auto && showsLines(*kernel_) ? Tier::Compile : tier),
      localBytes_(localBytesOf(*kernel_)),
      identity_(tier <= Tier::Compile && !showsLines(*kernel_) ? identityOf(*kernel_, geometry) : ""),
      body_(std::make_shared<Part>(kernel_, geometry, ir::kNone, identity_)),
      callees_(kernel_->callees.size()) {}

Part& Variant::callee(uint32_t index) {
  Callee& callee = callees_[index];
  if (callee.exists.load(std::memory_order_acquire)) return *callee.part;
  const std::lock_guard lock(callee.mutex);
  if (!callee.part) callee.part = std::make_shared<Part>(kernel_, geometry_, index, identity_);
  callee.exists = true;
  return *callee.part;
}

void Variant::expectLaunch(uint64_t blocks) {
  if (tier_ == Tier::Compile) {
    body_->startCompiling(true);
    for (uint32_t index = 0; index < callees_.size(); ++index) callee(index).startCompiling(true);
    body_->requireCode();
    for (uint32_t index = 0; index < callees_.size(); ++index) callee(index).requireCode();
  } else if (tier_ == Tier::Auto && body_->code() == nullptr && body_->traits().length <= kLongestGuessedKernel) {
    const uint64_t warps =
        std::min<uint64_t>(blocks, UINT32_MAX) * divideRoundingUp(geometry_.block.count(), kWarpSize);
    body_->charge(0, warps * body_->traits().length * Script::kQuickStepCost);
  }
}

void Variant::recordLaunch(uint64_t blocks, uint64_t nanoseconds) {
  nanosecondsPerBlock_ = std::min<uint64_t>(nanoseconds / blocks, UINT32_MAX);
}

}  // namespace rewarp::device::cpu
