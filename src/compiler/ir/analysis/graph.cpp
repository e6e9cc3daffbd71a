#include "compiler/ir/analysis/graph.h"

#include <algorithm>
#include <unordered_map>

#include "support/error.h"

namespace rewarp::ir {

Graph::Graph(const Function& function)
    : dominator_(function.blocks.size(), kNone),
      position_(function.blocks.size(), kNone),
      first_(function.blocks.size(), kNone),
      size_(function.blocks.size(), 0),
      predecessors_(function.blocks.size()),
      children_(function.blocks.size()) {
  findOrder(function);
  for (BlockId block : order_) {
    for (BlockId target : function.blocks[block].successors()) {
      std::vector<BlockId>& sources = predecessors_[target];
      if (sources.empty() || sources.back() != block) sources.push_back(block);
    }
  }
  findDominators();
  numberTree();
}

void Graph::findOrder(const Function& function) {
  std::vector<std::pair<BlockId, size_t>> path{{0, 0}};
  position_[0] = 0;
  while (!path.empty()) {
    auto& [block, next] = path.back();
    ensure(!function.blocks[block].insts.empty(), "every reachable block has a terminator");
    const std::vector<BlockId>& targets = function.blocks[block].successors();
    if (next == targets.size()) {
      order_.push_back(block);
      path.pop_back();
    } else if (const BlockId target = targets[next++]; !reachable(target)) {
      position_[target] = 0;
      path.emplace_back(target, 0);
    }
  }
  std::reverse(order_.begin(), order_.end());
  for (uint32_t i = 0; i < order_.size(); ++i) position_[order_[i]] = i;
}

// The iteration of Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".
void Graph::findDominators() {
  const auto common = [this](BlockId a, BlockId b) {
    while (a != b) {
      BlockId& later = position_[a] > position_[b] ? a : b;
      later = dominator_[later];
    }
    return a;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (BlockId block : order_) {
      BlockId found = kNone;
      // Latest first, so that a join of many paths climbs the tree once.
      for (size_t i = predecessors_[block].size(); i-- > 0;) {
        const BlockId source = predecessors_[block][i];
        if (source == 0 || dominator_[source] != kNone) found = found == kNone ? source : common(found, source);
      }
      if (block == 0 || found == dominator_[block]) continue;
      dominator_[block] = found;
      changed = true;
    }
  }
}

// Each subtree gets a contiguous range of numbers, which makes `dominates` one comparison.
void Graph::numberTree() {
  for (auto block = order_.rbegin(); block != order_.rend(); ++block) {
    ++size_[*block];
    if (*block != 0) size_[dominator_[*block]] += size_[*block];
  }
  for (BlockId block : order_) {
    if (block != 0) children_[dominator_[block]].push_back(block);
  }
  first_[0] = 0;
  for (BlockId block : order_) {
    uint32_t next = first_[block] + 1;
    for (BlockId child : children_[block]) {
      first_[child] = next;
      next += size_[child];
    }
  }
}

std::vector<bool> reachableFrom(const Function& function, std::vector<BlockId> starts) {
  std::vector<bool> reached(function.blocks.size());
  while (!starts.empty()) {
    const BlockId block = starts.back();
    starts.pop_back();
    if (reached[block]) continue;
    reached[block] = true;
    const std::vector<BlockId>& next = function.blocks[block].successors();
    starts.insert(starts.end(), next.begin(), next.end());
  }
  return reached;
}

Loops::Loops(const Function& function, const Graph& graph) : around_(function.blocks.size(), kNone) {
  for (auto header = graph.order().rbegin(); header != graph.order().rend(); ++header) {
    std::vector<BlockId> work;
    for (BlockId source : graph.predecessors(*header)) {
      if (graph.dominates(*header, source)) work.push_back(source);
    }
    if (work.empty()) continue;
    const auto loop = static_cast<uint32_t>(loops_.size());
    loops_.push_back({*header, kNone, work});
    around_[*header] = loop;
    while (!work.empty()) {
      BlockId block = work.back();
      work.pop_back();
      if (uint32_t inner = around_[block]; inner == kNone) {
        around_[block] = loop;
      } else {
        while (loops_[inner].parent != kNone) inner = loops_[inner].parent;
        if (inner == loop) continue;
        loops_[inner].parent = loop;
        block = loops_[inner].header;
      }
      work.insert(work.end(), graph.predecessors(block).begin(), graph.predecessors(block).end());
    }
  }
}

bool Loops::contains(uint32_t loop, BlockId block) const {
  uint32_t inner = around_[block];
  while (inner < loop) inner = loops_[inner].parent;
  return inner == loop;
}

uint32_t Loops::outermostLeft(BlockId from, BlockId to) const {
  uint32_t left = kNone;
  for (uint32_t loop = around_[from]; loop != kNone && !contains(loop, to); loop = loops_[loop].parent) left = loop;
  return left;
}

// Tarjan's algorithm, with an explicit stack because a graph can be deeper than the caller's thread allows.
std::vector<std::vector<uint32_t>> stronglyConnected(
    const std::vector<uint32_t>& nodes, const std::function<const std::vector<uint32_t>&(uint32_t)>& edges) {
  struct Visit {
    uint32_t node, depth, low;
    size_t next;
  };
  constexpr uint32_t kUnseen = kNone, kDone = kNone - 1;
  std::unordered_map<uint32_t, uint32_t> depths;
  for (uint32_t node : nodes) depths[node] = kUnseen;
  std::vector<std::vector<uint32_t>> components;
  std::vector<uint32_t> open;
  std::vector<Visit> path;
  const auto enter = [&](uint32_t node) {
    const uint32_t depth = depths[node] = static_cast<uint32_t>(open.size());
    open.push_back(node);
    path.push_back({node, depth, depth, 0});
  };
  for (uint32_t root : nodes) {
    if (depths[root] == kUnseen) enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (const std::vector<uint32_t>& targets = edges(visit.node); visit.next < targets.size()) {
        const auto target = depths.find(targets[visit.next++]);
        if (target == depths.end()) continue;
        visit.low = std::min(visit.low, target->second);
        if (target->second == kUnseen) enter(target->first);
        continue;
      }
      const Visit done = visit;
      path.pop_back();
      if (!path.empty()) path.back().low = std::min(path.back().low, done.low);
      if (done.low != done.depth) continue;
      components.emplace_back(open.begin() + done.depth, open.end());
      open.resize(done.depth);
      for (uint32_t node : components.back()) depths[node] = kDone;
    }
  }
  return components;
}

Definitions::Definitions(const Function& function)
    : inst(function.values.size(), nullptr), block(function.values.size(), kNone) {
  for (BlockId id = 0; id < function.blocks.size(); ++id) {
    for (const Inst& candidate : function.blocks[id].insts) {
      for (Value result : candidate.results) {
        inst[result] = &candidate;
        block[result] = id;
      }
    }
  }
}

}  // namespace rewarp::ir
