// Each way in which the compiler rearranges a kernel, on a kernel that calls for it.

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <ranges>

#include "compiler/codegen/cpu/lower.h"
#include "compiler/codegen/cpu/merge.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/cpu/vectorize.h"
#include "compiler/ir/evaluate.h"
#include "compiler/ir/passes/edit.h"
#include "driver/device/cpu/fixture.h"
#include "support/pages.h"
#include "support/processor.h"

namespace rewarp::device {
namespace {

using codegen::cpu::Plan;

/// Memory with distinct words in its first half. Kernels find the second half at %d3.
class Forms : public Cpu {
 protected:
  static constexpr uint32_t kHalf = 1 << 14;

  Forms() { std::iota(input_, output_, 1000); }

  Status start(const std::string& body, Dim3 grid, Dim3 block) {
    std::fill_n(output_, kHalf, 0);
    return run(whole(body), input_, grid, block);
  }

  static std::string whole(const std::string& body) { return format("add.u64 %d3, %out, {};", 4 * kHalf) + body; }

  template <class Question>
  static bool ask(const std::string& body, Dim3 block, Question question) {
    const ir::Function function = codegen::cpu::lowerForCpu(test::kernelFrom(whole(body)), {block});
    return question(Plan(function, block, ir::WarpAnalysis::Lanes::OneWarp));
  }

  static uint32_t countInterleaved(const std::string& body, Dim3 block) {
    const ir::Function function = codegen::cpu::lowerForCpu(test::kernelFrom(whole(body)), {block});
    return codegen::cpu::vectorize(function, {block}).frame.interleavedWarps;
  }

  float* floats() const { return reinterpret_cast<float*>(input_); }

  const Pages pages_{8 * kHalf};
  uint32_t* const input_ = reinterpret_cast<uint32_t*>(pages_.data());
  uint32_t* const output_ = input_ + kHalf;
};

INSTANTIATE_TEST_SUITE_P(Tiers, Forms, testing::Values("compile", "interpret"));

const std::string kStore = "mad.wide.u32 %d0, %x, 4, %d3; st.global.u32 [%d0], %r0;";

TEST_P(Forms, StripsRunEveryThreadOnce) {
  const std::string body = R"(mov.u32 %r0, %ctaid.y; mov.u32 %r1, %tid.y; mad.lo.u32 %r0, %r0, 5, %r1;
      mov.u32 %r1, %ctaid.x; mad.lo.u32 %r0, %r0, 300, %r1; mad.lo.u32 %r0, %r0, 8, %x;
      mad.wide.u32 %d0, %r0, 1, %d3; ld.global.u8 %r1, [%d0]; add.u32 %r1, %r1, 1; st.global.u8 [%d0], %r1;)";
  EXPECT_TRUE(ask(body, {8, 5}, codegen::cpu::prefersRows));
  ASSERT_EQ(start(body, {300, 4}, {8, 5}), Status::Ok);
  EXPECT_EQ(std::count(output_, output_ + kHalf, 0x01010101), 300 * 4 * 40 / 4);
  EXPECT_EQ(std::count(output_, output_ + kHalf, 0), kHalf - 300 * 4 * 40 / 4);
}

TEST_P(Forms, NarrowBlocksShareWarps) {
  const std::string body = R"(mov.u32 %r0, %ctaid.y; mov.u32 %r1, %tid.y; mad.lo.u32 %r0, %r0, 3, %r1;
      mov.u32 %r1, %ctaid.x; mov.u32 %r2, %nctaid.x; mad.lo.u32 %r0, %r0, %r2, %r1; mov.u32 %r2, %ntid.x;
      mad.lo.u32 %r0, %r0, %r2, %x; mad.lo.u32 %r1, %r1, 100, %x; mad.wide.u32 %d0, %r0, 4, %d3;
      ld.global.u32 %r2, [%d0]; add.u32 %r1, %r1, %r2; st.global.u32 [%d0], %r1;)";
  for (const uint32_t width : {1, 4, 16}) {
    EXPECT_TRUE(ask(body, {width, 3}, [&](const Plan& plan) { return blocksToJoin(plan) == 32 / width; }));
    ASSERT_EQ(start(body, {101, 3}, {width, 3}), Status::Ok);
    for (uint32_t i = 0; i < kHalf; ++i)
      ASSERT_EQ(output_[i], i < 9 * 101 * width ? i / width % 101 * 100 + i % width : 0) << width << " " << i;
  }
}

TEST_P(Forms, LanesThatShareVolatileMemoryStayOneWarp) {
  // Each thread reads what the other row of its warp has just written.
  const std::string body = R"(mov.u32 %r0, %ctaid.x; mov.u32 %r1, %tid.y; mad.lo.u32 %r0, %r0, 2, %r1;
      mad.lo.u32 %r0, %r0, 16, %x; mad.wide.u32 %d0, %r0, 4, %out; st.volatile.global.u32 [%d0], %r0;
      xor.b32 %r1, %r0, 16; mad.wide.u32 %d0, %r1, 4, %out; ld.volatile.global.u32 %r1, [%d0];
      mad.wide.u32 %d0, %r0, 4, %d3; st.global.u32 [%d0], %r1;)";
  EXPECT_TRUE(ask(body, {16, 2}, [](const Plan& plan) { return blocksToJoin(plan) == 1; }));
  ASSERT_EQ(start(body, {20}, {16, 2}), Status::Ok);
  for (uint32_t i = 0; i < 640; ++i) ASSERT_EQ(output_[i], i ^ 16);
}

TEST_P(Forms, AFaultInAStripNamesItsBlock) {
  launch(*queue_, "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 37; @%p0 st.global.u32 [%out], 1;", nullptr, {900},
         {64});
  try {
    queue_->synchronize();
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("block (37, 0, 0)"), std::string::npos) << error.what();
  }
}

TEST_P(Forms, ThreadsThatWalkAloneRunOneAtATime) {
  const std::string body = R"(mad.wide.u32 %d0, %x, 4, %out; ld.global.u32 %r1, [%d0]; mul.lo.u32 %r1, %r1, 3;
      and.b32 %r2, %x, 7; add.u32 %r2, %r2, %r1; mov.u32 %r0, %laneid;
      L: mad.wide.u32 %d0, %r1, 4, %out; ld.global.u32 %r3, [%d0]; mad.wide.u32 %d0, %r3, 4, %out;
      ld.global.u32 %r3, [%d0]; add.u32 %r0, %r0, %r3; add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %r2; @%p0 bra L;
      atom.global.add.u32 %r4, [%d3+1024], 1; mad.wide.u32 %d0, %r4, 4, %d3; st.global.u32 [%d0+2048], 1;)" +
                           kStore;
  EXPECT_TRUE(ask(body, {45}, codegen::cpu::prefersScalars));
  ASSERT_EQ(start(body, {}, {45}), Status::Ok);
  for (uint32_t x = 0; x < 45; ++x) {
    uint32_t sum = x % 32;
    for (uint32_t i = 0; i <= x % 8; ++i) sum += input_[input_[3 * input_[x] + i]];
    EXPECT_EQ(output_[x], sum) << x;
    EXPECT_EQ(output_[512 + x], 1U) << x;
  }
  EXPECT_EQ(output_[256], 45U);
}

TEST_P(Forms, ALoopAfterALoopServesEvenAndRaggedWarps) {
  // The first loop leaves the second warp ragged.
  const std::string body = R"(mov.u32 %r1, %x; mov.u32 %r0, 0;
      A: add.u32 %r1, %r1, 96; setp.lt.u32 %p0, %r1, 141; @%p0 bra A;
      B: mad.wide.u32 %d0, %r1, 4, %out; ld.global.u32 %r2, [%d0]; add.u32 %r0, %r0, %r2; add.u32 %r1, %r1, 96;
      setp.lt.u32 %p0, %r1, 1001; @%p0 bra B;)" +
                           kStore;
  EXPECT_TRUE(ask(body, {96}, [](const Plan& plan) {
    return ir::Loops(plan.function, ir::Graph(plan.function)).all().size() == 3;
  }));
  ASSERT_EQ(start(body, {}, {96}), Status::Ok);
  for (uint32_t x = 0; x < 96; ++x) {
    uint32_t sum = 0;
    for (uint32_t i = x + (x < 45 ? 192 : 96); i < 1001; i += 96) sum += input_[i];
    EXPECT_EQ(output_[x], sum) << x;
  }
}

TEST_P(Forms, LoadsInRowsRecordsAndElementsFindTheirWords) {
  // %r7 is 100, but not to the compiler.
  const std::pair<const char*, uint32_t (*)(uint32_t)> indices[] = {
      {"shr.u32 %r1, %x, 2; and.b32 %r2, %x, 3; cvt.u64.u32 %d1, %r2; mad.wide.u32 %d0, %r1, %r7, %d1;",
       [](uint32_t x) { return x / 4 * 100 + x % 4; }},
      {"shr.u32 %r1, %x, 2; and.b32 %r2, %x, 3; cvt.u64.u32 %d1, %r1; mad.wide.u32 %d0, %r2, %r7, %d1;",
       [](uint32_t x) { return x % 4 * 100 + x / 4; }},
      {"mul.wide.u32 %d0, %x, 33;", [](uint32_t x) { return 33 * x; }},
      {"mul.wide.u32 %d0, %x, %x;", [](uint32_t x) { return x * x; }},
      {"mul.wide.u32 %d0, %x, 1;", [](uint32_t x) { return x; }}};
  const std::pair<const char*, uint32_t> loads[] = {
      {"u32 %r0", 1}, {"v2.u32 {%r3, %r0}", 2}, {"v4.u32 {%r3, %r4, %r0, %r5}", 4}};
  for (const auto& [index, expected] : indices) {
    for (const auto& [form, words] : loads) {
      const auto body = [&](unsigned skip) {
        return format(
            "ld.global.u32 %r7, [%out]; div.u32 %r7, %r7, 10; {} mad.lo.u64 %d0, %d0, {}, %out; ld.global.{}, "
            "[%d0+{}];{}",
            index, 4 * words, form, skip, kStore);
      };
      ASSERT_EQ(start(body(0), {}, {50}), Status::Ok);
      for (uint32_t x = 0; x < 50; ++x) ASSERT_EQ(output_[x], input_[words * expected(x) + words / 2]) << body(0) << x;
      EXPECT_EQ(start(body(2 * words), {}, {32}), Status::MisalignedAddress) << body(0);
    }
  }
}

TEST_P(Forms, PackedRecordsNeedOnlyTheirOwnAlignment) {
  const auto body = [](unsigned skip, unsigned threads) {
    return format(
        R"(setp.ge.u32 %p0, %x, {}; @%p0 ret; shr.u32 %r1, %x, 2; and.b32 %r2, %x, 3; mad.wide.u32 %d0, %r1, 34, %out;
        mad.wide.u32 %d0, %r2, 8, %d0; add.u64 %d0, %d0, {}; ld.global.u16 %r0, [%d0]; ld.global.u16 %r1, [%d0+2];
        ld.global.u16 %r2, [%d0+4]; ld.global.u16 %r3, [%d0+6]; mad.lo.u32 %r0, %r1, 3, %r0; mad.lo.u32 %r0, %r2, 5, %r0;
        mad.lo.u32 %r0, %r3, 7, %r0;{})",
        threads, skip, kStore);
  };
  // The second warp is partial, and in one case lies across two pages.
  for (const unsigned skip : {2, 3750}) {
    ASSERT_EQ(start(body(skip, 51), {}, {64}), Status::Ok);
    for (uint32_t x = 0; x < 51; ++x) {
      uint16_t halves[4];
      std::memcpy(halves, pages_.data() + skip + x / 4 * 34 + x % 4 * 8, sizeof halves);
      ASSERT_EQ(output_[x], halves[0] + 3U * halves[1] + 5 * halves[2] + 7 * halves[3]) << skip << " " << x;
    }
  }
  EXPECT_EQ(start(body(1, 64), {}, {64}), Status::MisalignedAddress);
}

TEST_P(Forms, SumsSurviveBarriersAndReordering) {
  // Six sums of four steps a round. In the second round the warps come to a barrier in two halves.
  std::string body =
      ".reg .f32 %s<6>, %a, %b; .shared .align 4 .f32 tile[128]; mov.u32 %r1, tile; mad.lo.u32 %r2, %x, 4, %r1;";
  for (int i = 0; i < 6; ++i) body += format("cvt.rn.f32.u32 %s{}, %x;", i);
  body += R"(mov.u32 %r3, 0; L: add.u32 %r4, %x, %r3; cvt.rn.f32.u32 %a, %r4; st.shared.f32 [%r2], %a;
      and.b32 %r4, %x, %r3; setp.eq.u32 %p0, %r4, 1; @%p0 barrier.sync 0; @!%p0 barrier.sync 0; barrier.sync 0;)";
  for (int k = 0; k < 4; ++k) {
    body += format("ld.shared.f32 %a, [%r2+{}];", 4 * k);
    for (int i = 0; i < 6; ++i)
      body += format("ld.shared.f32 %b, [%r1+{0}]; fma.rn.f32 %s{1}, %a, %b, %s{1};", 4 * (i + k), i);
  }
  body += "barrier.sync 0; add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 3; @%p0 bra L; mad.wide.u32 %d0, %x, 4, %d3;";
  for (int i = 0; i < 6; ++i) body += format("st.global.f32 [%d0+{}], %s{};", 256 * i, i);
  ASSERT_EQ(start(body, {}, {64}), Status::Ok);
  for (uint32_t i = 0; i < 6; ++i) {
    for (uint32_t x = 0; x < 61; ++x) {
      uint32_t sum = x;
      for (uint32_t step = 0; step < 12; ++step) sum += (x + step % 4 + step / 4) * (i + step % 4 + step / 4);
      ASSERT_EQ(std::bit_cast<float>(output_[64 * i + x]), static_cast<float>(sum)) << i << " " << x;
    }
  }
}

TEST_P(Forms, ManyBarriersShareOneWayToTheNextWarp) {
  std::string body =
      ".shared .align 4 .b32 tile[64]; mov.u32 %r1, tile; mad.lo.u32 %r2, %x, 4, %r1; add.u32 %r3, %x, 1;"
      "and.b32 %r3, %r3, 63; mad.lo.u32 %r3, %r3, 4, %r1; mov.u32 %r0, %x;";
  for (int i = 0; i < 40; ++i) body += "st.shared.u32 [%r2], %r0; bar.sync 0; ld.shared.u32 %r0, [%r3]; bar.sync 0;";
  const codegen::cpu::Geometry geometry{{65}};  // So that its warps are not merged.
  const std::string text = vectorize(lowerForCpu(test::kernelFrom(body), geometry), geometry).job.text;
  EXPECT_LT(std::ranges::distance(std::views::split(text, std::string_view("switch "))), 5);
  ASSERT_EQ(start(body + kStore, {}, {64}), Status::Ok);
  for (uint32_t x = 0; x < 64; ++x) EXPECT_EQ(output_[x], (x + 40) % 64);
}

TEST_P(Forms, ATreeOfBarriersRunsAsOneWarp) {
  // Each block scans 128 words, and its last warp then reverses its own sums.
  const std::string start = R"(.shared .align 4 .b32 tile[128]; mov.u32 %r1, %tid.y; mov.u32 %r2, %ntid.x;
      mad.lo.u32 %x, %r1, %r2, %x; mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 128, %x; mad.wide.u32 %d1, %r1, 4, %out;
      ld.global.u32 %r0, [%d1]; mov.u32 %r2, tile; mad.lo.u32 %r2, %x, 4, %r2; mov.u32 %r3, 1;)";
  const auto scan = [](const std::string& limit) {
    return R"(L: st.shared.u32 [%r2], %r0; bar.sync 0; setp.ge.u32 %p0, %x, %r3; mad.lo.s32 %r4, %r3, -4, %r2;
        @%p0 ld.shared.u32 %r5, [%r4]; @%p0 add.u32 %r0, %r0, %r5; bar.sync 0; shl.b32 %r3, %r3, 1;
        setp.lt.u32 %p0, %r3, )" +
           limit + R"(; @%p0 bra L; setp.ge.u32 %p0, %x, 96;
        @%p0 shfl.sync.bfly.b32 %r0, %r0, 31, 31, -1; setp.eq.u32 %p0, %x, 5; @%p0 ret;
        mad.wide.u32 %d0, %r1, 4, %d3; st.global.u32 [%d0], %r0;)";
  };
  const auto merges = [](const std::string& body, Dim3 block) {
    const ir::Function function = codegen::cpu::lowerForCpu(test::kernelFrom(whole(body)), {block});
    return codegen::cpu::mergeWarps(function, block).has_value();
  };
  EXPECT_FALSE(merges(start + scan("%r1"), {128}));
  EXPECT_FALSE(merges(start + "setp.ge.u32 %p0, %x, 64; @%p0 ret;" + scan("128"), {128}));
  for (const Dim3 block : {Dim3{128}, Dim3{16, 8}}) {
    EXPECT_TRUE(merges(start + scan("128"), block));
    ASSERT_EQ(this->start(start + scan("128"), {3}, block), Status::Ok);
    for (uint32_t i = 0; i < 3 * 128; ++i) {
      const uint32_t last = i % 128 >= 96 ? i ^ 31 : i;
      ASSERT_EQ(output_[i], i % 128 == 5 ? 0 : std::accumulate(input_ + i / 128 * 128, input_ + last + 1, 0U)) << i;
    }
  }
}

TEST_P(Forms, ALoadOfSharedWordsSeesTheLatestStoreOfEach) {
  // The load takes words 27 to 58. %r7 is 1000, but not to the compiler.
  const std::pair<const char*, uint32_t (*)(uint32_t)> changes[] = {
      {"", [](uint32_t word) { return word; }},
      {"st.shared.u32 [%r2+40], %x;", [](uint32_t word) { return word < 42 ? word - 10 : word; }},
      {"setp.eq.u32 %p0, %r7, 5; @%p0 st.shared.u32 [%r2+40], %x;", [](uint32_t word) { return word; }},
      {"setp.gt.u32 %p0, %x, 20; @%p0 st.shared.u32 [%r2+40], %x;",
       [](uint32_t word) { return word > 30 && word < 42 ? word - 10 : word; }},
      {"red.shared.add.u32 [%r2+4], %r7;", [](uint32_t word) { return word < 33 ? word + 1000 : word; }},
      {"cvt.u64.u32 %d0, %r2; cvta.shared.u64 %d0, %d0; setp.eq.u32 %p0, %r7, 5; selp.b64 %d0, %out, %d0, %p0;"
       "st.u32 [%d0], 7;",
       [](uint32_t word) { return word < 32 ? 7 : word; }},
      {"L: st.shared.u32 [%r2], %r7; sub.u32 %r7, %r7, 1; setp.gt.u32 %p0, %r7, 997; @%p0 bra L;",
       [](uint32_t word) { return word < 32 ? 998 : word; }}};
  for (const auto& [change, expected] : changes) {
    const std::string body = format(R"(.shared .align 4 .b32 tile[64]; mov.u32 %r1, tile; mad.lo.u32 %r2, %x, 4, %r1;
        ld.global.u32 %r7, [%out]; st.shared.u32 [%r2], %x; add.u32 %r3, %x, 32; st.shared.u32 [%r2+128], %r3;
        bar.warp.sync -1; {} bar.warp.sync -1; ld.shared.u32 %r0, [%r2+108]; {})",
                                    change, kStore);
    ASSERT_EQ(start(body, {}, {32}), Status::Ok);
    for (uint32_t x = 0; x < 32; ++x) ASSERT_EQ(output_[x], expected(27 + x)) << change << " " << x;
  }
}

TEST_P(Forms, WarpsTakeTurnsWithinALoopThatWaitsForItsSum) {
  // Rows from 13 on leave at a guard, and every third row counts itself afterwards. %r7 is 10.
  const auto body = [](const char* limit) {
    return format(R"(.reg .f32 %s, %a, %b; ld.global.u32 %r7, [%out+4000]; div.u32 %r7, %r7, 200;
        mov.u32 %r1, %tid.y; mov.u32 %r2, %ctaid.x; mad.lo.u32 %r1, %r2, 8, %r1; setp.ge.u32 %p0, %r1, 13; @%p0 ret;
        mad.wide.u32 %d0, %r1, 64, %out; mad.wide.u32 %d1, %x, 4, %out; mov.f32 %s, 0.0; mov.u32 %r3, 0;
        L: ld.global.f32 %a, [%d0]; ld.global.f32 %b, [%d1]; fma.rn.f32 %s, %a, %b, %s; add.u64 %d0, %d0, 4;
        add.u64 %d1, %d1, 64; add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, {}; @%p0 bra L;
        rem.u32 %r2, %r1, 3; setp.eq.u32 %p0, %r2, 0; @%p0 red.global.add.u32 [%d3+2048], %r1;
        mad.lo.u32 %r1, %r1, 16, %x; mad.wide.u32 %d0, %r1, 4, %d3; st.global.f32 [%d0], %s;)",
                  limit);
  };
  std::iota(floats(), floats() + 256, 0.0F);
  EXPECT_EQ(countInterleaved(body("%r7"), {16, 8}), hostProcessor().levelNumber >= 4 ? 4U : 2U);
  EXPECT_EQ(countInterleaved(body("%r1"), {16, 8}), 1U);
  ASSERT_EQ(start(body("%r7"), {2}, {16, 8}), Status::Ok);
  for (uint32_t i = 0; i < 256; ++i) {
    uint32_t sum = 0;
    for (uint32_t k = 0; k < 10 && i / 16 < 13; ++k) sum += (i / 16 * 16 + k) * (16 * k + i % 16);
    ASSERT_EQ(std::bit_cast<float>(output_[i]), static_cast<float>(sum)) << i;
  }
  EXPECT_EQ(output_[512], 16U * (3 + 6 + 9 + 12));
}

TEST_P(Forms, InterleavedWarpsStillMeetAtBarriers) {
  // In each of five rounds, threads below 200 fetch a word through a pointer that advances, and all add up two words.
  const std::string body = R"(.reg .f32 %s, %a; .shared .align 4 .f32 tile[256]; mov.u32 %r1, tile;
      mad.lo.u32 %r2, %x, 4, %r1; sub.u32 %r3, 255, %x; mad.lo.u32 %r3, %r3, 4, %r1; mad.wide.u32 %d1, %x, 4, %out;
      ld.global.u32 %r7, [%out+16000]; div.u32 %r7, %r7, 1000; mov.f32 %s, 0.0;
      L: mov.f32 %a, 0.0; setp.lt.u32 %p0, %x, 200; @%p0 ld.global.f32 %a, [%d1]; st.shared.f32 [%r2], %a; bar.sync 0;
      ld.shared.f32 %a, [%r3]; add.f32 %s, %s, %a; ld.shared.f32 %a, [%r1+28]; add.f32 %s, %s, %a; bar.sync 0;
      add.u64 %d1, %d1, 800; sub.u32 %r7, %r7, 1; setp.ne.u32 %p0, %r7, 0; @%p0 bra L; mov.b32 %r0, %s;)" +
                           kStore;
  std::iota(floats(), floats() + 1000, 0.0F);
  EXPECT_GT(countInterleaved(body, {256}), 1U);
  EXPECT_EQ(countInterleaved("setp.ge.u32 %p0, %x, 192; @%p0 ret;" + body, {256}), 1U);
  ASSERT_EQ(start(body, {}, {256}), Status::Ok);
  for (uint32_t x = 0; x < 256; ++x) {
    uint32_t sum = 0;
    for (uint32_t first = 0; first < 1000; first += 200) sum += (255 - x < 200 ? first + 255 - x : 0) + first + 7;
    ASSERT_EQ(std::bit_cast<float>(output_[x]), static_cast<float>(sum)) << x;
  }
}

TEST_P(Forms, AHopefulVersionThatGivesUpLeavesNoTrace) {
  // Clamps bite in the first warp and the third, and the fourth is partial. The sum is added to the output, twice.
  std::string body = "setp.ge.u32 %p0, %x, 100; @%p0 ret; mad.wide.u32 %d1, %x, 4, %d3; ld.global.u32 %r0, [%d1];";
  for (int tap = -2; tap <= 2; ++tap) {
    body += format(R"(add.s32 %r1, %x, {}; max.s32 %r1, %r1, 0; min.s32 %r1, %r1, 96; mad.wide.s32 %d0, %r1, 4, %out;
        ld.global.u32 %r1, [%d0]; mad.lo.u32 %r0, %r1, {}, %r0;)",
                   tap, tap + 3);
  }
  ASSERT_EQ(start(body + "st.global.u32 [%d1], %r0; red.global.add.u32 [%d1], %r0;", {}, {128}), Status::Ok);
  for (int x = 0; x < 128; ++x) {
    uint32_t sum = 0;
    for (int tap = -2; tap <= 2 && x < 100; ++tap) sum += (tap + 3) * input_[std::clamp(x + tap, 0, 96)];
    ASSERT_EQ(output_[x], 2 * sum) << x;
  }
}

/// Random arithmetic on four bytes in each thread, whose values lie on both sides of what 16 bits hold.
class ByteProgram {
 public:
  static constexpr uint32_t kThreads = 256, kSteps = 24;

  ByteProgram(uint32_t seed, const uint8_t* bytes) : random_(seed) {
    text = format(".reg .b32 %v<{}>; mad.wide.u32 %d0, %x, 4, %out; mad.wide.u32 %d1, %x, 2, %d3;", kSteps);
    for (uint32_t i = 0; i < 4; ++i) {
      const bool isSigned = random_() % 4 == 0;
      text += format("ld.global.{}8 %v{}, [%d0+{}];", isSigned ? 's' : 'u', i, i);
      for (uint32_t x = 0; x < kThreads; ++x)
        values[i][x] = isSigned ? static_cast<int8_t>(bytes[4 * x + i]) : bytes[4 * x + i];
    }
    for (uint32_t i = 4; i < kSteps; ++i) addStep(i);
    for (uint32_t i = 0; i < kSteps; ++i) text += format("st.global.u16 [%d1+{}], %v{};", 2 * kThreads * i, i);
    text += format("mad.wide.u32 %d1, %x, 4, %d3; st.global.u32 [%d1+{}], %v{};", 2 * kThreads * kSteps, kSteps - 1);
  }

  std::string text;
  uint32_t values[kSteps][kThreads] = {};

 private:
  void addStep(uint32_t to) {
    using enum ir::Op;
    static constexpr std::pair<const char*, ir::Op> kOperations[] = {
        {"shl.b32", Shl},  {"shr.s32", ShrS}, {"shr.u32", ShrU},  {"add.s32", Add},
        {"sub.s32", Sub},  {"and.b32", And},  {"min.s32", MinS},  {"max.s32", MaxS},
        {"min.u32", MinU}, {"max.u32", MaxU}, {"mul.lo.s32", Mul}};
    constexpr int32_t kNumbers[] = {0, 1, -1, 3, 127, 128, -128, 255, 257, 32767, 32768, -32768, 65280, 65535};
    const uint32_t left = random_() % to, right = random_() % to, kind = random_() % (std::size(kOperations) + 1);
    if (kind == std::size(kOperations)) {
      text += format("abs.s32 %v{}, %v{};", to, left);
      for (uint32_t x = 0; x < kThreads; ++x) values[to][x] = std::min(values[left][x], -values[left][x]);
      return;
    }
    const auto [name, op] = kOperations[kind];
    const bool shifts = kind < 3, hasNumber = shifts || random_() % 2 == 0;
    const uint32_t number =
        shifts ? random_() % (random_() % 4 == 0 ? 32 : 9) : kNumbers[random_() % std::size(kNumbers)];
    text += format("{} %v{}, %v{}, {};", name, to, left, hasNumber ? format("{}", number) : format("%v{}", right));
    for (uint32_t x = 0; x < kThreads; ++x)
      values[to][x] = ir::evaluate({{}, op}, values[left][x], hasNumber ? number : values[right][x]);
  }

  std::mt19937 random_;
};

bool computesInHalfWords(const Plan& plan) {
  return anyInst(plan.function, [&](const ir::Inst& inst) {
    return inst.op <= ir::Op::ShrU && plan.function.typeOf(inst.results[0]) == ir::Type::B16;
  });
}

TEST_P(Forms, ArithmeticOnBytesKeepsItsValuesInHalfWords) {
  constexpr uint32_t kThreads = ByteProgram::kThreads, kSteps = ByteProgram::kSteps;
  auto* bytes = reinterpret_cast<uint8_t*>(input_);
  for (uint32_t i = 0; i < 4 * kThreads; ++i) bytes[i] = std::array{0, 127, 128, 255}[i / 4 >> i % 4 * 2 & 3];
  const uint32_t seeds = GetParam() == std::string("compile") ? 4 : 300;
  uint32_t narrowed = 0;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    const ByteProgram program(seed, bytes);
    narrowed += ask(program.text, {kThreads}, computesInHalfWords) ? 1 : 0;
    ASSERT_EQ(start(program.text, {}, {kThreads}), Status::Ok);
    for (uint32_t i = 0; i < kSteps * kThreads; ++i)
      ASSERT_EQ(output_[i / 2] >> i % 2 * 16 & 0xffff, program.values[i / kThreads][i % kThreads] & 0xffff) << seed;
    ASSERT_TRUE(
        std::equal(program.values[kSteps - 1], std::end(program.values[kSteps - 1]), output_ + kSteps * kThreads / 2));
  }
  EXPECT_GT(narrowed, seeds / 2);
}

TEST_P(Forms, BytesThatArePackedForADotProductAreMultipliedSingly) {
  for (const bool isSigned : {false, true}) {
    const std::string body = format(R"(mad.wide.u32 %d0, %x, 3, %out; ld.global.u8 %r1, [%d0];
        ld.global.u8 %r2, [%d0+1]; ld.global.u8 %r3, [%d0+2]; prmt.b32 %r1, %r2, %r1, 0x7604; shl.b32 %r3, %r3, 24;
        or.b32 %r1, %r1, %r3; dp4a.{0}32.{0}32 %r0, %r1, 0x1d55964d, %x; {1})",
                                    isSigned ? 's' : 'u', kStore);
    EXPECT_FALSE(ask(body, {256}, [](const Plan& plan) {
      return anyInst(plan.function, [](const ir::Inst& inst) { return inst.op == ir::Op::Dot4; });
    }));
    ASSERT_EQ(start(body, {}, {256}), Status::Ok);
    const auto number = [&](auto byte) { return isSigned ? static_cast<int8_t>(byte) : static_cast<int>(byte); };
    for (uint32_t x = 0; x < 256; ++x) {
      const std::byte* rgb = pages_.data() + size_t{3} * x;
      ASSERT_EQ(output_[x], x + number(rgb[0]) * 0x4d + number(rgb[1]) * number(0x96) + number(rgb[2]) * 0x1d) << x;
    }
  }
}

TEST_P(Forms, ApproximationsAreCloseAndTheSameInBothTiers) {
  // Of every size, then exponents that give every size. The last result of each block is computed as a scalar.
  constexpr uint32_t kCount = 8192;
  for (uint32_t i = 0; i < kCount / 2; ++i) {
    input_[i] = (i << 20) + (i % 8 == 0 ? 0 : i * 2654435761U >> 12);
    floats()[kCount / 2 + i] = static_cast<float>(i) / 13 - 160;
  }
  const std::pair<const char*, double (*)(double)> functions[] = {{"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
                                                                  {"ex2", [](double x) { return std::exp2(x); }}};
  for (const auto& [name, exact] : functions) {
    const std::string body = format(R"(mov.u32 %r1, %ctaid.x; mad.wide.u32 %d1, %r1, 128, %out;
        mad.wide.u32 %d0, %x, 4, %d1; ld.global.f32 %r2, [%d0]; {0}.approx.f32 %r2, %r2;
        ld.global.f32 %r3, [%d1+124]; {0}.approx.f32 %r3, %r3; setp.eq.u32 %p0, %x, 31; selp.b32 %r2, %r3, %r2, %p0;
        st.global.f32 [%d0+{1}], %r2;)",
                                    name, 4 * kHalf);
    ASSERT_EQ(start(body, {kCount / 32}, {32}), Status::Ok);
    const std::vector<uint32_t> results(output_, output_ + kCount);
    setenv("REWARP_TIER", "interpret", 1);
    const std::unique_ptr<Device> own = std::exchange(device_, openCpu());
    ASSERT_EQ(start(body, {kCount / 32}, {32}), Status::Ok);
    SetUp();
    for (uint32_t i = 0; i < kCount; ++i) {
      const auto wanted = static_cast<float>(exact(floats()[i]));
      ASSERT_EQ(std::isnan(std::bit_cast<float>(results[i])), std::isnan(wanted)) << name << " " << floats()[i];
      if (std::isnan(wanted)) continue;
      ASSERT_EQ(results[i], output_[i]) << name << " " << floats()[i];
      ASSERT_NEAR(results[i], std::bit_cast<uint32_t>(wanted), 1) << name << " " << floats()[i];
    }
  }
}

TEST_P(Forms, LongStraightCodeIsCutIntoChapters) {
  constexpr uint32_t kSteps = 6500;
  std::string body =
      "mad.wide.u32 %d1, %x, 4, %out; ld.global.u32 %r1, [%d1]; mov.u32 %r0, %ctaid.x;"
      "setp.eq.u32 %p0, %x, 7; @%p0 ret;";
  // Most steps are the same for all lanes, which keeps the test quick.
  for (uint32_t step = 0; step < kSteps; ++step) {
    body += format("add.u32 %r0, %r0, {}; xor.b32 %r0, %r0, 0x155;", step);
    if (step % 1000 == 0) body += "ld.global.u32 %r2, [%d1+4]; mad.lo.u32 %r1, %r2, %r0, %r1;";
  }
  body += "add.u32 %r0, %r0, %r1;" + kStore;
  EXPECT_TRUE(ask(body, {40}, [](const Plan& plan) {
    return anyInst(plan.function, [&](const ir::Inst& inst) { return plan.chapterAt(inst) != 0; });
  }));
  ASSERT_EQ(start(body, {}, {40}), Status::Ok);
  for (uint32_t x = 0; x < 40; ++x) {
    uint32_t common = 0, own = input_[x];
    for (uint32_t step = 0; step < kSteps; ++step) {
      common = (common + step) ^ 0x155;
      if (step % 1000 == 0) own += input_[x + 1] * common;
    }
    EXPECT_EQ(output_[x], x == 7 ? 0 : common + own) << x;
  }
}

TEST_P(Forms, BoundedMultiplyAddsRoundAsAsked) {
  for (uint32_t x = 0; x < 1024; ++x)
    input_[x] = x < 512 ? std::bit_cast<uint32_t>(static_cast<float>(x) / 504) : (x - 512) * 0x1fc001 + 1;
  for (const auto& [name, rounding] :
       {std::pair{"rm", ir::Rounding::Down}, {"rp", ir::Rounding::Up}, {"rz", ir::Rounding::Zero}}) {
    for (const uint32_t factor : {0x437c0000U, 0xbfc00000U}) {
      const std::string body =
          format(R"(mad.wide.u32 %d0, %x, 4, %out; ld.global.f32 %r0, [%d0]; cvt.sat.f32.f32 %r0, %r0;
          fma.{}.f32 %r0, %r0, 0f{:08x}, 0f4b400001;{})",
                 name, factor, kStore);
      ASSERT_EQ(start(body, {}, {1024}), Status::Ok);
      const ir::Operation fma{{.rounding = rounding}, ir::Op::Fma, ir::Type::B32, ir::Type::B32};
      for (uint32_t x = 0; x < 1024; ++x)
        ASSERT_EQ(output_[x], evaluate(fma, std::min(input_[x], 0x3f800000U), factor, 0x4b400001)) << name << x;
    }
  }
}

}  // namespace
}  // namespace rewarp::device
