#include "driver/device/vulkan/probe.h"

#include <algorithm>
#include <random>

#include "compiler/ir/evaluate.h"
#include "compiler/ir/floats.h"
#include "compiler/ir/term.h"
#include "driver/device/vulkan/stream.h"
#include "support/bits.h"
#include "support/log.h"

namespace rewarp::device::vulkan {
namespace {

using codegen::spirv::FloatSupport;
using codegen::spirv::MatrixUnit;
using codegen::spirv::Target;
using ir::Op;
using ir::Term;
using ir::Type;

/// Runs one block of the kernel that `emit` writes, on a copy of `data` whose address it is given. Gives that back.
template <class Word>
std::vector<Word> run(Gpu& gpu, const Target& target, uint32_t threads, std::vector<Word> data,
                      const std::function<void(Term)>& emit) {
  ir::Kernel kernel;
  kernel.name = "rewarp_probe";
  kernel.parameterBytes = sizeof(Address);
  ir::Builder b(kernel.body, kernel.body.addBlock());
  emit({b, b.emitAs(Type::B64, Op::Load, {b.word(0)}, {.space = ir::Space::Param})});
  b.terminate(Op::Exit);
  const auto memory = gpu.memory.borrow(data.size() * sizeof(Word), Pool::Host);
  Word* const shared = reinterpret_cast<Word*>(*memory);
  std::ranges::copy(data, shared);
  Stream stream(gpu, true);
  stream.launch(std::make_shared<Pipeline>(gpu, kernel, target, codegen::spirv::Variant{.block = {threads}}, 0),
                {.block = {threads}, .parameters = std::as_bytes(std::span(memory.get(), 1))});
  stream.finish();
  if (const auto error = stream.failure()) throw Error(*error);
  return {shared, shared + data.size()};
}

ir::Value load(Term address, Type type) {
  return address.builder().emitAs(type, Op::Load, {address.value()}, {.space = ir::Space::Global});
}

void store(Term address, ir::Value value) {
  address.builder().emit(Op::Store, {address.value(), value}, {.space = ir::Space::Global});
}

/// An instruction, and the answer that shows a property.
struct Question {
  bool FloatSupport::* property;
  Type about;
  Op op;
  Type from, to;
  std::vector<uint64_t> operands;
  uint64_t answer;
};

// (1 + 2^-n) * (1 - 2^-n) - 1 is zero unless it is fused.
std::vector<Question> questionsFor(const Target& target) {
  constexpr auto kKeeps = &FloatSupport::keepsSubnormals, kFuses = &FloatSupport::fuses;
  constexpr auto kFlushes = &FloatSupport::flushes, kFmaKeeps = &FloatSupport::fmaKeepsSubnormals;
  using enum Type;
  std::vector<Question> questions{
      {kKeeps, B16, Op::FAdd, B16, B16, {1, 2}, 3},
      {kKeeps, B16, Op::FConvert, B16, B32, {1}, 0x33800000},
      {kKeeps, B16, Op::FConvert, B32, B16, {0x33800000}, 1},
      {kKeeps, B32, Op::FAdd, B32, B32, {1, 2}, 3},
      {kKeeps, B32, Op::FMul, B32, B32, {1, 0x40000000}, 2},
      {kKeeps, B32, Op::FCompare, B32, B1, {1, 2}, 1},
      {kFlushes, B32, Op::FAdd, B32, B32, {1, 2}, 0},
      {kFlushes, B32, Op::FMul, B32, B32, {1, 0x40000000}, 0},
      {kFlushes, B32, Op::FCompare, B32, B1, {1, 2}, 0},
      {kFlushes, B32, Op::ApproxRcp, B32, B32, {0x7f7fffff}, 0},
      {kFmaKeeps, B16, Op::Fma, B16, B16, {1, 0x4000, 1}, 3},
      {kFmaKeeps, B32, Op::Fma, B32, B32, {1, 0x40000000, 1}, 3},
      {kFmaKeeps, B64, Op::Fma, B64, B64, {1, 0x4000000000000000, 1}, 3},
      {&FloatSupport::fmaFlushes, B32, Op::Fma, B32, B32, {1, 0x40000000, 1}, 0},
      {kKeeps, B64, Op::FAdd, B64, B64, {1, 2}, 3},
      {kFuses, B16, Op::Fma, B16, B16, {0x3c10, 0x3be0, 0xbc00}, 0x8c00},
      // The product is a tie between two halves, which the least addend must break. Singles would lose that.
      {kFuses, B16, Op::Fma, B16, B16, {0x5c03, 0x3e00, 0x0001}, 0x5e05},
      {kFuses, B32, Op::Fma, B32, B32, {0x3f800001, 0x3f7ffffe, 0xbf800000}, 0xa8800000},
      {kFuses,
       B64,
       Op::Fma,
       B64,
       B64,
       {0x3ff0000000000001, 0x3feffffffffffffe, 0xbff0000000000000},
       0xb970000000000000}};
  std::erase_if(questions, [&](const Question& question) { return !target.floats(question.about).exists; });
  return questions;
}

/// Ones that meet a subnormal, with the answer of a driver that keeps it or of one that flushes. 0x00200000 is 2^-128.
std::vector<Question> questionsAboutApproximations(bool flushed) {
  const auto question = [&](Op op, uint64_t operand, uint64_t ifKept, uint64_t ifFlushed) {
    return Question{nullptr, Type::B32, op, Type::B32, Type::B32, {operand}, flushed ? ifFlushed : ifKept};
  };
  return {question(Op::ApproxRcp, 0x7f000000, 0x00400000, 0),
          question(Op::ApproxRcp, 0x00400000, 0x7f000000, 0x7f800000),
          question(Op::ApproxSqrt, 0x00200000, 0x1f800000, 0),
          question(Op::ApproxRsqrt, 0x00200000, 0x5f800000, 0x7f800000),
          question(Op::ApproxExp2, 0xc3000000, 0x00200000, 0),
          question(Op::ApproxLog2, 0x00200000, 0xc3000000, 0xff800000)};
}

/// Whether each got its answer. With `flush`, the kernel asks for the mode that flushes.
std::vector<bool> ask(Gpu& gpu, Target asItComes, const std::vector<Question>& questions, bool flush) {
  constexpr size_t kWordsEach = 4;
  asItComes.quickFloats = true;
  for (FloatSupport* support : {&asItComes.halves, &asItComes.singles, &asItComes.doubles})
    support->keepsSubnormals = true;
  std::vector<uint64_t> data(questions.size() * kWordsEach);
  for (size_t i = 0; i < questions.size(); ++i) std::ranges::copy(questions[i].operands, &data[i * kWordsEach + 1]);
  data = run(gpu, asItComes, 1, data, [&](Term address) {
    for (const Question& question : questions) {
      std::vector<ir::Value> operands;
      for (size_t i = 1; i <= question.operands.size(); ++i) operands.push_back(load(address + 8 * i, question.from));
      ir::Attributes attributes{.imm = question.op == Op::FCompare ? ir::kLess : 0};
      attributes.flush = flush;
      const Term answer = address.with(address.builder().emitAs(question.to, question.op, operands, attributes));
      store(address, answer.as(Type::B64).value());
      address = address + 8 * kWordsEach;
    }
  });
  std::vector<bool> answered;
  for (size_t i = 0; i < questions.size(); ++i) answered.push_back(data[i * kWordsEach] == questions[i].answer);
  return answered;
}

bool obeysFlushingMode(Gpu& gpu, const Target& target) {
  std::vector<Question> questions = questionsAboutApproximations(true);
  for (const Question& question : questionsFor(target)) {
    if (question.property == &FloatSupport::flushes || question.property == &FloatSupport::fmaFlushes)
      questions.push_back(question);
  }
  return std::ranges::count(ask(gpu, target, questions, true), false) == 0;
}

std::set<Op> probeApproximations(Gpu& gpu, const Target& listed, bool flushed) {
  const std::vector<Question> questions = questionsAboutApproximations(flushed);
  const std::vector<bool> answered = ask(gpu, listed, questions, false);
  std::set<Op> agreeing;
  for (const Question& question : questions) agreeing.insert(question.op);
  for (size_t i = 0; i < questions.size(); ++i) {
    if (!answered[i]) agreeing.erase(questions[i].op);
  }
  for (const Op op : agreeing)
    debug(format("{}: {} {} subnormals", gpu.adapter.info.name, infoOf(op).name, flushed ? "flushes" : "keeps"));
  return agreeing;
}

void probeFloats(Gpu& gpu, const Target& listed) {
  const std::vector<Question> questions = questionsFor(listed);
  const std::vector<bool> answered = ask(gpu, listed, questions, false);
  Target& target = gpu.target;
  if (listed.canFlushSingles() && !obeysFlushingMode(gpu, listed))
    target.singles.hasFlushingMode = target.flushesWithoutModes = false;
  for (const auto& [type, support] :
       {std::pair(Type::B16, &target.halves), {Type::B32, &target.singles}, {Type::B64, &target.doubles}}) {
    support->keepsSubnormals = support->fmaKeepsSubnormals = support->exists;
    support->flushes = support->fmaFlushes = type == Type::B32;
    for (size_t i = 0; i < questions.size(); ++i) {
      if (questions[i].about == type && !answered[i]) support->*questions[i].property = false;
    }
    debug(format("{}: floats of {} bits: exist {}, fuse {}, keep subnormals {} and in fma {}, flush {} and in fma {}",
                 gpu.adapter.info.name, bitsOf(type), support->exists, support->fuses, support->keepsSubnormals,
                 support->fmaKeepsSubnormals, support->flushes, support->fmaFlushes));
  }
  target.singles.approximationsThatKeep = probeApproximations(gpu, listed, false);
  target.singles.approximationsThatFlush = probeApproximations(gpu, listed, true);
  debug(format("{}: there is a mode that flushes {}", gpu.adapter.info.name, target.canFlushSingles()));
  // Halves are all within the normal range of singles, so it is simplest to do without.
  if (!target.halves.keepsSubnormals) target.halves = {};
}

/// Tries each order of A's words on one product of small whole numbers, beside the same product by shuffles.
std::optional<MatrixUnit> probeProduct(Gpu& gpu, Target target, ir::MatrixKind kind) {
  constexpr size_t kOperands = 10, kFactors = 6, kWordsEach = kOperands + 4;
  std::minstd_rand random;
  const auto small = [&] { return static_cast<float>(random() % 16); };
  std::vector<uint32_t> data(ir::kWarpSize * kWordsEach);
  for (size_t i = 0; i < data.size(); ++i) {
    const uint32_t halves = roundToHalf(small()) | roundToHalf(small()) << 16;
    data[i] = kind != ir::MatrixKind::F16 ? random() * 3
              : i % kWordsEach < kFactors ? halves
                                          : ir::bitsOfFloat(small());
  }
  const auto multiply = [&](const std::vector<uint32_t>& operands) {
    return run(gpu, target, ir::kWarpSize, operands, [&](Term start) {
      ir::Builder& b = start.builder();
      const Term address = start + Term(b, b.special(ir::Special::Lane)).as(Type::B64) * (4 * kWordsEach);
      std::vector<ir::Value> args{b.word(ir::kFullMask)};
      for (size_t i = 0; i < kOperands; ++i) args.push_back(load(address + 4 * i, Type::B32));
      const auto sums = b.emitMany(Op::Mma, args, std::vector(4, Type::B32), {.imm = static_cast<uint64_t>(kind)});
      for (size_t i = 0; i < sums.size(); ++i) store(address + 4 * (kOperands + i), sums[i]);
    });
  };
  target.matrixUnits.clear();
  const std::vector<uint32_t> expected = multiply(data);
  MatrixUnit unit{.kind = kind};
  target.matrixUnits = {unit};
  do {
    std::vector<uint32_t> shuffled = data;
    for (size_t first = 0; first < data.size(); first += kWordsEach) {
      for (size_t i = 0; i < 4; ++i) shuffled[first + i] = data[first + unit.orderOfA[i]];
    }
    std::vector<uint32_t> found = multiply(shuffled);
    for (size_t first = 0; first < data.size(); first += kWordsEach) std::copy_n(&data[first], 4, &found[first]);
    if (found == expected) return unit;
  } while (std::ranges::next_permutation(unit.orderOfA).found);
  return std::nullopt;
}

}  // namespace

void probe(Gpu& gpu) {
  Target target = gpu.target;
  target.checksAddresses = false;
  probeFloats(gpu, target);
  for (const ir::MatrixKind kind : gpu.adapter.listedProducts()) {
    if (kind == ir::MatrixKind::F16 && !gpu.target.halves.exists) continue;
    const std::optional<MatrixUnit> unit = probeProduct(gpu, gpu.target, kind);
    if (unit) gpu.target.matrixUnits.push_back(*unit);
    debug(format(
        "{}: matrix unit of kind {}: {}", gpu.adapter.info.name, static_cast<int>(kind),
        unit ? format("order {}{}{}{}", unit->orderOfA[0], unit->orderOfA[1], unit->orderOfA[2], unit->orderOfA[3])
             : "not in PTX's layout"));
  }
}

}  // namespace rewarp::device::vulkan
