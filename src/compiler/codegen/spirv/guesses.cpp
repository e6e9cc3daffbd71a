// Each stretch (stretches.h) first runs with the driver's own instructions, and checks the grain of their operands
// (grains.h) on the way. If a check has failed, in it or ever before in this thread, a copy runs that takes care:
//
//     before = doubt
//     the stretch, quickly; each check may set doubt
//     if (doubt) {
//       doubt = before
//       the stretch, carefully, with the same checks
//     }
//
// The quick run so has no branches of ours, which would keep the driver from overlapping its loads. Its doubt is
// forgotten because it may come from wrong values, or from a division, which later stretches need not mind.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/codegen/spirv/arithmetic.h"
#include "compiler/codegen/spirv/grains.h"
#include "compiler/codegen/spirv/shared_checks.h"
#include "compiler/codegen/spirv/stretches.h"
#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/term.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::BlockId;
using ir::Builder;
using ir::Inst;
using ir::kNone;
using ir::Op;
using ir::Term;
using ir::Value;

class Guesser {
 public:
  Guesser(ir::Function& body, const FloatSupport& singles, const LaunchTerm& zero, std::optional<uint32_t> flagAddress)
      : body_(body),
        zero_(zero),
        flagAddress_(flagAddress),
        grains_(body, singles, flagAddress.has_value()),
        guesses_{.doubt = body.addVar(ir::Type::B1), .usesSpareWord = flagAddress.has_value()} {}

  Guesses run() {
    const auto isGuarded = [&](const Inst& inst) { return grains_.isGuarded(inst); };
    for (Stretch& stretch :
         findStretches(body_, isGuarded, [&](const Inst& inst) { return isGuarded(inst) || hasRareCases(inst); }))
      parts_.push_back({std::move(stretch)});
    insertChecks();
    for (Part& part : parts_) gatherWaysOut(part);
    routeResultsThroughJoins();
    for (const Part& part : parts_) {
      addCarefulCopy(part);
      makeQuick(part.stretch);
    }
    return std::move(guesses_);
  }

 private:
  struct Part {
    Stretch stretch;
    std::vector<BlockId> blocks;      ///< The stretch's, and last a new one in which its ways out meet.
    BlockId join = kNone;             ///< Where the two copies meet.
    std::map<Value, Value> atJoin{};  ///< For each value that is used later.
  };

  Term doubt(Builder& b) const { return {b, b.read(guesses_.doubt)}; }
  void addDoubt(Term more) const { more.builder().write(guesses_.doubt, (doubt(more.builder()) | more).value()); }

  /// At the end of each block, since nothing in a block minds a wrong value.
  void insertChecks() {
    const ir::Graph graph(body_);
    std::multimap<Value, std::pair<BlockId, int>> checked;
    std::map<int, std::vector<Value>> wanted;
    const auto demand = [&](Builder& b, Value operand, int grain) {
      const Value value = grains_.toCheck(operand, grain);
      const auto [begin, end] = checked.equal_range(value);
      const auto serves = [&](const auto& check) {
        return check.second.second >= grain && graph.dominates(check.second.first, b.block());
      };
      if (grains_.of(operand) >= grain || std::any_of(begin, end, serves)) return;
      checked.emplace(value, std::pair(b.block(), grain));
      wanted[grain].push_back(value);
    };
    rewriteInstructions(body_, [&](Builder& b, const Inst& inst) {
      for (size_t i = 0; grains_.isGuarded(inst) && i < inst.args.size(); ++i)
        demand(b, inst.args[i], grains_.demandOn(inst, i));
      // A thread needs no barrier to load what it has stored itself.
      for (size_t i = 1; flagAddress_ && storesToShared(inst) && i < inst.args.size(); ++i)
        demand(b, inst.args[i], kGrainOfFactors);
      if (has(inst.op, ir::kTerminator)) {
        for (const auto& [grain, singles] : std::exchange(wanted, {}))
          addDoubt(mayBeFinerThan(grain, singles, zero_(b)));
      }
      b.append(inst);
      if (flagAddress_ && showsStores(inst)) addDoubt(isFlagRaised(b, *flagAddress_));
      return true;
    });
  }

  void gatherWaysOut(Part& part) {
    const Stretch& stretch = part.stretch;
    std::vector<BlockId> sources;
    for (BlockId block = stretch.first; block <= stretch.last; ++block) {
      part.blocks.push_back(block);
      if (std::ranges::count(body_.blocks[block].successors(), stretch.next) != 0) sources.push_back(block);
    }
    part.blocks.push_back(funnelEdges(body_, sources, stretch.next));
    part.join = funnelEdges(body_, {part.blocks.back()}, stretch.next);
  }

  void routeResultsThroughJoins() {
    std::vector<Part*> partOf(body_.blocks.size());
    for (Part& part : parts_) {
      for (const BlockId block : part.blocks) partOf[block] = &part;
    }
    const std::vector<BlockId> homes = ir::Definitions(body_).block;
    for (BlockId block = 0; block < body_.blocks.size(); ++block) {
      for (Inst& inst : body_.blocks[block].insts) {
        for (Value& arg : inst.args) {
          Part* const part = homes[arg] == kNone ? nullptr : partOf[homes[arg]];
          if (part == nullptr || part == partOf[block]) continue;
          if (!part->atJoin.contains(arg)) part->atJoin[arg] = body_.addValue(body_.typeOf(arg));
          arg = part->atJoin[arg];
        }
      }
    }
  }

  // A compiler would let the careful copy reuse what the quick run has loaded and computed, and would put off the quick
  // run's arithmetic until it knows that there is no doubt. Either keeps far more in registers. So the copy's numbers
  // are all mixed with a zero that seems to depend on the quick run's results.
  void disguise(const std::map<BlockId, BlockId>& blocks, Value zero) {
    std::set<Value> own;
    for (const auto& [original, block] : blocks) {
      for (const Inst& inst : body_.blocks[block].insts) {
        // What the launch gives is the same for both copies.
        if (inst.op != Op::Special && inst.space != ir::Space::Param)
          own.insert(inst.results.begin(), inst.results.end());
      }
    }
    for (const auto& [original, block] : blocks) {
      Builder b(body_, block);
      for (Inst& inst : std::exchange(body_.blocks[block].insts, {})) {
        const bool keepsOperands =
            inst.op == Op::Phi || inst.space == ir::Space::Param || inst.space == ir::Space::Local;
        for (Value& arg : inst.args) {
          const Term term(b, arg);
          const bool isSame = term.isConstant() ? inst.op == Op::Load : !own.contains(arg);
          if (isSame && !keepsOperands && term.type() != ir::Type::B1)
            arg = (term ^ term.with(zero).as(term.type())).value();
        }
        b.append(std::move(inst));
      }
    }
  }

  void addCarefulCopy(const Part& part) {
    std::map<Value, Value> values;
    const std::map<BlockId, BlockId> blocks = copyBlocks(body_, part.blocks, values);
    const BlockId first = part.blocks.front(), end = part.blocks.back(), again = body_.addBlock();
    std::vector<Inst> phis;
    for (const auto& [value, joined] : part.atJoin)
      phis.push_back({{}, Op::Phi, {value, values[value]}, {joined}, {end, blocks.at(end)}});
    prepend(part.join, phis);
    const Value before = body_.addValue(ir::Type::B1);
    prepend(first, {{{.imm = guesses_.doubt}, Op::ReadVar, {}, {before}}});
    body_.blocks[end].insts.pop_back();
    Builder b(body_, end);
    b.branch(doubt(b).value(), again, part.join);
    b.moveTo(again);
    b.write(guesses_.doubt, before);
    Term zero = zero_(b);
    for (const auto& [value, joined] : part.atJoin) zero = zero & Term(b, value).as(ir::Type::B32);
    b.jump(blocks.at(first));
    disguise(blocks, zero.value());
  }

  void prepend(BlockId block, const std::vector<Inst>& insts) {
    body_.blocks[block].insts.insert(body_.blocks[block].insts.begin(), insts.begin(), insts.end());
  }

  void makeQuick(const Stretch& stretch) {
    for (BlockId block = stretch.first; block <= stretch.last; ++block) {
      for (Inst& inst : body_.blocks[block].insts) {
        if (grains_.isGuarded(inst)) inst.flush = true;
        // Among a loop's many operations a rare case is not rare enough, when all would be repeated.
        if (hasRareCases(inst) && !stretch.hasLoops) guesses_.results.insert(inst.results[0]);
      }
    }
    for (const auto [block, side] : stretch.escapes) {
      const Inst branch = body_.blocks[block].terminator();
      body_.blocks[block].insts.pop_back();
      Builder b(body_, block);
      const Term condition(b, branch.args[0]);
      b.branch((side == 0 ? condition | doubt(b) : condition & ~doubt(b)).value(), branch.blocks[0], branch.blocks[1]);
    }
  }

  ir::Function& body_;
  const LaunchTerm& zero_;
  const std::optional<uint32_t> flagAddress_;  ///< Of shared_checks.h.
  const Grains grains_;
  Guesses guesses_;
  std::vector<Part> parts_;
};

}  // namespace

Guesses guessFloats(ir::Function& body, const Target& target, const LaunchTerm& zero,
                    std::optional<uint32_t> spareWord) {
  if (target.quickFloats || !(target.singles.flushes || target.singles.fmaFlushes)) return {};
  const Grains grains(body, target.singles, false);
  if (!anyInst(body, [&](const Inst& inst) { return grains.isGuarded(inst); })) return {};
  if (spareWord && !gainsFromCheckedStores(body)) spareWord.reset();
  if (spareWord) checkStores(body, *spareWord, zero);
  structure(body);
  return Guesser(body, target.singles, zero, spareWord).run();
}

}  // namespace rewarp::codegen::spirv
