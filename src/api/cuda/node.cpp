#include "api/cuda/node.h"

#include <bit>

#include "driver/runtime/condition.h"
#include "driver/runtime/event.h"
#include "driver/runtime/graph_memory.h"
#include "driver/runtime/module.h"

// The parameters of graph nodes. Each type has an `operationOf` and a `read`, from which its functions follow.
namespace rewarp::api {
namespace {

using namespace runtime;  // For the operations.

template <class Kind>
Kind& operationIn(Node& node) {
  Kind* operation = std::get_if<Kind>(&node.operation);
  require(operation != nullptr, "a node of the matching type");
  return *operation;
}

/// Keeps an array for the application to read, until it next asks or the node goes.
template <class Element>
Element* lend(Node& node, std::vector<Element> elements) {
  const auto kept = std::static_pointer_cast<std::vector<Element>>(node.lent);
  if (kept && kept->size() == elements.size()) {
    // An earlier answer may still be in use.
    std::ranges::copy(elements, kept->begin());
    return kept->data();
  }
  const auto fresh = std::make_shared<std::vector<Element>>(std::move(elements));
  node.lent = fresh;
  return fresh->data();
}

template <class Description>
concept KernelDescription = requires(Description description) { description.kernelParams; };

template <KernelDescription Description>
LaunchOperation operationOf(const Description& d) {
  uint64_t handle = numberOf(d.func);
  CUcontext context = nullptr;
  if constexpr (requires { d.kern; }) {
    if (handle == 0) handle = numberOf(d.kern);
    context = d.ctx;
  }
  require(handle != 0, "a function or a kernel");
  LaunchOperation launch{findAs<Function>(handle),
                         {d.gridDimX, d.gridDimY, d.gridDimZ},
                         {d.blockDimX, d.blockDimY, d.blockDimZ},
                         d.sharedMemBytes};
  if (!launch.function) launch.function = functionIn(*resolve<Context>(context), handle);
  launch.parameters = packParameters(*launch.function, d.kernelParams, d.extra);
  validate(launch);
  return launch;
}

template <KernelDescription Description>
void read(Node& node, Description& d) {
  auto& [function, grid, block, sharedBytes, cooperative, parameters, cluster] = operationIn<LaunchOperation>(node);
  std::vector<void*> pointers;
  for (const ptx::Parameter& parameter : function->signature().parameters) {
    pointers.push_back(parameters.data() + parameter.offset);
  }
  d = {handleOf(*function),
       grid.x,
       grid.y,
       grid.z,
       block.x,
       block.y,
       block.z,
       sharedBytes,
       lend(node, std::move(pointers))};
  if constexpr (requires { d.kern; }) {
    d.kern = handleOf(function->kernel());
    d.ctx = handleOf(function->module().context());
  }
}

CopyOperation operationOf(const CUDA_MEMCPY3D& description) {
  const CopyOperation copy = copyOf(description);
  validate(copy);
  return copy;
}

void read(Node& node, CUDA_MEMCPY3D& description) { description = describe(operationIn<CopyOperation>(node)); }

template <class Description>
  requires requires(Description description) { description.elementSize; }
FillOperation operationOf(const Description& d) {
  require(d.elementSize == 1 || d.elementSize == 2 || d.elementSize == 4, "elements of 1, 2 or 4 bytes");
  require(d.width != 0 && d.height != 0, "a size above zero");
  const FillOperation fill{{d.dst, d.value, d.elementSize, d.width, d.height, d.pitch}};
  validate(fill);
  return fill;
}

void read(Node& node, CUDA_MEMSET_NODE_PARAMS& description) {
  const FillOperation& fill = operationIn<FillOperation>(node);
  description = {fill.destination, fill.pitch, fill.pattern, fill.elementBytes, fill.count, fill.rows};
}

template <class Description>
  requires requires(Description description) { description.userData; }
HostOperation operationOf(const Description& description) {
  require(description.fn != nullptr, "a function, not null");
  return {description.fn, description.userData};
}

void read(Node& node, CUDA_HOST_NODE_PARAMS& description) {
  const HostOperation& call = operationIn<HostOperation>(node);
  description = {call.function, call.data};
}

template <class Description>
  requires requires(Description description) { description.paramArray; }
WordOperation operationOf(const Description& description) {
  requireFlags(description.flags, 0);
  return wordsOf(description.paramArray, description.count);
}

void read(Node& node, CUDA_BATCH_MEM_OP_NODE_PARAMS& description) {
  const WordOperation& words = operationIn<WordOperation>(node);
  description = {handleOf(currentContextOrNull()), static_cast<unsigned>(words.accesses.size()),
                 lend(node, describe(words))};
}

std::shared_ptr<Event> eventOf(CUevent handle) { return lookUp<Event>(numberOf(handle), Status::InvalidValue); }

ChildOperation childOperationOf(Graph& graph, const Graph& parent, bool move) {
  require(&graph != &parent && !(move && graph.owned), "another graph, that no node owns");
  if (move ? graph.contains<ConditionalOperation>() : graph.unique()) {
    fail(Status::NotSupported, "a graph with memory or conditional nodes cannot be copied into another");
  }
  auto child = move ? share(graph) : graph.clone(Graph::Visibility::Visible);
  child->owned = true;
  return {std::move(child)};
}

template <class Description>
AllocateOperation allocationOf(Description& description, std::span<const Edge> dependencies) {
  const CUmemPoolProps& pool = description.poolProps;
  require(pool.allocType == CU_MEM_ALLOCATION_TYPE_PINNED && pool.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
              pool.handleTypes == CU_MEM_HANDLE_TYPE_NONE && description.bytesize != 0,
          "some device memory that is not shareable");
  auto memory = GraphMemory::create(deviceOf(pool.location), description.bytesize, dependencies);
  description.dptr = memory->address();
  return {std::move(memory)};
}

Node& addConditional(Graph& graph, std::span<const Edge> dependencies, CUDA_CONDITIONAL_NODE_PARAMS& description) {
  const unsigned most = description.type == CU_GRAPH_COND_TYPE_IF ? 2 : 1;
  require(description.type <= CU_GRAPH_COND_TYPE_SWITCH && description.size != 0 &&
              (description.size <= most || description.type == CU_GRAPH_COND_TYPE_SWITCH),
          "as many bodies as the type of condition has");
  ConditionalOperation conditional{static_cast<ConditionalOperation::Kind>(description.type),
                                   Condition::claim(description.handle)};
  std::vector<CUgraph> handles;
  for (unsigned i = 0; i < description.size; ++i) {
    Graph& body = *conditional.bodies.emplace_back(publish<Graph>());
    body.owned = true;
    handles.push_back(handleOf(body));
  }
  Node& node = graph.add(std::move(conditional), dependencies);
  description.phGraph_out = lend(node, std::move(handles));
  return node;
}

/// For the types whose parameters can be set again.
Operation operationOf(const CUgraphNodeParams& description) {
  switch (description.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return operationOf(description.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return operationOf(description.memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET: return operationOf(description.memset);
    case CU_GRAPH_NODE_TYPE_HOST: return operationOf(description.host);
    case CU_GRAPH_NODE_TYPE_EMPTY: return NoOperation{};
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return WaitOperation{eventOf(description.eventWait.event)};
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return RecordOperation{eventOf(description.eventRecord.event)};
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return operationOf(description.memOp);
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT: fail(Status::NotSupported, "external semaphores are not supported");
    default: reject("a type of node whose parameters can be set");
  }
}

Node& addAnyNode(Graph& graph, std::span<const Edge> after, CUgraphNodeParams& description) {
  graph.checkDependencies(after);
  switch (description.type) {
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      const bool move = description.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
      return graph.add(childOperationOf(*resolve<Graph>(description.graph.graph), graph, move), after);
    }
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return graph.add(allocationOf(description.alloc, after), after);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return graph.add(ReleaseOperation{GraphMemory::claim(description.free.dptr)}, after);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return addConditional(graph, after, description.conditional);
    default: return graph.add(operationOf(description), after);
  }
}

void setOperation(Node& node, Operation operation) {
  require(operation.index() == node.operation.index(), "a node of the matching type");
  if (auto* launch = std::get_if<LaunchOperation>(&operation)) {
    launch->cooperative = operationIn<LaunchOperation>(node).cooperative;
    launch->cluster = operationIn<LaunchOperation>(node).cluster;
    validate(*launch);
  }
  for (const auto& child : childrenOf(node.operation)) child->destroy();
  node.operation = std::move(operation);
}

/// `Ignored` is the context that CUDA takes for copies and fills, where the addresses tell us enough.
template <class Description, class... Ignored>
void addNode(CUgraphNode& out, Graph& graph, const CUgraphNode* after, size_t count, const Description& description,
             Ignored...) {
  out = handleOf(graph.add(operationOf(description), edgesOf(after, nullptr, count)));
}

template <class Description>
void getParameters(Node& node, Description& description) {
  read(node, description);
}

template <class Description>
void setParameters(Node& node, const Description& description) {
  setOperation(node, operationOf(description));
}

template <class Description, class... Ignored>
void updateParameters(Executable& executable, Node& node, const Description& description, Ignored...) {
  executable.setOperation(node, operationOf(description));
}

constexpr auto cuGraphAddKernelNode = addNode<CUDA_KERNEL_NODE_PARAMS_v1>;
constexpr auto cuGraphKernelNodeGetParams = getParameters<CUDA_KERNEL_NODE_PARAMS_v1>;
constexpr auto cuGraphKernelNodeSetParams = setParameters<CUDA_KERNEL_NODE_PARAMS_v1>;
constexpr auto cuGraphExecKernelNodeSetParams = updateParameters<CUDA_KERNEL_NODE_PARAMS_v1>;

constexpr auto cuGraphAddKernelNode_v2 = addNode<CUDA_KERNEL_NODE_PARAMS>;
constexpr auto cuGraphKernelNodeGetParams_v2 = getParameters<CUDA_KERNEL_NODE_PARAMS>;
constexpr auto cuGraphKernelNodeSetParams_v2 = setParameters<CUDA_KERNEL_NODE_PARAMS>;
constexpr auto cuGraphExecKernelNodeSetParams_v2 = updateParameters<CUDA_KERNEL_NODE_PARAMS>;

constexpr auto cuGraphAddMemcpyNode = addNode<CUDA_MEMCPY3D, CUcontext>;
constexpr auto cuGraphMemcpyNodeGetParams = getParameters<CUDA_MEMCPY3D>;
constexpr auto cuGraphMemcpyNodeSetParams = setParameters<CUDA_MEMCPY3D>;
constexpr auto cuGraphExecMemcpyNodeSetParams = updateParameters<CUDA_MEMCPY3D, CUcontext>;

constexpr auto cuGraphAddMemsetNode = addNode<CUDA_MEMSET_NODE_PARAMS, CUcontext>;
constexpr auto cuGraphMemsetNodeGetParams = getParameters<CUDA_MEMSET_NODE_PARAMS>;
constexpr auto cuGraphMemsetNodeSetParams = setParameters<CUDA_MEMSET_NODE_PARAMS>;
constexpr auto cuGraphExecMemsetNodeSetParams = updateParameters<CUDA_MEMSET_NODE_PARAMS, CUcontext>;

constexpr auto cuGraphAddHostNode = addNode<CUDA_HOST_NODE_PARAMS>;
constexpr auto cuGraphHostNodeGetParams = getParameters<CUDA_HOST_NODE_PARAMS>;
constexpr auto cuGraphHostNodeSetParams = setParameters<CUDA_HOST_NODE_PARAMS>;
constexpr auto cuGraphExecHostNodeSetParams = updateParameters<CUDA_HOST_NODE_PARAMS>;

constexpr auto cuGraphAddBatchMemOpNode = addNode<CUDA_BATCH_MEM_OP_NODE_PARAMS>;
constexpr auto cuGraphBatchMemOpNodeGetParams = getParameters<CUDA_BATCH_MEM_OP_NODE_PARAMS>;
constexpr auto cuGraphBatchMemOpNodeSetParams = setParameters<CUDA_BATCH_MEM_OP_NODE_PARAMS>;
constexpr auto cuGraphExecBatchMemOpNodeSetParams = updateParameters<CUDA_BATCH_MEM_OP_NODE_PARAMS>;

template <class Kind>
void addEventNode(CUgraphNode& out, Graph& graph, const CUgraphNode* after, size_t count, CUevent event) {
  out = handleOf(graph.add(Kind{eventOf(event)}, edgesOf(after, nullptr, count)));
}

template <class Kind>
void getEvent(Node& node, CUevent& event) {
  event = handleOf(*operationIn<Kind>(node).event);
}

template <class Kind>
void setEvent(Node& node, CUevent event) {
  setOperation(node, Kind{eventOf(event)});
}

template <class Kind>
void updateEvent(Executable& executable, Node& node, CUevent event) {
  executable.setOperation(node, Kind{eventOf(event)});
}

constexpr auto cuGraphAddEventRecordNode = addEventNode<RecordOperation>;
constexpr auto cuGraphEventRecordNodeGetEvent = getEvent<RecordOperation>;
constexpr auto cuGraphEventRecordNodeSetEvent = setEvent<RecordOperation>;
constexpr auto cuGraphExecEventRecordNodeSetEvent = updateEvent<RecordOperation>;

constexpr auto cuGraphAddEventWaitNode = addEventNode<WaitOperation>;
constexpr auto cuGraphEventWaitNodeGetEvent = getEvent<WaitOperation>;
constexpr auto cuGraphEventWaitNodeSetEvent = setEvent<WaitOperation>;
constexpr auto cuGraphExecEventWaitNodeSetEvent = updateEvent<WaitOperation>;

void cuGraphAddNode_v2(CUgraphNode& out, Graph& graph, const CUgraphNode* after, const CUgraphEdgeData* data,
                       size_t count, CUgraphNodeParams& description) {
  out = handleOf(addAnyNode(graph, edgesOf(after, data, count), description));
}

void cuGraphAddNode(CUgraphNode& out, Graph& graph, const CUgraphNode* after, size_t count,
                    CUgraphNodeParams& description) {
  cuGraphAddNode_v2(out, graph, after, nullptr, count, description);
}

void cuGraphAddEmptyNode(CUgraphNode& out, Graph& graph, const CUgraphNode* after, size_t count) {
  out = handleOf(graph.add(NoOperation{}, edgesOf(after, nullptr, count)));
}

void cuGraphAddChildGraphNode(CUgraphNode& out, Graph& graph, const CUgraphNode* after, size_t count, CUgraph child) {
  CUgraphNodeParams description{.type = CU_GRAPH_NODE_TYPE_GRAPH};
  description.graph.graph = child;
  cuGraphAddNode(out, graph, after, count, description);
}

void cuGraphChildGraphNodeGetGraph(Node& node, CUgraph& out) {
  out = handleOf(*operationIn<ChildOperation>(node).graph);
}

void cuGraphExecChildGraphNodeSetParams(Executable& executable, Node& node, Graph& child) {
  executable.setOperation(node, ChildOperation{share(child)});
}

void cuGraphNodeSetParams(Node& node, CUgraphNodeParams& description) {
  if (description.type != CU_GRAPH_NODE_TYPE_GRAPH) return setParameters(node, description);
  operationIn<ChildOperation>(node);
  setOperation(node, childOperationOf(*resolve<Graph>(description.graph.graph), node.graph, false));
}

void cuGraphExecNodeSetParams(Executable& executable, Node& node, CUgraphNodeParams& description) {
  if (description.type != CU_GRAPH_NODE_TYPE_GRAPH) return updateParameters(executable, node, description);
  cuGraphExecChildGraphNodeSetParams(executable, node, *resolve<Graph>(description.graph.graph));
}

void cuGraphAddMemAllocNode(CUgraphNode& out, Graph& graph, const CUgraphNode* after, size_t count,
                            CUDA_MEM_ALLOC_NODE_PARAMS& description) {
  const std::vector<Edge> dependencies = edgesOf(after, nullptr, count);
  graph.checkDependencies(dependencies);
  out = handleOf(graph.add(allocationOf(description, dependencies), dependencies));
}

void cuGraphMemAllocNodeGetParams(Node& node, CUDA_MEM_ALLOC_NODE_PARAMS& description) {
  const GraphMemory& memory = *operationIn<AllocateOperation>(node).memory;
  description = {.poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = {CU_MEM_LOCATION_TYPE_DEVICE, memory.device().ordinal()}},
                 .bytesize = memory.bytes(),
                 .dptr = memory.address()};
}

void cuGraphAddMemFreeNode(CUgraphNode& out, Graph& graph, const CUgraphNode* after, size_t count,
                           CUdeviceptr address) {
  CUgraphNodeParams description{.type = CU_GRAPH_NODE_TYPE_MEM_FREE};
  description.free.dptr = address;
  cuGraphAddNode(out, graph, after, count, description);
}

void cuGraphMemFreeNodeGetParams(Node& node, CUdeviceptr& out) {
  out = operationIn<ReleaseOperation>(node).memory->address();
}

void cuGraphConditionalHandleCreate(CUgraphConditionalHandle& out, Graph& graph, Context& context, unsigned value,
                                    unsigned flags) {
  requireFlags(flags, CU_GRAPH_COND_ASSIGN_DEFAULT);
  const auto launchValue = flags != 0 ? std::optional(value) : std::nullopt;
  out = graph.conditions.emplace_back(Condition::create(context.device(), launchValue))->handle();
}

LaunchOperation& launchWithAttribute(Node& node, CUkernelNodeAttrID id) {
  require(id != CU_LAUNCH_ATTRIBUTE_IGNORE && id != CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY &&
              id <= CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING,
          "an attribute of kernel nodes");
  return operationIn<LaunchOperation>(node);
}

void cuGraphKernelNodeGetAttribute(Node& node, CUkernelNodeAttrID id, CUkernelNodeAttrValue& value) {
  const LaunchOperation& launch = launchWithAttribute(node, id);
  value = attributeOf(node.hints.get(id));
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) value.cooperative = launch.cooperative;
  if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && launch.cluster) {
    value.clusterDim = {launch.cluster->x, launch.cluster->y, launch.cluster->z};
  }
}

void cuGraphKernelNodeSetAttribute(Node& node, CUkernelNodeAttrID id, const CUkernelNodeAttrValue& value) {
  LaunchOperation changed = launchWithAttribute(node, id);
  applyAttribute(changed, id, value);
  validate(changed);
  // The old arguments stay, since the application may hold pointers into them.
  applyAttribute(operationIn<LaunchOperation>(node), id, value);
  node.hints.set(id, hintOf(value));
}

void cuGraphKernelNodeCopyAttributes(Node& destination, Node& source) {
  const LaunchOperation& model = operationIn<LaunchOperation>(source);
  LaunchOperation &launch = operationIn<LaunchOperation>(destination), changed = launch;
  changed.cooperative = model.cooperative;
  changed.cluster = model.cluster;
  validate(changed);
  launch.cooperative = model.cooperative;
  launch.cluster = model.cluster;
  destination.hints.copyFrom(source.hints);
}

struct TypeOf {
  CUgraphNodeType operator()(const NoOperation&) const { return CU_GRAPH_NODE_TYPE_EMPTY; }
  CUgraphNodeType operator()(const LaunchOperation&) const { return CU_GRAPH_NODE_TYPE_KERNEL; }
  CUgraphNodeType operator()(const CopyOperation&) const { return CU_GRAPH_NODE_TYPE_MEMCPY; }
  CUgraphNodeType operator()(const FillOperation&) const { return CU_GRAPH_NODE_TYPE_MEMSET; }
  CUgraphNodeType operator()(const HostOperation&) const { return CU_GRAPH_NODE_TYPE_HOST; }
  CUgraphNodeType operator()(const RecordOperation&) const { return CU_GRAPH_NODE_TYPE_EVENT_RECORD; }
  CUgraphNodeType operator()(const WaitOperation&) const { return CU_GRAPH_NODE_TYPE_WAIT_EVENT; }
  CUgraphNodeType operator()(const WordOperation&) const { return CU_GRAPH_NODE_TYPE_BATCH_MEM_OP; }
  CUgraphNodeType operator()(const AllocateOperation&) const { return CU_GRAPH_NODE_TYPE_MEM_ALLOC; }
  CUgraphNodeType operator()(const ReleaseOperation&) const { return CU_GRAPH_NODE_TYPE_MEM_FREE; }
  CUgraphNodeType operator()(const ChildOperation&) const { return CU_GRAPH_NODE_TYPE_GRAPH; }
  CUgraphNodeType operator()(const ConditionalOperation&) const { return CU_GRAPH_NODE_TYPE_CONDITIONAL; }
};

void cuGraphNodeGetType(Node& node, CUgraphNodeType& type) { type = typeOf(node); }

}  // namespace

CUgraphNodeType typeOf(const Node& node) { return std::visit(TypeOf{}, node.operation); }

std::vector<Edge> edgesOf(const CUgraphNode* nodes, const CUgraphEdgeData* data, size_t count) {
  std::vector<Edge> edges;
  for (const CUgraphNode node : arrayOf(nodes, count)) {
    edges.push_back({resolve<Node>(node).get(), data != nullptr ? std::bit_cast<uint64_t>(*data++) : 0});
  }
  return edges;
}

}  // namespace rewarp::api

#include "node.exports"
