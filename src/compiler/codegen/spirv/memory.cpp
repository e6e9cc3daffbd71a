#include "compiler/codegen/spirv/memory.h"

#include <set>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/reduction.h"
#include "support/bits.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::Builder;
using ir::Combine;
using ir::Expansion;
using ir::Inst;
using ir::Op;
using ir::Space;
using ir::Term;
using ir::Type;
using ir::Value;
using ir::Variable;
using Values = std::vector<Value>;

/// What a Load gives or a Store takes, or an atomic's result.
Values dataOf(const Inst& inst) {
  return inst.op == Op::Store ? Values(inst.args.begin() + 1, inst.args.end()) : inst.results;
}

unsigned bytesOf(const Builder& b, const Inst& access) {
  const Values data = dataOf(access);
  return data.size() * ir::bytesOf(b.typeOf(data[0]));
}

/// The same access at another place.
Values repeatAt(Inst access, Space space, Term address) {
  Builder& b = address.builder();
  // An atomic addition flushes only in the program's global memory.
  access.flush &= space == Space::Global && access.space != Space::Shared;
  access.space = space;
  access.args[0] = address.value();
  std::vector<Type> types;
  for (const Value result : access.results) types.push_back(b.typeOf(result));
  return b.emitMany(access.op, access.args, types, access);
}

/// The high word of a generic address. No process has such addresses.
uint64_t tagOf(Space space) { return 0x7f000000 + (static_cast<uint64_t>(space) << 16); }
Term isIn(Space space, Term generic) { return (generic >> 32).as(Type::B32) == tagOf(space); }

Values branchOnSpace(Builder& b, const Inst& inst, const std::set<Space>& windows) {
  const Term address(b, inst.args[0]);
  std::vector<Variable> results;
  for (const Value result : inst.results) results.emplace_back(Term(b, b.constantLike(result, 0)));
  const ir::BlockId after = b.function().addBlock();
  const auto finish = [&](const Values& values) {
    for (size_t i = 0; i < values.size(); ++i) results[i].set({b, values[i]});
    b.jump(after);
  };
  for (const Space space : windows) {
    if (space == Space::Param && inst.op != Op::Load) continue;
    emitIf(isIn(space, address), [&] { finish(repeatAt(inst, space, address.as(Type::B32))); });
  }
  finish(repeatAt(inst, Space::Global, address));
  b.moveTo(after);
  Values values;
  for (const Variable& result : results) values.push_back(result.get().value());
  return values;
}

Term load(Term address, Type type, const ir::Attributes& attributes) {
  return address.with(address.builder().emitAs(type, Op::Load, {address.value()}, attributes));
}

/// What an integer atomic leaves in memory.
Term updated(const Inst& inst, Term old) {
  const Term operand = old.with(inst.args[1]);
  if (inst.op == Op::CompareExchange) return select(old == operand, old.with(inst.args[2]), old);
  switch (inst.immAs<Combine>()) {
    case Combine::Exchange: return operand;
    case Combine::Increment: return select(old >= operand, old.like(0), old + 1);
    case Combine::Decrement: return select((old == 0) | (old > operand), operand, old - 1);
    default: return old.apply(ir::reductionOf(inst.immAs<Combine>()).op, operand);
  }
}

/// How far up in its word the value at an address lies.
Term shiftOf(Term address) { return (address.as(Type::B32) & 3) << 3; }
Term wordAround(Term address) { return address & ~uint64_t{3}; }

Term withField(Term word, Term shift, Term field) {
  return (word & ~(word.like(lowBits(bitsOf(field.type()))) << shift)) | field.as(word.type()) << shift;
}

/// An integer atomic as a loop that exchanges the word around it.
Term updateByExchange(Builder& b, const Inst& inst) {
  const Type type = b.typeOf(inst.results[0]), whole = std::max(type, Type::B32);
  const Term given(b, inst.args[0]), address = type == whole ? given : wordAround(given);
  const Term shift = type == whole ? given.like(0) : shiftOf(given);
  const Variable seen(load(address, whole, {.space = inst.space, .order = ir::Order::Relaxed, .scope = inst.scope}));
  emitLoop(b, [&] {
    const Term expected = seen.get(), field = updated(inst, (expected >> shift).as(type));
    const Term desired = type == whole ? field : withField(expected, shift, field);
    seen.set({b, b.emit(Op::CompareExchange, {address.value(), expected.value(), desired.value()},
                        {.space = inst.space, .order = inst.order, .scope = inst.scope})});
    return (seen.get() != expected).value();
  });
  return (seen.get() >> shift).as(type);
}

Term updatePlainly(Builder& b, const Inst& inst) {
  const Term old = load({b, inst.args[0]}, b.typeOf(inst.results[0]), {.space = inst.space});
  b.emit(Op::Store, {inst.args[0], updated(inst, old).value()}, {.space = inst.space});
  return old;
}

/// The lane that wins the lock releases it inside the loop, where the others of its subgroup cannot keep it waiting.
Term updateUnderLock(Builder& b, const Inst& inst, uint32_t lockAddress) {
  constexpr ir::Attributes kLock{.space = Space::Shared, .order = ir::Order::AcquireRelease};
  const Variable old({b, b.constantLike(inst.results[0], 0)});
  const auto swapLock = [&](uint64_t from, uint64_t to) {
    return Term(b, b.emit(Op::CompareExchange, {b.word(lockAddress), b.word(from), b.word(to)}, kLock));
  };
  emitLoop(b, [&] {
    const Variable waits({b, b.word(1)});
    emitIf(swapLock(0, 1) == 0, [&] {
      old.set(updatePlainly(b, inst));
      waits.set(swapLock(1, 0) ^ 1);
    });
    return (waits.get() != 0).value();
  });
  return old.get();
}

Expansion expandFloatAddition(Builder& b, const Inst& inst, const Target& target) {
  if (inst.op != Op::Atomic || inst.immAs<Combine>() < Combine::FAdd) return {};
  const Type type = b.typeOf(inst.results[0]);
  const bool isGlobal = inst.space == Space::Global;
  const bool exists = type == Type::B32 ? (isGlobal ? target.addsSingles : target.addsSharedSingles)
                                        : type == Type::B64 && isGlobal && target.addsDoubles;
  if (inst.immAs<Combine>() != Combine::FAdd || inst.space == Space::Local || !exists)
    return expandFloatAtomic(b, inst);
  if (type == Type::B64 || (isGlobal && inst.flush && target.atomicsFlush)) return {};
  // From 2^-100 up, an operand drowns a subnormal in memory and cannot cancel down to one.
  const Term operand(b, inst.args[1]), isSmall = (operand & 0x7fffffff) < (127 - 100) << 23;
  const Variable old(operand);
  emitIf(isSmall, [&] { old.set({b, expandFloatAtomic(b, inst)->at(0)}); });
  emitIf(~isSmall, [&] { old.set({b, b.emit(Op::Atomic, inst.args, inst)}); });
  return Values{old.get().value()};
}

/// Cuts or joins values of one type into the same bytes as values of another.
Values regroup(Builder& b, const Values& values, Type to) {
  const unsigned fromBits = bitsOf(b.typeOf(values[0])), toBits = bitsOf(to);
  Values result;
  for (size_t bit = 0; bit < values.size() * fromBits; bit += toBits) {
    Term part = (Term(b, values[bit / fromBits]) >> bit % fromBits).as(to);
    for (size_t filled = fromBits; filled < toBits; filled += fromBits)
      part = part | Term(b, values[(bit + filled) / fromBits]).as(to) << filled;
    result.push_back(part.value());
  }
  return result;
}

/// A Load or Store as several, each of `count` values of `type`.
Values accessInPieces(Builder& b, const Inst& inst, Type type, unsigned count) {
  const Values stored = inst.op == Op::Store ? regroup(b, dataOf(inst), type) : Values{};
  Values loaded;
  for (unsigned first = 0; first < bytesOf(b, inst) / ir::bytesOf(type); first += count) {
    Values args{b.emitWith(Op::Add, inst.args[0], uint64_t{first} * ir::bytesOf(type))};
    if (!stored.empty()) args.insert(args.end(), stored.begin() + first, stored.begin() + first + count);
    for (const Value value : b.emitMany(inst.op, args, std::vector(stored.empty() ? count : 0, type), inst))
      loaded.push_back(value);
  }
  return loaded.empty() ? loaded : regroup(b, loaded, b.typeOf(inst.results[0]));
}

/// One or two bytes of an array of words. Other threads may be writing the rest of a shared word.
Values accessInWord(Builder& b, const Inst& inst) {
  const Type type = bytesOf(b, inst) == 1 ? Type::B8 : Type::B16;
  const Term address = wordAround({b, inst.args[0]}), shift = shiftOf({b, inst.args[0]});
  if (inst.op == Op::Load)
    return regroup(b, {(load(address, Type::B32, inst) >> shift).as(type).value()}, b.typeOf(inst.results[0]));
  const Term field(b, regroup(b, dataOf(inst), type)[0]);
  if (inst.space == Space::Local) {
    b.emit(Op::Store, {address.value(), withField(load(address, Type::B32, inst), shift, field).value()}, inst);
    return {};
  }
  const ir::Attributes atomic{.space = inst.space, .order = std::max(inst.order, ir::Order::Relaxed)};
  const Variable seen(load(address, Type::B32, {.space = inst.space, .order = ir::Order::Relaxed}));
  emitLoop(b, [&] {
    const Term expected = seen.get(), desired = withField(expected, shift, field);
    seen.set({b, b.emit(Op::CompareExchange, {address.value(), expected.value(), desired.value()}, atomic)});
    return (seen.get() != expected).value();
  });
  return {};
}

/// The bias could be taken from any one term of an address's sum. Taken from an argument, it costs a thread nothing.
class Unbiaser {
 public:
  explicit Unbiaser(const ir::Function& body) : terms_(body.values.size()), fromArgument_(body.values.size()) {
    const ir::Graph graph(body);
    for (const ir::BlockId block : graph.order()) {
      for (const Inst& inst : body.blocks[block].insts) {
        if (inst.op == Op::Load && inst.space == Space::Param) fromArgument_[inst.results[0]] = true;
        if (inst.op != Op::Add) continue;
        const size_t base = fromArgument_[inst.args[1]] && !fromArgument_[inst.args[0]] ? 1 : 0;
        fromArgument_[inst.results[0]] = fromArgument_[inst.args[base]];
        if (fromArgument_[inst.results[0]] || body.isConstant(inst.args[1]))
          terms_[inst.results[0]] = {inst.args[base], inst.args[1 - base]};
      }
    }
  }

  Term unbiased(Term address, Term bias, unsigned depth = 0) const {
    constexpr unsigned kDeepest = 4;
    const auto [base, offset] = terms_[address.value()];
    if (base == ir::kNone || depth == kDeepest) return address - bias;
    return unbiased(address.with(base), bias, depth + 1) + address.with(offset);
  }

 private:
  struct Sum {
    Value base = ir::kNone, offset = ir::kNone;
  };

  std::vector<Sum> terms_;
  std::vector<bool> fromArgument_;
};

}  // namespace

void removeGenericAddresses(ir::Function& body) {
  std::set<Space> windows;
  for (const ir::Block& block : body.blocks) {
    for (const Inst& inst : block.insts) {
      if (inst.op == Op::ToGeneric) windows.insert(inst.space);
    }
  }
  expand(body, [&](Builder& b, const Inst& inst) -> Expansion {
    const auto operand = [&] { return Term(b, inst.args[0]); };
    switch (inst.op) {
      // An offset below zero may be on its way back up.
      case Op::ToGeneric: return Values{(operand().asSigned(Type::B64) + (tagOf(inst.space) << 32)).value()};
      case Op::FromGeneric: return Values{operand().as(Type::B32).value()};
      case Op::InSpace: return Values{isIn(inst.space, operand()).value()};
      default: return isAccess(inst) && inst.space == Space::Generic ? branchOnSpace(b, inst, windows) : Expansion();
    }
  });
}

void spill(ir::Function& body, Space space, const LaunchTerm& start) {
  expand(body, [&](Builder& b, const Inst& inst) -> Expansion {
    if (inst.space != space) return {};
    if (inst.op == Op::Barrier || inst.op == Op::WarpSync) return b.emitMany(inst.op, inst.args, {});
    if (!isAccess(inst)) return {};
    return repeatAt(inst, Space::Global, start(b) + Term(b, inst.args[0]).as(Type::B64));
  });
}

void expandAtomics(ir::Kernel& kernel, const Target& target, uint32_t lockAddress) {
  expand(kernel.body, [&](Builder& b, const Inst& inst) { return expandFloatAddition(b, inst, target); });
  bool locks = false;
  expand(kernel.body, [&](Builder& b, const Inst& inst) -> Expansion {
    if (inst.op != Op::Atomic && inst.op != Op::CompareExchange) return {};
    if (inst.op == Op::Atomic && inst.immAs<Combine>() == Combine::FAdd) return {};
    if (inst.space == Space::Local) return Values{updatePlainly(b, inst).value()};
    const Type type = b.typeOf(inst.results[0]);
    if (type == Type::B64 && inst.space == Space::Shared && !target.hasWideSharedAtomics) {
      locks = true;
      return Values{updateUnderLock(b, inst, lockAddress).value()};
    }
    if (type == Type::B64 && !target.hasWideAtomics)
      fail(Status::NotSupported, "kernel {} uses 64-bit atomics, which this Vulkan driver lacks", kernel.name);
    const bool wraps = inst.op == Op::Atomic && inst.immAs<Combine>() >= Combine::Increment;
    return type < Type::B32 || wraps ? Values{updateByExchange(b, inst).value()} : Expansion();
  });
  expand(kernel.body, [&](Builder& b, const Inst&) {
    if (std::exchange(locks, false)) {
      b.emit(Op::Store, {b.word(lockAddress), b.word(0)}, {.space = Space::Shared, .order = ir::Order::Relaxed});
      b.emit(Op::Barrier, {b.word(0), b.word(0)});
    }
    return Expansion();
  });
}

void resizeAccesses(ir::Function& body, const Target& target) {
  expand(body, [&](Builder& b, const Inst& inst) -> Expansion {
    if (inst.op != Op::Load && inst.op != Op::Store) return {};
    const unsigned bytes = bytesOf(b, inst);
    if (inst.space != Space::Global && (inst.space != Space::Shared || !target.aliasesShared))
      return bytes < 4 ? accessInWord(b, inst) : accessInPieces(b, inst, Type::B32, 1);
    if (dataOf(inst).size() == 1) return {};
    return bytes < 4 ? accessInPieces(b, inst, Type::B16, 1)
                     : accessInPieces(b, inst, Type::B32, std::min(bytes / 4, 4U));
  });
}

void removeBias(ir::Function& body, const LaunchTerm& bias) {
  const Unbiaser unbiaser(body);
  expand(body, [&](Builder& b, const Inst& inst) -> Expansion {
    if (!isAccess(inst) || inst.space != Space::Global) return {};
    return repeatAt(inst, Space::Global, unbiaser.unbiased({b, inst.args[0]}, bias(b)));
  });
}

void checkAddresses(ir::Function& body, const LaunchTerm& lowest, const LaunchTerm& extent, const LaunchTerm& sink,
                    const std::function<void(Term)>& report) {
  const ir::Var strayed = body.addVar(Type::B1), misaligned = body.addVar(Type::B1);
  expand(body, [&](Builder& b, const Inst& inst) -> Expansion {
    if (inst.op == Op::Exit) emitIf(b, b.read(strayed), [&] { report({b, b.read(misaligned)}); });
    if (!isAccess(inst) || inst.space != Space::Global) return {};
    const Term address(b, inst.args[0]), isOdd = (address & (bytesOf(b, inst) - 1)) != 0;
    const Term strays = isOdd | (address - lowest(b) >= extent(b));
    b.write(misaligned, (isOdd | Term(b, b.read(misaligned))).value());
    b.write(strayed, (strays | Term(b, b.read(strayed))).value());
    return repeatAt(inst, Space::Global, select(strays, sink(b), address));
  });
}

}  // namespace rewarp::codegen::spirv
