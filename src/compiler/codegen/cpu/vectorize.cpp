// Control flow. A warp is one vector, so its lanes cannot each jump their own way. Instead each block has a mask of the
// lanes that *wait* for it. A branch *sends* lanes to its targets by setting their bits there, and control goes on to
// the lowest-numbered block at which any may wait, which WarpAnalysis has worked out for every edge.
//
//     0: branch x < 0 ? 1 : 2      waiting[1] = mask & (x < 0); waiting[2] = mask & ~(x < 0)
//     1: y = -x; jump 3            if (waiting[1]) { blend -x into z;  waiting[3] |= waiting[1] }
//     2: y' = x; jump 3            if (waiting[2]) { blend x into z;   waiting[3] |= waiting[2] }
//     3: z = phi(y, y')            mask = waiting[3]
//
// Arithmetic runs for all 32 lanes; only phis and memory heed the mask. The masks and each part of each phi are written
// as variables, which LLVM turns back into registers. plan.h explains how a warp stops at a barrier.

#include "compiler/codegen/cpu/vectorize.h"

#include <algorithm>
#include <map>

#include "compiler/codegen/cpu/arrangement.h"
#include "compiler/codegen/cpu/chains.h"
#include "compiler/codegen/cpu/chapters.h"
#include "compiler/codegen/cpu/debug_lines.h"
#include "compiler/codegen/cpu/hopeful.h"
#include "compiler/codegen/cpu/turns.h"
#include "compiler/ir/passes/edit.h"
#include "support/format.h"
#include "support/platform.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::BlockId, ir::kNone, ir::Op;
using llvm::Expect, llvm::i32, llvm::kI32, llvm::Value;

class Vectorizer {
 public:
  Vectorizer(const Plan& plan, llvm::Builder& builder, DebugLines* lines)
      : plan_(plan),
        lines_(lines),
        function_(plan.function),
        b_(builder),
        e_(plan, builder),
        phis_(function_.values.size()) {}

  void run() {
    finished_ = b_.addBlock();
    const Value live = turns_->begin();
    const llvm::Block top = b_.block();
    for (BlockId block = 0; block < function_.blocks.size(); ++block) declare(block);
    if (!continues()) put(live, blocks_[0].waiting);
    const Value resume = e_.loadField(kI32, e_.warp, offsetof(WarpState, resume));
    for (BlockId block = 0; block < function_.blocks.size(); ++block) {
      if (!plan_.warp.onlyExits(block)) emitBlock(block);
    }
    b_.moveTo(top);
    continues() ? enterLoop() : b_.switchOn(resume, blocks_[0].start, resumptions_);
    passOnAtSyncs();
    b_.moveTo(finished_);
    turns_->end();
  }

 private:
  struct BlockState {
    llvm::Block start;
    Value waiting;  ///< A variable with the mask of the lanes that wait for the block.
    Value budget;   ///< For a loop that polls, a variable with the iterations that are left before it yields.
    std::vector<BlockId> opens;  ///< The blocks for which lanes may wait from here on.
  };

  /// LLVM walks most of the function for each variable, so blocks that are waited for at different times share them.
  Value variable(llvm::Type type, Plan::Wait wait = {}) {
    if (wait.first == kNone) return b_.allocate(type, 8);
    std::multimap<BlockId, Value>& byLastUse = variables_[{type.width, type.lanes}];
    const bool oneIsFree = !byLastUse.empty() && byLastUse.begin()->first < wait.first;
    const Value chosen = oneIsFree ? byLastUse.extract(byLastUse.begin()).mapped() : b_.allocate(type, 8);
    byLastUse.emplace(wait.last, chosen);
    return chosen;
  }

  Value get(llvm::Type type, const Value& variable) { return b_.load(type, variable, {.alignment = 8}); }
  void put(const Value& value, const Value& variable) { b_.store(value, variable, {.alignment = 8}); }
  void stop(Stop reason) { b_.ret(i32(static_cast<uint32_t>(reason))); }
  llvm::Block startOf(BlockId block) const { return block == kNone ? finished_ : blocks_[block].start; }

  bool continues() const { return plan_.frame().start.continues(); }

  /// Takes from the frame which lanes wait for which block, and what they have brought for its phis.
  void enterLoop() {
    for (const Arrival& arrival : plan_.frame().arrivals) {
      put(e_.loadField(kI32, e_.frame, arrival.lanesOffset), blocks_[arrival.block].waiting);
      for (const uint32_t slot : arrival.live) {
        const ir::Value value = plan_.frame().slots[slot].value;
        if (plan_.definitions.block[value] != arrival.block) continue;
        const Parts parts = e_.loadFromFrame(value);
        for (size_t i = 0; i < parts.size(); ++i) put(parts[i], phis_[value][i]);
      }
    }
    b_.jump(startOf(plan_.frame().start.loop));
  }

  /// Emits what follows a warp's stop at a plain `__syncthreads`: the jump to where the next warp goes on.
  void passOnAtSyncs() {
    // Each Sync's own way to the next warp makes a loop with many entries, over which LLVM takes quadratic time.
    constexpr size_t kMostOwnWays = 32;
    for (const auto& [site, block] : syncs_) {
      b_.moveTo(block);
      if (syncs_.size() > kMostOwnWays) {
        site == syncs_[0].first ? turns_->sync({}) : b_.jump(syncs_[0].second);
        continue;
      }
      const std::vector<uint32_t> earlier = plan_.resumptionsBefore(site);
      Resumptions likely = resumptions_;
      std::erase_if(likely, [&](const auto& each) { return std::ranges::count(earlier, each.first - 1) == 0; });
      turns_->sync(likely);
    }
  }

  void declare(BlockId block) {
    const Plan::Wait wait = plan_.waitFor(block);
    blocks_.push_back({b_.addBlock(), variable(kI32, wait)});
    if (plan_.pollingLatch(block) != kNone) put(i32(kPollBudget), blocks_[block].budget = variable(kI32));
    for (const ir::Inst& phi : function_.blocks[block].insts) {
      if (phi.op != Op::Phi) break;
      for (const llvm::Type& type : e_.partTypes(phi.results[0])) phis_[phi.results[0]].push_back(variable(type, wait));
    }
    wait.first == kNone ? clearArrivals(block) : blocks_[wait.first].opens.push_back(block);
  }

  /// Otherwise what earlier lanes brought would stay in registers all round a loop. A blend keeps the old bits in
  /// inactive lanes, and poison there would spoil a whole mask, so a join starts from zero.
  void clearArrivals(BlockId block) {
    const ir::BlockFlow& flow = plan_.warp.flow(block);
    if (!flow.joins && !flow.mayBeEmpty) return;
    put(i32(0), blocks_[block].waiting);
    for (const ir::Inst& phi : function_.blocks[block].insts) {
      if (phi.op != Op::Phi) break;
      const std::vector<llvm::Type> types = e_.partTypes(phi.results[0]);
      for (size_t i = 0; i < types.size(); ++i) {
        put(flow.joins ? llvm::constant(types[i], 0) : llvm::poison(types[i]), phis_[phi.results[0]][i]);
      }
    }
  }

  void emitBlock(BlockId block) {
    e_.currentBlock = block;
    const std::vector<ir::Inst>& insts = function_.blocks[block].insts;
    b_.moveTo(blocks_[block].start);
    turns_->recall();
    e_.startStretch();
    e_.loadsEmitted = 0;
    e_.mask = get(kI32, blocks_[block].waiting);
    std::vector<Parts> arrived(countPhis(function_.blocks[block]));
    for (size_t i = 0; i < arrived.size(); ++i) {
      const ir::Value phi = insts[i].results[0];
      for (const llvm::Type& type : e_.partTypes(phi)) arrived[i].push_back(get(type, phis_[phi][arrived[i].size()]));
    }
    clearArrivals(block);
    for (const BlockId later : blocks_[block].opens) clearArrivals(later);
    if (plan_.whole(block)) {
      e_.mask = i32(ir::kFullMask);
    } else if (plan_.scalar()) {
      e_.mask = i32(1);
    } else if (const ir::BlockFlow& flow = plan_.warp.flow(block); flow.mayBeEmpty) {
      const llvm::Block body = b_.addBlock();
      b_.branch(b_.compare("ne", e_.mask, 0), body, startOf(flow.skip()));
      b_.moveTo(body);
    }
    for (size_t i = 0; i < arrived.size(); ++i) {
      if (!plan_.staysInFrame(insts[i].results[0])) e_.define(insts[i].results[0], arrived[i]);
    }
    for (auto index = static_cast<uint32_t>(arrived.size()); index < insts.size(); ++index) {
      while (const uint32_t length = plan_.chapterAt(insts[index])) {
        emitChapter(e_, std::span(insts).subspan(index, length));
        index += length;
      }
      while (const size_t length = lines_ == nullptr ? countHopeful(e_, std::span(insts).subspan(index)) : 0) {
        emitHopefully(e_, std::span(insts).subspan(index, length));
        index += length;
      }
      const auto rest = std::span(insts).subspan(index);
      const size_t movable = lines_ == nullptr ? countMovable(rest) : 0;
      emitMovable(e_, rest.first(movable));
      index += movable;
      locate(insts[index].position);
      if (const uint32_t site = plan_.siteAt(block, index); site != kNone) emitSite(site, insts[index]);
      emitInstruction(insts[index]);
    }
    locate(ir::kNowhere);
  }

  void locate(ir::PositionId position) {
    if (lines_ != nullptr) b_.setTrailer(lines_->ofInstruction(position));
  }

  void emitInstruction(const ir::Inst& inst) {
    if (ir::has(inst.op, ir::kPure)) return emitPure(e_, inst);
    if (ir::has(inst.op, ir::kInvariant)) return emitInvariant(e_, inst);
    if (ir::has(inst.op, ir::kCollective)) return emitCollective(e_, inst);
    switch (inst.op) {
      case Op::Sleep:
      case Op::Barrier:
      case Op::BarrierArrive: return;
      case Op::BarrierCount:
        return e_.define(inst.results[0], {e_.loadField(kI32, e_.warp, offsetof(WarpState, votes))});
      case Op::Probe: return emitProbe(e_, inst);
      case Op::ActiveMask: return e_.define(inst.results[0], {e_.mask});
      case Op::AnyLane: return e_.define(inst.results[0], {e_.any(inst.args[0])});
      case Op::AllLanes: return e_.define(inst.results[0], {b_.compare("eq", lanesWhere(e_, inst.args[0]), e_.mask)});
      case Op::Clock: return e_.define(inst.results[0], {e_.compute({.op = inst.op, .result = ir::Type::B64}, {})});
      case Op::Fence:
        if (inst.scope == ir::Scope::Block) return;
        return b_.fence(inst.order == ir::Order::Sequential ? llvm::Ordering::Sequential
                                                            : llvm::Ordering::AcquireRelease);
      case Op::Call:
        e_.forwarding = {};
        e_.storeField(llvm::i64(inst.imm), e_.scratch, offsetof(Scratch, bases));
        e_.storeField(b_.resize(e_.warpIndex, 64), e_.scratch, offsetof(Scratch, bases) + 8);
        return e_.call(Routine::Call, e_.warp, e_.mask);
      case Op::Jump:
      case Op::Branch: return emitBranch(inst);
      case Op::Exit: retire(e_.mask); return b_.jump(startOf(plan_.warp.flow(e_.currentBlock).skip()));
      case Op::Trap: e_.storeField(i32(inst.imm), e_.warp, offsetof(WarpState, number)); return stop(Stop::Trap);
      default: return emitAccess(e_, inst);
    }
  }

  void emitSite(uint32_t site, const ir::Inst& inst) {
    if (ir::has(inst.op, ir::kCollective)) return parkUnlessPresent(site, membersOf(inst));
    if (inst.op == Op::Jump) return emitPoll(site, inst);
    if (continues()) {
      park(site);
      // Nothing comes to the rest of the block.
      return b_.moveTo(b_.addBlock());
    }
    parkUnlessPresent(site, i32(ir::kFullMask));
    const auto isZero = [&](ir::Value value) { return e_.shape(value) == ir::Shape::constant(0, ir::Type::B32); };
    if (inst.op == Op::Barrier && isZero(inst.args[0]) && isZero(inst.args[1])) return suspend(site, Stop::Sync);
    const Value votes = inst.op == Op::BarrierCount ? b_.intrinsic("ctpop", {lanesWhere(e_, inst.args[2])}) : i32(0);
    e_.storeField(e_.any(inst.args[0]), e_.warp, offsetof(WarpState, number));
    e_.storeField(e_.any(inst.args[1]), e_.warp, offsetof(WarpState, threads));
    e_.storeField(votes, e_.warp, offsetof(WarpState, votes));
    suspend(site, inst.op == Op::BarrierArrive ? Stop::Arrive : Stop::Barrier);
  }

  void emitPoll(uint32_t site, const ir::Inst& jump) {
    const Value& budget = blocks_[jump.blocks[0]].budget;
    const Value left = b_.binary("sub", get(kI32, budget), 1);
    put(left, budget);
    const llvm::Block spent = b_.addBlock(), next = b_.addBlock();
    const std::pair goingOn{e_.mask, b_.block()};
    b_.branch(b_.compare("ne", left, 0), next, spent, Expect::True);
    b_.moveTo(spent);
    if (continues()) {
      park(site);
      return b_.moveTo(next);
    }
    parkUnlessPresent(site, i32(ir::kFullMask));
    suspend(site, Stop::Yield);
    const std::pair resumed{e_.mask, b_.block()};
    b_.jump(next);
    b_.moveTo(next);
    turns_->recall();
    if (!plan_.whole(e_.currentBlock)) e_.mask = b_.phi({goingOn, resumed});
  }

  Value membersOf(const ir::Inst& collective) {
    if (e_.shape(collective.args[0]).isUniform()) return e_.any(collective.args[0]);
    const Value all = e_.vector(collective.args[0]);
    const Value active = b_.select(e_.laneVector(e_.mask), all, llvm::constant(all.type, 0));
    return b_.intrinsic(kI32, "vector.reduce.or", {all.type}, {active});
  }

  /// Hands the active lanes to the interpreter if one of `members` is alive but elsewhere.
  void parkUnlessPresent(uint32_t site, const Value& members) {
    if (plan_.alone(e_.currentBlock)) return;
    const Value missing = b_.binary("and", b_.binary("and", members, e_.liveLanes()), b_.invert(e_.mask));
    const llvm::Block apart = b_.addBlock(), next = b_.addBlock();
    b_.branch(b_.compare("eq", missing, 0), next, apart, Expect::True);
    b_.moveTo(apart);
    park(site);
    b_.moveTo(next);
  }

  void park(uint32_t site) {
    for (uint32_t slot : plan_.frame().sites[site].live) {
      const ir::Value value = plan_.frame().slots[slot].value;
      if (!plan_.livesInFrame(value) && !e_.shape(value).base) e_.storeInFrame(value, e_.parts(value));
    }
    e_.storeField(llvm::i64(site), e_.scratch, offsetof(Scratch, bases));
    e_.storeField(e_.frame, e_.scratch, offsetof(Scratch, bases) + 8);
    e_.call(Routine::Park, e_.warp, e_.mask);
    b_.jump(startOf(plan_.warp.flow(e_.currentBlock).skip()));
  }

  /// Ends the warp's turn, and goes on at the place where its next turn starts.
  void suspend(uint32_t site, Stop reason) {
    e_.storeField(i32(site + 1), e_.warp, offsetof(WarpState, resume));
    reason == Stop::Sync ? b_.jump(syncs_.emplace_back(site, b_.addBlock()).second) : stop(reason);
    b_.moveTo(resumptions_.emplace_back(site + 1, b_.addBlock()).second);
    turns_->recall();
    e_.startStretch();
    if (!plan_.whole(e_.currentBlock)) e_.mask = e_.liveLanes();
  }

  void emitBranch(const ir::Inst& inst) {
    const ir::BlockFlow& flow = plan_.warp.flow(e_.currentBlock);
    if (flow.diverges) {
      const Value taken = lanesWhere(e_, inst.args[0]);
      send(taken, inst.blocks[0], true);
      send(b_.binary("xor", e_.mask, taken), inst.blocks[1], true);
      return b_.jump(startOf(flow.next[0]));
    }
    std::vector<llvm::Block> edges{b_.block()};
    if (inst.op == Op::Branch) {
      edges = {b_.addBlock(), b_.addBlock()};
      b_.branch(e_.any(inst.args[0]), edges[0], edges[1]);
    }
    for (size_t i = 0; i < edges.size(); ++i) {
      b_.moveTo(edges[i]);
      send(e_.mask, inst.blocks[i], false);
      b_.jump(startOf(flow.next[i]));
    }
  }

  void retire(const Value& lanes) {
    if (plan_.frame().runsInStrips()) return;
    e_.storeField(b_.binary("and", e_.liveLanes(), b_.invert(lanes)), e_.warp, offsetof(WarpState, live));
  }

  /// Makes `lanes` wait for `target`, with their values for its phis.
  void send(const Value& lanes, BlockId target, bool mayBeNone) {
    if (plan_.warp.onlyExits(target)) return retire(lanes);
    const BlockState& state = blocks_[target];
    const bool joins = plan_.warp.flow(target).joins;
    put(joins ? b_.binary("or", get(kI32, state.waiting), lanes) : lanes, state.waiting);
    if (state.budget && e_.currentBlock != plan_.pollingLatch(target)) put(i32(kPollBudget), state.budget);
    const size_t phis = countPhis(function_.blocks[target]);
    // Most iterations of a loop send no lane to its exit, and blending for none would cost more than the test.
    const bool tests = joins && mayBeNone && phis > 0;
    const llvm::Block next = tests ? b_.addBlock() : llvm::Block{};
    if (tests) {
      const llvm::Block blend = b_.addBlock();
      b_.branch(b_.compare("ne", lanes, 0), blend, next);
      b_.moveTo(blend);
    }
    const auto pass = [&](const Value& blendLanes) {
      for (size_t i = 0; i < phis; ++i) passValue(function_.blocks[target].insts[i], blendLanes);
      return Parts{};
    };
    // Most warps stay whole where a condition guards an edge.
    const bool blends = joins && phis > 0;
    e_.choose(
        blends ? b_.compare("eq", lanes, ir::kFullMask) : Value{}, [&] { return pass({}); },
        [&] { return pass(lanes); });
    if (!tests) return;
    b_.jump(next);
    b_.moveTo(next);
  }

  void passValue(const ir::Inst& phi, const Value& blendLanes) {
    if (plan_.staysInFrame(phi.results[0])) {
      if (e_.currentBlock == std::ranges::min(phi.blocks))
        e_.storeInFrame(phi.results[0], {e_.vector(incoming(phi, e_.currentBlock))});
      return;
    }
    const Parts& variables = phis_[phi.results[0]];
    Parts parts = e_.as(incoming(phi, e_.currentBlock), e_.shape(phi.results[0]));
    if (blendLanes) parts[0] = b_.select(e_.laneVector(blendLanes), parts[0], get(parts[0].type, variables[0]));
    for (size_t i = 0; i < parts.size(); ++i) put(parts[i], variables[i]);
  }

  const Plan& plan_;
  DebugLines* const lines_;
  const ir::Function& function_;
  llvm::Builder& b_;
  Emitter e_;
  const std::unique_ptr<Turns> turns_ = makeTurns(e_);
  std::vector<BlockState> blocks_;
  std::vector<Parts> phis_;
  std::map<std::pair<unsigned, unsigned>, std::multimap<BlockId, Value>> variables_;
  Resumptions resumptions_;
  std::vector<std::pair<uint32_t, llvm::Block>> syncs_;  ///< By site.
  llvm::Block finished_;
};

std::vector<std::string> compilerFlags(const Processor& processor, bool optimizes) {
  // The code is in vectors already, and NVIDIA's compiler has unrolled what it should.
  std::vector<std::string> flags{"--target=x86_64-linux-gnu",
                                 "-march=" + processor.level,
                                 optimizes ? "-O2" : "-O0",
                                 "-fPIC",
                                 "-c",
                                 "-fno-vectorize",
                                 "-fno-slp-vectorize",
                                 "-fno-unroll-loops"};
  if (processor.hasByteInstructions) flags.insert(flags.end(), {"-mavx512vbmi", "-mavx512vnni"});
  for (const char* option :
       {// The schedulers would finish one register's lanes before starting the next's, and leave nothing to overlap.
        "-enable-misched=false", "-enable-post-misched=false",
        // Arithmetic would move past later loads, and constants out of the loop over warps, only to be spilled.
        "-instcombine-code-sinking=false", "-disable-machine-licm",
        // The search for the best place to spill takes quadratic time.
        "-grow-region-complexity-budget=400"}) {
    flags.insert(flags.end(), {"-mllvm", option});
  }
  return flags;
}

}  // namespace

Vectorized vectorize(const ir::Function& function, const Geometry& geometry, Start start,
                     const ir::Interface* debugged) {
  const Processor& processor = hostProcessor();
  const Arrangement arrangement(function, geometry, start, debugged != nullptr);
  const Plan& plan = arrangement.plan();
  llvm::Module module;
  std::optional<DebugLines> lines;
  if (debugged != nullptr) lines.emplace(*debugged, module);
  const auto pointerTo = [](size_t bytes) {
    return llvm::Parameter{llvm::kPointer, format("noalias dereferenceable({})", bytes)};
  };
  // LLVM would not align the stack for spills alone, and they would straddle cache lines.
  // Windows grows a stack one page at a time, and keeps nothing below its pointer.
  const char* stack = kOnWindows ? R"( noredzone "probe-stack"="inline-asm")" : "";
  llvm::Builder builder(
      module,
      module.define(
          {kEntryName,
           kI32,
           {pointerTo(sizeof(Round)), pointerTo(sizeof(BlockState)), pointerTo(plan.frame().bytes + 1)},
           "",
           format(R"(nounwind alignstack(64) null_pointer_is_valid "no-jump-tables"="true" "tune-cpu"="{}"{}{})",
                  processor.tuning, stack, lines ? lines->ofFunction() : "")}));
  Vectorizer(plan, builder, lines ? &*lines : nullptr).run();
  return {{function.name, module.text(), compilerFlags(processor, !lines)}, arrangement.frame()};
}

}  // namespace rewarp::codegen::cpu
