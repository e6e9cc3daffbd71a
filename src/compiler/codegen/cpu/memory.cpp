// Chooses how a load, store or atomic is carried out. From the quickest to the most general, it goes in runs (runs.h),
// in pieces (pieces.h), or lane by lane (addresses.h).

#include "compiler/codegen/cpu/pieces.h"
#include "compiler/codegen/cpu/prefetch.h"
#include "compiler/codegen/cpu/runs.h"
#include "compiler/codegen/cpu/tally.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {
namespace {

using llvm::Ordering, llvm::Value;

/// A load from a flat address is flat however it was done. Each group then takes the value of its first active lane.
void defineFromLanes(Emitter& e, ir::Value result, const Value& lanes) {
  const ir::Shape& shape = e.shape(result);
  if (shape.isVarying()) return e.define(result, {lanes});
  Parts parts;
  const unsigned size = kWarpSize / shape.groups;
  for (unsigned first = 0; first < kWarpSize; first += size) {
    const Value active = e.b.binary("and", e.mask, lowBits(size) << first);
    const Value activeOrLast = e.b.binary("or", active, 1U << (first + size - 1));
    parts.push_back(e.b.extract(lanes, e.b.intrinsic("cttz", {activeOrLast, llvm::i1(true)})));
  }
  e.define(result, parts);
}

void accessWithoutRuns(const AddressedAccess& access) {
  const Parts vectors = accessInPieces(access, [&] { return access.goLaneByLane(); });
  for (size_t i = 0; i < vectors.size(); ++i) defineFromLanes(access.e, access.inst.results[i], vectors[i]);
}

}  // namespace

void emitAccess(Emitter& e, const ir::Inst& inst) {
  // LLVM's passes take time in the square of the loads in a block.
  constexpr unsigned kLoadsInBlock = 96;
  const bool loads = inst.op == ir::Op::Load;
  if (loads && ++e.loadsEmitted % kLoadsInBlock == 0) e.b.cut('r');
  AddressedAccess access(e, inst);
  if (e.forwarding.serve(access)) return;
  if (inst.op == ir::Op::Atomic && e.tallies.contains(inst.results[0])) return addToTally(access);
  if (access.strong) e.b.fence(Ordering::AcquireRelease);
  if (Runs runs(access); runs.all().empty()) {
    accessWithoutRuns(access);
  } else {
    if (access.shapeIsKnown()) emitPrefetches(runs);
    loads ? loadInRuns(runs) : storeInRuns(runs);
  }
  if (access.strong) e.b.fence(inst.order == ir::Order::Sequential ? Ordering::Sequential : Ordering::AcquireRelease);
}

}  // namespace rewarp::codegen::cpu
