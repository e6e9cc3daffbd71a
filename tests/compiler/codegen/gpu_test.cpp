#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "compiler/codegen/compiler_choice.h"
#include "compiler/codegen/gpu/generate.h"
#include "compiler/ir/analysis/lock_step.h"
#include "compiler/ir/evaluate.h"
#include "compiler/ir/fragments/fragments.h"
#include "compiler/ir/passes/expand.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/prepare.h"
#include "compiler/ir/validate.h"
#include "compiler/ptx/program.h"
#include "support/bits.h"
#include "support/file.h"
#include "support/format.h"
#include "support/process.h"

namespace rewarp::codegen::gpu {
namespace {

using ir::Op;
using ir::Type;

ir::Kernel kernelOf(const std::string& text) {
  const ptx::Program program({{"test.ptx", text}});
  return ir::prepare(program.lower(program.kernels().at(0).name));
}

class EveryTarget : public testing::TestWithParam<const char*> {};

TEST_P(EveryTarget, CompilesEveryOperation) {
  const auto path = findProgram(GetParam());
  if (!path && getenv("CI") == nullptr) GTEST_SKIP() << GetParam() << " is not installed";
  const Compiler compiler{path.value()};
  const ir::Kernel kernel = kernelOf(readFile("every_operation.ptx"));
  for (const Target& target : allTargets()) {
    if (target.oldestCompiler > 19 && path->ends_with("-19")) continue;
    const std::string code = compiler.run(generate(kernel, target, {.block = ir::Dim3{64}}));
    EXPECT_NE(code.find("every"), std::string::npos) << target.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, EveryTarget, testing::Values("clang-19", "clang-22"));

std::string kernelAround(const std::string& body) {
  return ".version 8.0\n.target sm_80\n.address_size 64\n"
         ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);\n.entry k(.param .u64 memory, .param "
         ".u32 count) {\n"
         ".reg .b64 p; .reg .b32 n, tid, x, y; .reg .pred t; ld.param.u64 p, [memory]; ld.param.u32 n, [count];\n"
         "mov.u32 tid, %tid.x; mov.u32 x, tid;\n" +
         body + "\nEND: ret; }";
}

TEST(Gpu, UsesTheHardwareForCommonWork) {
  const auto textFor = [](const char* target, const std::string& body) {
    const std::string whole = "ld.global.u32 x, [p]; add.u32 x, x, tid;" + body + "st.global.u32 [p], x;";
    return generate(kernelOf(kernelAround(whole)), requireTarget(target), {}).text;
  };
  EXPECT_NE(textFor("gfx1030", "shfl.sync.bfly.b32 x, x, 4, 31, -1;").find("update.dpp"), std::string::npos);
  EXPECT_NE(textFor("gfx906", "dp4a.s32.s32 x, x, n, x;").find("sdot4"), std::string::npos);
  EXPECT_NE(textFor("gfx1100", "mul.ftz.f32 x, x, n;").find("preserve-sign"), std::string::npos);
  EXPECT_EQ(textFor("gfx1100", "mul.ftz.f32 x, x, n; add.f32 x, x, n;").find("preserve-sign"), std::string::npos);
}

size_t countOf(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(Gpu, LetsTheNextKernelStartEarlyUnlessItPolls) {
  const auto count = [](const char* target, const std::string& body, const char* instruction) {
    return countOf(generate(kernelOf(kernelAround(body)), requireTarget(target), {}).text, instruction);
  };
  const std::string stores = "st.global.u32 [p], x;";
  const std::string polls = "L: ld.volatile.global.u32 x, [p]; setp.eq.u32 t, x, 0; @t bra L;";
  EXPECT_EQ(count("sm_89", stores, "griddepcontrol"), 0U);
  EXPECT_EQ(count("sm_90", stores, "griddepcontrol.wait"), 1U);
  EXPECT_EQ(count("sm_90", stores, "griddepcontrol.launch_dependents"), 1U);
  EXPECT_EQ(count("sm_90", polls, "griddepcontrol.wait"), 1U);
  EXPECT_EQ(count("sm_90", polls, "griddepcontrol.launch_dependents"), 0U);
}

/// A pipelined loop of two products that share their A. `before` may branch to END.
std::string productLoop(const std::string& before = "", const std::string& inside = "") {
  return kernelAround(R"(.reg .b32 a<4>, b<4>, s<8>; shl.b32 y, tid, 4;)" + before + R"(
    L: cp.async.wait_group 0; bar.sync 0; cp.async.cg.shared.global [y + 4096], [p], 16; cp.async.commit_group;
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, a3}, [y];
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {b0, b1, b2, b3}, [y + 2048];)" +
                      inside + R"(
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {s0, s1, s2, s3}, {a0, a1, a2, a3}, {b0, b1}, {s0, s1, s2, s3};
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {s4, s5, s6, s7}, {a0, a1, a2, a3}, {b2, b3}, {s4, s5, s6, s7};
    sub.u32 n, n, 1; setp.ne.u32 t, n, 0; @t bra L;
    st.global.v4.b32 [p], {s0, s1, s2, s3}; st.global.v4.b32 [p + 16], {s4, s5, s6, s7};)");
}

TEST(Gpu, MultipliesOnTheTargetsOwnHardware) {
  const auto calls = [](const char* target, const std::string& kernel, uint32_t threads, const char* name) {
    const std::string text = generate(kernelOf(kernel), requireTarget(target), {.block = ir::Dim3{threads}}).text;
    return countOf(text.substr(text.find("define"), text.find("\n}\n") - text.find("define")), name);
  };
  EXPECT_EQ(calls("sm_80", productLoop(), 64, "ldmatrix"), 2U);
  EXPECT_EQ(calls("sm_80", productLoop(), 64, "cp.async.cg"), 1U);
  EXPECT_EQ(calls("gfx1100", productLoop(), 64, "amdgcn.wmma"), 1U);
  EXPECT_EQ(calls("gfx1200", productLoop(), 64, "amdgcn.wmma"), 1U);
  EXPECT_EQ(calls("gfx1030", productLoop(), 64, "amdgcn.fdot2"), 64U);
  EXPECT_EQ(calls("gfx942", productLoop(), 64, "amdgcn.mfma"), 2U);
  // MFMA needs both warps of a wave.
  EXPECT_EQ(calls("gfx942", productLoop(), 96, "amdgcn.mfma"), 0U);
  EXPECT_EQ(calls("gfx942", productLoop("setp.ge.u32 t, tid, 32; @t bra END;"), 64, "amdgcn.mfma"), 0U);
}

TEST(Gpu, LeavesLoadsBetweenTheirBarriers) {
  const ir::Kernel kernel = kernelOf(kernelAround(R"(.reg .b32 a<4>, s<4>; shl.b32 y, tid, 4;
    L: bar.sync 0; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, a3}, [y]; bar.sync 0;
    setp.eq.u32 t, n, 5; @t bra END;
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {s0, s1, s2, s3}, {a0, a1, a2, a3}, {a0, a2}, {s0, s1, s2, s3};
    sub.u32 n, n, 1; setp.ne.u32 t, n, 0; @t bra L; st.global.v4.b32 [p], {s0, s1, s2, s3};)"));
  Job job = generate(kernel, requireTarget("gfx1100"), {.block = ir::Dim3{64}});
  std::ranges::replace(job.flags, std::string("-c"), std::string("-S"));
  job.link = false;
  const std::string code = requireCompiler().run(job);
  EXPECT_LT(code.find("s_barrier"), code.find("ds_load"));
  EXPECT_LT(code.rfind("ds_load"), code.rfind("s_barrier"));
}

TEST(Fragments, ChangeLayoutOnlyOutsideTheirLoop) {
  const auto shufflesInLoop = [](const char* target, const std::string& inside) {
    ir::Function body = kernelOf(productLoop("", inside)).body;
    structure(body);
    useMatrixUnit(body, requireTarget(target).matrixUnit, {ir::Dim3{64}});
    validate(body, "arranging");
    const auto multiplies = [](const ir::Block& block) {
      return std::ranges::count(block.insts, Op::UnitProduct, &ir::Inst::op) != 0;
    };
    const ir::Block& loop = *std::ranges::find_if(body.blocks, multiplies);
    return std::ranges::count_if(loop.insts, [](const ir::Inst& inst) {
      return inst.op == Op::Shuffle || inst.op == Op::WaveShuffle || inst.op == Op::LoadMatrix;
    });
  };
  std::string scaling;
  for (int i = 0; i < 8; ++i) scaling += format("mul.f32 s{0}, s{0}, {1};", i, i % 4 < 2 ? "x" : "y");
  for (const char* target : {"gfx1100", "gfx1200", "gfx942"}) {
    EXPECT_EQ(shufflesInLoop(target, ""), 0) << target;
    EXPECT_EQ(shufflesInLoop(target, scaling), 0) << target;
    EXPECT_GT(shufflesInLoop(target, "add.f32 s0, s0, x;"), 0) << target;
  }
}

TEST(Copies, StoreAfterTheProductsThatTheyOverlap) {
  ir::Function body = kernelOf(productLoop()).body;
  expandMissing(body, {.products = ir::Products::All, .matrixLoads = true, .copies = ir::Copies::Overlapped});
  structure(body);
  std::vector<Op> order;
  for (const ir::Block& block : body.blocks) {
    for (const ir::Inst& inst : block.insts) {
      const bool isOfCopy = inst.op == Op::Load ? inst.space == ir::Space::Global : inst.space == ir::Space::Shared;
      if (isOfCopy || inst.op == Op::Barrier || inst.op == Op::Mma) order.push_back(inst.op);
    }
  }
  EXPECT_EQ(order, (std::vector{Op::Store, Op::Barrier, Op::Load, Op::Mma, Op::Mma}));
}

TEST(Gpu, CutsOnlyLongRowsOfLoops) {
  const auto jobFor = [](int loops, const char* target) {
    std::string body;
    for (int i = 0; i < loops; ++i) body += format("L{0}: mad.lo.u32 x, x, x, 1; setp.lt.u32 t, x, n; @t bra L{0};", i);
    return generate(kernelOf(kernelAround(body + "st.u32 [p], x;")), requireTarget(target), {});
  };
  for (const char* target : {"gfx1100", "sm_80"}) {
    EXPECT_EQ(jobFor(8, target).text.find("asm sideeffect"), std::string::npos);
    EXPECT_NE(jobFor(40, target).text.find("asm sideeffect"), std::string::npos);
    EXPECT_FALSE(requireCompiler().run(jobFor(40, target)).empty());
  }
}

TEST(Gpu, NegatesABfloatWithoutTreatingItAsAHalf) {
  const ir::Kernel kernel = kernelOf(kernelAround(".reg .b16 h; ld.b16 h, [p]; neg.bf16 h, h; st.b16 [p], h;"));
  EXPECT_EQ(requireCompiler().run(generate(kernel, requireTarget("sm_80"), {})).find("neg.f16"), std::string::npos);
}

TEST(LockStep, TakesTheDispatchFormOnlyWhereItMust) {
  struct Case {
    const char* body;
    bool onWave32, onWave64;
  };
  const Case cases[] = {
      {"setp.ge.u32 t, tid, n; @t bra END; shfl.sync.bfly.b32 x, x, 1, 31, -1; bar.sync 0; st.u32 [p], x;", false,
       false},
      {"setp.lt.u32 t, tid, n; @t st.u32 [p], x; bar.sync 0; @t bar.warp.sync -1; bar.sync 0;", false, false},
      {"setp.lt.u32 t, tid, 16; @t bar.warp.sync 0xffff; bar.warp.sync -1;", false, false},
      {"setp.lt.u32 t, tid, n; @t bar.warp.sync -1; bar.warp.sync -1;", true, true},
      {"setp.lt.u32 t, tid, 32; @t bar.sync 0; @!t bar.sync 0;", false, true},
      {"setp.lt.u32 t, tid, n; @t bra B; st.global.u32 [p], x; ret; B: bar.sync 0;", true, true},
      // A lock, a loop that retries an exchange, and a counted loop that branches on an atomic.
      {"L: atom.cas.b32 x, [p], 0, 1; setp.ne.u32 t, x, 0; @t bra L; atom.exch.b32 x, [p], 0;", true, true},
      {"L: atom.cas.b32 y, [p], x, n; setp.ne.u32 t, x, y; mov.b32 x, y; @t bra L; st.u32 [p + 4], x;", false, false},
      {"L: atom.add.u32 y, [p], 1; setp.lt.u32 t, y, n; @t st.u32 [p + 4], y; add.u32 x, x, 128; setp.lt.u32 t, x, n;"
       "@t bra L;",
       false, false},
      // Many kernels print on a path that they never take.
      {"{ .param .b64 f; .param .b64 a; .param .b32 r; st.param.b64 [f], p; st.param.b64 [a], p;"
       "call (r), vprintf, (f, a); } st.u32 [p], x;",
       false, false},
      // One thread waits while the others are at a barrier, or while another of its warp releases it.
      {"setp.ne.u32 t, tid, 0; @t bra B; L: ld.volatile.global.u32 x, [p]; setp.eq.u32 t, x, 0; @t bra L;"
       "B: bar.sync 0; st.u32 [p], x;",
       false, false},
      {"setp.ne.u32 t, tid, 0; @t bra B; L: ld.volatile.global.u32 x, [p]; setp.eq.u32 t, x, 0; @t bra L; ret;"
       "B: st.volatile.u32 [p], x;",
       true, true},
  };
  for (const Case& each : cases) {
    ir::Function body = kernelOf(kernelAround(each.body)).body;
    structure(body);
    EXPECT_EQ(!analyzeLockStep(body, {ir::Dim3{128}}, 32).hazard.empty(), each.onWave32) << each.body;
    EXPECT_EQ(!analyzeLockStep(body, {ir::Dim3{128}}, 64).hazard.empty(), each.onWave64) << each.body;
  }
}

TEST(LockStep, WholeRowsSpareKernelsThatBranchByRow) {
  const auto helps = [](const char* target, const std::string& index) {
    const std::string body = "mov.u32 y, " + index + "; setp.lt.u32 t, y, n; @t bar.sync 0; @!t bar.sync 0;";
    return gainsFromWholeRows(kernelOf(kernelAround(body)), requireTarget(target));
  };
  EXPECT_TRUE(helps("gfx1100", "%tid.y"));
  EXPECT_FALSE(helps("gfx1100", "%tid.x"));
  EXPECT_FALSE(helps("gfx1100", "%ctaid.y"));
  EXPECT_FALSE(helps("gfx942", "%tid.y"));
}

/// Mostly numbers near the ends of their range or with few bits set, whose results are exact, tiny or huge.
uint64_t awkwardBits(std::mt19937_64& random, Type type) {
  const unsigned width = bitsOf(type);
  uint64_t few = random();
  for (int i = 0; i < 3; ++i) few &= random();
  const uint64_t choices[] = {random(),
                              few,
                              ~few,
                              random() >> random() % 64,
                              random() << random() % 64,
                              lowBits(random() % 65) << random() % 64};
  const uint64_t bits = choices[random() % 6];
  return random() % 2 == 0 ? bits & lowBits(width) : bits >> (64 - width);
}

/// Runs straight-line arithmetic, given the bits of its inputs.
void evaluateBlock(const ir::Function& function, std::vector<uint64_t>& bits) {
  for (const ir::Inst& step : function.blocks[0].insts) {
    const auto arg = [&](size_t i) { return i < step.args.size() ? bits[step.args[i]] : 0; };
    bits[step.results[0]] = evaluate(operationOf(function, step), arg(0), arg(1), arg(2));
  }
}

void checkDirectedRounding(const ir::Operation& operation) {
  ir::Function function;
  ir::Builder b(function, function.addBlock());
  ir::Inst inst{operation, operation.op, {function.addValue(operation.operand)}, {function.addValue(operation.result)}};
  if (operation.op == Op::FDiv) inst.args.push_back(function.addValue(operation.operand));
  const ir::Value result = expandDirectedRounding(b, inst).value().at(0);
  std::vector<uint64_t> bits;
  for (const ir::ValueInfo& value : function.values) bits.push_back(value.bits);
  const ir::Operation isNan{{.imm = ir::kUnordered}, Op::FCompare, operation.result, Type::B1};
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    for (const ir::Value arg : inst.args) bits[arg] = awkwardBits(random, operation.operand);
    evaluateBlock(function, bits);
    const uint64_t expected = evaluate(operation, bits[inst.args.front()], bits[inst.args.back()]);
    if (evaluate(isNan, expected, 0) != 0 && evaluate(isNan, bits[result], 0) != 0) continue;
    ASSERT_EQ(bits[result], expected) << format("{} of {:x} and {:x}, rounding {}", infoOf(operation.op).name,
                                                bits[inst.args.front()], bits[inst.args.back()],
                                                int(operation.rounding));
  }
}

// Few bits in each number make ties common, and addends of any size then have to break them.
TEST(Expansion, PairsRoundOnce) {
  std::mt19937_64 random(1);
  for (const ir::PairFormat pair : {ir::PairFormat::Halves, ir::PairFormat::Bfloats}) {
    for (const Op op : {Op::PairAdd, Op::PairSub, Op::PairMul, Op::PairFma, Op::PairMin, Op::PairFromSingles}) {
      ir::Function function;
      ir::Builder b(function, function.addBlock());
      ir::Inst inst{{.imm = static_cast<uint64_t>(pair)}, op, {}, {function.addValue(Type::B32)}};
      while (inst.args.size() < (op == Op::PairFma ? 3U : 2U)) inst.args.push_back(function.addValue(Type::B32));
      const ir::Value result = expandPair(b, inst).value().at(0);
      std::vector<uint64_t> bits;
      for (const ir::ValueInfo& value : function.values) bits.push_back(value.bits);
      const auto withOneNan = [&](uint64_t number) {
        return (number & 0x7fff) > (pair == ir::PairFormat::Halves ? 0x7c00U : 0x7f80U) ? 0x7fff : number & 0xffff;
      };
      for (int round = 0; round < (op == Op::PairFma ? 100000 : 5000); ++round) {
        for (const ir::Value arg : inst.args) bits[arg] = random() & (random() | 0xff80ff80) & 0xffffffff;
        evaluateBlock(function, bits);
        const uint64_t expected =
            evaluate(operationOf(function, inst), bits[inst.args[0]], bits[inst.args[1]], bits[inst.args.back()]);
        for (const unsigned shift : {0, 16}) {
          ASSERT_EQ(withOneNan(bits[result] >> shift), withOneNan(expected >> shift))
              << format("{} of {:x}, {:x}, {:x}", infoOf(op).name, bits[inst.args[0]], bits[inst.args[1]],
                        bits[inst.args.back()]);
        }
      }
    }
  }
}

TEST(Expansion, DirectedRoundingIsExact) {
  using enum Type;
  const std::tuple<Op, Type, Type> forms[] = {
      {Op::FDiv, B32, B32},     {Op::FDiv, B64, B64},     {Op::FSqrt, B32, B32},    {Op::FSqrt, B64, B64},
      {Op::FConvert, B64, B32}, {Op::FConvert, B64, B16}, {Op::FConvert, B32, B16}, {Op::SToFloat, B32, B32},
      {Op::SToFloat, B64, B32}, {Op::SToFloat, B64, B64}, {Op::SToFloat, B32, B16}, {Op::UToFloat, B32, B32},
      {Op::UToFloat, B64, B32}, {Op::UToFloat, B64, B64}, {Op::UToFloat, B64, B16}};
  for (const auto& [op, from, to] : forms) {
    for (const ir::Rounding rounding : {ir::Rounding::Zero, ir::Rounding::Down, ir::Rounding::Up}) {
      checkDirectedRounding({{.rounding = rounding}, op, from, to});
      if (from == B32 || to == B32) checkDirectedRounding({{.rounding = rounding, .flush = true}, op, from, to});
    }
  }
}

TEST(Flushing, IsTheHardwaresModeDespiteTanhAndRoundf) {
  const auto usesMode = [](const std::string& work) {
    const ir::Kernel kernel =
        kernelOf(kernelAround("ld.global.b32 x, [p]; mul.ftz.f32 x, x, x; " + work + " st.global.b32 [p], x;"));
    return generate(kernel, requireTarget("gfx1100"), {}).text.find("preserve-sign") != std::string::npos;
  };
  EXPECT_TRUE(usesMode("tanh.approx.f32 x, x;"));
  EXPECT_TRUE(usesMode("and.b32 y, x, 0x80000000; or.b32 y, y, 0x3f000000; add.rz.f32 x, x, y; cvt.rzi.f32.f32 x, x;"));
  EXPECT_FALSE(usesMode("cvt.rpi.f32.f32 x, x;"));
  EXPECT_FALSE(usesMode("and.b32 y, n, 0x80000000; or.b32 y, y, 0x3f000000; add.rz.f32 x, x, y;"));
}

}  // namespace
}  // namespace rewarp::codegen::gpu
