#include "driver/runtime/executable.h"

#include <algorithm>
#include <unordered_map>

#include "driver/runtime/capture.h"
#include "driver/runtime/condition.h"
#include "driver/runtime/graph_memory.h"
#include "driver/runtime/module.h"

namespace rewarp::runtime {
namespace {

using Mismatch = Executable::Mismatch;
using Kind = Mismatch::Kind;

Mismatch compare(const Graph& old, const Graph& fresh);

/// For operations of the same type.
Mismatch compare(const Operation& old, const Operation& fresh) {
  const auto oldChildren = childrenOf(old), freshChildren = childrenOf(fresh);
  if (oldChildren.size() != freshChildren.size()) return {Kind::Parameters};
  for (size_t i = 0; i < oldChildren.size(); ++i) {
    const Mismatch mismatch = compare(*oldChildren[i], *freshChildren[i]);
    if (mismatch.kind != Kind::None) return mismatch;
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
  const auto children = childrenOf(source);
  if (children.empty()) target.operation = source;
  for (size_t i = 0; i < children.size(); ++i) assign(*childrenOf(target.operation)[i], *children[i]);
  if (const auto* fresh = std::get_if<ConditionalOperation>(&source)) {
    auto& conditional = std::get<ConditionalOperation>(target.operation);
    conditional.kind = fresh->kind;
    conditional.condition = fresh->condition;
  }
}

void assign(Graph& target, const Graph& source) {
  for (size_t i = 0; i < source.nodes().size(); ++i) assign(*target.nodes()[i], source.nodes()[i]->operation);
  target.conditions = source.conditions;
  target.userReferences = std::make_shared<UserReferences>(*source.userReferences);
}

}  // namespace

Executable::Executable(Graph& graph, uint64_t flags, bool freeOnLaunch)
    : flags_(flags), freeOnLaunch_(freeOnLaunch), graph_(graph.clone(Graph::Visibility::Hidden)) {
  if (!graph.executable.expired() && graph.unique()) {
    fail(Status::NotSupported, "a graph with memory or conditional nodes has one executable graph at a time");
  }
  survey();
  for (const auto& condition : conditions_) {
    if (!condition->claimed()) fail(Status::InvalidValue, "no node uses one of the graph's conditional handles");
  }
}

/// Works out beforehand what each launch needs.
void Executable::survey() {
  conditions_.clear();
  allocations_.clear();
  graph_->forEachGraph([this](Graph& graph) {
    conditions_.insert(conditions_.end(), graph.conditions.begin(), graph.conditions.end());
    for (const Node* node : graph.order()) {
      if (const auto* allocate = std::get_if<AllocateOperation>(&node->operation))
        allocations_.push_back(allocate->memory);
    }
  });
}

void Executable::launch(Stream& stream) {
  refuseWhileCapturing(stream, "launching a graph");
  const std::lock_guard lock(mutex_);
  if (!freeOnLaunch_ && std::ranges::any_of(allocations_, &GraphMemory::live)) {
    fail(Status::InvalidValue, "the memory of the graph's last launch has not been freed");
  }
  if (lastLaunch_.stream.lock().get() != &stream) stream.waitFor(lastLaunch_);
  for (const auto& condition : conditions_) condition->reset(stream);
  run(stream, ChildOperation{graph_});
  for (const auto& condition : conditions_) stream.keepUntilDone(condition);
  lastLaunch_ = stream.mark();
}

Mismatch Executable::update(const Graph& graph) {
  const std::lock_guard lock(mutex_);
  const Mismatch mismatch = compare(*graph_, graph);
  if (mismatch.kind != Kind::None) return mismatch;
  assign(*graph_, graph);
  survey();
  return {};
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
    launch->cluster = std::get<LaunchOperation>(node.operation).cluster;
    validate(*launch);
  }
  if (compare(node.operation, operation).kind != Kind::None) {
    fail(std::holds_alternative<ChildOperation>(operation) ? Status::GraphUpdateFailure : Status::InvalidValue,
         "the new parameters change the node's context or shape");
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
