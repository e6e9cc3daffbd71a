#include "compiler/ir/passes/meetings.h"

namespace rewarp::ir {
namespace {

constexpr uint64_t kAnyBarrier = 1;

Value lanesWhere(Builder& b, Value condition) { return b.emit(Op::Ballot, {b.word(kFullMask), condition}); }

}  // namespace

uint64_t Meetings::kindOf(const Inst& inst) const {
  if (has(inst.op, kBarrier)) return kAnyBarrier;
  return static_cast<uint64_t>(inst.op) << 16 | inst.imm << 8 |
         static_cast<uint64_t>(function_.typeOf(inst.args.back()));
}

Var Meetings::slot(size_t index, Type type) {
  const auto [place, fresh] = slots_.try_emplace({index, type});
  if (fresh) place->second = function_.addVar(type);
  return place->second;
}

Value Meetings::isWaitingFor(Builder& b, const Inst& inst) {
  return b.emitWith(Op::Equal, b.read(waitingFor_), kindOf(inst));
}

void Meetings::post(Builder& b, const Inst& inst) {
  for (size_t i = 0; i < inst.args.size(); ++i) b.write(slot(i, b.typeOf(inst.args[i])), inst.args[i]);
  if (has(inst.op, kBarrier)) b.write(slot(2, Type::B32), b.word(inst.op == Op::Barrier));
  b.write(waitingFor_, b.word(kindOf(inst)));
}

std::vector<Value> Meetings::collect(Builder& b, const Inst& inst) {
  std::vector<Value> results;
  for (size_t i = 0; i < inst.results.size(); ++i) results.push_back(b.read(slot(i, Type::B32)));
  return results;
}

// Lanes that wait with different masks are not partners, even where one mask includes the other.
void Meetings::serveCollective(Builder& b, const Inst& inst, Value alive) {
  const Value mask = b.read(slot(0, Type::B32));
  const Value waiting = isWaitingFor(b, inst);
  const bool fixed = function_.isConstant(inst.args[0]);
  const Value candidate = fixed ? b.emit(Op::And, {waiting, b.emit(Op::Equal, {mask, inst.args[0]})}) : waiting;
  const Value candidates = lanesWhere(b, candidate);
  emitIf(b, b.emitWith(Op::NotEqual, candidates, 0), [&] {
    const Value key = fixed ? kNone : b.select(waiting, mask, b.word(0));
    const Value group = fixed ? candidates : b.emit(Op::Match, {b.word(kFullMask), key});
    const Value needed = b.emit(Op::And, {mask, lanesWhere(b, alive)});
    const Value complete = b.emitWith(Op::Equal, b.emit(Op::And, {needed, b.invert(group)}), 0);
    emitIf(b, b.emit(Op::And, {candidate, complete}), [&] {
      std::vector<Value> args{group};
      for (size_t i = 1; i < inst.args.size(); ++i) args.push_back(b.read(slot(i, b.typeOf(inst.args[i]))));
      const auto results = b.emitMany(inst.op, args, std::vector(inst.results.size(), Type::B32), inst);
      for (size_t i = 0; i < results.size(); ++i) b.write(slot(i, Type::B32), results[i]);
      b.write(waitingFor_, b.word(0));
    });
  });
}

void Meetings::serveBarrier(Builder& b, Value alive, std::optional<SoftwareBarriers>& software) {
  const Value lanes = lanesWhere(b, isWaitingFor(b, {{}, Op::Barrier}));
  const Value allHere = b.emit(Op::Equal, {lanes, lanesWhere(b, alive)});
  emitIf(b, b.emit(Op::And, {allHere, b.emitWith(Op::NotEqual, lanes, 0)}), [&] {
    if (software) return passSoftwareBarrier(b, lanes, *software);
    b.emit(Op::Barrier, {b.word(0), b.word(0)});
    b.write(waitingFor_, b.word(0));
  });
}

// One lane acts for the warp, and the WarpSyncs extend its ordering to the accesses of the others.
void Meetings::passSoftwareBarrier(Builder& b, Value lanes, SoftwareBarriers& software) {
  const Var passed = function_.addVar(Type::B1);
  b.write(passed, b.constant(Type::B1, 0));
  b.emit(Op::WarpSync, {b.word(kFullMask)});
  emitIf(b, b.emit(Op::Equal, {b.special(Special::Lane), highestLane(b, lanes)}), [&] {
    const Value barrier = b.read(slot(0, Type::B32));
    const Value threads = b.read(slot(1, Type::B32));
    b.write(passed, software.poll(barrier, threads, b.emitWith(Op::NotEqual, b.read(slot(2, Type::B32)), 0)));
  });
  b.emit(Op::WarpSync, {b.word(kFullMask)});
  const Value stays = b.emitWith(Op::Equal, lanesWhere(b, b.read(passed)), 0);
  b.write(waitingFor_, b.select(stays, b.read(waitingFor_), b.word(0)));
  emitIf(b, stays, [&] { b.emit(Op::Sleep, {b.word(0)}); });
}

}  // namespace rewarp::ir
