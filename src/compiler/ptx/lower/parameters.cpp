// How arguments and results pass between device functions.

#include "compiler/ptx/bounds.h"
#include "compiler/ptx/lower/emitter.h"
#include "compiler/ptx/lower/kernel.h"
#include "support/bits.h"

namespace rewarp::ptx {

using Kind = Operand::Kind;

std::vector<Type> piecesOfSize(uint64_t bytes) {
  std::vector<Type> pieces(bytes / 8, Type::B64);
  if (bytes % 8 != 0) pieces.push_back(bytes % 8 <= 4 ? Type::B32 : Type::B64);
  return pieces;
}

// A kernel has no results, so its parameters are its first locals.
bool Emitter::isKernelParameter(uint32_t local) const {
  return symbol_.function->isKernel && local < body_.parameters.size();
}

bool Emitter::isHeld(const Operand& operand) const {
  if (!operand.is(Kind::Local) || isKernelParameter(operand.index)) return false;
  const Local& local = body_.locals[operand.index];
  return local.space == StateSpace::Param && !local.addressTaken;
}

const Operand* Emitter::heldParameter(const Operand& address) const {
  const Operand& base = address.is(Kind::Address) ? address.elements[0] : address;
  return (address.is(Kind::Address) || address.indexed) && isHeld(base) ? &base : nullptr;
}

ir::Var Emitter::pieceAt(const Operand& parameter, int64_t offset, Type access) {
  const Local& local = body_.locals[parameter.index];
  const auto start = static_cast<uint64_t>(offset);
  if (start >= local.bytes() || start + ir::bytesOf(access) > alignUp(local.bytes(), 4)) {
    reject(format("the access lies outside the parameter '{}'", local.name));
  }
  uint32_t& first = placeOf_[parameter.index];
  if (first == ir::kNone) {
    first = static_cast<uint32_t>(function().vars.size());
    for (const Type piece : pieceTypes(parameter)) function().addVar(piece);
  }
  return first + static_cast<uint32_t>(start / 8);
}

Value Emitter::loadParameter(const Operand& parameter, int64_t offset, Type type) {
  const unsigned bytes = ir::bytesOf(type);
  if (offset % bytes != 0) {
    Values parts;
    for (unsigned i = 0; i < bytes; ++i) parts.push_back(loadParameter(parameter, offset + i, Type::B8));
    return join(parts);
  }
  const Value piece = read(pieceAt(parameter, offset, type));
  return resize(offset % 8 == 0 ? piece : emitWith(Op::ShrU, piece, offset % 8 * 8), type);
}

void Emitter::storeParameter(const Operand& parameter, int64_t offset, Value value) {
  const Type type = typeOf(value);
  if (offset % ir::bytesOf(type) != 0) {
    for (const Value byte : split(value, Type::B8)) storeParameter(parameter, offset++, byte);
    return;
  }
  const ir::Var piece = pieceAt(parameter, offset, type);
  const Type whole = function().vars[piece];
  if (whole == type) return write(piece, value);
  const unsigned shift = offset % 8 * 8;
  const Value others = emitWith(Op::And, read(piece), ~(lowBits(ir::bitsOf(type)) << shift));
  write(piece, apply(Op::Or, others, emitWith(Op::Shl, resize(value, whole), shift)));
}

std::vector<Type> Emitter::pieceTypes(const Operand& argument) const {
  if (argument.is(Kind::Local) && body_.locals[argument.index].space == StateSpace::Param) {
    const uint64_t bytes = body_.locals[argument.index].bytes();
    if (bytes > kMaxFrameBytes) reject(format("the parameter '{}' is too large", argument.name));
    return piecesOfSize(bytes);
  }
  if (argument.is(Kind::Register)) return piecesOfSize(ir::bytesOf(body_.registers[argument.index]));
  if (!argument.is(Kind::Vector) || argument.name.empty())
    reject("an argument must be a register or a .param variable");
  return piecesOfSize(argument.elements.size() * ir::bytesOf(body_.registers[argument.elements[0].index]));
}

Values Emitter::getPieces(const Operand& argument) {
  Values pieces;
  for (const Type type : pieceTypes(argument)) {
    const auto offset = static_cast<int64_t>(pieces.size() * 8);
    if (isHeld(argument)) {
      pieces.push_back(read(pieceAt(argument, offset, Type::B8)));
    } else if (argument.is(Kind::Local)) {
      if (isKernelParameter(argument.index)) reject("a kernel's parameter cannot be passed on directly");
      const Value address = emitWith(Op::Add, placeOfLocal(argument.index).address, offset);
      pieces.push_back(emitAs(type, Op::Load, {address}, {.space = ir::Space::Local}));
    } else if (argument.is(Kind::Register)) {
      pieces.push_back(resize(getRegister(argument), type));
    } else {
      const size_t each = ir::bytesOf(body_.registers[argument.elements[0].index]);
      Values parts;
      for (size_t i = offset / each; i < argument.elements.size() && parts.size() * each < 8; ++i) {
        parts.push_back(resize(read(argument.elements[i].index), typeOfWidth(each * 8)));
      }
      pieces.push_back(resize(join(parts), type));
    }
  }
  return pieces;
}

void Emitter::setPieces(const Operand& argument, const Values& pieces) {
  const auto setRegister = [&](const Operand& destination, Value bits) {
    const Type held = body_.registers[destination.index];
    write(destination.index, held == Type::B1 ? isSet(bits, 1) : resize(bits, held));
  };
  if (argument.is(Kind::Register)) return setRegister(argument, pieces[0]);
  for (size_t i = 0; i < argument.elements.size() && argument.is(Kind::Vector); ++i) {
    const size_t offset = i * ir::bytesOf(body_.registers[argument.elements[i].index]);
    setRegister(argument.elements[i], emitWith(Op::ShrU, pieces[offset / 8], offset % 8 * 8));
  }
  for (size_t i = 0; i < pieces.size() && argument.is(Kind::Local); ++i) {
    if (isKernelParameter(argument.index)) reject("a kernel's parameter cannot be written");
    if (isHeld(argument)) {
      write(pieceAt(argument, static_cast<int64_t>(i * 8), Type::B8), pieces[i]);
    } else {
      const Value address = emitWith(Op::Add, placeOfLocal(argument.index).address, i * 8);
      emit(Op::Store, {address, pieces[i]}, {.space = ir::Space::Local});
    }
  }
}

void Emitter::bindParameters() {
  if (symbol_.function->isKernel) return;
  for (const Operand& parameter : body_.parameters) {
    Values pieces;
    for (const Type type : pieceTypes(parameter)) pieces.push_back(function().addValue(type));
    function().parameters.insert(function().parameters.end(), pieces.begin(), pieces.end());
    setPieces(parameter, pieces);
  }
  for (const Operand& result : body_.results) {
    for (const Type type : pieceTypes(result)) function().returns.push_back(type);
  }
  for (const Local& local : body_.locals) parametersInFrame_ |= local.space == StateSpace::Param && local.addressTaken;
}

void Emitter::returnToCaller() {
  Values results;
  for (const Operand& result : body_.results) {
    for (const Value piece : getPieces(result)) results.push_back(piece);
  }
  finish(Op::Return, std::move(results));
}

}  // namespace rewarp::ptx
