// NVIDIA's compiler gives each access in a loop a pointer of its own to advance. Where the loop has a barrier, every
// part of every such pointer would go to the frame and back in each round. One uniform distance does as well.
//
//     p = phi(start, p + step)          becomes          distance = phi(0, distance + step);  p = start + distance

#include <algorithm>
#include <utility>

#include "compiler/codegen/cpu/lower.h"
#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/analysis/warp.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

bool isBarrier(const Inst& inst) { return has(inst.op, kBarrier); }

struct Counter {
  BlockId header, latch;
  size_t phi;  ///< Its index in the header.
  Value step;
};

std::vector<Counter> findCounters(const Function& function, Dim3 block) {
  const Loops loops(function, Graph(function));
  if (loops.all().empty()) return {};
  const Definitions definitions(function);
  const WarpAnalysis warp(function, {block});
  const auto hasBarrier = [](const Block& each) { return std::ranges::any_of(each.insts, isBarrier); };
  std::vector<Counter> counters;
  for (const Loop& loop : loops.all()) {
    const BlockId latch = loop.latches[0];
    if (std::none_of(&function.blocks[loop.header], &function.blocks[latch] + 1, hasBarrier)) continue;
    for (size_t index = 0; index < countPhis(function.blocks[loop.header]); ++index) {
      const Inst& phi = function.blocks[loop.header].insts[index];
      const Inst* sum = definitions.inst[incoming(phi, latch)];
      const bool advances = sum != nullptr && sum->op == Op::Add && sum->args[0] == phi.results[0];
      if (phi.args.size() == 2 && advances && warp.shape(sum->args[1]).isUniform() &&
          !warp.shape(phi.results[0]).isUniform() && !warp.flow(loop.header).joins)
        counters.push_back({loop.header, latch, index, sum->args[1]});
    }
  }
  return counters;
}

}  // namespace

void countFromStarts(ir::Function& function, ir::Dim3 block) {
  if (!anyInst(function, isBarrier)) return;
  for (const Counter& counter : findCounters(function, block)) {
    const Type type = function.typeOf(counter.step);
    const Value distance = function.addValue(type), next = function.addValue(type);
    std::vector<Inst>&header = function.blocks[counter.header].insts, &latch = function.blocks[counter.latch].insts;
    Inst& phi = header[counter.phi];
    const size_t fromLatch = phi.blocks[0] == counter.latch ? 0 : 1;
    phi.args[fromLatch] = next;
    const Value start = std::exchange(phi.args[1 - fromLatch], function.addConstant(type, 0));
    const Inst sum{{}, Op::Add, {start, distance}, {std::exchange(phi.results[0], distance)}};
    header.insert(header.begin() + static_cast<ptrdiff_t>(countPhis(function.blocks[counter.header])), sum);
    latch.insert(latch.end() - 1, {{}, Op::Add, {distance, counter.step}, {next}});
  }
  removeDeadCode(function);
}

}  // namespace rewarp::codegen::cpu
