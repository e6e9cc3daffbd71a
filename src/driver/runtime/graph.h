#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "driver/runtime/operation.h"
#include "driver/runtime/stream.h"

// As in CUDA, a graph and its nodes are for one thread at a time.
namespace rewarp::runtime {

class Node;

/// `data` is CUDA's annotation. It can only loosen a dependency, so we keep it and honour the dependency in full.
struct Edge {
  Node* node = nullptr;
  uint64_t data = 0;
};

class Node final : public Object {
 public:
  static constexpr const char* kNoun = "graph node";

  Node(Graph& graph, Operation operation) : graph(graph), operation(std::move(operation)) {}

  Graph& graph;
  Operation operation;
  std::vector<Edge> dependencies, dependents;
  Hints hints;
  Handle original = 0;  ///< The node that this is a clone of.
  bool enabled = true;
  /// Whatever the API last lent to the application as this node's parameters.
  std::shared_ptr<void> lent;
};

/// A resource of the application's, whose destructor runs on a thread of ours after the last reference is released.
class UserObject final : public Object {
 public:
  static constexpr const char* kNoun = "user object";

  UserObject(HostOperation destructor, unsigned references) : destructor_(destructor), references_(references) {}

  void retain(unsigned count) { references_ += count; }
  void release(unsigned count);

 private:
  const HostOperation destructor_;
  std::atomic<uint64_t> references_;
};

/// References to user objects, which last as long as this does.
class UserReferences {
 public:
  UserReferences() = default;
  UserReferences(const UserReferences& other);
  UserReferences& operator=(const UserReferences&) = delete;
  ~UserReferences();

  /// Takes over references that the caller holds.
  void take(UserObject& object, unsigned count) { counts_[share(object)] += count; }
  void release(UserObject& object, unsigned count);
  bool empty() const { return counts_.empty(); }

 private:
  std::map<std::shared_ptr<UserObject>, unsigned> counts_;
};

class Graph final : public Object {
 public:
  static constexpr const char* kNoun = "graph";
  /// The nodes of a visible graph have valid handles. An executable graph keeps a hidden one.
  enum class Visibility : uint8_t { Visible, Hidden };

  explicit Graph(Visibility visibility = Visibility::Visible) : visibility_(visibility) {}

  /// In the order of their creation.
  const std::vector<std::shared_ptr<Node>>& nodes() const { return nodes_; }

  Node& add(Operation operation, std::span<const Edge> dependencies);
  void remove(Node& node);
  void connect(Node& from, Node& to, uint64_t data);
  void disconnect(Node& from, Node& to, uint64_t data);
  /// Throws InvalidValue unless each is a different node of this graph.
  void checkDependencies(std::span<const Edge> dependencies) const;

  /// Each node after those that it depends on, and otherwise in the order of creation. Throws if there is a cycle.
  const std::vector<Node*>& order();

  std::shared_ptr<Graph> clone(Visibility visibility) const;
  /// Looks in child graphs too. Null if there is none.
  Node* findCloneOf(Handle original) const;
  /// Each includes what is nested at any depth.
  void forEachGraph(const std::function<void(Graph&)>& visit);
  template <class... Kinds>
  bool contains() {
    bool found = false;
    forEachGraph([&](const Graph& graph) {
      for (const auto& node : graph.nodes_) found |= (std::holds_alternative<Kinds>(node->operation) || ...);
    });
    return found;
  }
  bool managesMemory() { return contains<AllocateOperation, ReleaseOperation>(); }
  /// Such a graph has state of its own, so it cannot be cloned, or instantiated twice at a time.
  bool unique() { return contains<AllocateOperation, ReleaseOperation, ConditionalOperation>(); }

  /// Invalidates the handles of the graph, its nodes and its children.
  void destroy();

  std::shared_ptr<UserReferences> userReferences = std::make_shared<UserReferences>();
  std::vector<std::shared_ptr<Condition>> conditions;
  std::weak_ptr<Object> executable;  ///< The latest.
  /// It is a child graph, or a capture is recording into it, so that the application may not destroy it.
  bool owned = false;

 private:
  const Visibility visibility_;
  std::vector<std::shared_ptr<Node>> nodes_;
  std::optional<std::vector<Node*>> order_;
};

/// The graphs directly inside an operation.
std::span<const std::shared_ptr<Graph>> childrenOf(const Operation& operation);

}  // namespace rewarp::runtime
