// Turns a condition into a mask of lanes. The tests that guard a kernel's edges mostly need no vectors for that.

#include <algorithm>
#include <bit>
#include <optional>

#include "compiler/codegen/cpu/emitter.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Shape;
using llvm::i32, llvm::i64, llvm::kI32, llvm::Value;

/// How far a condition is taken apart.
constexpr unsigned kMaxDepth = 6;

Value lanesOfGroups(Emitter& e, ir::Value condition, unsigned groups) {
  const unsigned size = kWarpSize / groups;
  const Parts tests = e.flat(condition, groups);
  Value lanes = i32(0);
  for (unsigned group = 0; group < groups; ++group)
    lanes = e.b.binary("or", lanes, e.b.select(tests[group], i32(lowBits(size) << group * size), i32(0)));
  return lanes;
}

/// The lanes count up from one aligned base: `steps` numbers, each held by `repeats` lanes, and then again.
struct Counting {
  unsigned steps, repeats;
};

std::optional<Counting> countingOf(const Shape& index) {
  const uint64_t steps = index.highestOffset() + 1;
  const auto repeats = static_cast<unsigned>(std::ranges::find(index.offsets, 1) - index.offsets.begin());
  bool counts = index.groups == 1 && std::has_single_bit(steps) && std::has_single_bit(repeats) &&
                steps <= kWarpSize / repeats && index.alignment >= static_cast<unsigned>(std::countr_zero(steps));
  for (unsigned lane = 0; counts && lane < kWarpSize; ++lane) counts = index.offsets[lane] == lane / repeats % steps;
  return counts ? std::optional(Counting{static_cast<unsigned>(steps), repeats}) : std::nullopt;
}

/// For a comparison of consecutive indices with one bound. No value for any other.
Value countLanes(Emitter& e, const ir::Inst& test) {
  llvm::Builder& b = e.b;
  const size_t side = e.shape(test.args[0]).isUniform() ? 1 : 0;
  const std::optional<Counting> counting = countingOf(e.shape(test.args[side]));
  if (!counting || !e.shape(test.args[1 - side]).isUniform() || e.typeOf(test.args[0]) != kI32) return {};
  const unsigned period = counting->steps * counting->repeats;
  const bool isSigned = test.op == Op::LessS || test.op == Op::LessEqualS;
  const auto widened = [&](size_t arg) { return b.resize(e.parts(test.args[arg])[0], 64, isSigned); };
  const auto bitAt = [&](const Value& step) {
    return b.binary("shl", i64(1),
                    b.binary("mul", b.intrinsic("umin", {step, i64(counting->steps)}), counting->repeats));
  };
  const Value bound = widened(1 - side);
  Value edge = b.binary("sub", bound, widened(side)), run;
  if (test.op <= Op::NotEqual) {
    run = b.binary("and", b.binary("mul", bitAt(edge), lowBits(counting->repeats)), lowBits(period));
  } else {
    if ((test.op >= Op::LessEqualS) == (side == 0)) edge = b.binary("add", edge, 1);
    // Most warps lie wholly on one side.
    const auto all = [&] { return Parts{i64(lowBits(period))}; };
    const auto none = [] { return Parts{i64(0)}; };
    const auto some = [&] { return Parts{b.binary("sub", bitAt(edge), 1)}; };
    const auto notAll = [&] { return e.choose(b.compare("sle", edge, 0), none, some); };
    run = e.choose(b.compare("sge", edge, counting->steps), all, notAll)[0];
  }
  const Value lanes = b.binary("mul", b.resize(run, 32), ir::kFullMask / lowBits(period));
  return test.op == Op::NotEqual || (test.op != Op::Equal && side == 1) ? b.invert(lanes) : lanes;
}

/// No value if vectors do better.
Value scalarLanes(Emitter& e, ir::Value condition, unsigned depth) {
  const Shape& shape = e.shape(condition);
  if (shape.flatGroups() <= Shape::kMaxGroups && !shape.base) return lanesOfGroups(e, condition, shape.flatGroups());
  if (shape.base) return e.b.bitcast(e.vector(condition), kI32);
  const ir::Inst* step = e.recentDefinition(condition);
  if (step == nullptr || depth == kMaxDepth) return {};
  if (step->op >= Op::Equal && step->op <= Op::LessEqualU) return countLanes(e, *step);
  if (step->op != Op::And && step->op != Op::Or && step->op != Op::Xor) return {};
  Parts sides{scalarLanes(e, step->args[0], depth + 1), scalarLanes(e, step->args[1], depth + 1)};
  if (!sides[0] && !sides[1]) return {};
  for (size_t i = 0; i < 2; ++i) {
    if (!sides[i]) sides[i] = e.b.bitcast(e.vector(step->args[i]), kI32);
  }
  return e.b.binary(step->op == Op::And ? "and" : step->op == Op::Or ? "or" : "xor", sides[0], sides[1]);
}

}  // namespace

Value lanesWhere(Emitter& e, ir::Value condition) {
  const Value lanes = scalarLanes(e, condition, 0);
  return e.b.binary("and", lanes ? lanes : e.b.bitcast(e.vector(condition), kI32), e.mask);
}

}  // namespace rewarp::codegen::cpu
