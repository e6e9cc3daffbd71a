#include "runtime/executable.h"

#include <unordered_map>

#include "runtime/capture.h"
#include "runtime/graph_memory.h"
#include "runtime/module.h"

namespace rewarp::runtime {
namespace {

using Mismatch = Executable::Mismatch;
using Kind = Mismatch::Kind;

Mismatch compare(const Graph& old, const Graph& fresh);

/// For operations of the same type.
Mismatch compare(const Operation& old, const Operation& fresh) {
  if (const auto* child = std::get_if<ChildOperation>(&old)) {
    return compare(*child->graph, *std::get<ChildOperation>(fresh).graph);
  }
  if (const auto* launch = std::get_if<LaunchOperation>(&old)) {
    const auto& other = std::get<LaunchOperation>(fresh);
    if (&launch->function->module().context() != &other.function->module().context()) return {Kind::Function};
    if (launch->cooperative != other.cooperative) return {Kind::Attributes};
  }
  return {};
}

/// Nodes are paired in the order of their creation, and dependencies in the order that they were added.
Mismatch compare(const Graph& old, const Graph& fresh) {
  if (old.nodes().size() != fresh.nodes().size()) return {Kind::Topology};
  std::unordered_map<const Node*, const Node*> partners;
  for (size_t i = 0; i < old.nodes().size(); ++i) partners[fresh.nodes()[i].get()] = old.nodes()[i].get();
  for (const auto& node : fresh.nodes()) {
    const Node& partner = *partners[node.get()];
    if (node->dependencies.size() != partner.dependencies.size()) return {Kind::Topology, node.get()};
    for (size_t i = 0; i < node->dependencies.size(); ++i) {
      const Node* dependency = node->dependencies[i].node;
      if (partners[dependency] != partner.dependencies[i].node) return {Kind::Topology, node.get(), dependency};
    }
    if (node->operation.index() != partner.operation.index()) return {Kind::NodeType, node.get()};
    const Mismatch mismatch = compare(partner.operation, node->operation);
    if (mismatch.kind != Kind::None) return mismatch.node != nullptr ? mismatch : Mismatch{mismatch.kind, node.get()};
  }
  return {};
}

void assign(Graph& target, const Graph& source);

void assign(Node& target, const Operation& source) {
  if (const auto* child = std::get_if<ChildOperation>(&source)) {
    assign(*std::get<ChildOperation>(target.operation).graph, *child->graph);
  } else {
    target.operation = source;
  }
}

void assign(Graph& target, const Graph& source) {
  for (size_t i = 0; i < source.nodes().size(); ++i) assign(*target.nodes()[i], source.nodes()[i]->operation);
  target.userReferences = std::make_shared<UserReferences>(*source.userReferences);
}

}  // namespace

Executable::Executable(const Graph& graph, uint64_t flags, bool freeOnLaunch)
    : flags_(flags),
      freeOnLaunch_(freeOnLaunch),
      graph_(graph.clone(Graph::Visibility::Hidden)),
      managesMemory_(graph.managesMemory()) {
  graph_->order();
  graph_->forEachNode([](Node& node) {
    if (auto* child = std::get_if<ChildOperation>(&node.operation)) child->graph->order();
  });
}

void Executable::launch(Stream& stream) {
  refuseWhileCapturing(stream, "launching a graph");
  const std::lock_guard lock(mutex_);
  if (managesMemory_ && !freeOnLaunch_) {
    graph_->forEachNode([](const Node& node) {
      const auto* allocate = std::get_if<AllocateOperation>(&node.operation);
      if (allocate != nullptr && allocate->memory->live()) {
        fail(Status::InvalidValue, "the memory of the graph's last launch has not been freed");
      }
    });
  }
  if (lastLaunch_.stream.lock().get() != &stream) stream.waitFor(lastLaunch_);
  run(stream, ChildOperation{graph_});
  lastLaunch_ = stream.mark();
}

Mismatch Executable::update(const Graph& graph) {
  const std::lock_guard lock(mutex_);
  const Mismatch mismatch = compare(*graph_, graph);
  if (mismatch.kind == Kind::None) assign(*graph_, graph);
  return mismatch;
}

Node& Executable::cloneOf(const Node& original) {
  Node* node = graph_->findCloneOf(original.handle());
  if (node == nullptr) fail(Status::InvalidValue, "the executable graph was not instantiated with that node");
  return *node;
}

void Executable::setOperation(const Node& original, Operation operation) {
  const std::lock_guard lock(mutex_);
  Node& node = cloneOf(original);
  if (node.operation.index() != operation.index()) fail(Status::InvalidValue, "the node is of another type");
  if (auto* launch = std::get_if<LaunchOperation>(&operation)) {
    launch->cooperative = std::get<LaunchOperation>(node.operation).cooperative;
    validate(*launch);
  }
  if (compare(node.operation, operation).kind != Kind::None) {
    fail(Status::InvalidValue, "the new parameters change the node's context or shape");
  }
  assign(node, operation);
}

Node& Executable::switchableCloneOf(const Node& original) {
  Node& node = cloneOf(original);
  const Operation& work = node.operation;
  if (!std::holds_alternative<LaunchOperation>(work) && !std::holds_alternative<CopyOperation>(work) &&
      !std::holds_alternative<FillOperation>(work)) {
    fail(Status::InvalidValue, "only launches, copies and fills can be disabled");
  }
  return node;
}

void Executable::setEnabled(const Node& original, bool enabled) {
  const std::lock_guard lock(mutex_);
  switchableCloneOf(original).enabled = enabled;
}

bool Executable::enabled(const Node& original) {
  const std::lock_guard lock(mutex_);
  return switchableCloneOf(original).enabled;
}

}  // namespace rewarp::runtime
