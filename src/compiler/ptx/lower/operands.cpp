// Reading and writing operands, and where variables lie.

#include <algorithm>

#include "compiler/ptx/bounds.h"
#include "compiler/ptx/lower/emitter.h"
#include "compiler/ptx/lower/kernel.h"
#include "compiler/ptx/lower/narrow.h"
#include "compiler/ptx/services.h"
#include "support/bits.h"

namespace rewarp::ptx {

using Kind = Operand::Kind;
using ir::Space;

const Operand& Emitter::operand(size_t index) const {
  if (index >= operandCount()) reject("an operand is missing");
  return instruction_->operands[index];
}

void Emitter::requireOperands(size_t count) const {
  if (operandCount() != count) reject(format("expected {} operands, found {}", count, operandCount()));
}

uint64_t Emitter::immediate(size_t index) const {
  const Operand& source = operand(index);
  if (!source.is(Kind::Constant) || !source.constant.isInteger()) {
    reject(format("operand {} must be an integer constant", index + 1));
  }
  return source.constant.bits;
}

Value Emitter::getRegister(const Operand& source) {
  const Value value = read(source.index);
  if (source.offset == 0) return value;
  if (typeOf(value) == Type::B1) reject("a predicate cannot have an offset");
  return emitWith(Op::Add, value, source.offset);
}

Value Emitter::get(const Operand& source, const DataType& type) {
  const Type wanted = type.irType();
  if (source.is(Kind::Constant)) {
    const std::optional<uint64_t> bits = source.constant.as(type);
    if (!bits) reject(format("a floating-point constant cannot be a .{}", type.name));
    return constant(wanted, *bits);
  }
  if (source.is(Kind::Name) || source.is(Kind::Local)) return getName(source, type);
  if (source.is(Kind::Vector) && source.elements.size() == 1) return get(source.elements[0], type);
  if (!source.is(Kind::Register)) reject("expected a register or a constant");

  const Type held = body_.registers[source.index];
  if (held < wanted || (wanted == Type::B1) != (held == Type::B1)) {
    reject(format("'{}' does not hold a .{}", source.name, type.name));
  }
  if (!source.selector.empty()) reject(format("'{}' cannot take .{} here", source.name, source.selector));
  if (source.negated && held != Type::B1) reject(format("'{}' cannot be negated here", source.name));
  const Value value = resize(getRegister(source), wanted);
  return source.negated ? invert(value) : value;
}

Value Emitter::getName(const Operand& source, const DataType& type) {
  std::optional<Value> value;
  if (const std::optional<Pointer> place = locate(source)) {
    const bool narrows = place->space == Space::Global && type.bits != 64;
    if (narrows && (type.bits != 32 || !symbol_.module->mayBeNarrow))
      reject(format("the address of '{}' needs 64 bits", source.name));
    value = narrows ? narrowGlobalAddress(*this, place->address) : place->address;
  } else if (const Symbol* named = kernel_.linker().find(symbol_, source.name)) {
    value = constant(Type::B64, named->pointer());
  } else if (!(value = readSpecialRegister(*this, source))) {
    reject(format("'{}' is not declared", source.name));
  }
  if (type.irType() == Type::B1) return emitWith(Op::NotEqual, *value, 0);
  return resize(*value, type.irType());
}

void Emitter::set(const Operand& destination, Value value, bool isSigned) {
  if (destination.is(Kind::Sink)) return;
  if (destination.is(Kind::Vector) && destination.elements.size() == 1) {
    return set(destination.elements[0], value, isSigned);
  }
  if (destination.is(Kind::Name)) reject(format("'{}' is not a declared register", destination.name));
  if (!destination.is(Kind::Register) || destination.negated || destination.offset != 0 ||
      !destination.selector.empty()) {
    reject("the destination must be a plain register");
  }
  const Type held = body_.registers[destination.index];
  if (held < typeOf(value) || (typeOf(value) == Type::B1) != (held == Type::B1)) {
    reject(format("'{}' does not have the result's type", destination.name));
  }
  value = resize(value, held, isSigned);
  write(destination.index, guard_ == ir::kNone ? value : select(guard_, value, read(destination.index)));
}

void Emitter::out(Value value) {
  const Operand& destination = operand(0);
  const bool paired = destination.is(Kind::Pair) && (is("setp") || is("shfl") || is("match") || is("elect") ||
                                                     is("lop3") || has("phase_type::primary"));
  set(paired ? destination.elements[0] : destination, value, form().operandTypes[0].isSigned());
}

void Emitter::outPredicate(Value value) {
  if (operand(0).is(Kind::Pair)) set(operand(0).elements[1], value);
}

const Operand& Emitter::element(const Operand& vector, size_t index, size_t count) const {
  if (count == 1) return vector;
  if (!vector.is(Kind::Vector) || vector.elements.size() != count) reject(format("expected a vector of {}", count));
  return vector.elements[index];
}

Values Emitter::getVector(const Operand& source, size_t count, const DataType& type) {
  Values values;
  for (size_t i = 0; i < count; ++i) values.push_back(get(element(source, i, count), type));
  return values;
}

void Emitter::setVector(const Operand& destination, const Values& values, bool isSigned) {
  for (size_t i = 0; i < values.size(); ++i) set(element(destination, i, values.size()), values[i], isSigned);
}

Space Emitter::space() const {
  if (choice({"global", "const"})) return Space::Global;
  if (choice({"shared", "shared::cta", "shared::cluster"})) return Space::Shared;
  if (has("local")) return Space::Local;
  if (has("param::entry")) return Space::Param;
  // A device function that takes the address of its own parameter gets that of a copy in local memory.
  if (choice({"param", "param::func"})) return parametersInFrame_ ? Space::Local : Space::Param;
  return Space::Generic;
}

Value Emitter::toGeneric(Pointer pointer) {
  if (pointer.space <= Space::Global) return pointer.address;
  return emit(Op::ToGeneric, {pointer.address}, {.space = pointer.space});
}

Pointer Emitter::pointer(const Operand& address, Space space) {
  if (!address.indexed && (!address.is(Kind::Address) || address.elements.size() != 1)) {
    reject("expected an address in brackets");
  }
  const Operand& base = address.indexed ? address : address.elements[0];
  if (const std::optional<Pointer> place = locate(base)) {
    const bool isParameter = base.is(Kind::Local) && body_.locals[base.index].space == StateSpace::Param;
    if (space != Space::Generic && space != place->space && !isParameter) {
      reject(format("'{}' is in another state space", base.name));
    }
    return *place;
  }
  const bool wide = ir::addressTypeOf(space) == Type::B64;
  if (wide && isNarrowAddress(*this, base)) return {space, widenAddress(*this, get(base, typeNamed("u32")), space)};
  return {space, get(base, typeNamed(wide ? "u64" : "u32"))};
}

Value Emitter::sharedAddress(size_t index) {
  const Pointer given = pointer(operand(index), space());
  if (given.space == Space::Shared) return given.address;
  return emit(Op::FromGeneric, {toGeneric(given)}, {.space = Space::Shared});
}

std::optional<Pointer> Emitter::locate(const Operand& variable) {
  const Declaration* declaration = nullptr;
  Pointer place;
  if (variable.is(Kind::Local)) {
    declaration = &body_.locals[variable.index];
    place = placeOfLocal(variable.index);
  } else if (variable.is(Kind::Name)) {
    const Symbol* named = kernel_.linker().find(symbol_, variable.name);
    if (!named || !named->variable) return std::nullopt;
    declaration = named->variable;
    place = placeOfSymbol(*named);
  } else {
    return std::nullopt;
  }
  if (!variable.selector.empty()) reject(format("'{}' cannot take .{} here", variable.name, variable.selector));
  place.address = addOffset(place.address, variable, *declaration);
  return place;
}

Value Emitter::addOffset(Value address, const Operand& variable, const Declaration& declaration) {
  const uint64_t scale = variable.indexed ? declaration.elementBytes() : 1;
  if (variable.elements.empty()) {
    return variable.offset == 0 ? address : emitWith(Op::Add, address, variable.offset * scale);
  }
  const Operand& subscript = variable.elements[0];
  if (!subscript.is(Kind::Register) || body_.registers[subscript.index] == Type::B1) {
    reject("a subscript must be an integer or a register that holds one");
  }
  return apply(Op::Add, address, emitWith(Op::Mul, resize(getRegister(subscript), typeOf(address), true), scale));
}

uint32_t Emitter::allocateFrame(ir::Function& owner, uint64_t bytes, uint32_t alignment) {
  const uint64_t offset = alignUp(owner.frameBytes, alignment);
  if (offset + bytes > kMaxFrameBytes) reject(format("the local variables take more than {} bytes", kMaxFrameBytes));
  owner.frameBytes = static_cast<uint32_t>(offset + bytes);
  owner.frameAlignment = std::max(owner.frameAlignment, alignment);
  return static_cast<uint32_t>(offset);
}

uint32_t Emitter::allocaArena(uint32_t bytes, uint32_t alignment) {
  if (!allocaArena_) allocaArena_ = allocateFrame(function(), bytes, alignment);
  return *allocaArena_;
}

Pointer Emitter::ownShared(Value offset) {
  return {Space::Shared,
          kernel_.isDistributed() ? apply(Op::Add, read(hiddenVar("owner", Type::B32)), offset) : offset};
}

Pointer Emitter::placeOfLocal(uint32_t index) {
  const Local& local = body_.locals[index];
  uint32_t& place = placeOf_[index];
  if (isKernelParameter(index)) return {Space::Param, word(kernel_.signature().parameters[index].offset)};
  if (local.space == StateSpace::Shared) {
    if (place == ir::kNone) place = kernel_.allocateShared(local, position());
    return ownShared(word(place));
  }
  const bool isParameter = local.space == StateSpace::Param;
  if (isParameter && !local.addressTaken) reject(format("the parameter '{}' cannot be used here", local.name));
  if (place == ir::kNone) {
    // A parameter is copied in whole pieces.
    place = isParameter ? allocateFrame(function(), alignUp(local.bytes(), 8), std::max(local.alignment, 8U))
                        : allocateFrame(function(), local.bytes(), local.alignment);
  }
  return {Space::Local, emitWith(Op::Add, emit(Op::FrameAddress, {}), place)};
}

Pointer Emitter::placeOfSymbol(const Symbol& named) {
  const ModuleVariable& variable = *named.variable;
  if (variable.space == StateSpace::Local) {
    // The kernel's own frame comes first in local memory, and lasts as long as the thread.
    const uint32_t offset = kernel_.placeOnce(
        named, [&] { return allocateFrame(kernel_.entryOr(function()), variable.bytes(), variable.alignment); });
    return {Space::Local, word(offset)};
  }
  if (variable.space == StateSpace::Shared) {
    if (named.defined && variable.bytes() != 0) {
      return ownShared(word(kernel_.placeOnce(named, [&] { return kernel_.allocateShared(variable, position()); })));
    }
    const Value start = word(0);
    kernel_.bindToDynamicShared(start, variable.alignment);
    return ownShared(start);
  }
  if (!named.defined && !named.name.starts_with(kServicePrefix) && !kernel_.onlyChecks()) {
    reject(format("no linked module defines the variable '{}'", named.name));
  }
  return {Space::Global, service(named.name)};
}

Value Emitter::service(std::string_view variable) {
  return emit(Op::VariableAddress, {}, {.imm = kernel_.variableIndex(variable)});
}

}  // namespace rewarp::ptx
