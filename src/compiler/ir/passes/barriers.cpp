#include "compiler/ir/passes/barriers.h"

namespace rewarp::ir {
namespace {

// The state is 16 words of (generation << 8 | warps that have arrived), 16 counters, and the warps that have exited.
constexpr uint64_t kCounters = 64, kExited = 128;
constexpr uint64_t kArrivedMask = 0xff;

constexpr Attributes kPlain{.space = Space::Shared};
constexpr Attributes kAcquire{.space = Space::Shared, .order = Order::Acquire};
constexpr Attributes kOrdering{.space = Space::Shared, .order = Order::AcquireRelease};

Value stateAddress(Builder& b, const Interface& kernel) {
  const Value end =
      b.emitWith(Op::Add, b.special(Special::DynamicSharedBytes), kernel.sharedBytes + kBarrierStateAlignment - 1);
  return b.emitWith(Op::And, end, ~(kBarrierStateAlignment - 1));
}

Value wordOf(Builder& b, Value base, Value index) {
  return b.emit(Op::Add, {base, b.emitWith(Op::Shl, b.emitWith(Op::And, index, 15), 2)});
}

}  // namespace

Expansion expandBarrierCount(Builder& b, const Interface& kernel, const Inst& inst) {
  if (inst.op != Op::BarrierCount) return {};
  const auto meet = [&] { b.emit(Op::Barrier, {inst.args[0], inst.args[1]}); };
  const Value counter = wordOf(b, b.emitWith(Op::Add, stateAddress(b, kernel), kCounters), inst.args[0]);
  b.emit(Op::Store, {counter, b.word(0)}, kPlain);
  meet();
  b.emit(Op::Atomic, {counter, b.resize(inst.args[2], Type::B32)}, {.space = Space::Shared, .order = Order::Relaxed});
  meet();
  const Value count = b.emitAs(Type::B32, Op::Load, {counter}, kPlain);
  meet();
  return std::vector{count};
}

SoftwareBarriers::SoftwareBarriers(Builder& b, const Interface& kernel)
    : b_(b),
      base_(stateAddress(b, kernel)),
      arrived_(b.function().addVar(Type::B1)),
      generation_(b.function().addVar(Type::B32)) {
  const Value plane = b.emit(Op::Mul, {b.special(Special::BlockSizeX), b.special(Special::BlockSizeY)});
  const Value threads = b.emit(Op::Mul, {plane, b.special(Special::BlockSizeZ)});
  warps_ = b.emitWith(Op::ShrU, b.emitWith(Op::Add, threads, kWarpSize - 1), 5);
  const Value zero = b.word(0);
  for (const uint64_t offset : {0, 16, 32, 48, int{kExited}}) {
    b.emit(Op::Store, {b.emitWith(Op::Add, base_, offset), zero, zero, zero, zero}, kPlain);
  }
  b.emit(Op::Barrier, {zero, zero});
}

// Whoever sees that enough warps have arrived starts the next generation: the last to arrive, or, if the last ones
// exited instead, a warp that waits.
Value SoftwareBarriers::poll(Value barrier, Value threads, Value waits) {
  const Value address = wordOf(b_, base_, barrier);
  const Value arrives = b_.invert(b_.read(arrived_));
  Value generation = kNone, released = kNone, completes = kNone;
  emitLoop(b_, [&] {
    const Value state = b_.emitAs(Type::B32, Op::Load, {address}, kAcquire);
    const Value exited = b_.emitAs(Type::B32, Op::Load, {b_.emitWith(Op::Add, base_, kExited)}, kAcquire);
    const Value needed = b_.select(b_.emitWith(Op::Equal, threads, 0), b_.emit(Op::Sub, {warps_, exited}),
                                   b_.emitWith(Op::ShrU, b_.emitWith(Op::Add, threads, kWarpSize - 1), 5));
    const Value current = b_.emitWith(Op::Or, state, kArrivedMask);
    generation = b_.select(arrives, current, b_.read(generation_));
    released = b_.emit(Op::NotEqual, {generation, current});
    const Value joined = b_.emit(Op::Add, {state, b_.resize(arrives, Type::B32)});
    completes = b_.emit(Op::LessEqualU, {needed, b_.emitWith(Op::And, joined, kArrivedMask)});
    const Value next = b_.select(released, state, b_.select(completes, b_.emitWith(Op::Add, current, 1), joined));
    const Var lost = b_.function().addVar(Type::B1);
    b_.write(lost, b_.constant(Type::B1, 0));
    emitIf(b_, b_.emit(Op::NotEqual, {next, state}), [&] {
      b_.write(lost, b_.emit(Op::NotEqual, {b_.emit(Op::CompareExchange, {address, state, next}, kOrdering), state}));
    });
    return b_.read(lost);
  });
  const Value passed = b_.emit(Op::Or, {b_.emit(Op::Or, {released, completes}), b_.invert(waits)});
  b_.write(generation_, generation);
  b_.write(arrived_, b_.invert(passed));
  return passed;
}

void SoftwareBarriers::retire() { b_.emit(Op::Atomic, {b_.emitWith(Op::Add, base_, kExited), b_.word(1)}, kOrdering); }

}  // namespace rewarp::ir
