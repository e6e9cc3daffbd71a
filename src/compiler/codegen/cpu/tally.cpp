#include "compiler/codegen/cpu/tally.h"

#include <algorithm>

#include "compiler/ir/passes/edit.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op;
using llvm::Value;

constexpr llvm::Access kVariable{.alignment = 8};
constexpr uint64_t kNoAddress = 1;  // It is not aligned.

/// Whether a thread could come to see or to order its own addition.
bool isFollowedByAccess(const Plan& plan, const ir::Inst& atomic) {
  const auto accesses = [](const ir::Inst& inst) {
    return (isAccess(inst) && inst.space <= ir::Space::Global) || inst.op == Op::Fence || inst.op == Op::Call;
  };
  const ir::BlockId own = plan.definitions.block[atomic.results[0]];
  const std::vector<ir::Inst>& insts = plan.function.blocks[own].insts;
  if (std::any_of(&atomic + 1, insts.data() + insts.size(), accesses)) return true;
  const std::vector<bool> later = reachableFrom(plan.function, plan.function.blocks[own].successors());
  for (ir::BlockId block = 0; block < later.size(); ++block) {
    const auto isOther = [&](const ir::Inst& inst) { return &inst != &atomic && accesses(inst); };
    if (later[block] && std::ranges::any_of(plan.function.blocks[block].insts, isOther)) return true;
  }
  return false;
}

void addAtomically(llvm::Builder& b, const Value& address, const Value& sum) {
  b.atomic("add", b.cast("inttoptr", address, llvm::kPointer), sum,
           {.alignment = sum.type.width / 8, .ordering = llvm::Ordering::Sequential});
}

void settle(Emitter& e, const Emitter::Tally& tally) {
  const Value sum = e.b.load(tally.type, tally.sum, kVariable);
  e.choose(
      e.b.compare("eq", sum, 0), [] { return Parts{}; },
      [&] {
        addAtomically(e.b, e.b.load(llvm::kI64, tally.address, kVariable), sum);
        return Parts{};
      });
}

bool suitsTally(const Plan& plan, const ir::Inst& inst) {
  const bool addsIntegers = inst.op == Op::Atomic && inst.immAs<ir::Combine>() == ir::Combine::Add &&
                            plan.function.typeOf(inst.results[0]) >= ir::Type::B32;
  return addsIntegers && inst.space == ir::Space::Global && inst.order == ir::Order::Relaxed &&
         plan.countUses(inst.results[0]) == 0 && plan.warp.shape(inst.args[0]).isUniform() &&
         !isFollowedByAccess(plan, inst);
}

}  // namespace

// The first addition to an address is done at once, so that a bad address faults in its own block.
void addToTally(const AddressedAccess& access) {
  Emitter& e = access.e;
  llvm::Builder& b = e.b;
  const llvm::Type type = access.element;
  const Emitter::Tally tally = e.tallies.at(access.inst.results[0]);
  const Value address = e.any(access.inst.args[0]), lanes = e.vector(access.inst.args[1]);
  const Value active = b.select(e.laneVector(e.mask), lanes, llvm::constant(lanes.type, 0));
  const Value sum = b.intrinsic(type, "vector.reduce.add", {lanes.type}, {active});
  e.requireAligned(address, access.bytes);
  const auto goOn = [&] {
    b.store(b.binary("add", b.load(type, tally.sum, kVariable), sum), tally.sum, kVariable);
    return Parts{};
  };
  e.choose(b.compare("eq", address, b.load(llvm::kI64, tally.address, kVariable)), goOn, [&] {
    settle(e, tally);
    addAtomically(b, address, sum);
    b.store(address, tally.address, kVariable);
    b.store(llvm::constant(type, 0), tally.sum, kVariable);
    return Parts{};
  });
}

void openTallies(Emitter& e) {
  for (const ir::Block& block : e.plan.function.blocks) {
    for (const ir::Inst& inst : block.insts) {
      if (!suitsTally(e.plan, inst)) continue;
      const llvm::Type type = e.typeOf(inst.results[0]);
      const Emitter::Tally& tally = e.tallies[inst.results[0]] = {
          .type = type, .address = e.b.allocate(llvm::kI64, 8), .sum = e.b.allocate(type, 8)};
      e.b.store(llvm::i64(kNoAddress), tally.address, kVariable);
      e.b.store(llvm::constant(type, 0), tally.sum, kVariable);
    }
  }
}

void settleTallies(Emitter& e) {
  for (const auto& [result, tally] : e.tallies) settle(e, tally);
}

}  // namespace rewarp::codegen::cpu
