#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/ir/analysis/polling.h"
#include "compiler/ir/analysis/warp.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/evaluate.h"
#include "compiler/ir/floats.h"
#include "compiler/ir/kernels.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/validate.h"
#include "support/error.h"

namespace rewarp::ir {
namespace {

using test::kernelFrom;

std::vector<Inst> all(const Function& function, Op op) {
  std::vector<Inst> found;
  for (const Block& block : function.blocks) {
    std::copy_if(block.insts.begin(), block.insts.end(), std::back_inserter(found),
                 [&](auto& i) { return i.op == op; });
  }
  return found;
}

/// The shape of what `body` leaves in a register.
Shape shapeOf(const std::string& body, Dim3 block, const std::string& store = "u32 [%out], %r0") {
  Function function = kernelFrom(body + "st.global." + store + ";").body;
  specialize(function, block);
  simplify(function);
  structure(function);
  return WarpAnalysis(function, {block}).shape(all(function, Op::Store).back().args[1]);
}

bool polls(const std::string& body) {
  const Function function = kernelFrom(body).body;
  return findPollingLoops(function, Loops(function, Graph(function))).at(0);
}

TEST(Floats, EveryHalfSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const bool isNan = (bits & 0x7fff) > 0x7c00;
    ASSERT_EQ(roundToHalf(floatFromHalf(bits), Rounding::Up), isNan ? 0x7fff : bits);
  }
}

TEST(Floats, RoundsAtTheEdgesOfTheRange) {
  EXPECT_EQ(roundToHalf(65520), 0x7c00);
  EXPECT_EQ(roundToHalf(1e9, Rounding::Zero), 0x7bff);
  EXPECT_EQ(roundToHalf(0x1p-25), 0);
  EXPECT_EQ(roundToHalf(-1e-300, Rounding::Down), 0x8001);
  EXPECT_EQ(roundToBfloat(1 + 0x3p-8), 0x3f82);
}

TEST(Evaluate, DivisionNeverTraps) {
  const Operation divide{{}, Op::DivS, Type::B64, Type::B64};
  EXPECT_EQ(evaluate(divide, uint64_t{1} << 63, ~uint64_t{0}), uint64_t{1} << 63);
  EXPECT_EQ(evaluate(divide, 5, 0), ~uint64_t{0});
}

TEST(Validator, NamesTheInstruction) {
  Function function;
  Builder b(function, function.addBlock());
  b.emit(Op::Add, {b.word(1), b.constant(Type::B64, 2)});
  b.terminate(Op::Exit);
  try {
    validate(function, "a test");
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("wrong types: %2:b32 = Add 0x1 0x2"), std::string::npos) << error.what();
  }
}

TEST(AddressSpaces, FollowsAPointerRoundALoop) {
  const Kernel kernel = kernelFrom(R"(.shared .b32 tile[64]; cvta.shared.u64 %d0, tile; mov.u32 %r0, 0;
      L: st.u32 [%d0], %x; add.u64 %d0, %d0, 4; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %x; @%p0 bra L;
      ld.u64 %d1, [%out]; st.u32 [%d1], %x;)");
  const auto stores = all(kernel.body, Op::Store);
  EXPECT_EQ(stores.at(0).space, Space::Shared);
  EXPECT_EQ(stores.at(1).space, Space::Global);
}

TEST(AddressSpaces, LeavesAPointerThatMayBeEither) {
  const Kernel kernel = kernelFrom(R"(.shared .b32 tile[64]; cvta.shared.u64 %d0, tile; setp.eq.u32 %p0, %x, 0;
      selp.u64 %d1, %d0, %out, %p0; st.u32 [%d1], %x;
      ld.u64 %d2, [%out]; sub.u64 %d2, %d0, %d2; add.u64 %d2, %d2, %out; st.u32 [%d2], %x;
      st.global.u64 [%out], %d0;)");
  // Another thread may have run the last store already, so what is loaded may be a shared address too.
  const auto stores = all(kernel.body, Op::Store);
  EXPECT_EQ(stores.at(0).space, Space::Generic);
  EXPECT_EQ(stores.at(1).space, Space::Generic);
}

TEST(Calls, NestedCallsDoNotMultiplyTheCode) {
  std::string functions = ".func f0(.reg .b64 a) { st.global.u32 [a], 1; ret; }\n";
  for (int i = 1; i <= 24; ++i) {
    functions += format(".func f{}(.reg .b64 a) {{ call f{}, (a); call f{}, (a); ret; }}\n", i, i - 1, i - 1);
  }
  EXPECT_LT(all(kernelFrom("call f24, (%out);", functions).body, Op::Store).size(), 40000U);
}

TEST(Shapes, AWarpsIndexIsUniform) {
  EXPECT_TRUE(shapeOf("div.u32 %r0, %x, 32;", {256}).isUniform());
  EXPECT_TRUE(shapeOf("setp.lt.u32 %p0, %x, 64; selp.u32 %r0, 1, 2, %p0;", {256}).isUniform());
  EXPECT_TRUE(shapeOf("setp.gt.u32 %p0, %x, 64; selp.u32 %r0, 1, 2, %p0;", {256}).isVarying());
}

TEST(Shapes, RowsOfANarrowBlockAreGroups) {
  const Shape shape =
      shapeOf("ld.global.u32 %r1, [%out]; mov.u32 %r2, %tid.y; mad.lo.u32 %r0, %r2, %r1, %x;", {16, 16});
  EXPECT_EQ(shape.groups, 2U);
  EXPECT_EQ(shape.offsets[19], 3U);
}

TEST(Shapes, WideningMayWrapUnlessAligned) {
  const std::string widen = "add.u32 %r0, %r1, %x; mul.wide.s32 %d0, %r0, 4;";
  const std::string load = "ld.global.u32 %r1, [%out];";
  EXPECT_EQ(shapeOf(load + widen, {64}, "u64 [%out], %d0").wrapFactor, 4);
  const std::string field = "and.b32 %r2, %x, 3; mad.wide.u32 %d0, %r2, 2, %d0;";
  EXPECT_EQ(shapeOf(load + widen + field, {64}, "u64 [%out], %d0").wrapDistances()[7], 7U);
  EXPECT_EQ(shapeOf(load + "shl.b32 %r1, %r1, 5;" + widen, {64}, "u64 [%out], %d0").wrapFactor, 0);
}

TEST(Shapes, ACounterIsVaryingOnceLanesHaveLeftAtDifferentTimes) {
  const std::string loop = "ld.global.u32 %r1, [%out]; mov.u32 %r0, 0; L: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, ";
  EXPECT_TRUE(shapeOf(loop + "%r1; @%p0 bra L;", {64}).isUniform());
  EXPECT_TRUE(shapeOf(loop + "%x; @%p0 bra L;", {64}).isVarying());
}

TEST(Polling, OnlyLoopsThatActOnWhatTheySee) {
  const std::string atomic = "mov.u32 %r1, 0; L: atom.global.add.u32 %r0, [%out], 1; add.u32 %r1, %r1, 1;";
  EXPECT_TRUE(polls(atomic + "setp.lt.u32 %p0, %r0, %x; @%p0 bra L;"));
  EXPECT_FALSE(polls(atomic + "setp.lt.u32 %p0, %r1, %x; @%p0 bra L;"));
  EXPECT_TRUE(polls("L: membar.gl; ld.global.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra L;"));
}

}  // namespace
}  // namespace rewarp::ir
