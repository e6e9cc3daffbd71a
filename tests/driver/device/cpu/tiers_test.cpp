// Moving from the interpreter to compiled code, and what decides when.

#include <atomic>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/memo.h"
#include "compiler/ir/print.h"
#include "driver/device/cpu/fixture.h"
#include "driver/device/cpu/variant.h"
#include "support/file.h"
#include "support/format.h"
#include "support/poll.h"

namespace rewarp::device {
namespace {

/// Starts with an empty cache.
class Tiers : public Cpu {
 protected:
  Tiers() { setenv("REWARP_CACHE_DIR", cache_.path().c_str(), 1); }
  ~Tiers() override { setenv("REWARP_CACHE_DIR", before_.c_str(), 1); }

  static cpu::Variant variantOf(const std::string& body, cpu::Tier tier = cpu::Tier::Auto) {
    return {std::make_shared<ir::Kernel>(test::kernelFrom(body)), codegen::cpu::Geometry::of({1}, {256}), tier};
  }

  const std::string before_ = codegen::cacheFolder();
  const TemporaryFolder cache_;
};

INSTANTIATE_TEST_SUITE_P(ByDefault, Tiers, testing::Values("auto"));

const std::string kStore = "mad.wide.u32 %d0, %x, 4, %out; st.global.u32 [%d0], %r0;";

TEST_P(Tiers, ALongLaunchMovesToCompiledCodeAtABarrier) {
  // It counts until told to stop, and leaves the count and the sum of the counts.
  launch(*queue_, R"(mov.u32 %r1, 0; mov.u32 %r2, %x; L: add.u32 %r1, %r1, 1; add.u32 %r2, %r2, %r1; bar.sync 0;
      ld.volatile.global.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; bar.red.and.pred %p0, 0, %p0; @%p0 bra L;
      setp.eq.u32 %p0, %x, 40; @%p0 st.global.v2.u32 [%out+8], {%r1, %r2};)",
         words_, {}, {64});
  pollUntil([] { return codegen::cacheUsage().entries != 0; });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::atomic_ref<uint32_t>{words_[0]}.store(1);
  queue_->synchronize();
  EXPECT_EQ(words_[3], static_cast<uint32_t>(40 + uint64_t{words_[2]} * (words_[2] + 1) / 2));
}

TEST_P(Tiers, ALongBlockGetsCodeWhoseWarpsAreNotInterleaved) {
  const std::string body = R"(.reg .f32 %s; cvt.rn.f32.u32 %s, %x; ld.global.u32 %r1, [%out+252];
      L: add.f32 %s, %s, 1.0; bar.sync 0; add.u32 %r1, %r1, 1; setp.ne.u32 %p0, %r1, 4000000; @%p0 bra L;
      cvt.rni.u32.f32 %r0, %s;)" +
                           kStore;
  ASSERT_EQ(run(body, words_, {}, {64}), Status::Ok);
  for (uint32_t x = 0; x < 64; ++x) EXPECT_EQ(words_[x], 4000000 + x);
  cpu::Variant variant = variantOf(body);
  variant.body().requireCode();
  EXPECT_FALSE(variant.body().code()->frame.takesWarpsOver());
  pollUntil([&] { return variant.body().codeWithinBlock() != nullptr; });
  EXPECT_TRUE(variant.body().codeWithinBlock()->frame.takesWarpsOver());
}

// The compiler makes a product of this loop. The interpreter would need days.
TEST_P(Tiers, ALongLoopMovesToCompiledCodeWhileOtherLanesWait) {
  ASSERT_EQ(run(R"(mov.u32 %r0, %x; setp.ne.u32 %p1, %x, 0; @%p1 bra END; mov.u64 %d1, 0; ld.global.u32 %r1, [%out+252];
      add.u32 %r1, %r1, 3; mov.u32 %r2, 0; L: add.u32 %r2, %r2, %r1; add.u64 %d1, %d1, 1;
      setp.ne.u64 %p0, %d1, 0x100000000005; @%p0 bra L; mov.u32 %r0, %r2; END: bar.sync 0;)" +
                    kStore,
                words_, {}, {32}),
            Status::Ok);
  for (uint32_t x = 0; x < 32; ++x) EXPECT_EQ(words_[x], x == 0 ? 15 : x);
}

TEST_P(Tiers, AShortLoopStartsNoCompiler) {
  cpu::Variant variant =
      variantOf("mov.u32 %r0, 0; L: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %x; @%p0 bra L;" + kStore);
  variant.expectLaunch(64);
  EXPECT_FALSE(variant.body().hasStartedCompiling());
  variant.expectLaunch(1 << 20);
  EXPECT_TRUE(variant.body().hasStartedCompiling());
  variant.body().requireCode();
}

TEST_P(Tiers, ALargeKernelIsNotCompiledOnAGuess) {
  std::string body;
  for (int arm = 0; arm < 4000; ++arm)
    body += "ld.volatile.global.u32 %r0, [%out]; st.volatile.global.u32 [%out+4], %r0;";
  cpu::Variant variant = variantOf(body);
  variant.expectLaunch(1 << 20);
  EXPECT_FALSE(variant.body().hasStartedCompiling());
}

TEST_P(Tiers, KernelsThatShareACompilerEachFindTheirOwnCodeAgain) {
  constexpr uint32_t kKernels = 12;
  const auto bodyOf = [](uint32_t number) { return format("add.u32 %r0, %x, {};", number) + kStore; };
  std::vector<std::unique_ptr<cpu::Variant>> variants;
  for (uint32_t number = 0; number < kKernels; ++number)
    variants.emplace_back(new cpu::Variant(variantOf(bodyOf(number))));
  for (const auto& variant : variants) variant->body().startCompiling();
  for (const auto& variant : variants) variant->body().requireCode();
  std::vector<uint32_t> words(256);
  for (uint32_t number = 0; number < kKernels; ++number) {
    EXPECT_NE(variantOf(bodyOf(number)).body().code(), nullptr);
    ASSERT_EQ(run(bodyOf(number), words.data(), {}, {256}), Status::Ok);
    EXPECT_EQ(words[200], 200 + number);
  }
  EXPECT_EQ(variantOf(bodyOf(kKernels)).body().code(), nullptr);
}

TEST(Memos, KeepAllOfAKernel) {
  const ir::Kernel kernel = test::kernelFrom(
      "call (%r0), f, (%x); add.rz.ftz.f32 %r0, %r0, %r0; st.release.gpu.u32 [v], %r0; trap;",
      ".global .u32 v; .func (.reg .b32 r) f(.reg .b32 a) { mul.lo.u32 r, a, 77; ret; }", ir::Calls::Keep);
  const ir::Kernel again = codegen::unpackKernel(codegen::packKernel(kernel));
  EXPECT_EQ(print(again.body), print(kernel.body));
  EXPECT_EQ(print(again.callees.at(0)), print(kernel.callees.at(0)));
  EXPECT_EQ(again.variables, kernel.variables);
  EXPECT_EQ(again.traps.at(0).message, kernel.traps.at(0).message);
  EXPECT_EQ(again.positions, kernel.positions);
  EXPECT_EQ(codegen::fingerprintOf(again), codegen::fingerprintOf(kernel));
}

}  // namespace
}  // namespace rewarp::device
