#include "compiler/codegen/cpu/prefetch.h"

#include <set>

namespace rewarp::codegen::cpu {
namespace {

using ir::Op;
using llvm::Value;

constexpr unsigned kLineBytes = 64, kBytesAhead = 1536;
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
/// address that comes from memory, or that a loop advances, does not count.
bool followsGrid(const Plan& plan, ir::Value address) {
  constexpr size_t kMostSteps = 64;
  bool hasBlock = false;
  std::set<ir::Value> seen;
  for (std::vector work{address}; !work.empty();) {
    const ir::Value value = work.back();
    work.pop_back();
    const ir::Inst* inst = plan.definitions.inst[value];
    if (inst == nullptr || !seen.insert(value).second) continue;
    if (seen.size() > kMostSteps || inst->op == Op::Phi || (inst->op == Op::Load && inst->space != ir::Space::Param))
      return false;
    hasBlock |= inst->op == Op::Special && inst->immAs<ir::Special>() == ir::Special::BlockX;
    work.insert(work.end(), inst->args.begin(), inst->args.end());
  }
  return hasBlock;
}

}  // namespace

void emitPrefetches(const Runs& runs) {
  const AddressedAccess& access = runs.access();
  Emitter& e = access.e;
  // A tile's next block lies as far on as this one lies from the last.
  if (const uint32_t place = e.plan.historyOf(access.inst); place != ir::kNone) {
    const Value step = e.b.binary("sub", access.base(0), e.loadField(llvm::kI64, e.frame, place));
    e.storeField(access.base(0), e.frame, place);
    return prefetchRuns(runs, step, Cache::Second);
  }
  const bool streams =
      !access.inWindow && !access.strong && !runs.areFlat() && access.shape().groups == 1 && !e.plan.scalar();
  if (streams && followsGrid(e.plan, access.inst.args[0])) prefetchRuns(runs, llvm::i64(kBytesAhead), Cache::First);
}

}  // namespace rewarp::codegen::cpu
