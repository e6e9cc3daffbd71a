#include <algorithm>
#include <bit>

#include "compiler/codegen/spirv/emitter.h"
#include "support/bits.h"
#include "support/lookup.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::Order;
using ir::Space;
using ir::Type;
using spv::Capability;
using spv::Decoration;
using spv::Op;
using spv::StorageClass;

bool acquires(const ir::Inst& inst) {
  return inst.op != ir::Op::Store && (inst.order == Order::Acquire || inst.order >= Order::AcquireRelease);
}

bool releases(const ir::Inst& inst) { return inst.op != ir::Op::Load && inst.order >= Order::Release; }

Op atomicOf(ir::Combine combine) {
  using enum ir::Combine;
  return lookUp<Op>(combine, {{Add, Op::OpAtomicIAdd},
                              {MinS, Op::OpAtomicSMin},
                              {MinU, Op::OpAtomicUMin},
                              {MaxS, Op::OpAtomicSMax},
                              {MaxU, Op::OpAtomicUMax},
                              {And, Op::OpAtomicAnd},
                              {Or, Op::OpAtomicOr},
                              {Xor, Op::OpAtomicXor},
                              {Exchange, Op::OpAtomicExchange},
                              {FAdd, Op::OpAtomicFAddEXT}});
}

}  // namespace

/// Shared memory as an array of one type. The arrays of all types lie on top of each other.
Id Emitter::sharedView(Id element, unsigned bytes) {
  Id& view = sharedViews_[element];
  if (view != 0) return view;
  const uint64_t count = std::max<uint64_t>(divideRoundingUp(unit_.sharedBytes, bytes), 1);
  const Id array = module_.distinctType(Op::OpTypeArray, {element, word(count)});
  const Id block = module_.distinctType(Op::OpTypeStruct, {array});
  view = module_.variable(block, StorageClass::Workgroup);
  if (!target_.aliasesShared) return view;
  module_.require(Capability::WorkgroupMemoryExplicitLayoutKHR, "SPV_KHR_workgroup_memory_explicit_layout");
  if (bytes == 1) module_.require(Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR);
  if (bytes == 2) module_.require(Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR);
  module_.decorate(array, Decoration::ArrayStride, {bytes});
  module_.decorate(block, Decoration::Block);
  module_.decorateFirstMember(block, Decoration::Offset, {0});
  module_.decorate(view, Decoration::Aliased);
  return view;
}

/// A structure of one member, which is the only thing that can say that memory is constant.
Id Emitter::wrapperOf(Id element, bool readOnly) {
  Id& wrapper = wrappers_[{element, readOnly}];
  if (wrapper != 0) return wrapper;
  wrapper = module_.distinctType(Op::OpTypeStruct, {element});
  module_.decorate(wrapper, Decoration::Block);
  module_.decorateFirstMember(wrapper, Decoration::Offset, {0});
  if (readOnly) module_.decorateFirstMember(wrapper, Decoration::NonWritable);
  return wrapper;
}

// Drivers fold a constant into the instruction only if it is added last. The base may then be negative.
Id Emitter::indexOf(ir::Value address, unsigned bytes) {
  if (body_.isConstant(address)) return word(body_.bitsOfConstant(address) / bytes);
  const int shift = std::countr_zero(bytes);
  const ir::Inst& sum = *definitions_.inst[address];
  if (sum.op != ir::Op::Add || !body_.isConstant(sum.args[1]) || body_.bitsOfConstant(sum.args[1]) % bytes != 0)
    return wordOperation(Op::OpShiftRightLogical, idOf(address), shift);
  const Id base = wordOperation(Op::OpShiftRightArithmetic, idOf(sum.args[0]), shift);
  return wordOperation(Op::OpIAdd, base, signExtend(body_.bitsOfConstant(sum.args[1]), 32) >> shift);
}

Id Emitter::pointerTo(const ir::Inst& access, Id element, unsigned bytes) {
  const ir::Value address = access.args[0];
  const auto pointerType = [&](StorageClass storage, Id to) { return module_.type(Op::OpTypePointer, {storage, to}); };
  const auto chain = [&](StorageClass storage, const Words& path) {
    return module_.compute(Op::OpAccessChain, pointerType(storage, element), path);
  };
  const auto arrayOfWords = [&](uint64_t count) {
    return module_.distinctType(Op::OpTypeArray, {wordType(), word(std::max<uint64_t>(count, 1))});
  };
  switch (access.space) {
    case Space::Shared:
      return chain(StorageClass::Workgroup, {sharedView(element, bytes), word(0), indexOf(address, bytes)});
    case Space::Local:
      if (frame_ == 0)
        frame_ = module_.variable(arrayOfWords(divideRoundingUp(body_.frameBytes, 4)), StorageClass::Function);
      return chain(StorageClass::Function, {frame_, indexOf(address, bytes)});
    case Space::Param:
      if (pushed_ == 0) {
        const Id array = arrayOfWords(unit_.pushedWords);
        module_.decorate(array, Decoration::ArrayStride, {4});
        pushed_ = module_.variable(wrapperOf(array, false), StorageClass::PushConstant);
      }
      return chain(StorageClass::PushConstant, {pushed_, word(0), indexOf(address, bytes)});
    default: {
      if (bytes < 4)
        module_.require(bytes == 1 ? Capability::StorageBuffer8BitAccess : Capability::StorageBuffer16BitAccess);
      const Id wrapper = pointerType(StorageClass::PhysicalStorageBuffer, wrapperOf(element, access.readOnly));
      return chain(StorageClass::PhysicalStorageBuffer,
                   {module_.compute(Op::OpConvertUToPtr, wrapper, {idOf(address)}), word(0)});
    }
  }
}

// All our queues are of one family. Vulkan has no scope that includes the host.
Id Emitter::scopeOf(const ir::Inst& inst) {
  const bool withinBlock = inst.scope == ir::Scope::Block || (inst.op != ir::Op::Fence && inst.space == Space::Shared);
  return word(withinBlock ? spv::Scope::Workgroup : spv::Scope::QueueFamily);
}

Id Emitter::semantics(bool acquires, bool releases, bool coversGlobal) {
  using enum spv::MemorySemanticsMask;
  if (!acquires && !releases) return word(MaskNone);
  const auto order = !releases  ? Acquire | MakeVisible
                     : acquires ? AcquireRelease | MakeVisible | MakeAvailable
                                : Release | MakeAvailable;
  return word(order | WorkgroupMemory | (coversGlobal ? UniformMemory : MaskNone));
}

Emitter::Ids Emitter::emitLoadOrStore(const ir::Inst& inst) {
  using enum spv::MemoryAccessMask;
  const bool stores = inst.op == ir::Op::Store;
  const size_t count = stores ? inst.args.size() - 1 : inst.results.size();
  const Type elementType = body_.typeOf(stores ? inst.args[1] : inst.results[0]);
  const unsigned bytes = count * ir::bytesOf(elementType);
  const Id element = integerType(elementType), type = vectorType(element, count),
           pointer = pointerTo(inst, type, bytes);
  Words data;
  for (size_t i = 1; i < inst.args.size(); ++i) data.emplace_back(idOf(inst.args[i]));
  if (data.size() > 1) data = {module_.compute(Op::OpCompositeConstruct, type, data)};

  const bool isPrivate = inst.space == Space::Local || inst.space == Space::Param || inst.readOnly;
  const bool isStrong = !isPrivate && inst.order != Order::Weak;
  const bool hasWide = inst.space == Space::Shared ? target_.hasWideSharedAtomics : target_.hasWideAtomics;
  const bool isAtomic = isStrong && count == 1 && (bytes == 4 || (bytes == 8 && hasWide));
  Words operands{pointer};
  if (isAtomic) {
    if (bytes == 8) module_.require(Capability::Int64Atomics);
    operands.insert(operands.end(), {scopeOf(inst), word(spv::MemorySemanticsMask::Volatile)});
    operands.insert(operands.end(), data.begin(), data.end());
  } else {
    const auto coherent = Volatile | (stores ? MakePointerAvailable : MakePointerVisible);
    const bool isGlobal = inst.space == Space::Global;
    operands.insert(operands.end(), data.begin(), data.end());
    operands.emplace_back((isGlobal ? Aligned : MaskNone) | (isPrivate ? MaskNone : NonPrivatePointer) |
                          (isStrong ? coherent : MaskNone));
    if (isGlobal) operands.emplace_back(bytes);
    if (isStrong) operands.emplace_back(scopeOf(inst));
  }
  if (isStrong && releases(inst)) module_.perform(Op::OpMemoryBarrier, {scopeOf(inst), semantics(false, true)});
  if (stores) {
    module_.perform(isAtomic ? Op::OpAtomicStore : Op::OpStore, operands);
    return {};
  }
  const Id loaded = module_.compute(isAtomic ? Op::OpAtomicLoad : Op::OpLoad, type, operands);
  if (isStrong && acquires(inst)) module_.perform(Op::OpMemoryBarrier, {scopeOf(inst), semantics(true, false)});
  return elementsOf(loaded, element, count);
}

Id Emitter::emitAtomic(const ir::Inst& inst) {
  const Type width = body_.typeOf(inst.results[0]);
  const bool addsFloats = inst.op == ir::Op::Atomic && inst.immAs<ir::Combine>() == ir::Combine::FAdd;
  const Id type = addsFloats ? floatType(width) : integerType(width);
  Words operands{pointerTo(inst, type, ir::bytesOf(width)), scopeOf(inst), semantics(acquires(inst), releases(inst))};
  if (addsFloats) {
    module_.require(width == Type::B32 ? Capability::AtomicFloat32AddEXT : Capability::AtomicFloat64AddEXT,
                    "SPV_EXT_shader_atomic_float_add");
    operands.emplace_back(module_.compute(Op::OpBitcast, type, {idOf(inst.args[1])}));
    return module_.compute(Op::OpBitcast, integerType(width), {module_.compute(Op::OpAtomicFAddEXT, type, operands)});
  }
  if (width == Type::B64) module_.require(Capability::Int64Atomics);
  if (inst.op == ir::Op::CompareExchange)
    operands.insert(operands.end(), {semantics(acquires(inst), false), idOf(inst.args[2])});
  operands.emplace_back(idOf(inst.args[1]));
  const Op op = inst.op == ir::Op::Atomic ? atomicOf(inst.immAs<ir::Combine>()) : Op::OpAtomicCompareExchange;
  return module_.compute(op, type, operands);
}

void Emitter::emitSynchronization(const ir::Inst& inst) {
  if (inst.op == ir::Op::Fence) {
    const bool both = inst.order <= Order::Relaxed;
    return module_.perform(Op::OpMemoryBarrier,
                           {scopeOf(inst), semantics(both || acquires(inst), both || releases(inst))});
  }
  const Id scope = word(inst.op == ir::Op::Barrier ? spv::Scope::Workgroup : spv::Scope::Subgroup);
  module_.perform(Op::OpControlBarrier, {scope, scope, semantics(true, true, inst.space != Space::Shared)});
}

}  // namespace rewarp::codegen::spirv
