#include "compiler/codegen/cpu/emitter.h"

#include <numeric>

#include "support/error.h"

namespace rewarp::codegen::cpu {

using ir::Shape;
using llvm::kI32, llvm::kI64, llvm::Value;

Emitter::Emitter(const Plan& thePlan, llvm::Builder& builder)
    : plan(thePlan),
      b(builder),
      block(b.function().parameter(1)),
      scratch(b.allocate(llvm::kI8, alignof(Scratch), sizeof(Scratch))),
      parts_(plan.function.values.size()),
      definedIn_(plan.function.values.size()) {}

std::vector<llvm::Type> Emitter::partTypes(ir::Value value) const {
  const Shape& form = shape(value);
  if (form.isVarying()) return {typeOf(value).vector(kWarpSize)};
  std::vector<llvm::Type> types(form.groups, typeOf(value));
  if (form.wrapFactor != 0) types.resize(2 * form.groups, kI32);
  return types;
}

void Emitter::define(ir::Value value, Parts parts) {
  if (shape(value).base) return;
  if (plan.livesInFrame(value)) storeInFrame(value, parts);
  parts_[value] = std::move(parts);
  definedIn_[value] = stretch_;
}

Parts Emitter::parts(ir::Value value) {
  if (const auto& base = shape(value).base) return {llvm::constant(typeOf(value), *base)};
  return plan.livesInFrame(value) && definedIn_[value] != stretch_ ? loadFromFrame(value) : parts_[value];
}

const ir::Inst* Emitter::recentDefinition(ir::Value value) const {
  return definedIn_[value] == stretch_ ? plan.definitions.inst[value] : nullptr;
}

void Emitter::storeInFrame(ir::Value value, const Parts& parts) {
  size_t offset = plan.slotOf(value).offset;
  for (Value part : parts) {
    if (part.type == llvm::kI1.vector(kWarpSize)) part = b.bitcast(part, kI32);
    storeField(part.type.lanes != 0 ? part : b.resize(part, 64), frame, offset);
    offset += 8;
  }
}

Parts Emitter::loadFromFrame(ir::Value value) {
  size_t offset = plan.slotOf(value).offset;
  Parts parts;
  for (const llvm::Type& type : partTypes(value)) {
    if (type.lanes == 0) {
      parts.push_back(b.resize(loadField(kI64, frame, offset), type.width));
    } else {
      parts.push_back(type.width == 1 ? laneVector(loadField(kI32, frame, offset)) : loadField(type, frame, offset));
    }
    offset += 8;
  }
  return parts;
}

Value Emitter::vector(ir::Value value) {
  const Shape& form = shape(value);
  const llvm::Type type = typeOf(value);
  if (form.base && !form.hasOffsets()) return llvm::constant(type.vector(kWarpSize), *form.base);
  if (form.base) return llvm::constantVector(type, form.values(plan.function.typeOf(value)));
  const Parts all = parts(value);
  if (form.isVarying()) return all[0];
  const auto spread = [&](unsigned first) {
    Parts runs;
    for (unsigned group = 0; group < form.groups; ++group)
      runs.push_back(b.splat(all[first + group], kWarpSize / form.groups));
    return concatenate(runs);
  };
  Value lanes = spread(0);
  if (form.hasOffsets()) lanes = b.binary("add", lanes, llvm::constantVector(type, form.offsets));
  if (form.wrapFactor == 0) return lanes;
  const Value wrapped = b.compare("ugt", llvm::constantVector(kI32, form.wrapDistances()), spread(form.groups));
  return b.select(wrapped, b.binary("sub", lanes, static_cast<uint64_t>(form.wrapFactor) << 32), lanes);
}

Parts Emitter::bases(ir::Value value, unsigned groups) {
  const Parts all = parts(value);
  Parts result;
  for (unsigned group = 0; group < groups; ++group) result.push_back(all[group * shape(value).groups / groups]);
  return result;
}

Parts Emitter::flat(ir::Value value, unsigned groups) {
  const Shape& form = shape(value);
  Parts result = bases(value, groups);
  for (unsigned group = 0; group < groups; ++group) {
    const uint64_t offset = form.offsets[group * kWarpSize / groups];
    if (offset != 0) result[group] = b.binary("add", result[group], offset);
  }
  return result;
}

Parts Emitter::as(ir::Value value, const Shape& wanted) {
  const Shape& form = shape(value);
  if (wanted.isVarying()) return {vector(value)};
  if (wanted.offsets != form.offsets) return flat(value, wanted.groups);
  Parts result = bases(value, wanted.groups);
  const Parts all = parts(value);
  for (unsigned group = 0; wanted.wrapFactor != 0 && group < wanted.groups; ++group) {
    result.push_back(form.wrapFactor == 0 ? llvm::i32(UINT32_MAX)
                                          : all[form.groups + group * form.groups / wanted.groups]);
  }
  return result;
}

Value Emitter::any(ir::Value value) {
  if (shape(value).isUniform()) return parts(value)[0];
  return b.extract(vector(value), maskIsFull() ? llvm::i32(0) : b.intrinsic("cttz", {mask, llvm::i1(true)}));
}

Value Emitter::loadField(llvm::Type type, const Value& structure, size_t offset) {
  return b.load(type, b.offset(structure, offset), {.alignment = type.lanes != 0 ? 32U : 4U});
}

Value Emitter::loadFixed(llvm::Type type, const Value& structure, size_t offset) {
  return b.load(type, b.offset(structure, offset), {.alignment = 4, .invariant = true});
}

void Emitter::storeField(const Value& value, const Value& structure, size_t offset) {
  b.store(value, b.offset(structure, offset), {.alignment = value.type.lanes != 0 ? 32U : 4U});
}

Value Emitter::window(ir::Space space) {
  if (space == ir::Space::Local) return loadFixed(llvm::kPointer, warp, offsetof(WarpState, local));
  return loadFixed(llvm::kPointer, block,
                   space == ir::Space::Shared ? offsetof(BlockState, shared) : offsetof(BlockState, parameters));
}

Value Emitter::concatenate(Parts vectors) {
  for (size_t count = vectors.size(); count > 1; count /= 2) {
    std::vector<int> lanes(2 * vectors[0].type.lanes);
    std::iota(lanes.begin(), lanes.end(), 0);
    for (size_t i = 0; i < count / 2; ++i) vectors[i] = b.shuffle(vectors[2 * i], vectors[2 * i + 1], lanes);
  }
  return vectors[0];
}

Value Emitter::slice(const Value& vector, unsigned first, unsigned count) {
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return count == vector.type.lanes ? vector : b.shuffle(vector, lanes);
}

Parts Emitter::choose(const Value& condition, const std::function<Parts()>& likely,
                      const std::function<Parts()>& otherwise) {
  if (!condition) return likely();
  const llvm::Block first = b.addBlock(), second = b.addBlock(), next = b.addBlock();
  b.branch(condition, first, second, llvm::Expect::True);
  const auto emit = [&](llvm::Block start, const std::function<Parts()>& body) {
    b.moveTo(start);
    Parts results = body();
    b.jump(next);
    return std::pair(std::move(results), b.block());
  };
  auto [results, firstEnd] = emit(first, likely);
  const auto [others, secondEnd] = emit(second, otherwise);
  b.moveTo(next);
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.phi({{results[i], firstEnd}, {others[i], secondEnd}});
  return results;
}

Parts Emitter::chooseOrGiveUp(const Value& condition, const std::function<Parts()>& likely,
                              const std::function<Parts()>& otherwise) {
  if (!givingUp || !condition) return choose(condition, likely, otherwise);
  hopeFor(condition);
  return likely();
}

void Emitter::hopeFor(const Value& condition) {
  const llvm::Block next = b.addBlock();
  b.branch(condition, next, *givingUp, llvm::Expect::True);
  b.moveTo(next);
}

void Emitter::requireAligned(const Value& address, unsigned bytes) {
  if (bytes == 1) return;
  const llvm::Block stop = b.addBlock(), next = b.addBlock();
  b.branch(b.compare("eq", b.binary("and", address, bytes - 1), 0), next, stop, llvm::Expect::True);
  b.moveTo(stop);
  b.ret(llvm::i32(static_cast<uint32_t>(Stop::Misaligned)));
  b.moveTo(next);
}

void Emitter::call(Routine routine, const Value& description, const Value& lanes) {
  b.external(llvm::kVoid, kRoutineNames[static_cast<size_t>(routine)], {description, scratch, lanes});
}

Value Emitter::compute(const LaneOperation& operation, const Parts& operands) {
  const unsigned lanes = operands.empty() ? 0 : operands[0].type.lanes;
  for (size_t i = 0; i < operands.size(); ++i)
    storeField(b.resize(operands[i], 64), scratch, i * sizeof(ir::LaneValues));
  call(Routine::Compute, table(operation), lanes == 0 ? llvm::i32(1) : mask);
  return b.resize(loadField(kI64.vector(lanes), scratch, 0), ir::bitsOf(operation.result));
}

}  // namespace rewarp::codegen::cpu
