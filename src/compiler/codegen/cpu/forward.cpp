#include "compiler/codegen/cpu/forward.h"

#include <numeric>
#include <optional>

#include "compiler/codegen/cpu/addresses.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {
namespace {

using llvm::Value;

constexpr int kLanes = kWarpSize, kWordBytes = 4;

/// The index of lane 0's word, if the lanes have neighbouring words of shared memory at a constant address.
std::optional<int64_t> firstWordOf(const AddressedAccess& access) {
  const ir::Shape& shape = access.e.shape(access.inst.args[0]);
  if (access.inst.space != ir::Space::Shared || access.access.elementBytes != kWordBytes || access.access.count != 1 ||
      !shape.base || *shape.base % kWordBytes != 0)
    return std::nullopt;
  for (uint64_t lane = 0; lane < kWarpSize; ++lane) {
    if (shape.offsets[lane] != lane * kWordBytes) return std::nullopt;
  }
  return signExtend(*shape.base, 32) / kWordBytes;
}

}  // namespace

bool Forwarding::serve(const AddressedAccess& access) {
  Emitter& e = access.e;
  const ir::Inst& inst = access.inst;
  // In a loop or after a stop, stores that are emitted later may have come before.
  const bool isInOrder =
      e.plan.frame().runsInStrips() && e.currentBlock != ir::kNone && e.plan.loops.around(e.currentBlock) == ir::kNone;
  const std::optional<int64_t> first = isInOrder ? firstWordOf(access) : std::nullopt;
  if (inst.op == ir::Op::Load) return first && load(access, *first);
  if (inst.op == ir::Op::Store && first && e.plan.whole(e.currentBlock)) {
    const Value vector = e.vector(inst.args[1]);
    for (int lane = 0; lane < kLanes; ++lane) words_[*first + lane] = {vector, lane, e.currentBlock};
  } else if (inst.space == ir::Space::Shared || inst.space == ir::Space::Generic) {
    words_.clear();
  }
  return false;
}

// Each run of lanes takes its words from one stored vector, or else from memory.
bool Forwarding::load(const AddressedAccess& access, int64_t first) const {
  Emitter& e = access.e;
  const auto find = [&](int lane) -> const Word* {
    const auto found = words_.find(first + lane);
    const bool isThere = found != words_.end() && e.plan.graph.dominates(found->second.block, e.currentBlock);
    return isThere ? &found->second : nullptr;
  };
  if (find(0) == nullptr && find(kLanes - 1) == nullptr) return false;
  Value result = llvm::poison(llvm::kI32.vector(kLanes));
  for (int start = 0, end = 0; start < kLanes; start = end) {
    const Word* word = find(start);
    const auto goesOn = [&](const Word* next) {
      return word == nullptr || next == nullptr ? word == next : next->vector == word->vector;
    };
    for (end = start + 1; end < kLanes && goesOn(find(end));) ++end;
    std::vector<int> picks(kLanes);
    std::iota(picks.begin(), picks.end(), 0);
    Value source = word != nullptr ? word->vector : Value{};
    if (word == nullptr) {
      const Value pointer = access.pointer(0, int64_t{start} * kWordBytes);
      std::vector<int> widening = picks;
      std::fill(widening.begin() + (end - start), widening.end(), -1);
      source = e.b.shuffle(e.b.load(llvm::kI32.vector(end - start), pointer, {}), widening);
    }
    for (int lane = start; lane < end; ++lane)
      picks[lane] = kLanes + (word != nullptr ? find(lane)->lane : lane - start);
    result = e.b.shuffle(result, source, picks);
  }
  e.define(access.inst.results[0], {result});
  return true;
}

}  // namespace rewarp::codegen::cpu
