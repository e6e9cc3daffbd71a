#include "compiler/codegen/cpu/prefetch.h"

#include <algorithm>
#include <set>

namespace rewarp::codegen::cpu {
namespace {

using ir::Op;
using llvm::Value;

constexpr unsigned kLineBytes = 64, kBytesAhead = 2560;
enum class Cache : uint8_t { Second = 2, First = 3 };

void prefetchRuns(const Runs& runs, const Value& distance, Cache cache) {
  const AddressedAccess& access = runs.access();
  llvm::Builder& b = access.e.b;
  const Parts starts = runs.emitPointers();
  for (size_t i = 0; i < starts.size(); ++i) {
    for (unsigned at = 0; at < runs.all()[i].elements * access.access.elementBytes; at += kLineBytes) {
      const Value line = b.offset(b.offset(starts[i], distance), at);
      b.intrinsic(llvm::kVoid, "prefetch", {line.type},
                  {line, llvm::i32(0), llvm::i32(static_cast<uint32_t>(cache)), llvm::i32(1)});
    }
  }
}

/// Whether a later block is likely to go on where this one ends, as with `x[blockIdx.x * blockDim.x + threadIdx.x]`. An
/// address that comes from memory does not count, nor one that a loop advances in a block narrower than a warp.
bool followsGrid(const Plan& plan, ir::Value address) {
  constexpr size_t kMostSteps = 64;
  bool hasBlock = false;
  std::set<ir::Value> seen;
  for (std::vector work{address}; !work.empty();) {
    const ir::Value value = work.back();
    work.pop_back();
    const ir::Inst* inst = plan.definitions.inst[value];
    if (inst == nullptr || !seen.insert(value).second) continue;
    const bool isLoaded = inst->op == Op::Load && inst->space != ir::Space::Param;
    if (seen.size() > kMostSteps || isLoaded || (inst->op == Op::Phi && plan.blockSize.x < kWarpSize)) return false;
    hasBlock |= inst->op == Op::Special && inst->immAs<ir::Special>() == ir::Special::BlockX;
    work.insert(work.end(), inst->args.begin(), inst->args.end());
  }
  return hasBlock;
}

/// Whether an access just before fetches the same lines, as `in[i - 1]` does for `in[i + 1]`.
bool followsNeighbour(const Plan& plan, const ir::Inst& access) {
  constexpr ptrdiff_t kMostBefore = 64;
  const auto placeOf = [&](const ir::Inst& inst) {
    const ir::Inst* sum = plan.definitions.inst[inst.args[0]];
    if (sum == nullptr || sum->op != Op::Add || !plan.function.isConstant(sum->args[1]))
      return std::pair(inst.args[0], uint64_t{0});
    return std::pair(sum->args[0], (plan.function.bitsOfConstant(sum->args[1]) + kLineBytes / 2) / kLineBytes);
  };
  if (access.op != Op::Load) return false;
  const ir::Inst* first = plan.function.blocks[plan.definitions.block[access.results[0]]].insts.data();
  return std::any_of(&access - std::min(&access - first, kMostBefore), &access,
                     [&](const ir::Inst& other) { return other.op == Op::Load && placeOf(other) == placeOf(access); });
}

}  // namespace

void emitPrefetches(const Runs& runs) {
  const AddressedAccess& access = runs.access();
  Emitter& e = access.e;
  // The next tile lies as far on as this one lies from the last. In a loop it is needed soon.
  if (const uint32_t place = e.plan.historyOf(access.inst); place != ir::kNone) {
    const Value step = e.b.binary("sub", access.base(0), e.loadField(llvm::kI64, e.frame, place));
    e.storeField(access.base(0), e.frame, place);
    const ir::BlockId home = e.plan.definitions.block[access.inst.args[0]];
    const bool isInLoop = home != ir::kNone && e.plan.loops.around(home) != ir::kNone;
    return prefetchRuns(runs, step, isInLoop ? Cache::First : Cache::Second);
  }
  const bool streams =
      !access.inWindow && !access.strong && !runs.areFlat() && access.shape().groups == 1 && !e.plan.scalar();
  if (streams && !followsNeighbour(e.plan, access.inst) && followsGrid(e.plan, access.inst.args[0]))
    prefetchRuns(runs, llvm::i64(kBytesAhead), Cache::First);
}

}  // namespace rewarp::codegen::cpu
