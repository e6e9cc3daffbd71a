#include <algorithm>
#include <bit>

#include "api/cuda/node.h"
#include "driver/runtime/capture.h"
#include "driver/runtime/graph_memory.h"
#include "driver/runtime/module.h"
#include "support/file.h"

// The structure of graphs, their execution, and user objects.
namespace rewarp::api {
namespace {

using runtime::GraphMemory;
using runtime::UserObject;

void cuGraphCreate(CUgraph& out, unsigned flags) {
  requireFlags(flags, 0);
  out = handleOf(*publish<Graph>());
}

void cuGraphDestroy(Graph& graph) {
  require(!graph.owned, "a graph that no node or capture owns");
  graph.destroy();
}

void cuGraphClone(CUgraph& out, Graph& graph) {
  if (graph.unique()) fail(Status::NotSupported, "a graph with memory or conditional nodes cannot be cloned");
  out = handleOf(*graph.clone(Graph::Visibility::Visible));
}

void cuGraphNodeFindInClone(CUgraphNode& out, Node& original, Graph& clone) {
  const Node* found = clone.findCloneOf(original.handle());
  require(found != nullptr, "a clone of the node's graph");
  out = handleOf(found);
}

/// Memory is reused according to the order that the graph had when each allocation was added.
void requireRemovable(Graph& graph) {
  if (graph.managesMemory()) fail(Status::NotSupported, "nothing can be removed from a graph with memory nodes");
}

void cuGraphDestroyNode(Node& node) {
  requireRemovable(node.graph);
  node.graph.remove(node);
}

/// CUDA's way of returning a list: only the length if there is no array, and otherwise padded with nulls.
void report(std::span<const Edge> edges, CUgraphNode* nodes, CUgraphEdgeData* data, size_t& count) {
  require(nodes != nullptr || data == nullptr, "nodes to go with the edge data");
  if (nodes == nullptr) {
    count = edges.size();
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    const Edge edge = i < edges.size() ? edges[i] : Edge{};
    if (data == nullptr && edge.data != 0) fail(Status::LossyQuery, "the edges have data that was not asked for");
    nodes[i] = handleOf(edge.node);
    if (data != nullptr) data[i] = std::bit_cast<CUgraphEdgeData>(edge.data);
  }
  count = std::min(count, edges.size());
}

template <class Pointers>
void reportNodes(const Pointers& found, CUgraphNode* nodes, size_t& count) {
  std::vector<Edge> edges;
  edges.reserve(found.size());
  for (const auto& node : found) edges.push_back({&*node});
  report(edges, nodes, nullptr, count);
}

void cuGraphGetNodes(Graph& graph, CUgraphNode* nodes, size_t& count) { reportNodes(graph.nodes(), nodes, count); }

void cuGraphGetRootNodes(Graph& graph, CUgraphNode* nodes, size_t& count) { reportNodes(graph.roots(), nodes, count); }

void cuGraphNodeGetContainingGraph(Node& node, CUgraph& out) { out = handleOf(node.graph); }

void cuGraphGetId(Graph& graph, unsigned& id) { id = graph.id(); }

void cuGraphExecGetId(Executable& executable, unsigned& id) { id = executable.id(); }

void cuGraphNodeGetLocalId(Node& node, unsigned& id) { id = node.id; }

void cuGraphNodeGetToolsId(Node& node, unsigned long long& id) { id = uint64_t{node.graph.id()} << 32 | node.id; }

void cuGraphGetEdges_v2(Graph& graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data, size_t& count) {
  require((from == nullptr) == (to == nullptr), "both arrays or neither");
  std::vector<Edge> starts, ends;
  for (const auto& node : graph.nodes()) {
    ends.insert(ends.end(), node->dependents.begin(), node->dependents.end());
    starts.resize(ends.size(), {node.get()});
  }
  size_t capacity = count;
  report(ends, to, data, capacity);
  report(starts, from, nullptr, count);
}

void cuGraphGetEdges(Graph& graph, CUgraphNode* from, CUgraphNode* to, size_t& count) {
  cuGraphGetEdges_v2(graph, from, to, nullptr, count);
}

void cuGraphNodeGetDependencies_v2(Node& node, CUgraphNode* nodes, CUgraphEdgeData* data, size_t& count) {
  report(node.dependencies, nodes, data, count);
}

void cuGraphNodeGetDependencies(Node& node, CUgraphNode* nodes, size_t& count) {
  report(node.dependencies, nodes, nullptr, count);
}

void cuGraphNodeGetDependentNodes_v2(Node& node, CUgraphNode* nodes, CUgraphEdgeData* data, size_t& count) {
  report(node.dependents, nodes, data, count);
}

void cuGraphNodeGetDependentNodes(Node& node, CUgraphNode* nodes, size_t& count) {
  report(node.dependents, nodes, nullptr, count);
}

void cuGraphAddDependencies_v2(Graph& graph, const CUgraphNode* from, const CUgraphNode* to,
                               const CUgraphEdgeData* data, size_t count) {
  const auto starts = edgesOf(from, data, count), ends = edgesOf(to, nullptr, count);
  for (size_t i = 0; i < count; ++i) checkEdgeInto(typeOf(*ends[i].node), starts[i]);
  graph.connect(starts, ends);
}

void cuGraphAddDependencies(Graph& graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  cuGraphAddDependencies_v2(graph, from, to, nullptr, count);
}

void cuGraphRemoveDependencies_v2(Graph& graph, const CUgraphNode* from, const CUgraphNode* to, const CUgraphEdgeData*,
                                  size_t count) {
  requireRemovable(graph);
  graph.disconnect(edgesOf(from, nullptr, count), edgesOf(to, nullptr, count));
}

void cuGraphRemoveDependencies(Graph& graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  cuGraphRemoveDependencies_v2(graph, from, to, nullptr, count);
}

std::string labelOf(const Node& node) {
  constexpr const char* kTypeNames[] = {
      "KERNEL", "MEMCPY", "MEMSET",    "HOST",     "GRAPH",        "EMPTY",       "EVENT_WAIT",  "EVENT_RECORD",
      "",       "",       "MEM_ALLOC", "MEM_FREE", "BATCH_MEM_OP", "CONDITIONAL", "MEMCPY_BATCH"};
  const auto* launch = std::get_if<runtime::LaunchOperation>(&node.operation);
  if (launch == nullptr) return kTypeNames[typeOf(node)];
  const runtime::Dim3 &grid = launch->grid, &block = launch->block;
  return format("KERNEL\\n{}<<<({},{},{}), ({},{},{}), {}>>>", launch->function->signature().name, grid.x, grid.y,
                grid.z, block.x, block.y, block.z, launch->dynamicSharedBytes);
}

void cuGraphDebugDotPrint(Graph& root, const char& path, unsigned) {
  std::string text = "digraph dot {\n";
  root.forEachGraph([&](const Graph& graph) {
    text += format("subgraph cluster_{} {{\n", graph.id());
    for (const auto& node : graph.nodes()) {
      text += format("  \"graph_{}_node_{}\" [label=\"{}\"];\n", graph.id(), node->id, labelOf(*node));
      for (const Edge& edge : node->dependencies) {
        text += format("  \"graph_{}_node_{}\" -> \"graph_{}_node_{}\";\n", graph.id(), edge.node->id, graph.id(),
                       node->id);
      }
    }
    text += "}\n";
  });
  writeFileAtomically(&path, text + "}\n");
}

void cuGraphInstantiateWithFlags(CUgraphExec& out, Graph& graph, unsigned long long flags) {
  requireFlags(flags, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH |
                          CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  const bool freesOnLaunch = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0;
  require(!freesOnLaunch || (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0,
          "no freeing on launch in a graph that kernels may launch");
  const auto executable = publish<Executable>(graph, flags, freesOnLaunch);
  graph.executable = executable;
  out = handleOf(*executable);
}

void cuGraphInstantiate_v2(CUgraphExec& out, Graph& graph, CUgraphNode* culprit, char* log, size_t capacity) {
  storeIfWanted(culprit, nullptr);
  if (log != nullptr) copyText(log, capacity, "");
  cuGraphInstantiateWithFlags(out, graph, 0);
}

void cuGraphInstantiateWithParams(CUgraphExec& out, Graph& graph, CUDA_GRAPH_INSTANTIATE_PARAMS& parameters) {
  parameters.hErrNode_out = nullptr;
  parameters.result_out = CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE;
  graph.order();  // Throws if there is a cycle.
  parameters.result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  cuGraphInstantiateWithFlags(out, graph, parameters.flags & ~uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD});
  parameters.result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void cuGraphExecGetFlags(Executable& executable, cuuint64_t& flags) {
  flags = executable.flags() & ~uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY};
}

void cuGraphExecDestroy(Executable& executable) { withdraw(executable.handle()); }

void cuGraphLaunch(Executable& executable, Stream& stream) { executable.launch(stream); }

// An executable graph is ready to launch from the start.
void cuGraphUpload(Executable&, Stream& stream) { runtime::refuseWhileCapturing(stream, "uploading a graph"); }

Status cuGraphExecUpdate_v2(Executable& executable, Graph& graph, CUgraphExecUpdateResultInfo& info) {
  const auto [kind, node, dependency] = executable.update(graph);
  info = {static_cast<CUgraphExecUpdateResult>(kind), handleOf(node), handleOf(dependency)};
  return kind == Executable::Mismatch::Kind::None ? Status::Ok : Status::GraphUpdateFailure;
}

Status cuGraphExecUpdate(Executable& executable, Graph& graph, CUgraphNode* culprit, CUgraphExecUpdateResult* result) {
  CUgraphExecUpdateResultInfo info;
  const Status status = cuGraphExecUpdate_v2(executable, graph, info);
  storeIfWanted(culprit, info.errorNode);
  storeIfWanted(result, info.result);
  return status;
}

void cuGraphNodeSetEnabled(Executable& executable, Node& node, unsigned enabled) {
  executable.setEnabled(node, enabled != 0);
}

void cuGraphNodeGetEnabled(Executable& executable, Node& node, unsigned& enabled) {
  enabled = executable.enabled(node);
}

void cuDeviceGetGraphMemAttribute(Device& device, CUgraphMem_attribute attribute, void* value) {
  const auto [used, reserved] = GraphMemory::usage(device);
  const uint64_t values[] = {used.current, used.high, reserved.current, reserved.high};
  require(value != nullptr && numberOf(attribute) < std::size(values), "a known attribute, and somewhere to put it");
  *static_cast<uint64_t*>(value) = values[attribute];
}

void cuDeviceSetGraphMemAttribute(Device& device, CUgraphMem_attribute attribute, void* value) {
  const bool used = attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH;
  require((used || attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH) && value != nullptr &&
              *static_cast<uint64_t*>(value) == 0,
          "zero for a high-water mark");
  GraphMemory::resetHighWaterMark(device, used ? &GraphMemory::Usage::used : &GraphMemory::Usage::reserved);
}

// Nothing is cached: memory goes back to the device when the last graph that names it is destroyed.
void cuDeviceGraphMemTrim(Device&) {}

unsigned checkedCount(unsigned count) {
  require(count != 0 && count <= INT32_MAX, "a count from 1 to INT_MAX");
  return count;
}

void cuUserObjectCreate(CUuserObject& out, void* data, CUhostFn destroy, unsigned count, unsigned flags) {
  require(destroy != nullptr && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, "a destructor that nothing waits for");
  out = handleOf(*publish<UserObject>(runtime::HostOperation{destroy, data}, checkedCount(count)));
}

void cuUserObjectRetain(UserObject& object, unsigned count) { object.retain(checkedCount(count)); }

void cuUserObjectRelease(UserObject& object, unsigned count) { object.release(checkedCount(count)); }

void cuGraphRetainUserObject(Graph& graph, UserObject& object, unsigned count, unsigned flags) {
  requireFlags(flags, CU_GRAPH_USER_OBJECT_MOVE);
  graph.userReferences->take(object, checkedCount(count));
  if (flags == 0) object.retain(count);
}

void cuGraphReleaseUserObject(Graph& graph, UserObject& object, unsigned count) {
  graph.userReferences->release(object, checkedCount(count));
}

}  // namespace
}  // namespace rewarp::api

#include "graph.exports"
