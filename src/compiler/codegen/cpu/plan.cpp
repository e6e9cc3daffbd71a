#include "compiler/codegen/cpu/plan.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/codegen/cpu/predict.h"
#include "compiler/ir/analysis/polling.h"
#include "compiler/ir/passes/edit.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {

using namespace ir;

namespace {

struct Extent {
  uint32_t bytes, alignment = 8;
};

/// The room that a Slot takes.
Extent extentOf(const Shape& shape, Type type) {
  constexpr uint32_t kWord = 8, kCacheLine = 64;
  if (shape.base) return {.bytes = 0};
  if (!shape.isVarying()) return {.bytes = kWord * shape.groups * (shape.wrapFactor != 0 ? 2 : 1)};
  if (type == Type::B1) return {.bytes = kWord};
  const uint32_t bytes = kWarpSize * bytesOf(type);
  return {.bytes = bytes, .alignment = std::min(bytes, kCacheLine)};
}

}  // namespace

Plan::Plan(const Function& body, Dim3 block, WarpAnalysis::Lanes lanes, unsigned joinedBlocks, Start start)
    : function(body),
      blockSize(block),
      warp(body, {block}, lanes),
      definitions(body),
      predicted(predictShapes(body, warp)),
      graph(body),
      loops(body, graph),
      losses_(body.blocks.size()),
      pollingLatches_(body.blocks.size(), kNone),
      inFrame_(body.values.size()),
      staysInFrame_(body.values.size()),
      slotIndex_(body.values.size(), kNone),
      uses_(body.values.size()) {
  const std::vector<bool> polling = findPollingLoops(function, loops);
  for (size_t loop = 0; loop < polling.size(); ++loop) {
    if (polling[loop]) pollingLatches_[loops.all()[loop].header] = loops.all()[loop].latches[0];
  }
  frame_.joinedBlocks = joinedBlocks;
  frame_.start = start;
  losses_[0].exited = block.count() % kWarpSize != 0 || joinedBlocks > 1 || start.isCallee;
  for (bool changed = true; std::exchange(changed, false);) {
    for (BlockId id = 0; id < function.blocks.size(); ++id) changed |= propagateLosses(id);
  }
  findChapters();
  findFrameValues();
  shareSlots();
  for (Value value = 0; value < function.values.size(); ++value) {
    if (inFrame_[value]) assignSlot(value);
  }
  const Liveness liveness(function, graph);
  placeSites(liveness);
  if (start.continues()) placeArrivals(liveness);
  findWaits();
  findTileAccesses();
  frame_.bytes = static_cast<uint32_t>(alignUp(frame_.bytes, 64));
}

bool Plan::resumesAt(BlockId block, const Inst& inst) const {
  return has(inst.op, kBarrier) || (inst.op == Op::Jump && pollingLatches_[inst.blocks[0]] == block);
}

// Passes on to the blocks that may run next whether lanes may have exited or been parked. Returns whether that was
// news.
bool Plan::propagateLosses(BlockId block) {
  const BlockFlow& flow = warp.flow(block);
  Losses passed = losses_[block];
  bool parks = false;
  for (const Inst& inst : function.blocks[block].insts) {
    parks |= !alone(block) && (has(inst.op, kCollective) || resumesAt(block, inst));
    // Only a warp with no parked lanes gets past a barrier.
    if (has(inst.op, kBarrier)) passed.parked = false;
  }
  const Inst& terminator = function.blocks[block].terminator();
  const bool exits = terminator.op == Op::Exit || std::any_of(terminator.blocks.begin(), terminator.blocks.end(),
                                                              [&](BlockId target) { return warp.onlyExits(target); });
  passed.exited |= exits && (flow.diverges || !flow.converged());
  bool changed = false;
  const auto pass = [&](BlockId target, bool parked) {
    if (target == kNone) return;
    Losses& known = losses_[target];
    changed |= (passed.exited && !known.exited) || (parked && !known.parked);
    known = {known.exited || passed.exited, known.parked || parked};
  };
  for (BlockId next : flow.next) pass(next, passed.parked);
  pass(flow.skip(), losses_[block].parked || parks);
  return changed;
}

// Lanes wait for a block no earlier than the nearest block above it that the whole warp runs, and no later than the end
// of any loop entered since. The span counts only if no warp can stop within it.
void Plan::findWaits() {
  std::vector<uint32_t> stopsBefore(function.blocks.size() + 1);
  for (const Site& site : frame_.sites) stopsBefore[site.block + 1] += site.resumable ? 1 : 0;
  if (frame_.start.continues()) ++stopsBefore[frame_.start.loop + 1];
  std::partial_sum(stopsBefore.begin(), stopsBefore.end(), stopsBefore.begin());
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    BlockId above = graph.dominator(block);
    while (above != kNone && (!warp.flow(above).converged() || loops.outermostLeft(above, block) != kNone))
      above = graph.dominator(above);
    waits_.emplace_back();
    if (above == kNone) continue;
    const uint32_t entered = loops.outermostLeft(block, above);
    const BlockId last = entered == kNone ? block : loops.all()[entered].latches[0];
    const BlockId end = entered == kNone ? last : last + 1;
    if (stopsBefore[end] == stopsBefore[above]) waits_.back() = {.first = above, .last = last};
  }
}

void Plan::findChapters() {
  constexpr size_t kLongestWholeKernel = 12000, kShortestChapter = 300, kLongestChapter = 800;
  const size_t length = countInstructions(function);
  for (BlockId block = 0; length > kLongestWholeKernel && block < function.blocks.size(); ++block) {
    const auto isStraight = [&](const Inst& inst) {
      return has(inst.op, kPure) || inst.op == Op::Load || inst.op == Op::Store ||
             (has(inst.op, kCollective) && alone(block));
    };
    const std::vector<Inst>& insts = function.blocks[block].insts;
    for (size_t first = 0, end = 0; first < insts.size(); first = std::max(end, first + 1)) {
      for (end = first; end - first < kLongestChapter && isStraight(insts[end]);) ++end;
      if (end - first < kShortestChapter) continue;
      chapters_[&insts[first]] = static_cast<uint32_t>(end - first);
      chapters_[&insts[end]] = 0;
    }
  }
}

Plan::Stretches Plan::findStretches() const {
  Stretches stretches{.last = std::vector<uint32_t>(function.blocks.size()),
                      .definition = std::vector<uint32_t>(function.values.size())};
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    for (const Inst& inst : function.blocks[block].insts) {
      stretches.last[block] += chapters_.count(&inst) + resumesAt(block, inst);
      for (Value result : inst.results) stretches.definition[result] = stretches.last[block];
    }
  }
  return stretches;
}

// A value lives in the frame if a warp can stop between its definition and a use. This walks back from each use along
// the paths that control can take. Those are more than any lane can take, since a warp runs both sides of a divergent
// branch.
void Plan::findFrameValues() {
  const Stretches stretches = findStretches();
  // The stretch of a block from which a value is at hand: that of its definition, or the first if it comes from
  // elsewhere.
  const auto firstStretch = [&](Value value, BlockId block) {
    return block == definitions.block[value] ? stretches.definition[value] : 0;
  };
  std::vector<std::pair<Value, BlockId>> usesElsewhere;
  const auto noteUse = [&](Value value, BlockId block, uint32_t stretch) {
    if (function.isConstant(value)) return;
    ++uses_[value];
    if (stretch > firstStretch(value, block)) inFrame_[value] = true;
    if (block != definitions.block[value]) usesElsewhere.emplace_back(value, block);
  };
  std::vector<std::vector<BlockId>> runsBefore(function.blocks.size());
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    uint32_t stretch = 0;
    for (const Inst& inst : function.blocks[block].insts) {
      stretch += chapters_.count(&inst);
      for (size_t i = 0; i < inst.args.size(); ++i) {
        // A phi uses its operand at the end of the block that it comes from.
        inst.op == Op::Phi ? noteUse(inst.args[i], inst.blocks[i], stretches.last[inst.blocks[i]])
                           : noteUse(inst.args[i], block, stretch);
      }
      stretch += resumesAt(block, inst);
    }
    const BlockFlow& flow = warp.flow(block);
    for (BlockId next : {flow.next[0], flow.next[1], flow.skip()}) {
      if (next != kNone) runsBefore[next].push_back(block);
    }
  }
  std::sort(usesElsewhere.begin(), usesElsewhere.end());
  std::vector<Value> visitedFor(function.blocks.size(), kNone);
  for (const auto& [value, user] : usesElsewhere) {
    if (user == frame_.start.loop) inFrame_[value] = true;
    for (std::vector<BlockId> work = runsBefore[user]; !work.empty() && !inFrame_[value];) {
      const BlockId block = work.back();
      work.pop_back();
      if (std::exchange(visitedFor[block], value) == value) continue;
      const bool defines = block == definitions.block[value];
      const bool stopsOnTheWay = stretches.last[block] > firstStretch(value, block);
      const bool bypassesDefinition = (block == 0 || block == frame_.start.loop) && !defines;
      inFrame_[value] = stopsOnTheWay || bypassesDefinition;
      if (!defines) work.insert(work.end(), runsBefore[block].begin(), runsBefore[block].end());
    }
  }
}

// A store to a slot covers all lanes, so no lane may be elsewhere and still need what it held.
void Plan::shareSlots() {
  for (const Loop& loop : loops.all()) {
    if (!alone(loop.header) || !alone(loop.latches[0]) || warp.flow(loop.header).joins) continue;
    for (const Inst& phi : function.blocks[loop.header].insts) {
      if (phi.op != Op::Phi || phi.args.size() != 2) break;
      const Value current = phi.results[0], next = incoming(phi, loop.latches[0]);
      const auto isVector = [&](Value value) { return inFrame_[value] && warp.shape(value).isVarying(); };
      if (!isVector(current) || !isVector(next) || slotIndex_[next] != kNone) continue;
      const BlockId home = definitions.block[next];
      const Inst* step = definitions.inst[next];
      if (step->op == Op::Phi || home < loop.header || !alone(home) || loops.around(home) != loops.around(loop.header))
        continue;
      if (!leadsOnlyTo(current, *step)) continue;
      staysInFrame_[current] = true;
      const uint32_t offset = frame_.slots[assignSlot(current)].offset;
      slotIndex_[next] = static_cast<uint32_t>(frame_.slots.size());
      frame_.slots.push_back({next, offset, Shape::varying()});
    }
  }
}

// A sum's old value goes into its new one and nowhere else, so it is dead by then in any order of instructions.
bool Plan::leadsOnlyTo(Value value, const Inst& step) const {
  if (uses_[value] != 1) return false;
  std::set<const Inst*> seen;
  for (std::vector<const Inst*> work{&step}; !work.empty();) {
    const Inst* inst = work.back();
    work.pop_back();
    for (const Value arg : inst->args) {
      // The emitter may read the operands of addresses and conditions again, later.
      if (arg == value) return has(inst->op, kFloat) || inst->op == Op::Dot4 || inst->op == Op::Mma;
      const Inst* source = definitions.inst[arg];
      if (source != nullptr && source->op != Op::Phi && definitions.block[arg] >= definitions.block[value] &&
          seen.insert(source).second)
        work.push_back(source);
    }
  }
  return false;
}

void Plan::placeArrivals(const Liveness& liveness) {
  const BlockId header = frame_.start.loop;
  frame_.startsWithAllLanes = !losses_[header].exited;
  std::vector<BlockId> blocks = warp.flow(header).waiting;
  blocks.push_back(header);
  for (const BlockId block : blocks) {
    Arrival arrival{.block = block, .lanesOffset = static_cast<uint32_t>(alignUp(frame_.bytes, 8))};
    frame_.bytes = arrival.lanesOffset + 8;
    for (const Value value : liveness.liveBefore(block, countPhis(function.blocks[block])))
      arrival.live.push_back(assignSlot(value));
    frame_.arrivals.push_back(std::move(arrival));
  }
}

void Plan::placeSites(const Liveness& liveness) {
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    const std::vector<Inst>& insts = function.blocks[block].insts;
    // Neither the active nor the live lanes change within a block, so one check of a member mask serves all of it.
    std::vector<Value> checked;
    bool complete = alone(block);
    for (uint32_t index = 0; index < insts.size(); ++index) {
      const Inst& inst = insts[index];
      const bool resumable = resumesAt(block, inst);
      if (!resumable) {
        if (complete || !has(inst.op, kCollective) || std::count(checked.begin(), checked.end(), inst.args[0]) > 0)
          continue;
        checked.push_back(inst.args[0]);
      }
      complete |= resumable || warp.shape(inst.args[0]) == Shape::constant(kFullMask, Type::B32);
      Site site{.block = block, .index = index, .resumable = resumable, .needsAllLanes = !losses_[block].exited};
      for (Value value : liveness.liveBefore(block, index)) site.live.push_back(assignSlot(value));
      siteIndex_[{block, index}] = static_cast<uint32_t>(frame_.sites.size());
      frame_.sites.push_back(std::move(site));
    }
  }
}

uint32_t Plan::assignSlot(Value value) {
  if (slotIndex_[value] != kNone) return slotIndex_[value];
  const Shape& shape = warp.shape(value);
  const Extent extent = extentOf(shape, function.typeOf(value));
  const auto offset = static_cast<uint32_t>(alignUp(frame_.bytes, extent.alignment));
  frame_.bytes = offset + extent.bytes;
  frame_.slots.push_back({value, offset, shape});
  return slotIndex_[value] = static_cast<uint32_t>(frame_.slots.size() - 1);
}

const std::vector<RowAnalysis>& Plan::rows() const {
  if (rows_.empty()) {
    for (const auto kind : {RowAnalysis::Rows::Quads, RowAnalysis::Rows::Columns})
      rows_.emplace_back(function, warp, kind, inFrame_);
  }
  return rows_;
}

// A block that works on tiles touches too many rows, too briefly, for the processor to fetch ahead. Nor does it see as
// far as the next round of a loop that has a barrier or an atomic.
void Plan::findTileAccesses() {
  if (frame_.start.takesOneTurn() || scalar()) return;
  std::set<uint32_t> suitableLoops;
  const auto isSlow = [](const Inst& inst) { return has(inst.op, kBarrier) || inst.op == Op::Atomic; };
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    if (std::ranges::any_of(function.blocks[block].insts, isSlow)) suitableLoops.insert(loops.around(block));
  }
  suitableLoops.erase(kNone);
  if (!frame_.runsInStrips() && blockSize.count() != blockSize.x) suitableLoops.insert(kNone);
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    if (!suitableLoops.contains(loops.around(block))) continue;
    for (const Inst& inst : function.blocks[block].insts) {
      if ((inst.op != Op::Load && inst.op != Op::Store) || inst.space > Space::Global) continue;
      const Shape& address = warp.shape(inst.args[0]);
      if (address.isVarying() || address.flatGroups() <= Shape::kMaxGroups) continue;
      history_[&inst] = alignUp(frame_.bytes, 8);
      frame_.bytes = history_[&inst] + 8;
    }
  }
}

std::vector<uint32_t> Plan::resumptionsBefore(uint32_t site) const {
  constexpr size_t kMostFound = 3, kMostVisited = 64;
  std::vector<uint32_t> found;
  std::set<BlockId> seen;
  // Each step looks back through a block, from before an instruction.
  std::vector<std::pair<BlockId, uint32_t>> work{{frame_.sites[site].block, frame_.sites[site].index}};
  while (!work.empty() && found.size() < kMostFound && seen.size() < kMostVisited) {
    const auto [block, end] = work.back();
    work.pop_back();
    const auto earlier =
        std::ranges::subrange(siteIndex_.lower_bound({block, 0}), siteIndex_.lower_bound({block, end}));
    uint32_t latest = kNone;
    for (const auto& [place, index] : earlier) latest = frame_.sites[index].resumable ? index : latest;
    if (latest != kNone) {
      found.push_back(latest);
      continue;
    }
    for (const BlockId source : graph.predecessors(block)) {
      if (seen.insert(source).second) work.emplace_back(source, kNone);
    }
  }
  return found;
}

uint32_t Plan::siteAt(BlockId block, uint32_t index) const {
  const auto found = siteIndex_.find({block, index});
  return found == siteIndex_.end() ? kNone : found->second;
}

}  // namespace rewarp::codegen::cpu
