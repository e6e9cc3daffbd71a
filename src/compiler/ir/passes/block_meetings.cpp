#include "compiler/ir/passes/block_meetings.h"

#include <algorithm>
#include <map>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/analysis/warp.h"
#include "support/bits.h"

namespace rewarp::ir {
namespace {

constexpr Attributes kShared{.space = Space::Shared};

// The board starts with the last round in which a thread was alive. Then each thread has an entry of eight words.
constexpr uint64_t kFirstEntry = 16, kEntryBytes = 32;
constexpr size_t kEntryWords = kEntryBytes / 4;
// In the dispatch form those are what it waits for, its mask, its operand, and for lane 0 whether the warp has passed.
constexpr uint64_t kOperand = 8, kVerdict = 16;

// What a thread can wait for, besides a collective's Op. Each ActiveMask is a kind of its own.
constexpr uint64_t kAnyBarrier = 0x100, kExited = 0x101, kFirstActiveMask = 0x200;

Term laneOf(Builder& b) { return {b, b.special(Special::Lane)}; }
Term firstOfWarp(Builder& b) { return Term(b, b.special(Special::Warp)) * kWarpSize; }
Term lanesOfWarp(Builder& b, const Board& board) {
  return (-firstOfWarp(b) + board.threads).apply(Op::MinU, kWarpSize);
}

/// Of a lane of this thread's warp. A lane that the block lacks gives some other entry.
Term entryOf(const Board& board, Term lane) {
  const Term thread = (firstOfWarp(lane.builder()) + lane % kWarpSize).apply(Op::MinU, board.threads - 1);
  return thread * kEntryBytes + (board.address + kFirstEntry);
}

Term load(Term address) {
  return address.with(address.builder().emitAs(Type::B32, Op::Load, {address.value()}, kShared));
}
void store(Term address, Term word) { address.builder().emit(Op::Store, {address.value(), word.value()}, kShared); }
void meet(Builder& b) { b.emit(Op::Barrier, {b.word(0), b.word(0)}); }

/// The blocks that some threads may run after others of their block have exited.
std::vector<bool> findBlocksAfterExits(const Function& function, const WarpAnalysis& analysis) {
  std::vector<BlockId> work;
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    if (analysis.onlyExits(block)) continue;
    const BlockFlow& flow = analysis.flow(block);
    const std::vector<BlockId>& targets = function.blocks[block].successors();
    const bool exits =
        targets.empty() || std::ranges::any_of(targets, [&](BlockId to) { return analysis.onlyExits(to); });
    if (!exits) continue;
    work.insert(work.end(), flow.waiting.begin(), flow.waiting.end());
    if (flow.diverges || !flow.converged()) work.insert(work.end(), targets.begin(), targets.end());
  }
  return reachableFrom(function, std::move(work));
}

/// Shuffles share one exchange if their operands are all known at the first. Gives, by that one's result, the operands.
std::map<Value, std::vector<Value>> groupShuffles(const Function& function) {
  std::map<Value, std::vector<Value>> groups;
  std::vector<Value> bornIn(function.values.size(), kNone);  // The group that was open when a value was defined.
  for (const Block& block : function.blocks) {
    Value open = kNone;
    for (const Inst& inst : block.insts) {
      if (inst.op == Op::Shuffle) {
        const Value operand = inst.args[1];
        if (open == kNone || std::ranges::count(groups[open], operand) == 0) {
          if (open == kNone || bornIn[operand] == open || groups[open].size() == kEntryWords) open = inst.results[0];
          groups[open].push_back(operand);
        }
      } else if (inst.op == Op::Ballot) {
        open = kNone;
      }
      for (const Value result : inst.results) bornIn[result] = open;
    }
  }
  return groups;
}

void publish(Builder& b, const Board& board, const std::vector<Value>& words) {
  meet(b);
  const Term entry = entryOf(board, laneOf(b));
  for (size_t i = 0; i < words.size(); ++i) store(entry + 4 * i, {b, words[i]});
  meet(b);
}

}  // namespace

bool meetsAsOneBlock(const Function& function, const std::function<bool(const Inst&)>& matters) {
  // With no block given, whatever differs between two warps is varying, and so whatever differs between any.
  const WarpAnalysis analysis(function, {}, WarpAnalysis::Lanes::TwoWarps);
  const std::vector<bool> afterExits = findBlocksAfterExits(function, analysis);
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    const bool isWhole = analysis.flow(block).converged() && !afterExits[block];
    if (!isWhole && std::ranges::any_of(function.blocks[block].insts, matters)) return false;
  }
  return true;
}

void exchangeOnBoard(Function& function, const Board& board) {
  const std::map<Value, std::vector<Value>> groups = groupShuffles(function);
  const std::vector<Value>* published = nullptr;
  expand(function, [&](Builder& b, const Inst& inst) -> Expansion {
    switch (inst.op) {
      case Op::WarpSync: meet(b); return std::vector<Value>{};
      case Op::ActiveMask:
        return std::vector{(Term(b, b.word(kFullMask)) >> (-lanesOfWarp(b, board) + kWarpSize)).value()};
      case Op::Shuffle: {
        if (groups.contains(inst.results[0])) publish(b, board, *(published = &groups.at(inst.results[0])));
        const size_t index = std::ranges::find(*published, inst.args[1]) - published->begin();
        return std::vector{load(entryOf(board, {b, inst.args[2]}) + 4 * index).value()};
      }
      case Op::Ballot: {
        publish(b, board, {b.resize(inst.args[1], Type::B32)});
        const Variable votes({b, b.word(0)});
        emitFor(lanesOfWarp(b, board), [&](Term lane) { votes.set(votes.get() | load(entryOf(board, lane)) << lane); });
        return std::vector{(votes.get() & Term(b, inst.args[0])).value()};
      }
      default: return {};
    }
  });
}

BlockMeetings::BlockMeetings(Kernel& kernel, const Board& board, bool servesCollectives)
    : kernel_(kernel),
      board_(board),
      servesCollectives_(servesCollectives),
      waitingFor_(kernel.body.addVar(Type::B32)),
      mask_(kernel.body.addVar(Type::B32)),
      operand_(kernel.body.addVar(Type::B32)),
      source_(kernel.body.addVar(Type::B32)),
      round_(kernel.body.addVar(Type::B32)),
      retired_(kernel.body.addVar(Type::B1)) {}

bool BlockMeetings::pausesAt(const Inst& inst) const {
  if (has(inst.op, kBarrier)) return true;
  return servesCollectives_ && (has(inst.op, kCollective) || inst.op == Op::ActiveMask || inst.op == Op::Sleep);
}

// A barrier's number, its threads and whether it waits take the places of a shuffle's operands.
void BlockMeetings::post(Builder& b, const Inst& inst) {
  const bool isBarrier = has(inst.op, kBarrier);
  hasBarrier_ |= isBarrier;
  const Var places[] = {mask_, operand_, source_};
  for (size_t i = 0; i < inst.args.size(); ++i) b.write(places[i], b.resize(inst.args[i], Type::B32));
  if (isBarrier) b.write(source_, b.word(inst.op == Op::Barrier));
  uint64_t kind = isBarrier ? kAnyBarrier : static_cast<uint64_t>(inst.op);
  if (inst.op == Op::ActiveMask) {
    // It is a ballot that waits for nobody.
    kind = kFirstActiveMask + activeMasks_++;
    b.write(mask_, b.word(0));
    b.write(operand_, b.word(1));
  }
  b.write(waitingFor_, b.word(kind));
}

std::vector<Value> BlockMeetings::collect(Builder& b, const Inst& inst) const {
  return inst.results.empty() ? std::vector<Value>{} : std::vector{b.read(operand_)};
}

void BlockMeetings::setUp(Builder& b) {
  if (hasBarrier_) barriers_.emplace(b, kernel_);
}

BlockMeetings::Census BlockMeetings::takeCensus(Term kind, Term mask) const {
  Builder& b = kind.builder();
  const Variable alive(kind.like(0)), atBarrier(kind.like(0)), partners(kind.like(0)), votes(kind.like(0));
  emitFor(lanesOfWarp(b, board_), [&](Term lane) {
    const Term entry = entryOf(board_, lane), theirKind = load(entry);
    const auto note = [&](const Variable& lanes, Term holds) { lanes.set(lanes.get() | holds.as(Type::B32) << lane); };
    note(alive, theirKind != kExited);
    note(atBarrier, theirKind == kAnyBarrier);
    if (!servesCollectives_) return;
    const Term isPartner = (theirKind == kind) & (load(entry + 4) == mask);
    note(partners, isPartner);
    note(votes, isPartner & (load(entry + kOperand) != 0));
  });
  return {alive.get(), atBarrier.get(), partners.get(), votes.get()};
}

/// One lane acts for the warp.
void BlockMeetings::pollBarrier(const Census& census, Term verdictAddress) {
  Builder& b = verdictAddress.builder();
  const Term leads = laneOf(b) == Term(b, highestLane(b, (census.alive | 1).value()));
  emitIf(leads & (census.alive != 0) & (census.alive == census.atBarrier), [&] {
    const Value waits = b.emitWith(Op::NotEqual, b.read(source_), 0);
    store(verdictAddress, Term(b, barriers_->poll(b.read(mask_), b.read(operand_), waits)).as(Type::B32));
  });
  const auto size = [&](Special axis) { return Term(b, b.special(axis)); };
  const Term isReal =
      firstOfWarp(b) < size(Special::BlockSizeX) * size(Special::BlockSizeY) * size(Special::BlockSizeZ);
  emitIf(leads & (census.alive == 0) & isReal & ~Term(b, b.read(retired_)), [&] {
    barriers_->retire();
    b.write(retired_, b.constant(Type::B1, 1));
  });
}

Value BlockMeetings::serve(Builder& b, Value alive) {
  const Term waitingFor(b, b.read(waitingFor_)), mask(b, b.read(mask_)), operand(b, b.read(operand_));
  const Term kind = select({b, alive}, waitingFor, waitingFor.like(kExited));
  const Term round = Term(b, b.read(round_)) + 1, lastRound = round.like(board_.address);
  b.write(round_, round.value());
  const Term entry = entryOf(board_, laneOf(b));
  store(entry, kind);
  store(entry + 4, mask);
  store(entry + kOperand, operand);
  emitIf(b, alive, [&] {
    b.emit(Op::Store, {lastRound.value(), round.value()}, {.space = Space::Shared, .order = Order::Relaxed});
  });
  meet(b);

  const Term goesOn = load(lastRound) == round;
  const Census census = takeCensus(kind, mask);
  const Term isCollective = (kind != 0) & (kind != kAnyBarrier) & (kind != kExited);
  Term isOver = isCollective & ((mask & census.alive & ~census.partners) == 0);
  const Term shuffled = load(entryOf(board_, {b, b.read(source_)}) + kOperand);
  const Term result = select(kind == static_cast<uint64_t>(Op::Shuffle), shuffled, census.votes);
  const Term verdictAddress = entryOf(board_, kind.like(0)) + kVerdict;
  if (barriers_) pollBarrier(census, verdictAddress);
  meet(b);

  b.write(operand_, select(isOver, result, operand).value());
  if (barriers_) isOver = isOver | ((census.alive == census.atBarrier) & (load(verdictAddress) != 0));
  b.write(waitingFor_, select(isOver, kind.like(0), waitingFor).value());
  return goesOn.value();
}

}  // namespace rewarp::ir
