// Each thread computes with a few singles, in branches and loops, from numbers of which some are subnormal or nearly
// so. A device that flushed them would get other results, take other branches, read wild addresses and never end some
// loops.

#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>

#include "generator.h"
#include "support/format.h"

namespace rewarp::test {
namespace {

// The first of a thread's inputs is always a positive subnormal.
constexpr unsigned kRegisters = 6, kInputs = 16, kOutputs = 2 * kRegisters, kThreads = 96;

struct Thread {
  float f[kRegisters] = {};
  float input[kInputs] = {}, output[kOutputs] = {};
  unsigned cursor = 0;
  const float* tile = nullptr;  ///< In shared memory: the second input of each thread of the block.
};

struct Code {
  std::string text;
  std::function<void(Thread&)> run;
};

float fmaRoundedDown(float a, float b, float c) {
  const volatile float factor = a;
  std::fesetround(FE_DOWNWARD);
  const volatile float result = std::fma(factor, b, c);
  std::fesetround(FE_TONEAREST);
  return result;
}

class SubnormalGenerator {
 public:
  explicit SubnormalGenerator(uint64_t seed) : random_(seed) {}

  RandomProgram generate() {
    std::vector<Code> parts;
    for (unsigned r = 0; r < kRegisters; ++r) parts.push_back(load(r));
    parts.push_back(block(5, 0));
    if (pick(3) == 0) parts.push_back(productWithTile());
    parts.push_back(block(5, 0));
    for (unsigned r = 0; r < kRegisters; ++r) parts.push_back(store(r, r));
    const Code whole = sequence(parts);
    RandomProgram program{
        .ptx = prologue() + whole.text + "ret;\n}\n", .blocks = 3, .block = {kThreads, 1, 1}, .scalar = 1};
    for (unsigned block = 0; block < program.blocks; ++block) {
      Thread threads[kThreads];
      float tile[kThreads];
      for (unsigned index = 0; index < kThreads; ++index) {
        for (float& number : threads[index].input) number = inputOf(block);
        threads[index].input[0] = std::bit_cast<float>(1 + pick(1 << 22));
        threads[index].tile = tile;
        tile[index] = threads[index].input[1];
      }
      for (Thread& thread : threads) {
        whole.run(thread);
        append(program.input, thread.input);
        append(program.expected, thread.output);
      }
    }
    return program;
  }

 private:
  uint32_t pick(size_t count) { return random_() % count; }

  template <size_t count>
  static void append(std::vector<uint8_t>& bytes, const float (&numbers)[count]) {
    bytes.resize(bytes.size() + sizeof numbers);
    std::memcpy(&bytes[bytes.size() - sizeof numbers], numbers, sizeof numbers);
  }

  /// The first block has only ordinary numbers, and the second few others.
  float inputOf(unsigned block) {
    const bool isTiny = pick(16) < 2 * block * block;
    const int exponent = isTiny ? -static_cast<int>(20 + pick(130)) : static_cast<int>(pick(5)) - 2;
    return pick(12) == 0 ? 0 : std::ldexp(static_cast<float>(static_cast<int32_t>(random_())), exponent - 31);
  }

  static Code sequence(const std::vector<Code>& parts) {
    std::string text;
    for (const Code& part : parts) text += part.text + "\n";
    return {text, [parts](Thread& t) {
              for (const Code& part : parts) part.run(t);
            }};
  }

  Code block(unsigned statements, unsigned depth) {
    std::vector<Code> parts;
    for (unsigned i = 0; i < statements; ++i) parts.push_back(statement(depth));
    return sequence(parts);
  }

  Code statement(unsigned depth) {
    const unsigned r = pick(kRegisters), kind = pick(depth < 2 ? 24 : 17);
    if (kind < 13) return arithmetic(r);
    if (kind < 16) return load(r);
    if (kind == 16) return pick(2) == 0 ? store(r, kRegisters + r) : loadWhereFloatsSay(r);
    if (kind < 20) return choice(depth);
    return kind < 22 ? countedLoop(depth) : growingLoop(depth);
  }

  Code arithmetic(unsigned r) {
    const unsigned a = pick(kRegisters), b = pick(kRegisters), c = pick(2) == 0 ? r : pick(kRegisters);
    const auto code = [&](const char* opcode, int operands, float (*function)(float, float, float)) {
      const std::string list[] = {format("%f{}", a), format("%f{}, %f{}", a, b), format("%f{}, %f{}, %f{}", a, b, c)};
      return Code{format("{}.f32 %f{}, {};", opcode, r, list[operands - 1]),
                  [=](Thread& t) { t.f[r] = function(t.f[a], t.f[b], t.f[c]); }};
    };
    switch (pick(16)) {
      case 0:
      case 1: return code("add.rn", 2, [](float x, float y, float) { return x + y; });
      case 2:
      case 3: return code("mul.rn", 2, [](float x, float y, float) { return x * y; });
      case 4: return code("div.rn", 2, [](float x, float y, float) { return x / y; });
      case 5: return code("sqrt.rn", 1, [](float x, float, float) { return std::sqrt(x); });
      case 6: return code("neg", 1, [](float x, float, float) { return -x; });
      case 7: return code("fma.rm", 3, fmaRoundedDown);
      default: return code("fma.rn", 3, [](float x, float y, float z) { return std::fma(x, y, z); });
    }
  }

  static Code load(unsigned r) {
    return {format("add.u32 %cursor, %cursor, %one; rem.u32 %t, %cursor, {}; mad.wide.u32 %a, %t, 4, %in;"
                   " ld.global.f32 %f{}, [%a+4];",
                   kInputs - 1, r),
            [=](Thread& t) { t.f[r] = t.input[1 + ++t.cursor % (kInputs - 1)]; }};
  }

  /// The address, or the branch before the load, is right only if the subnormal is not taken for zero.
  Code loadWhereFloatsSay(unsigned r) {
    const std::string test = "ld.global.f32 %x, [%in]; fma.rn.f32 %x, %x, 0f40400000, %x; setp.gt.f32 %q, %x, 0.0;";
    const std::string access = pick(2) == 0
                                   ? format("selp.b64 %a, %in, %wild, %q; ld.global.f32 %f{}, [%a+4];", r)
                                   : format("@!%q ld.global.f32 %f{0}, [%wild]; @%q ld.global.f32 %f{0}, [%in+4];", r);
    return {test + access, [=](Thread& t) { t.f[r] = t.input[1]; }};
  }

  /// The numbers that other threads have stored are not those that this one has seen.
  Code productWithTile() {
    constexpr unsigned kTerms = 8;
    const unsigned first = pick(kThreads - kTerms), place = kRegisters + pick(kRegisters);
    std::string text =
        "ld.global.f32 %x, [%in+4]; mov.u32 %t, %tid.x; mov.u32 %u, tile; mad.lo.u32 %t, %t, 4, %u;"
        " st.shared.f32 [%t], %x; bar.sync 0;\n";
    for (unsigned i = 0; i < kTerms; ++i)
      text += format("ld.shared.f32 %x, [tile+{}]; fma.rn.f32 %g0, %x, 0f3f000000, %x;", 4 * (first + i)) +
              format(" st.global.f32 [%out+{}], %g0;\n", 4 * (kRegisters + (place + i) % kRegisters));
    return {text, [=](Thread& t) {
              for (unsigned i = 0; i < kTerms; ++i)
                t.output[kRegisters + (place + i) % kRegisters] = std::fma(t.tile[first + i], 0.5F, t.tile[first + i]);
            }};
  }

  /// Which NaN an operation gives is not specified.
  static Code store(unsigned r, unsigned place) {
    return {format("setp.nan.f32 %q, %f{0}, %f{0}; selp.f32 %x, 1.0, %f{0}, %q; st.global.f32 [%out+{1}], %x;", r,
                   4 * place),
            [=](Thread& t) { t.output[place] = std::isnan(t.f[r]) ? 1 : t.f[r]; }};
  }

  Code choice(unsigned depth) {
    const unsigned a = pick(kRegisters), label = labels_++;
    const bool byNumber = pick(3) != 0;
    const Code ifTrue = block(1 + pick(3), depth + 1), ifFalse = block(pick(3), depth + 1);
    const std::string test =
        byNumber ? format("setp.gt.f32 %q, %f{}, 0.0;", a) : "and.b32 %t, %cursor, 1; setp.eq.u32 %q, %t, 0;";
    return {format("{1} @!%q bra L{0};\n{2}bra M{0}; L{0}:\n{3}M{0}:", label, test, ifTrue.text, ifFalse.text),
            [=](Thread& t) { ((byNumber ? t.f[a] > 0 : t.cursor % 2 == 0) ? ifTrue : ifFalse).run(t); }};
  }

  Code countedLoop(unsigned depth) {
    const unsigned turns = 1 + pick(4), label = labels_++;
    const Code body = block(1 + pick(4), depth + 1);
    return {format("mul.lo.u32 %n{1}, %one, {2}; L{0}:\n{3}sub.u32 %n{1}, %n{1}, 1; setp.ne.u32 %q, %n{1}, 0;"
                   " @%q bra L{0};",
                   label, depth, turns, body.text),
            [=](Thread& t) {
              for (unsigned turn = 0; turn < turns; ++turn) body.run(t);
            }};
  }

  /// It goes on until the subnormal, times 256 in each turn, has become normal.
  Code growingLoop(unsigned depth) {
    const unsigned label = labels_++;
    const Code body = block(1 + pick(3), depth + 1);
    return {format("ld.global.f32 %g{1}, [%in]; L{0}:\n{2}fma.rn.f32 %g{1}, %g{1}, 0f437f0000, %g{1};"
                   " setp.lt.f32 %q, %g{1}, 0f00800000; @%q bra L{0};",
                   label, depth, body.text),
            [=](Thread& t) {
              for (float growing = t.input[0]; growing < 0x1p-126F; growing *= 256) body.run(t);
            }};
  }

  static std::string prologue() {
    return format(R"(.version 7.8
.target sm_80
.address_size 64
.visible .entry run(.param .u64 input, .param .u64 output, .param .u32 scalar) {{
.reg .f32 %f<{}>, %g<2>, %x; .reg .b32 %n<2>, %t, %u, %v, %cursor, %one; .reg .b64 %a, %in, %out, %wild; .reg .pred %q;
.shared .align 4 .f32 tile[{}];
mov.u32 %t, %tid.x; mov.u32 %u, %ctaid.x; mov.u32 %v, %ntid.x; mad.lo.u32 %t, %u, %v, %t; mov.u32 %cursor, 0;
ld.param.u64 %in, [input]; mad.wide.u32 %in, %t, {}, %in; ld.param.u64 %out, [output]; mad.wide.u32 %out, %t, {}, %out;
ld.param.u32 %one, [scalar]; add.u64 %wild, %in, 0x4000000000;
)",
                  kRegisters, kThreads, 4 * kInputs, 4 * kOutputs);
  }

  std::mt19937_64 random_;
  unsigned labels_ = 0;
};

}  // namespace

RandomProgram generateSubnormalProgram(uint64_t seed) { return SubnormalGenerator(seed).generate(); }

}  // namespace rewarp::test
