// Programs are a series of phases. Within a phase, threads go their own ways through branches, loops and gotos. Between
// phases all remaining threads meet at a barrier or a collective, sometimes from different branches.

#include "generator.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>

#include "support/format.h"

namespace rewarp::test {
namespace {

using u32 = uint32_t;
using u64 = uint64_t;

// Statements write only registers from kFixed on. The first ones keep the thread's indices.
constexpr unsigned kRegisters = 16, kFixed = 6, kWide = 3, kInputBytes = 16384, kMaxThreads = 256, kLocalWords = 8;
constexpr unsigned kSlotBytes = 2 * kMaxThreads * 16;
constexpr size_t kNext = SIZE_MAX, kExit = SIZE_MAX - 1;

struct Thread {
  u32 r[kRegisters] = {}, local[kLocalWords] = {};
  u64 w[kWide] = {};
  u32 index = 0, fuel = 24, sent = 0, rounds = 0;
  size_t position = 0;
};

struct Statement {
  /// Gives the label to go to, kNext or kExit.
  std::function<size_t(Thread&)> run;
  /// If set, the thread waits until this has run for all remaining threads together.
  std::function<void(const std::vector<Thread*>&)> meet;
};

struct Operand {
  std::string text;
  std::function<u32(const Thread&)> value;
};

class Generator {
 public:
  explicit Generator(u64 seed) : random_(seed) {}

  RandomProgram generate() {
    constexpr std::array<unsigned, 3> kBlocks[] = {{64, 1, 1}, {128, 1, 1}, {16, 4, 1}, {8, 4, 3}, {32, 2, 1},
                                                   {24, 4, 1}, {45, 1, 1},  {5, 7, 2},  {4, 16, 1}};
    program_.block = kBlocks[pick(std::size(kBlocks))];
    threads_ = program_.block[0] * program_.block[1] * program_.block[2];
    program_.scalar = pick(40);
    program_.input.resize(kInputBytes);
    for (uint8_t& byte : program_.input) byte = pick(256);
    exits_ = pick(2) == 0;
    meets_ = pick(4) != 0;
    for (unsigned r = kFixed; r < kRegisters; ++r) {
      const Operand source = fixed();
      emit(format("mov.u32 %r{}, {};", r, source.text), [=](Thread& t) { t.r[r] = source.value(t); });
    }
    for (unsigned phase = 1 + pick(3); phase > 0; --phase) pick(3) == 0 ? repeatPhase() : this->phase();
    publish();
    program_.ptx = prologue() + body_ + "ret;\n}\n";
    program_.expected.resize(size_t{slots_} * program_.blocks * kSlotBytes);
    for (unsigned block = 0; block < program_.blocks; ++block) runBlock(block);
    return std::move(program_);
  }

 private:
  unsigned pick(size_t count) { return random_() % count; }
  unsigned target() { return kFixed + pick(kRegisters - kFixed); }
  static Operand reg(unsigned r) {
    return {format("%r{}", r), [r](const Thread& t) { return t.r[r]; }};
  }
  static Operand literal(u32 bits) {
    return {format("{}", bits), [bits](const Thread&) { return bits; }};
  }
  Operand fixed() { return reg(pick(kFixed)); }
  Operand any() { return pick(3) == 0 ? fixed() : reg(target()); }
  Operand constant() {
    constexpr u32 kEdges[] = {0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 33, 64, ~0U, ~31U, 0x7ffffff0, 0x80000000};
    return literal(kEdges[pick(std::size(kEdges) - (pick(4) == 0 ? 0 : 4))]);
  }

  void emit(const std::string& text, const std::function<void(Thread&)>& effect) {
    body_ += text + "\n";
    statements_.push_back({[effect](Thread& t) { return effect(t), kNext; }});
  }
  size_t newLabel() { return labels_.emplace_back(), labels_.size() - 1; }
  void place(size_t label) {
    body_ += format("L{}:\n", label);
    labels_[label] = statements_.size();
  }
  void jumpIf(const Operand& test, size_t label) {
    body_ += format("{} @%p {};\n", test.text, label == kExit ? "ret" : format("bra L{}", label));
    statements_.push_back({[=](Thread& t) { return test.value(t) != 0 ? label : kNext; }});
  }
  void jump(size_t label) { jumpIf({"setp.eq.u32 %p, 0, 0;", literal(1).value}, label); }

  /// Sets %p.
  Operand condition() {
    const Operand a = any(), b = pick(2) == 0 ? constant() : any();
    const auto test = [&](const char* form, bool (*holds)(u32, u32)) {
      return Operand{format("setp.{} %p, {}, {};", form, a.text, b.text),
                     [=](const Thread& t) -> u32 { return holds(a.value(t), b.value(t)); }};
    };
    switch (pick(7)) {
      case 5: return test("ne.u32", [](u32 x, u32 y) { return x != y; });
      case 0: return test("lt.s32", [](u32 x, u32 y) { return int32_t(x) < int32_t(y); });
      case 1: return test("gt.s32", [](u32 x, u32 y) { return int32_t(x) > int32_t(y); });
      case 2: return test("le.u32", [](u32 x, u32 y) { return x <= y; });
      case 3: return test("ge.u32", [](u32 x, u32 y) { return x >= y; });
      case 4: return test("eq.u32", [](u32 x, u32 y) { return x == y; });
      default:
        return {format("and.b32 %t, {}, 2; setp.ne.u32 %p, %t, 0;", a.text),
                [=](const Thread& t) { return a.value(t) & 2; }};
    }
  }

  /// Every backward jump costs fuel, so every program ends.
  void jumpBack(size_t label, const Operand& test) {
    body_ += format("{} sub.u32 %fuel, %fuel, 1; setp.gt.and.s32 %p, %fuel, 0, %p; @%p bra L{};\n", test.text, label);
    statements_.push_back({[=](Thread& t) { return int32_t(--t.fuel) > 0 && test.value(t) != 0 ? label : kNext; }});
  }

  void arithmetic() {
    static constexpr std::pair<const char*, u32 (*)(u32, u32)> kForms[] = {
        {"add.u32", [](u32 x, u32 y) { return x + y; }},
        {"add.s32", [](u32 x, u32 y) { return x + y; }},
        {"sub.u32", [](u32 x, u32 y) { return x - y; }},
        {"mul.lo.u32", [](u32 x, u32 y) { return x * y; }},
        {"and.b32", [](u32 x, u32 y) { return x & y; }},
        {"or.b32", [](u32 x, u32 y) { return x | y; }},
        {"xor.b32", [](u32 x, u32 y) { return x ^ y; }},
        {"shl.b32", [](u32 x, u32 y) { return y < 32 ? x << y : 0; }},
        {"shr.u32", [](u32 x, u32 y) { return y < 32 ? x >> y : 0; }},
        {"shr.s32", [](u32 x, u32 y) { return u32(int32_t(x) >> std::min(y, 31U)); }},
        {"min.s32", [](u32 x, u32 y) { return int32_t(x) < int32_t(y) ? x : y; }},
        {"max.u32", [](u32 x, u32 y) { return std::max(x, y); }}};
    const auto form = kForms[pick(std::size(kForms))];
    const unsigned to = target();
    const Operand a = pick(3) == 0 ? reg(to) : any(), b = pick(3) == 0 ? any() : constant();
    if (pick(10) == 0) {
      const Operand test = condition();
      return emit(format("{} selp.u32 %r{}, {}, {}, %p;", test.text, to, a.text, b.text),
                  [=](Thread& t) { t.r[to] = test.value(t) != 0 ? a.value(t) : b.value(t); });
    }
    emit(format("{} %r{}, {}, {};", form.first, to, a.text, b.text),
         [=](Thread& t) { t.r[to] = form.second(a.value(t), b.value(t)); });
  }

  /// An index that is widened just where it wraps, if `bias` is large.
  void widen(unsigned w) {
    const bool isSigned = pick(2) == 0;
    const u32 bias = pick(3) != 0 ? -pick(3) : (isSigned ? 0x80000000 : 0) - pick(40);
    const u64 rebase = pick(2) == 0 ? 0 : isSigned ? u64(int64_t{int32_t(bias)}) : bias;
    const Operand a = any();
    emit(format("add.u32 %t, {}, {}; cvt.{} %w{}, %t; sub.u64 %w{}, %w{}, {};", a.text, bias,
                isSigned ? "s64.s32" : "u64.u32", w, w, w, rebase),
         [=](Thread& t) {
           const u32 narrow = a.value(t) + bias;
           t.w[w] = (isSigned ? u64(int64_t{int32_t(narrow)}) : narrow) - rebase;
         });
  }

  void load() {
    static constexpr std::pair<const char*, unsigned> kForms[] = {
        {"u32 %t", 4}, {"u32 %t", 4},          {"u8 %t", 1},
        {"u16 %t", 2}, {"v2.u32 {%u, %t}", 8}, {"v4.u32 {%u, %v, %x, %t}", 16}};
    const auto [form, bytes] = kForms[pick(std::size(kForms))];
    const unsigned w = pick(kWide), to = target(), stride = bytes * (pick(3) == 0 ? 1 + pick(9) : 1),
                   skip = bytes * pick(3);
    if (pick(3) != 0) widen(w);
    const u64 limit = (kInputBytes - 128) / stride, step = pick(3) * 16, fields = pick(2) * 3;
    emit(format("setp.lt.u64 %p, %w{0}, {1}; mul.lo.u64 %a, %w{0}, {2}; add.u64 %a, %a, %in; mov.u32 %t, 0;"
                " and.b32 %u, %r0, {7}; mad.wide.u32 %a, %u, {8}, %a;"
                " @%p ld.global.{3}, [%a+{4}]; add.u32 %r{5}, %r{5}, %t; add.u64 %w{0}, %w{0}, {6};",
                w, limit, stride, form, skip, to, step, fields, bytes),
         [=, this, size = std::min(bytes, 4U), field = bytes](Thread& t) {
           const u64 end = skip + (1 + (t.index & fields)) * field;
           u32 value = 0;
           if (t.w[w] < limit) std::memcpy(&value, &program_.input[t.w[w] * stride + end - size], size);
           t.r[to] += value;
           t.w[w] += step;
         });
  }

  /// Leaves a different number below 2 * kMaxThreads in each thread's %t.
  Operand permutation() {
    const unsigned kind = pick(6);
    const char* forms[] = {"xor.b32 %t, %r0, 5;", "sub.u32 %t, 255, %r0;", "shl.b32 %t, %r0, 1;", "mov.u32 %t, %r0;"};
    return {forms[std::min(kind, 3U)], [kind](const Thread& t) {
              return kind == 0 ? t.index ^ 5 : kind == 1 ? 255 - t.index : kind == 2 ? 2 * t.index : t.index;
            }};
  }

  void store(const Operand& value, unsigned bytes) {
    const Operand place = permutation();
    const unsigned start = slots_++ * program_.blocks * kSlotBytes;
    const std::string data = bytes == 8 ? format("v2.u32 [%a+{}], {{{}, %r0}}", start, value.text)
                                        : format("u{} [%a+{}], {}", 8 * bytes, start, value.text);
    emit(format("{} mul.wide.u32 %a, %t, {}; add.u64 %a, %a, %out; st.global.{};", place.text, bytes, data),
         [=, this](Thread& t) {
           const u64 bits = value.value(t) | u64{t.index} << 32;
           std::memcpy(&program_.expected[start + t.r[3] * kSlotBytes + place.value(t) * bytes], &bits, bytes);
         });
  }

  void useLocalMemory() {
    const Operand a = any(), b = any(), c = any();
    const unsigned to = target();
    const auto address = [](const Operand& index) {
      return format("and.b32 %t, {}, 7; mad.wide.u32 %a, %t, 4, %frame;", index.text);
    };
    emit(format("{} st.local.u32 [%a], {}; {} ld.local.u32 %r{}, [%a];", address(a), b.text, address(c), to),
         [=](Thread& t) {
           t.local[a.value(t) % kLocalWords] = b.value(t);
           t.r[to] = t.local[c.value(t) % kLocalWords];
         });
  }

  /// `ahead` and `behind_` hold the labels that a goto may name. Those behind make the flow irreducible.
  void statements(unsigned depth, std::vector<size_t> ahead) {
    for (unsigned count = 1 + pick(4); count > 0; --count) {
      const unsigned kind = pick(depth < 3 ? 20 : 15);
      if (kind < 7) {
        arithmetic();
      } else if (kind < 10) {
        load();
      } else if (kind < 12) {
        store(any(), 1U << pick(4));
      } else if (kind == 12) {
        pick(2) == 0 ? useLocalMemory() : widen(pick(kWide));
      } else if (kind == 13) {
        if (!ahead.empty()) jumpIf(condition(), ahead[pick(ahead.size())]);
      } else if (kind == 14) {
        if (exits_ && pick(3) == 0) jumpIf(condition(), kExit);
        if (!behind_.empty() && pick(3) == 0) {
          const size_t label = behind_[pick(behind_.size())];
          jumpBack(label, condition());
        }
      } else {
        kind < 18 ? branch(depth, ahead) : pick(3) == 0 ? walk() : loop(depth, ahead);
      }
    }
  }

  void branch(unsigned depth, const std::vector<size_t>& ahead) {
    const size_t otherwise = newLabel(), end = newLabel();
    jumpIf(condition(), otherwise);
    place(behind_.emplace_back(newLabel()));
    statements(depth + 1, ahead);
    jump(end);
    place(otherwise);
    if (pick(2) == 0) statements(depth + 1, ahead);
    place(end);
  }

  void loop(unsigned depth, std::vector<size_t> ahead) {
    const size_t top = newLabel(), next = newLabel(), end = newLabel();
    const unsigned counter = target(), step = 1U << pick(6);
    const Operand bound = pick(2) == 0 ? reg(5) : any();
    ahead.insert(ahead.end(), {next, end});
    place(top);
    statements(depth + 1, ahead);
    place(next);
    emit(format("add.u32 %r{0}, %r{0}, {1};", counter, step), [=](Thread& t) { t.r[counter] += step; });
    jumpBack(top, {format("setp.lt.s32 %p, %r{}, {};", counter, bound.text),
                   [=](const Thread& t) -> u32 { return int32_t(t.r[counter]) < int32_t(bound.value(t)); }});
    place(end);
  }

  /// Two loops that go on with one index, as a remainder and an unrolled loop do.
  void walk() {
    const unsigned index = target(), sum = target();
    const Operand start = fixed();
    emit(format("mov.u32 %r{}, {};", index, start.text), [=](Thread& t) { t.r[index] = start.value(t); });
    for (const u32 bound : {32 * pick(4) + pick(2) * pick(32), 300 + pick(100)}) {
      const size_t top = newLabel();
      place(top);
      emit(format("mad.wide.u32 %a, %r{0}, 4, %in; ld.global.u32 %t, [%a]; add.u32 %r{0}, %r{0}, 64;", index),
           [=, this](Thread& t) {
             std::memcpy(&t.sent, &program_.input[4 * t.r[index]], 4);
             t.r[index] += 64;
           });
      if (sum != index) emit(format("add.u32 %r{0}, %r{0}, %t;", sum), [=](Thread& t) { t.r[sum] += t.sent; });
      jumpBack(top, {format("setp.lt.u32 %p, %r{}, {};", index, bound),
                     [=](const Thread& t) -> u32 { return t.r[index] < bound; }});
    }
  }

  using Meeting = std::pair<std::string, std::function<void(const std::vector<Thread*>&)>>;

  /// Each reads %sent and writes register `to`.
  Meeting meeting(unsigned to) {
    const auto inWarp = [](const Thread* a, const Thread* b) { return a->index / 32 == b->index / 32; };
    const unsigned kind = pick(4);
    if (kind == 0) {
      return {format("and.b32 %t, %sent, 1; setp.ne.u32 %p, %t, 0; barrier.red.popc.u32 %r{}, 0, %p;", to),
              [=](auto& all) {
                const auto odd = std::count_if(all.begin(), all.end(), [](Thread* t) { return t->sent % 2 != 0; });
                for (Thread* t : all) t->r[to] = odd;
              }};
    }
    if (kind == 1) {
      return {format("and.b32 %t, %sent, 1; setp.ne.u32 %p, %t, 0; vote.sync.ballot.b32 %r{}, %p, -1;", to),
              [=](auto& all) {
                for (Thread* t : all) {
                  t->r[to] = 0;
                  for (Thread* other : all) t->r[to] |= inWarp(t, other) ? other->sent % 2 << other->index % 32 : 0;
                }
              }};
    }
    if (kind == 2 && !exits_ && threads_ % 32 == 0) {
      const Operand flip = pick(2) == 0 ? literal(1 + pick(31)) : fixed();
      return {format("and.b32 %t, {}, 31; shfl.sync.bfly.b32 %r{}, %sent, %t, 31, -1;", flip.text, to), [=](auto& all) {
                for (Thread* t : all) t->r[to] = all[t->index ^ flip.value(*t) % 32]->sent;
              }};
    }
    const Operand place = permutation(), source = any();
    return {format("{} mad.lo.u32 %t, %t, 4, %tile; st.shared.u32 [%t], %sent; barrier.sync 0; and.b32 %t, {}, 511;"
                   " mad.lo.u32 %t, %t, 4, %tile; ld.shared.u32 %r{}, [%t]; barrier.sync 0;",
                   place.text, source.text, to),
            [=, this](auto& all) {
              for (Thread* t : all) shared_[place.value(*t)] = t->sent;
              for (Thread* t : all) t->r[to] = shared_[source.value(*t) % shared_.size()];
            }};
  }

  void phase() {
    behind_.clear();
    statements(0, {});
    if (!meets_) return;
    const Meeting meet = meeting(target());
    const auto arrive = [&] {
      const Operand value = any();
      emit(format("mov.u32 %sent, {};", value.text), [=](Thread& t) { t.sent = value.value(t); });
      body_ += meet.first + "\n";
      statements_.push_back({nullptr, meet.second});
    };
    if (pick(3) != 0) return arrive();
    const size_t otherwise = newLabel(), end = newLabel();
    jumpIf(condition(), otherwise);
    arrive();
    arithmetic();
    jump(end);
    place(otherwise);
    arithmetic();
    arrive();
    place(end);
  }

  void repeatPhase() {
    const size_t top = newLabel();
    emit("mov.u32 %rounds, 3;", [](Thread& t) { t.rounds = 3; });
    place(top);
    phase();
    emit("sub.u32 %rounds, %rounds, 1;", [](Thread& t) { --t.rounds; });
    jumpIf({"setp.ne.u32 %p, %rounds, 0;", [](const Thread& t) { return t.rounds; }}, top);
  }

  void publish() {
    for (unsigned w = 0; w < kWide; ++w) {
      emit(format("mov.b64 {{%t, %u}}, %w{0}; add.u32 %t, %t, %u; xor.b32 %r{1}, %r{1}, %t;", w, kFixed + w),
           [=](Thread& t) { t.r[kFixed + w] ^= u32(t.w[w]) + u32(t.w[w] >> 32); });
    }
    for (unsigned r = kFixed; r < kRegisters; ++r) store(reg(r), 4);
  }

  std::string prologue() const {
    std::string text = format(R"(.version 7.8
.target sm_80
.address_size 64
.visible .entry run(.param .u64 input, .param .u64 output, .param .u32 scalar) {{
.reg .b32 %r<16>, %t, %u, %v, %x, %fuel, %rounds, %sent, %tile; .reg .b64 %w<3>, %a, %in, %out, %frame; .reg .pred %p;
.shared .align 4 .b32 tile[512]; .local .align 4 .b32 frame[8];
mov.u32 %r1, %tid.x; mov.u32 %r2, %tid.y; mov.u32 %t, %tid.z; mov.u32 %u, %ntid.y; mov.u32 %v, %ntid.x;
mad.lo.u32 %t, %t, %u, %r2; mad.lo.u32 %r0, %t, %v, %r1; mov.u32 %r3, %ctaid.x; mad.lo.u32 %r4, %r3, %v, %r1;
ld.param.u32 %r5, [scalar]; ld.param.u64 %in, [input]; ld.param.u64 %out, [output];
mad.wide.u32 %out, %r3, {}, %out; mov.u32 %fuel, 24; mov.u32 %tile, tile; mov.u64 %frame, frame;
mov.u64 %w0, 0; mov.u64 %w1, 0; mov.u64 %w2, 0; mov.u32 %u, %r0;
)",
                              kSlotBytes);
    if (meets_) {
      text += format(
          "Clear: mad.lo.u32 %t, %u, 4, %tile; st.shared.u32 [%t], 0; add.u32 %u, %u, {};"
          " setp.lt.u32 %p, %u, 512; @%p bra Clear; barrier.sync 0;\n",
          threads_);
    }
    for (unsigned word = 0; word < kLocalWords; ++word) text += format("st.local.u32 [%frame+{}], 0;\n", 4 * word);
    return text;
  }

  void runBlock(unsigned block) {
    shared_.fill(0);
    std::vector<Thread> threads(threads_);
    std::vector<Thread*> alive;
    for (u32 i = 0; i < threads_; ++i) {
      const u32 width = program_.block[0], x = i % width, y = i / width % program_.block[1];
      alive.push_back(&(threads[i] = {.r = {i, x, y, block, block * width + x, program_.scalar}, .index = i}));
    }
    while (std::erase_if(alive, [this](Thread* thread) { return !runUntilMeeting(*thread); }), !alive.empty()) {
      statements_[alive[0]->position].meet(alive);
      for (Thread* thread : alive) ++thread->position;
    }
  }

  bool runUntilMeeting(Thread& thread) {
    while (thread.position < statements_.size() && statements_[thread.position].run) {
      const size_t label = statements_[thread.position].run(thread);
      thread.position = label == kNext ? thread.position + 1 : label == kExit ? statements_.size() : labels_[label];
    }
    return thread.position < statements_.size();
  }

  std::mt19937_64 random_;
  RandomProgram program_;
  std::string body_;
  std::vector<Statement> statements_;
  std::vector<size_t> labels_, behind_;
  std::array<u32, 2 * kMaxThreads> shared_{};
  unsigned threads_ = 0, slots_ = 0;
  bool exits_ = false, meets_ = true;
};

}  // namespace

RandomProgram generateProgram(uint64_t seed) { return Generator(seed).generate(); }

}  // namespace rewarp::test
