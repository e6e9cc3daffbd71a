// Each thread owns a few words of global, shared and local memory, and reaches them through generic pointers. Between
// accesses, the pointers go through selects and branches, and in most programs through integers and memory too.

#include <cstring>
#include <functional>
#include <random>

#include "generator.h"
#include "support/format.h"

namespace rewarp::test {
namespace {

// A thread's part of each space holds kWords words, and then 8 bytes in which a pointer can be kept.
constexpr unsigned kPointers = 4, kSpaces = 3, kWords = 8, kPartBytes = 48, kOutputBytes = 128;
constexpr const char* kSpaceNames[kSpaces] = {"global", "shared", "local"};

/// In the kernel, %p0 holds the address, and %i0 the word.
struct Pointer {
  unsigned space = 0, word = 0;
};

struct Thread {
  uint32_t index = 0, sum = 0;
  Pointer pointers[kPointers];
  uint32_t memory[kSpaces][kWords] = {};

  uint32_t& at(unsigned pointer) { return memory[pointers[pointer].space][pointers[pointer].word]; }
};

/// Leaves a number in %t.
struct Number {
  std::string text;
  std::function<uint32_t(const Thread&)> value;
};

class PointerGenerator {
 public:
  explicit PointerGenerator(uint64_t seed) : random_(seed) {}

  RandomProgram generate() {
    const unsigned threads = pick(2) == 0 ? 64 : 40;
    program_.block = {threads, 1, 1};
    program_.scalar = 1;
    program_.input.resize(1);
    for (uint32_t index = 0; index < program_.blocks * threads; ++index)
      threads_.push_back({.index = index, .sum = index});
    for (unsigned pointer = 0; pointer < kPointers; ++pointer) pointAtSpace(pointer);
    const unsigned disguises = pick(4);
    for (unsigned step = 0; step < 24; ++step) {
      const unsigned pointer = pick(kPointers), kind = pick(8 + disguises);
      if (kind == 0) pointAtSpace(pointer);
      if (kind == 1 || kind == 2) move(pointer);
      if (kind == 3) choose(pointer);
      if (kind >= 8) disguise(pointer);
      if (kind >= 4) access(pointer);
    }
    publish();
    program_.ptx = prologue() + body_ + "ret;\n}\n";
    return std::move(program_);
  }

 private:
  unsigned pick(size_t count) { return random_() % count; }

  void emit(const std::string& text, const std::function<void(Thread&)>& effect) {
    body_ += text + "\n";
    for (Thread& thread : threads_) effect(thread);
  }

  Number number() {
    const unsigned shift = pick(7);
    switch (pick(3)) {
      case 0: return {format("shr.u32 %t, %index, {};", shift), [=](const Thread& t) { return t.index >> shift; }};
      case 1: return {format("shr.u32 %t, %sum, {};", shift), [=](const Thread& t) { return t.sum >> shift; }};
      default: return {format("mul.lo.u32 %t, %one, {};", shift), [=](const Thread&) { return shift; }};
    }
  }

  void pointAtSpace(unsigned p) {
    const unsigned space = pick(kSpaces);
    emit(format("cvta.{1}.u64 %p{0}, %{1}; mov.u32 %i{0}, 0;", p, kSpaceNames[space]),
         [=](Thread& t) { t.pointers[p] = {.space = space}; });
  }

  /// To another word, by a distance that may be negative.
  void move(unsigned p) {
    constexpr const char* kScalings[] = {"mul.wide.s32 %a, %u, 4;", "cvt.s64.s32 %a, %u; shl.b64 %a, %a, 2;",
                                         "cvt.s64.s32 %a, %u; mul.wide.u32 %b, %one, 4; mul.lo.u64 %a, %a, %b;"};
    const Number word = number();
    const bool subtracts = pick(2) == 0;
    const std::string distance = subtracts ? format("sub.u32 %u, %i{}, %t;", p) : format("sub.u32 %u, %t, %i{};", p);
    emit(format("{1} and.b32 %t, %t, 7; {2} {3} {4}.u64 %p{0}, %p{0}, %a; mov.u32 %i{0}, %t;", p, word.text, distance,
                kScalings[pick(std::size(kScalings))], subtracts ? "sub" : "add"),
         [=](Thread& t) { t.pointers[p].word = word.value(t) % kWords; });
  }

  /// Takes another pointer's value in some threads.
  void choose(unsigned p) {
    const unsigned other = pick(kPointers);
    const Number test = number();
    const std::string choice =
        pick(2) == 0 ? format("selp.b64 %p{0}, %p{1}, %p{0}, %q; selp.b32 %i{0}, %i{1}, %i{0}, %q;", p, other)
                     : format("@!%q bra L{2}; mov.b64 %p{0}, %p{1}; mov.b32 %i{0}, %i{1}; L{2}:", p, other, labels_++);
    emit(format("{} and.b32 %t, %t, 1; setp.ne.u32 %q, %t, 0; {}", test.text, choice), [=](Thread& t) {
      if (test.value(t) % 2 != 0) t.pointers[p] = t.pointers[other];
    });
  }

  /// Takes %a apart and puts it together again.
  std::string roundTrip() {
    const char* space = kSpaceNames[pick(kSpaces)];
    const unsigned label = labels_++;
    switch (pick(8)) {
      case 0: return format("st.{0}.u64 [%{0}+32], %a; ld.{0}.u64 %a, [%{0}+32];", space);
      case 1:
        return format(
            "st.{0}.u64 [%{0}+32], %a; ld.{0}.u32 %t, [%{0}+32]; ld.{0}.u32 %u, [%{0}+36]; mov.b64 %a, {{%t, %u}};",
            space);
      case 2:
        return format(
            "st.{0}.u64 [%{0}+32], %a; mov.u64 %a, 0; mul.wide.u32 %b, %one, 8; L{1}: add.u64 %c, %{0}, %b;"
            " ld.{0}.u8 %c, [%c+31]; shl.b64 %a, %a, 8; or.b64 %a, %a, %c; sub.u64 %b, %b, 1;"
            " setp.ne.u64 %q, %b, 0; @%q bra L{1};",
            space, label);
      case 3:
        return "mov.b64 {%t, %u}, %a; mul.lo.u32 %u, %u, %one; mul.wide.u32 %a, %u, 65536; cvt.u64.u32 %b, %t;"
               " mad.lo.u64 %a, %a, 65536, %b;";
      case 4: return "mul.wide.u32 %b, %one, 0x5a5a; xor.b64 %a, %a, %b; xor.b64 %a, %a, 0x5a5a;";
      case 5:
        return "mov.b64 {%t, %u}, %a; mov.u32 %v, %laneid; activemask.b32 %w; shfl.sync.idx.b32 %u, %u, %v, 31, %w;"
               " mov.b64 %a, {%t, %u};";
      case 6:  // Only branches carry the bits.
        return format(
            "mov.u64 %b, %a; mov.u64 %a, 0; cvt.u64.u32 %c, %one; L{0}: and.b64 %d, %b, %c; setp.eq.u64 %q, %d, 0;"
            " @%q bra M{0}; add.u64 %a, %a, %c; M{0}: add.u64 %c, %c, %c; setp.ne.u64 %q, %c, 0; @%q bra L{0};",
            label);
      default: return "cvt.u64.u32 %b, %one; mul.lo.u64 %a, %a, %b;";
    }
  }

  /// Changes no value. What makes the trip is the pointer, or its distance from another.
  void disguise(unsigned p) {
    if (pick(2) == 0) {
      body_ += format("mov.u64 %a, %p{0}; {1} mov.u64 %p{0}, %a;\n", p, roundTrip());
    } else {
      const unsigned origin = pick(kPointers);
      body_ += format("sub.u64 %a, %p{0}, %p{1}; {2} add.u64 %p{0}, %p{1}, %a;\n", p, origin, roundTrip());
    }
  }

  void access(unsigned p) {
    const unsigned space = pick(kSpaces), salt = pick(1000);
    const char* name = kSpaceNames[space];
    switch (pick(5)) {
      case 0:
        return emit(format("isspacep.{} %q, %p{}; @%q add.u32 %sum, %sum, {};", name, p, salt),
                    [=](Thread& t) { t.sum += t.pointers[p].space == space ? salt : 0; });
      case 1:
        return emit(
            format("isspacep.{0} %q, %p{1}; @!%q bra L{2}; cvta.to.{0}.u64 %a, %p{1}; st.{0}.u32 [%a], %sum; L{2}:",
                   name, p, labels_++),
            [=](Thread& t) { t.at(p) = t.pointers[p].space == space ? t.sum : t.at(p); });
      case 2:
        return emit(format("ld.u32 %t, [%p{}]; mad.lo.u32 %sum, %sum, 33, %t;", p),
                    [=](Thread& t) { t.sum = 33 * t.sum + t.at(p); });
      default:
        return emit(
            format("ld.u32 %t, [%p{0}]; add.u32 %t, %t, %index; add.u32 %t, %t, {1}; st.u32 [%p{0}], %t;", p, salt),
            [=](Thread& t) { t.at(p) += t.index + salt; });
    }
  }

  /// A thread's output is its global part, with its sum for the pointer, and then its other words.
  void publish() {
    body_ += "st.global.v2.u32 [%global+32], {%sum, %sum};\n";
    for (unsigned word = kWords; word < kSpaces * kWords; ++word) {
      body_ += format("ld.{0}.u32 %t, [%{0}+{1}]; st.global.u32 [%global+{2}], %t;\n", kSpaceNames[word / kWords],
                      4 * (word % kWords), 4 * word + 8);
    }
    program_.expected.resize(threads_.size() * kOutputBytes);
    for (const Thread& thread : threads_) {
      std::vector<uint32_t> words;
      for (const auto& part : thread.memory) words.insert(words.end(), std::begin(part), std::end(part));
      words.insert(words.begin() + kWords, 2, thread.sum);
      std::memcpy(&program_.expected[thread.index * kOutputBytes], words.data(), 4 * words.size());
    }
  }

  static std::string prologue() {
    std::string text = format(R"(.version 7.8
.target sm_80
.address_size 64
.visible .entry run(.param .u64 input, .param .u64 output, .param .u32 scalar) {{
.reg .b32 %i<4>, %t, %u, %v, %w, %index, %sum, %one; .reg .b64 %p<4>, %a, %b, %c, %d, %global, %shared, %local; .reg .pred %q;
.shared .align 8 .b8 tile[{2}]; .local .align 8 .b8 frame[{0}];
mov.u32 %t, %tid.x; mov.u32 %u, %ctaid.x; mov.u32 %v, %ntid.x; mad.lo.u32 %index, %u, %v, %t; mov.u32 %sum, %index;
ld.param.u32 %one, [scalar]; ld.param.u64 %global, [output]; mad.wide.u32 %global, %index, {1}, %global;
mov.u64 %shared, tile; mad.wide.u32 %shared, %t, {0}, %shared; mov.u64 %local, frame;
)",
                              kPartBytes, kOutputBytes, 64 * kPartBytes);
    for (unsigned word = 0; word < kWords; ++word) {
      text += format("st.shared.u32 [%shared+{0}], 0; st.local.u32 [%local+{0}], 0;\n", 4 * word);
    }
    return text;
  }

  std::mt19937_64 random_;
  RandomProgram program_;
  std::vector<Thread> threads_;
  std::string body_;
  unsigned labels_ = 0;
};

}  // namespace

RandomProgram generatePointerProgram(uint64_t seed) { return PointerGenerator(seed).generate(); }

}  // namespace rewarp::test
