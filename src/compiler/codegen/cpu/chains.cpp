#include "compiler/codegen/cpu/chains.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Inst, ir::Op;

/// Reordering starts at so many results, with so many steps of its own for each.
constexpr size_t kFewestResults = 4, kLeastSteps = 4;

void emitOne(Emitter& e, const Inst& inst) { (inst.op == Op::Load ? emitAccess : emitPure)(e, inst); }

/// The varying sums that are used beyond the instructions. None if reordering does not pay.
std::vector<ir::Value> findSums(const Plan& plan, std::span<const Inst> insts) {
  std::map<ir::Value, uint32_t> uses, steps;
  std::vector<ir::Value> sums;
  for (const Inst& inst : insts) {
    for (const ir::Value arg : inst.args) ++uses[arg];
  }
  for (const Inst& inst : insts) {
    const ir::Value result = inst.results[0];
    if ((inst.op != Op::Fma && inst.op != Op::Dot4) || !plan.warp.shape(result).isVarying()) continue;
    steps[result] = steps[inst.args[2]] + 1;
    if (steps[result] >= kLeastSteps && uses[result] < plan.countUses(result)) sums.push_back(result);
  }
  return sums.size() >= kFewestResults ? sums : std::vector<ir::Value>{};
}

/// Whether loading it again costs no more than fetching it back from the stack.
bool isCheapLoad(const Plan& plan, const Inst& inst) {
  if (inst.op != Op::Load) return false;
  const ir::Shape& address = plan.warp.shape(inst.args[0]);
  if (address.isVarying()) return false;
  const auto reach = static_cast<uint64_t>(address.highestOffset() - address.lowestOffset());
  const unsigned bytes = bytesOf(plan.function.typeOf(inst.results[0]));
  return address.flatGroups() <= ir::Shape::kMaxGroups || (inst.results.size() == 1 && reach < kWarpSize * bytes);
}

}  // namespace

size_t countMovable(std::span<const Inst> insts) {
  const auto isMovable = [](const Inst& inst) {
    return has(inst.op, ir::kPure) ||
           (inst.op == Op::Load && inst.space == ir::Space::Shared && inst.order == ir::Order::Weak);
  };
  return std::ranges::find_if_not(insts, isMovable) - insts.begin();
}

void emitMovable(Emitter& e, std::span<const Inst> insts) {
  const std::vector<ir::Value> sums =
      insts.size() < kFewestResults * kLeastSteps ? std::vector<ir::Value>{} : findSums(e.plan, insts);
  // Eight registers of sums keep the processor's multipliers busy.
  const size_t together = hostProcessor().levelNumber >= 4 ? 4 : 2;
  std::vector<bool> emitted(insts.size());
  for (size_t first = 0; first < sums.size(); first += together) {
    std::set<size_t> needed;
    for (std::vector work(sums.begin() + first, sums.begin() + std::min(first + together, sums.size()));
         !work.empty();) {
      const Inst* inst = e.plan.definitions.inst[work.back()];
      work.pop_back();
      if (inst == nullptr || std::less{}(inst, insts.data()) || std::less{}(&insts.back(), inst)) continue;
      const size_t index = inst - insts.data();
      if ((!emitted[index] || isCheapLoad(e.plan, *inst)) && needed.insert(index).second)
        work.insert(work.end(), inst->args.begin(), inst->args.end());
    }
    e.b.assembly(llvm::kVoid, "", "~{memory}", {}, true);
    e.loadsEmitted = 0;
    for (const size_t index : needed) {
      emitOne(e, insts[index]);
      emitted[index] = true;
    }
  }
  for (size_t index = 0; index < insts.size(); ++index) {
    if (!emitted[index]) emitOne(e, insts[index]);
  }
}

}  // namespace rewarp::codegen::cpu
