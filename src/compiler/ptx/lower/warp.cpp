#include "compiler/ptx/lower/emitter.h"

namespace rewarp::ptx {
namespace {

/// The forms from before .sync act on whichever lanes are there.
Value members(Emitter& e) { return e.has("sync") ? e.in(e.operandCount() - 1) : e.emit(Op::ActiveMask, {}); }

Value participants(Emitter& e, Value mask) { return e.apply(Op::Ballot, mask, e.constant(Type::B1, 1)); }

}  // namespace

void lowerShuffle(Emitter& e) {
  const Value lane = e.lane(), step = e.field(e.in(2), 0, 5), control = e.in(3);
  const Value segment = e.field(control, 8, 5), within = e.emitWith(Op::Xor, segment, 31);
  const Value first = e.apply(Op::And, lane, segment),
              bound = e.apply(Op::Or, first, e.apply(Op::And, control, within));
  const Value source = e.has("idx") ? e.apply(Op::Or, first, e.apply(Op::And, step, within))
                                    : e.apply(e.has("up")     ? Op::Sub
                                              : e.has("down") ? Op::Add
                                                              : Op::Xor,
                                              lane, step);
  const Value valid = e.has("up") ? e.apply(Op::LessEqualS, bound, source) : e.apply(Op::LessEqualS, source, bound);
  e.out(e.emit(Op::Shuffle, {members(e), e.in(1), e.select(valid, source, lane)}));
  e.outPredicate(valid);
}

void lowerVote(Emitter& e) {
  const Value mask = members(e), vote = e.in(1);
  if (e.has("ballot")) return e.out(e.apply(Op::Ballot, mask, vote));
  const auto nobody = [&](Value says) { return e.emitWith(Op::Equal, e.apply(Op::Ballot, mask, says), 0); };
  if (e.has("any")) return e.out(e.invert(nobody(vote)));
  const Value all = nobody(e.invert(vote));
  e.out(e.has("all") ? all : e.apply(Op::Or, all, nobody(vote)));
}

void lowerMatch(Emitter& e) {
  const Value mask = members(e), same = e.apply(Op::Match, mask, e.in(1));
  if (e.has("any")) return e.out(same);
  const Value all = e.apply(Op::Equal, same, participants(e, mask));
  e.out(e.select(all, same, e.word(0)));
  e.outPredicate(all);
}

void lowerReduce(Emitter& e) {
  using enum ir::Combine;
  const bool isSigned = e.type().isSigned();
  const ir::Combine combines[] = {Add, isSigned ? MinS : MinU, isSigned ? MaxS : MaxU, And, Or, Xor};
  const ir::Combine combine = combines[*e.choice({"add", "min", "max", "and", "or", "xor"})];
  e.out(e.emit(Op::Reduce, {members(e), e.in(1)}, {.imm = static_cast<uint64_t>(combine)}));
}

void lowerElect(Emitter& e) {
  const Value leader = e.emit(Op::LeadingZeros, {e.emit(Op::BitReverse, {participants(e, members(e))})});
  e.out(leader);
  e.outPredicate(e.apply(Op::Equal, leader, e.lane()));
}

void lowerActiveMask(Emitter& e) { e.out(e.emit(Op::ActiveMask, {})); }

}  // namespace rewarp::ptx
