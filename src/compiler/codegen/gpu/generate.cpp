#include "compiler/codegen/gpu/generate.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "compiler/codegen/amd/amd.h"
#include "compiler/codegen/gpu/bind.h"
#include "compiler/codegen/gpu/host_atomics.h"
#include "compiler/codegen/nvptx/nvptx.h"
#include "compiler/ir/analysis/lock_step.h"
#include "compiler/ir/fragments/fragments.h"
#include "compiler/ir/fragments/reload.h"
#include "compiler/ir/passes/barriers.h"
#include "compiler/ir/passes/dispatch.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/flushing.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/validate.h"
#include "support/bits.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/log.h"
#include "support/stack.h"

namespace rewarp::codegen::gpu {
namespace {

using ir::Builder;
using ir::Expansion;
using ir::Inst;
using ir::Op;

/// Whether the hardware's one barrier, which waits for the whole block, cannot stand for this instruction.
bool isNamedBarrier(const ir::Function& body, const Inst& inst, uint64_t blockThreads) {
  if (!has(inst.op, ir::kBarrier)) return false;
  if (inst.op == Op::BarrierArrive || !body.isConstant(inst.args[1])) return true;
  const uint64_t threads = body.bitsOfConstant(inst.args[1]);
  return threads != 0 && threads != alignUp(blockThreads, ir::kWarpSize);
}

// Before gfx942 and gfx12, AMD's float atomics do nothing at all on some host memory.
bool hasAtomic(const Target& target, const Variant& variant, const Inst& inst, ir::Type type) {
  const auto combine = inst.immAs<ir::Combine>();
  // NVIDIA's atomic addition of singles always flushes in global memory.
  const bool keepsSubnormals = combine == ir::Combine::FAdd && type == ir::Type::B32 && !inst.flush;
  if (target.atomics == Atomics::AsInPtx)
    return combine < ir::Combine::FAddBfloat && (!keepsSubnormals || inst.space == ir::Space::Shared);
  if (combine != ir::Combine::FAdd || type == ir::Type::B16) return combine < ir::Combine::FAdd;
  if (inst.space == ir::Space::Shared) return !variant.spillsShared;
  return target.keepsDeviceAtomics() && inst.space == ir::Space::Global && inst.scope != ir::Scope::System;
}

Expansion expandAtomic(Builder& b, const Inst& inst, const Target& target, const Variant& variant) {
  if (inst.op != Op::Atomic) return {};
  const ir::Type type = b.typeOf(inst.results[0]);
  if (!hasAtomic(target, variant, inst, type)) return expandFloatAtomic(b, inst);
  if (target.atomics == Atomics::AsInPtx || !inst.flush || type != ir::Type::B32 || inst.space == ir::Space::Shared)
    return {};
  // AMD's keep subnormals. From 2^-100 up, an operand drowns a subnormal in memory and cannot cancel down to one.
  const ir::Value small = b.emitWith(Op::LessU, b.emitWith(Op::And, inst.args[1], 0x7fffffff), (127 - 100) << 23);
  const ir::Var old = b.function().addVar(type);
  emitIf(b, small, [&] { b.write(old, expandFloatAtomic(b, inst)->at(0)); });
  emitIf(b, b.invert(small), [&] { b.write(old, b.emit(Op::Atomic, inst.args, inst)); });
  return std::vector{b.read(old)};
}

void normalize(ir::Function& body) {
  buildSsa(body);
  simplify(body);
  structure(body);
}

/// The target's, less what this variant cannot use.
ir::Capabilities capabilitiesOf(const Target& target, const Variant& variant) {
  ir::Capabilities capabilities = target.capabilities;
  if (!variant.spillsShared) return capabilities;
  capabilities.matrixLoads = false;
  capabilities.matrixStores = false;
  if (capabilities.copies == ir::Copies::Native) capabilities.copies = ir::Copies::Overlapped;
  return capabilities;
}

void multiplyOnUnit(ir::Function& body, const Target& target, const Variant& variant) {
  const auto suitsUnit = [&](const Inst& inst) {
    return inst.op == Op::Mma && target.matrixUnit.multiplies(ir::Product::of(inst).kind);
  };
  if (!anyInst(body, suitsUnit)) return;
  normalize(body);
  useMatrixUnit(body, target.matrixUnit, {variant.block, variant.wholeRows});
}

void multiplyWithoutUnit(ir::Function& body, const Target& target, const Variant& variant) {
  const auto isProduct = [](const Inst& inst) { return inst.op == Op::Mma; };
  if (target.capabilities.products != ir::Products::None || !anyInst(body, isProduct)) return;
  normalize(body);
  reloadFactors(
      body,
      {.block = {variant.block, variant.wholeRows}, .expands = isProduct, .hasHalfDots = target.capabilities.halfDots});
}

/// Makes the kernel right on hardware whose lanes cannot wait for each other. NVIDIA's can, but gets the same
/// treatment, since it is there to test ours.
void prepareForLockStep(ir::Kernel& kernel, const Target& target, const Variant& variant, const Binder& binder) {
  ir::Function& body = kernel.body;
  const uint64_t threads = variant.block ? variant.block->count() : 0;
  const bool named = anyInst(body, [&](const Inst& inst) { return isNamedBarrier(body, inst, threads); });
  const ir::LockStep analysis = analyzeLockStep(body, {variant.block, variant.wholeRows}, target.waveSize);
  std::string reason = named ? "it has named barriers" : analysis.hazard;
  if (environment("REWARP_GPU_FORM") == "dispatch") reason = "REWARP_GPU_FORM asks for it";
  const bool traps = anyInst(body, [](const Inst& inst) { return inst.op == Op::Trap; });
  const std::vector<ir::BlockId>& latches = analysis.waitingLatches;
  expand(body, [&](Builder& b, const Inst& inst) {
    if (inst.op == Op::Jump && std::count(latches.begin(), latches.end(), b.block()) != 0) {
      if (traps) binder.exitAfterFault(b);
      if (!reason.empty()) b.emit(Op::Sleep, {b.word(0)});
    }
    return Expansion();
  });
  if (reason.empty()) return;
  debug(format("kernel {} takes the dispatch form on {}: {}", kernel.name, target.name, reason));
  // A trap must become stores before the dispatch form takes every way out for an exit.
  expand(body, [&](Builder& b, const Inst& inst) { return inst.op == Op::Trap ? binder.bind(b, inst) : Expansion(); });
  makeDispatchForm(kernel, named || target.waveSize != ir::kWarpSize);
}

}  // namespace

std::string symbolOf(const ir::Interface& kernel) {
  std::string symbol = kernel.name;
  std::replace_if(symbol.begin(), symbol.end(), [](unsigned char c) { return c > 'z' || std::isalnum(c) == 0; }, '_');
  return symbol.size() < 2 || std::isdigit(symbol[0]) != 0 ? "kernel_" + symbol : symbol;
}

uint32_t launchValuesOffset(const ir::Interface& kernel) {
  return alignUp(kernel.parameterBytes, alignof(LaunchValues));
}

uint32_t argumentBytes(const ir::Interface& kernel) {
  return launchValuesOffset(kernel) + sizeof(LaunchValues) + 8 * kernel.variables.size();
}

uint32_t reservedSharedBytes(const ir::Kernel& kernel, const Target& target) {
  const bool reserves = anyInst(kernel.body, [&](const Inst& inst) {
    const bool mayBeSoftware = has(inst.op, ir::kBarrier) && target.waveSize != ir::kWarpSize;
    return mayBeSoftware || inst.op == Op::BarrierCount || isNamedBarrier(kernel.body, inst, 0);
  });
  return reserves ? ir::kBarrierStateBytes : 0;
}

uint32_t totalSharedBytes(const ir::Interface& kernel, uint32_t dynamicBytes, uint32_t reservedBytes) {
  return alignUp(kernel.sharedBytes + dynamicBytes, ir::kBarrierStateAlignment) + reservedBytes;
}

bool gainsFromWholeRows(const ir::Kernel& kernel, const Target& target) {
  if (!anyInst(kernel.body, [](const Inst& inst) { return has(inst.op, ir::kBarrier | ir::kCollective); }))
    return false;
  if (anyInst(kernel.body, [&](const Inst& inst) { return isNamedBarrier(kernel.body, inst, 0); })) return false;
  return onOwnStack([&] {
    ir::Function body = kernel.body;
    structure(body);
    const auto isSafe = [&](bool wholeRows) {
      return analyzeLockStep(body, {.wholeRows = wholeRows}, target.waveSize).hazard.empty();
    };
    return !isSafe(false) && isSafe(true);
  });
}

static Job generateHere(ir::Kernel& kernel, const Target& target, const Variant& variant) {
  ir::Function& body = kernel.body;
  if (body.frameBytes > target.localBytes) {
    fail(Status::LaunchOutOfResources, "kernel {} needs {} bytes of local memory a thread, and {} has {}", kernel.name,
         body.frameBytes, target.name, target.localBytes);
  }
  const uint32_t staticSharedBytes = totalSharedBytes(kernel, 0, reservedSharedBytes(kernel, target));
  const Binder binder(kernel, variant);
  if (variant.block) {
    specialize(body, *variant.block);
    foldThreadRanges(body, *variant.block);
  }
  // The dispatch form has no room for either's result.
  expand(body, [&](Builder& b, const Inst& inst) {
    return inst.op == Op::DoubleProduct ? expandDoubleProduct(b, inst) : expandBarrierCount(b, kernel, inst);
  });
  normalize(body);
  prepareForLockStep(kernel, target, variant, binder);
  multiplyOnUnit(body, target, variant);
  multiplyWithoutUnit(body, target, variant);
  const auto finish = [&](ir::Function& function) {
    spreadFlushing(function);
    expandMissing(function, capabilitiesOf(target, variant));
    expand(function, [&](Builder& b, const Inst& inst) { return expandAtomic(b, inst, target, variant); });
    expand(function, [&](Builder& b, const Inst& inst) { return guardAtomic(b, inst, target, variant, binder); });
    // A trap asks which thread it is, and those Specials need binding in turn.
    expand(function,
           [&](Builder& b, const Inst& inst) { return inst.op == Op::Trap ? binder.bind(b, inst) : Expansion(); });
    bool isFirst = &function == &body;
    expand(function, [&](Builder& b, const Inst& inst) {
      if (std::exchange(isFirst, false)) binder.exitAfterEarlierTrap(b, target.startsEarly);
      return binder.bind(b, inst);
    });
    normalize(function);
    validate(function, "preparing for a GPU");
  };
  finish(body);
  for (ir::Function& callee : kernel.callees) finish(callee);
  const Unit unit{kernel, target, variant, staticSharedBytes};
  Job job = target.family == Family::Nvidia ? nvptx::emit(unit) : amd::emit(unit);
  // Else LLVM copies the code between two tests of one condition into both sides, and a warp that diverges runs it
  // twice.
  job.flags.insert(job.flags.end(), {"-mllvm", "-simplifycfg-max-small-block-size=0"});
  return job;
}

Job generate(ir::Kernel kernel, const Target& target, const Variant& variant) {
  return onOwnStack([&] { return generateHere(kernel, target, variant); });
}

}  // namespace rewarp::codegen::gpu
