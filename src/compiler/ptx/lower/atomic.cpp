// Atomics and fences.

#include "compiler/ir/passes/expand.h"
#include "compiler/ptx/lower/access.h"
#include "compiler/ptx/lower/numeric.h"
#include "compiler/ptx/services.h"

namespace rewarp::ptx {
namespace {

using ir::Order;
using ir::Scope;
using ir::Space;

ir::Combine combineOf(const Emitter& e) {
  using enum ir::Combine;
  const DataType& type = e.type();
  if (type.isBfloat()) return type.lanes == 2 ? FAddBfloat2 : FAddBfloat;
  if (type.isFloat()) return type.lanes == 2 ? FAddHalf2 : FAdd;
  if (e.has("min")) return type.isSigned() ? MinS : MinU;
  if (e.has("max")) return type.isSigned() ? MaxS : MaxU;
  static constexpr ir::Combine kOthers[] = {Add, And, Or, Xor, Exchange, Increment, Decrement};
  return kOthers[*e.choice({"add", "and", "or", "xor", "exch", "inc", "dec"})];
}

Pointer atomicPointer(Emitter& e, size_t operand) {
  const Pointer pointer = e.pointer(e.operand(operand), e.space());
  if (pointer.space > Space::Shared) e.reject("an atomic needs global or shared memory");
  return pointer;
}

ir::Attributes atomicAccess(const Emitter& e, Space space) {
  return {.space = space, .order = orderOf(e, Order::Relaxed), .scope = scopeOf(e)};
}

/// The lesser or the greater in each lane of halves or bfloats.
Value extremeOfFloats(Emitter& e, Value a, Value b) {
  const DataType type = e.type().element();
  const Op op = e.has("min") ? Op::FMin : Op::FMax;
  Values lanes = e.split(a, Type::B16);
  const Values others = e.split(b, Type::B16);
  for (size_t i = 0; i < lanes.size(); ++i) {
    lanes[i] = type.isBfloat()
                   ? singleToBfloat(e, e.apply(op, toSingle(e, lanes[i], type), toSingle(e, others[i], type)),
                                    ir::Rounding::Zero)
                   : e.apply(op, lanes[i], others[i]);
  }
  return e.join(lanes);
}

Value keepExtremeAtomically(Emitter& e, Pointer pointer, Value operand) {
  const ir::Var seen = e.function().addVar(e.typeOf(operand));
  ir::emitLoop(e, [&] {
    const Value expected = e.read(seen);
    const Value found = e.emit(Op::CompareExchange, {pointer.address, expected, extremeOfFloats(e, expected, operand)},
                               atomicAccess(e, pointer.space));
    e.write(seen, found);
    return e.apply(Op::NotEqual, found, expected);
  });
  return e.read(seen);
}

}  // namespace

Value combineAtomically(Emitter& e, Pointer pointer, Value operand) {
  if (e.type().isFloat() && !e.has("add")) return keepExtremeAtomically(e, pointer, operand);
  ir::Attributes attributes = atomicAccess(e, pointer.space);
  attributes.imm = static_cast<uint64_t>(combineOf(e));
  // The manual says that bulk reductions flush too, but an H200's do not.
  attributes.flush = e.type().is("f32") && !e.has("noftz") && !e.is("cp");
  return e.emit(Op::Atomic, {pointer.address, operand}, attributes);
}

// AMD's GPUs have no atomic of 16 bytes, so each address has one of a table of locks. Loads need none, because every
// device moves 16 aligned bytes at once. The work is inside the loop, so that a lane never waits while it holds a lock.
void withWideLock(Emitter& e, Pointer pointer, const std::function<void()>& body) {
  const Value index = e.emitWith(Op::And, e.emitWith(Op::ShrU, e.toGeneric(pointer), 4), kWideLocks - 1);
  const Value lock = e.apply(Op::Add, e.service(kWideLocksVariable), e.emitWith(Op::Mul, index, sizeof(uint32_t)));
  ir::emitLoop(e, [&] {
    const Value holder = e.emit(Op::Atomic, {lock, e.word(1)},
                                {.imm = static_cast<uint64_t>(ir::Combine::Exchange),
                                 .space = Space::Global,
                                 .order = Order::Acquire,
                                 .scope = Scope::Device});
    e.when(e.emitWith(Op::Equal, holder, 0), [&] {
      body();
      e.emit(Op::Store, {lock, e.word(0)}, {.space = Space::Global, .order = Order::Release, .scope = Scope::Device});
    });
    return e.emitWith(Op::NotEqual, holder, 0);
  });
}

void lowerAtomic(Emitter& e) {
  const size_t first = e.is("atom") ? 1 : 0;
  const Pointer pointer = atomicPointer(e, first);
  Values values = e.getVector(e.operand(first + 1), valueCount(e), e.type());
  for (size_t i = 0; i < values.size(); ++i) {
    const Value address = e.emitWith(Op::Add, pointer.address, i * e.type().bytes());
    values[i] = combineAtomically(e, {pointer.space, address}, values[i]);
  }
  if (e.is("atom") && !e.operand(0).is(Operand::Kind::Sink)) e.setVector(e.operand(0), values);
}

void lowerCompareExchange(Emitter& e) {
  const Pointer pointer = atomicPointer(e, 1);
  e.out(e.emit(Op::CompareExchange, {pointer.address, e.in(2), e.in(3)}, atomicAccess(e, pointer.space)));
}

void lowerWideAtomic(Emitter& e) {
  const Pointer pointer = atomicPointer(e, 1);
  const bool compares = e.has("cas");
  const Values expected = e.getVector(e.operand(2), 2, e.type());
  const Values desired = compares ? e.getVector(e.operand(3), 2, e.type()) : expected;
  const bool ordered = orderOf(e, Order::Relaxed) != Order::Relaxed;
  const auto access = [&](Order order) {
    return ir::Attributes{.space = pointer.space, .order = ordered ? order : Order::Relaxed, .scope = scopeOf(e)};
  };
  withWideLock(e, pointer, [&] {
    const Values old = e.emitMany(Op::Load, {pointer.address}, {Type::B64, Type::B64}, access(Order::Acquire));
    const Value matches =
        e.emit(Op::And, {e.apply(Op::Equal, old[0], expected[0]), e.apply(Op::Equal, old[1], expected[1])});
    e.when(compares ? matches : e.constant(Type::B1, 1),
           [&] { e.emit(Op::Store, {pointer.address, desired[0], desired[1]}, access(Order::Release)); });
    if (!e.operand(0).is(Operand::Kind::Sink)) e.setVector(e.operand(0), old);
  });
}

void lowerFence(Emitter& e) {
  const Order order = orderOf(e, e.is("membar") ? Order::Sequential : Order::AcquireRelease);
  e.emit(Op::Fence, {}, {.order = order, .scope = scopeOf(e)});
}

}  // namespace rewarp::ptx
