// Operations across lanes, and arithmetic for which compiled code has no vector form.

#include <cstring>

#include "compiler/ir/evaluate.h"
#include "driver/device/cpu/routines.h"
#include "support/threads.h"

namespace rewarp::device::cpu {
namespace {

using ir::LaneValues, ir::Op;

uint64_t reduce(ir::Combine how, const LaneValues& values, uint32_t members) {
  uint64_t total = members == 0 ? 0 : values[__builtin_ctz(members)];
  forEachLane(members & (members - 1),
              [&](unsigned lane) { total = combine(how, ir::Type::B32, total, values[lane]); });
  return total;
}

uint32_t lanesHolding(const LaneValues& values, uint64_t wanted) {
  uint32_t lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes |= uint32_t{values[lane] == wanted} << lane;
  return lanes;
}

}  // namespace

void compute(const LaneOperation& operation, Scratch& scratch, uint32_t mask) {
  LaneValues* operands = dataAs<LaneValues>(scratch);
  LaneValues& result = operands[0];
  const LaneValues& values = operands[1];
  switch (operation.op) {
    case Op::WarpSync: return;
    case Op::Clock: return result.fill(nanosecondsNow());  // The device reports a clock of 1 GHz.
    case Op::Shuffle:
      return forEachLane(mask, [&](unsigned lane) { result[lane] = values[operands[2][lane] % kWarpSize]; });
    case Op::Ballot: {
      const uint32_t votes = lanesHolding(values, 1) & mask;
      return forEachLane(mask, [&](unsigned lane) { result[lane] &= votes; });
    }
    case Op::DoubleProduct: return multiplyDoubles(operation.imm, scratch);
    case Op::Match:
    case Op::Reduce:
      // Lanes that ask the same question share one answer.
      for (uint32_t rest = mask; rest != 0;) {
        const unsigned first = __builtin_ctz(rest);
        const uint32_t members = result[first] & mask;
        const uint32_t equal = operation.op == Op::Match ? lanesHolding(values, values[first]) : ir::kFullMask;
        const uint32_t asking = rest & equal & lanesHolding(result, result[first]);
        const uint64_t answer = operation.op == Op::Match
                                    ? members & equal
                                    : reduce(static_cast<ir::Combine>(operation.imm), values, members);
        forEachLane(asking, [&](unsigned lane) { result[lane] = answer; });
        rest &= ~asking;
      }
      return;
    default:
      const ir::Attributes attributes{operation.imm, operation.rounding, operation.flush};
      ir::evaluate({attributes, operation.op, operation.operand, operation.result},
                   {operands[0].data(), operands[1].data(), operands[2].data()}, result.data(),
                   32 - __builtin_clz(mask));
  }
}

void shuffle(const void* /*unused*/, Scratch& scratch, uint32_t /*mask*/) {
  uint32_t values[kWarpSize];
  std::memcpy(values, scratch.data, sizeof values);
  forEachLane(ir::kFullMask,
              [&](unsigned lane) { dataAs<uint32_t>(scratch)[lane] = values[scratch.indices[lane] & 31]; });
}

}  // namespace rewarp::device::cpu
