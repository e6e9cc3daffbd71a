#include "compiler/codegen/spirv/emitter.h"

#include <algorithm>

#include "support/error.h"

namespace rewarp::codegen::spirv {

using ir::Type;
using spv::Capability;
using spv::Op;

Emitter::Emitter(const Unit& unit)
    : unit_(unit),
      target_(unit.target),
      body_(unit.kernel.body),
      definitions_(body_),
      nesting_(nest(body_)),
      values_(body_.values.size()),
      variables_(body_.values.size()),
      flags_(body_.blocks.size()) {}

std::vector<uint32_t> Emitter::run() {
  setModes();
  emit(nesting_.statements);
  return module_.finish();
}

Id Emitter::integerType(Type type) {
  if (type == Type::B1) return module_.type(Op::OpTypeBool);
  if (type != Type::B32)
    module_.require(type == Type::B8 ? Capability::Int8 : type == Type::B16 ? Capability::Int16 : Capability::Int64);
  return module_.type(Op::OpTypeInt, {bitsOf(type), 0});
}

Id Emitter::floatType(Type type) {
  ensure(target_.floats(type).exists, "floats that the driver lacks are expanded");
  if (type != Type::B32) module_.require(type == Type::B16 ? Capability::Float16 : Capability::Float64);
  return module_.type(Op::OpTypeFloat, {bitsOf(type)});
}

Id Emitter::vectorType(Id element, size_t count) {
  return count == 1 ? element : module_.type(Op::OpTypeVector, {element, count});
}

Id Emitter::constant(Type type, uint64_t bits) {
  if (type == Type::B1)
    return module_.constant(bits != 0 ? Op::OpConstantTrue : Op::OpConstantFalse, integerType(type));
  return module_.constant(Op::OpConstant, integerType(type), type == Type::B64 ? Words{bits, bits >> 32} : Words{bits});
}

Id Emitter::idOf(ir::Value value) {
  if (values_[value] == 0) {
    ensure(body_.isConstant(value), "a value is defined before it is used");
    values_[value] = constant(body_.typeOf(value), body_.bitsOfConstant(value));
  }
  return values_[value];
}

Emitter::Ids Emitter::elementsOf(Id composite, Id element, size_t count) {
  if (count == 1) return {composite};
  Ids elements;
  for (size_t i = 0; i < count; ++i)
    elements.push_back(module_.compute(Op::OpCompositeExtract, element, {composite, i}));
  return elements;
}

void Emitter::setModes() {
  using Mode = spv::ExecutionMode;
  module_.setMode(Mode::LocalSize, {unit_.threads, 1, 1});
  if (target_.hasMaximalReconvergence) {
    module_.requireExtension("SPV_KHR_maximal_reconvergence");
    module_.setMode(Mode::MaximallyReconvergesKHR);
  }
  for (const Type type : {Type::B16, Type::B32, Type::B64}) {
    const FloatSupport& support = target_.floats(type);
    if (!support.exists) continue;
    const auto ask = [&](Capability capability, Mode mode) {
      module_.require(capability);
      module_.setMode(mode, {bitsOf(type)});
    };
    ask(Capability::SignedZeroInfNanPreserve, Mode::SignedZeroInfNanPreserve);
    if (type == Type::B32 && unit_.flushesSingles && target_.flushesWithoutModes) continue;
    if (support.hasNearestMode) ask(Capability::RoundingModeRTE, Mode::RoundingModeRTE);
    if (type == Type::B32 && unit_.flushesSingles) {
      ask(Capability::DenormFlushToZero, Mode::DenormFlushToZero);
    } else if (support.hasKeepingMode) {
      ask(Capability::DenormPreserve, Mode::DenormPreserve);
    }
  }
}

Id Emitter::variableOf(ir::Value phi) {
  Id& variable = variables_[phi];
  if (variable == 0) variable = module_.variable(integerType(body_.typeOf(phi)), spv::StorageClass::Function);
  return variable;
}

Id Emitter::flagOf(ir::BlockId block) {
  if (flags_[block] == 0) flags_[block] = module_.variable(integerType(Type::B1), spv::StorageClass::Function);
  return flags_[block];
}

bool Emitter::emit(const Statements& statements) {
  using Kind = Statement::Kind;
  for (const Statement& statement : statements) {
    switch (statement.kind) {
      case Kind::Code: emitCode(statement.block); break;
      case Kind::Edge:
        for (const ir::Inst& phi : body_.blocks[statement.block].insts) {
          if (phi.op != ir::Op::Phi) break;
          const auto index = std::ranges::find(phi.blocks, statement.source) - phi.blocks.begin();
          module_.perform(Op::OpStore, {variableOf(phi.results[0]), idOf(phi.args[index])});
        }
        break;
      case Kind::SetFlag:
      case Kind::ClearFlag:
        if (!nesting_.flagIsRead[statement.block]) break;
        module_.perform(Op::OpStore, {flagOf(statement.block), constant(Type::B1, statement.kind == Kind::SetFlag)});
        break;
      case Kind::If: emitIf(idOf(statement.condition), statement); break;
      case Kind::IfFlag:
        emitIf(module_.compute(Op::OpLoad, integerType(Type::B1), {flagOf(statement.block)}), statement);
        break;
      case Kind::Loop: emitLoop(statement); break;
      case Kind::Break: module_.perform(Op::OpBranch, {loopEnds_.back()}); return false;
      case Kind::Return: module_.perform(Op::OpReturn); return false;
    }
  }
  return true;
}

void Emitter::emitIf(Id condition, const Statement& statement) {
  const Id end = module_.newId();
  const auto labelFor = [&](const Statements& side) { return side.empty() ? end : module_.newId(); };
  const Id ifTrue = labelFor(statement.ifTrue), ifFalse = labelFor(statement.ifFalse);
  module_.perform(Op::OpSelectionMerge, {end, spv::SelectionControlMask::MaskNone});
  module_.perform(Op::OpBranchConditional, {condition, ifTrue, ifFalse});
  for (const auto& [label, side] : {std::pair(ifTrue, &statement.ifTrue), std::pair(ifFalse, &statement.ifFalse)}) {
    if (label == end) continue;
    module_.perform(Op::OpLabel, {label});
    if (emit(*side)) module_.perform(Op::OpBranch, {end});
  }
  module_.perform(Op::OpLabel, {end});
}

void Emitter::emitLoop(const Statement& loop) {
  const Id header = module_.newId(), first = module_.newId(), again = module_.newId(), end = module_.newId();
  const auto goOnAt = [&](Id label) {
    module_.perform(Op::OpBranch, {label});
    module_.perform(Op::OpLabel, {label});
  };
  goOnAt(header);
  module_.perform(Op::OpLoopMerge, {end, again, spv::LoopControlMask::MaskNone});
  goOnAt(first);
  loopEnds_.push_back(end);
  emit(loop.ifTrue);
  loopEnds_.pop_back();
  goOnAt(again);
  module_.perform(Op::OpBranch, {header});
  module_.perform(Op::OpLabel, {end});
}

void Emitter::emitCode(ir::BlockId block) {
  for (const ir::Inst& inst : body_.blocks[block].insts) {
    if (has(inst.op, ir::kTerminator)) break;
    const Ids results = emitInst(inst);
    for (size_t i = 0; i < inst.results.size(); ++i) values_[inst.results[i]] = results.at(i);
  }
}

Emitter::Ids Emitter::emitInst(const ir::Inst& inst) {
  if (has(inst.op, ir::kPure)) return {has(inst.op, ir::kFloat) ? emitFloat(inst) : emitInteger(inst)};
  switch (inst.op) {
    case ir::Op::Phi:
      return {module_.compute(Op::OpLoad, integerType(body_.typeOf(inst.results[0])), {variableOf(inst.results[0])})};
    case ir::Op::Special: return {special(inst.immAs<ir::Special>())};
    case ir::Op::Clock: return {readClock()};
    case ir::Op::Load:
    case ir::Op::Store: return emitLoadOrStore(inst);
    case ir::Op::Atomic:
    case ir::Op::CompareExchange: return {emitAtomic(inst)};
    case ir::Op::Fence:
    case ir::Op::WarpSync:
    case ir::Op::Barrier: emitSynchronization(inst); return {};
    case ir::Op::Sleep: return {};
    case ir::Op::Shuffle: return {emitShuffle(idOf(inst.args[1]), idOf(inst.args[2]))};
    case ir::Op::Ballot:
      return {module_.compute(Op::OpBitwiseAnd, wordType(), {emitBallot(idOf(inst.args[1])), idOf(inst.args[0])})};
    case ir::Op::ActiveMask: return {emitBallot(constant(Type::B1, 1))};
    case ir::Op::Mma: return emitProduct(inst);
    default:
      fail(Status::NotSupported, "kernel {} uses {}, which Vulkan lacks", unit_.kernel.name, infoOf(inst.op).name);
  }
}

Id Emitter::builtIn(spv::BuiltIn which, Id type) {
  Id& variable = builtIns_[which];
  if (variable == 0) {
    variable = module_.variable(type, spv::StorageClass::Input);
    module_.decorate(variable, spv::Decoration::BuiltIn, {which});
  }
  return module_.compute(Op::OpLoad, type, {variable});
}

// Vulkan does not say which invocations form a subgroup, so threads are numbered by theirs.
Id Emitter::special(ir::Special which) {
  using spv::BuiltIn;
  if (which >= ir::Special::BlockX && which <= ir::Special::BlockZ) {
    const int axis = static_cast<int>(which) - static_cast<int>(ir::Special::BlockX);
    return module_.compute(Op::OpCompositeExtract, wordType(),
                           {builtIn(BuiltIn::WorkgroupId, vectorType(wordType(), 3)), axis});
  }
  const bool hasSubgroups = target_.subgroupSize != 0;
  if (hasSubgroups) module_.require(Capability::GroupNonUniform);
  const Id index =
      builtIn(hasSubgroups ? BuiltIn::SubgroupLocalInvocationId : BuiltIn::LocalInvocationIndex, wordType());
  if (which == ir::Special::Lane)
    return target_.subgroupSize == ir::kWarpSize ? index : wordOperation(Op::OpBitwiseAnd, index, ir::kWarpSize - 1);
  ensure(which == ir::Special::ThreadX, "the other specials are bound");
  if (!hasSubgroups) return index;
  const Id first = wordOperation(Op::OpIMul, builtIn(BuiltIn::SubgroupId, wordType()), target_.subgroupSize);
  return module_.compute(Op::OpIAdd, wordType(), {first, index});
}

Id Emitter::readClock() {
  if (!target_.hasDeviceClock && !target_.hasSubgroupClock)
    fail(Status::NotSupported, "kernel {} reads a clock, which this Vulkan driver lacks", unit_.kernel.name);
  module_.require(Capability::ShaderClockKHR, "SPV_KHR_shader_clock");
  const spv::Scope scope = target_.hasDeviceClock ? spv::Scope::Device : spv::Scope::Subgroup;
  if (target_.hasDeviceClock) module_.require(Capability::VulkanMemoryModelDeviceScope);
  return module_.compute(Op::OpReadClockKHR, integerType(Type::B64), {word(scope)});
}

}  // namespace rewarp::codegen::spirv
