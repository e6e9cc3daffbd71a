// The nodes that name a kernel, a copy or a context, which the two libraries do in different ways.
#include <bit>

#include "api/cudart/copy.h"
#include "api/cudart/registry.h"

namespace rewarp::cudart {
namespace {

using Node = cudaGraphNode_t;

CUcontext contextFor(cudaExecutionContext_t given) {
  return given != nullptr ? reinterpret_cast<CUcontext>(given) : currentContext();
}

template <class Result, class Given>
Result driverKernelOf(const Given& given) {
  return {.func = functionOf(given.func),
          .gridDimX = given.gridDim.x,
          .gridDimY = given.gridDim.y,
          .gridDimZ = given.gridDim.z,
          .blockDimX = given.blockDim.x,
          .blockDimY = given.blockDim.y,
          .blockDimZ = given.blockDim.z,
          .sharedMemBytes = given.sharedMemBytes,
          .kernelParams = given.kernelParams,
          .extra = given.extra};
}

template <class Given, class Result>
void readKernel(const Given& given, Result& result) {
  result.func = standInOf(given.kern, given.func);
  result.gridDim = {given.gridDimX, given.gridDimY, given.gridDimZ};
  result.blockDim = {given.blockDimX, given.blockDimY, given.blockDimZ};
  result.sharedMemBytes = given.sharedMemBytes;
  result.kernelParams = given.kernelParams;
  result.extra = given.extra;
}

/// The two differ only for kernels and copies, and in that the driver wants a context to be named.
CUgraphNodeParams driverNodeOf(const cudaGraphNodeParams& given) {
  auto node = std::bit_cast<CUgraphNodeParams>(given);
  if (given.type == cudaGraphNodeTypeKernel) {
    node.kernel = driverKernelOf<CUDA_KERNEL_NODE_PARAMS_v3>(given.kernel);
    node.kernel.ctx = contextFor(given.kernel.ctx);
  } else if (given.type == cudaGraphNodeTypeMemcpy) {
    node.memcpy = {.flags = given.memcpy.flags,
                   .reserved = given.memcpy.reserved,
                   .copyCtx = contextFor(given.memcpy.ctx),
                   .copyParams = driverFormOf(given.memcpy.copyParams)};
  } else if (given.type == cudaGraphNodeTypeMemset) {
    node.memset.ctx = contextFor(given.memset.ctx);
  } else if (given.type == cudaGraphNodeTypeConditional) {
    node.conditional.ctx = contextFor(given.conditional.ctx);
  }
  return node;
}

void addCopy(Node* node, cudaGraph_t graph, const Node* before, size_t count, const CUDA_MEMCPY3D& copy) {
  check(DRIVER(cuGraphAddMemcpyNode)(node, graph, before, count, &copy, currentContext()));
}

void setCopy(Node node, const CUDA_MEMCPY3D& copy) { check(DRIVER(cuGraphMemcpyNodeSetParams)(node, &copy)); }

void setCopy(cudaGraphExec_t executable, Node node, const CUDA_MEMCPY3D& copy) {
  check(DRIVER(cuGraphExecMemcpyNodeSetParams)(executable, node, &copy, currentContext()));
}

const CUDA_MEMSET_NODE_PARAMS* driverFillOf(const cudaMemsetParams* fill) {
  static_assert(sizeof(CUDA_MEMSET_NODE_PARAMS) == sizeof *fill);
  return reinterpret_cast<const CUDA_MEMSET_NODE_PARAMS*>(fill);
}

}  // namespace

void cudaGraphAddKernelNode(Node* node, cudaGraph_t graph, const Node* before, size_t count,
                            const cudaKernelNodeParams* given) {
  const auto kernel = driverKernelOf<CUDA_KERNEL_NODE_PARAMS>(at(given));
  check(DRIVER(cuGraphAddKernelNode)(node, graph, before, count, &kernel));
}

void cudaGraphKernelNodeSetParams(Node node, const cudaKernelNodeParams* given) {
  const auto kernel = driverKernelOf<CUDA_KERNEL_NODE_PARAMS>(at(given));
  check(DRIVER(cuGraphKernelNodeSetParams)(node, &kernel));
}

void cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, Node node, const cudaKernelNodeParams* given) {
  const auto kernel = driverKernelOf<CUDA_KERNEL_NODE_PARAMS>(at(given));
  check(DRIVER(cuGraphExecKernelNodeSetParams)(executable, node, &kernel));
}

void cudaGraphKernelNodeGetParams(Node node, cudaKernelNodeParams* result) {
  CUDA_KERNEL_NODE_PARAMS kernel{};
  check(DRIVER(cuGraphKernelNodeGetParams)(node, &kernel));
  readKernel(kernel, at(result));
}

void cudaGraphAddMemcpyNode(Node* node, cudaGraph_t graph, const Node* before, size_t count,
                            const cudaMemcpy3DParms* copy) {
  addCopy(node, graph, before, count, driverFormOf(at(copy)));
}

void cudaGraphAddMemcpyNode1D(Node* node, cudaGraph_t graph, const Node* before, size_t count, void* target,
                              const void* source, size_t bytes, cudaMemcpyKind kind) {
  addCopy(node, graph, before, count, driverFormOf(LinearCopy{target, source, bytes, kind}));
}

void cudaGraphAddMemcpyNodeToSymbol(Node* node, cudaGraph_t graph, const Node* before, size_t count, const void* symbol,
                                    const void* source, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  addCopy(node, graph, before, count, driverFormOf(copyToSymbol(symbol, source, bytes, offset, kind)));
}

void cudaGraphAddMemcpyNodeFromSymbol(Node* node, cudaGraph_t graph, const Node* before, size_t count, void* target,
                                      const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  addCopy(node, graph, before, count, driverFormOf(copyFromSymbol(target, symbol, bytes, offset, kind)));
}

void cudaGraphMemcpyNodeGetParams(Node node, cudaMemcpy3DParms* result) {
  CUDA_MEMCPY3D copy{};
  check(DRIVER(cuGraphMemcpyNodeGetParams)(node, &copy));
  at(result) = runtimeFormOf(copy);
}

void cudaGraphMemcpyNodeSetParams(Node node, const cudaMemcpy3DParms* copy) { setCopy(node, driverFormOf(at(copy))); }

void cudaGraphMemcpyNodeSetParams1D(Node node, void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
  setCopy(node, driverFormOf(LinearCopy{target, source, bytes, kind}));
}

void cudaGraphMemcpyNodeSetParamsToSymbol(Node node, const void* symbol, const void* source, size_t bytes,
                                          size_t offset, cudaMemcpyKind kind) {
  setCopy(node, driverFormOf(copyToSymbol(symbol, source, bytes, offset, kind)));
}

void cudaGraphMemcpyNodeSetParamsFromSymbol(Node node, void* target, const void* symbol, size_t bytes, size_t offset,
                                            cudaMemcpyKind kind) {
  setCopy(node, driverFormOf(copyFromSymbol(target, symbol, bytes, offset, kind)));
}

void cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t executable, Node node, const cudaMemcpy3DParms* copy) {
  setCopy(executable, node, driverFormOf(at(copy)));
}

void cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, Node node, void* target, const void* source,
                                        size_t bytes, cudaMemcpyKind kind) {
  setCopy(executable, node, driverFormOf(LinearCopy{target, source, bytes, kind}));
}

void cudaGraphExecMemcpyNodeSetParamsToSymbol(cudaGraphExec_t executable, Node node, const void* symbol,
                                              const void* source, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  setCopy(executable, node, driverFormOf(copyToSymbol(symbol, source, bytes, offset, kind)));
}

void cudaGraphExecMemcpyNodeSetParamsFromSymbol(cudaGraphExec_t executable, Node node, void* target, const void* symbol,
                                                size_t bytes, size_t offset, cudaMemcpyKind kind) {
  setCopy(executable, node, driverFormOf(copyFromSymbol(target, symbol, bytes, offset, kind)));
}

void cudaGraphAddMemsetNode(Node* node, cudaGraph_t graph, const Node* before, size_t count,
                            const cudaMemsetParams* fill) {
  check(DRIVER(cuGraphAddMemsetNode)(node, graph, before, count, driverFillOf(fill), currentContext()));
}

void cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, Node node, const cudaMemsetParams* fill) {
  check(DRIVER(cuGraphExecMemsetNodeSetParams)(executable, node, driverFillOf(fill), currentContext()));
}

void cudaGraphAddNode(Node* node, cudaGraph_t graph, const Node* before, const cudaGraphEdgeData* edges, size_t count,
                      cudaGraphNodeParams* given) {
  CUgraphNodeParams made = driverNodeOf(at(given));
  check(DRIVER(cuGraphAddNode)(node, graph, before, reinterpret_cast<const CUgraphEdgeData*>(edges), count, &made));
  if (given->type == cudaGraphNodeTypeMemAlloc) given->alloc.dptr = pointerTo(made.alloc.dptr);
  if (given->type == cudaGraphNodeTypeConditional) given->conditional.phGraph_out = made.conditional.phGraph_out;
}

void cudaGraphNodeSetParams(Node node, cudaGraphNodeParams* given) {
  CUgraphNodeParams made = driverNodeOf(at(given));
  check(DRIVER(cuGraphNodeSetParams)(node, &made));
}

void cudaGraphExecNodeSetParams(cudaGraphExec_t executable, Node node, cudaGraphNodeParams* given) {
  CUgraphNodeParams made = driverNodeOf(at(given));
  check(DRIVER(cuGraphExecNodeSetParams)(executable, node, &made));
}

void cudaGraphNodeGetParams(Node node, cudaGraphNodeParams* result) {
  CUgraphNodeParams held{};
  check(DRIVER(cuGraphNodeGetParams)(node, &held));
  if (held.type != CU_GRAPH_NODE_TYPE_KERNEL && held.type != CU_GRAPH_NODE_TYPE_MEMCPY) {
    at(result) = std::bit_cast<cudaGraphNodeParams>(held);
    return;
  }
  at(result) = std::bit_cast<cudaGraphNodeParams>(CUgraphNodeParams{.type = held.type});
  if (held.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    readKernel(held.kernel, result->kernel);
    const bool isStandIn = result->kernel.func != held.kernel.func;
    result->kernel.functionType = isStandIn ? cudaKernelFunctionTypeDeviceEntry : cudaKernelFunctionTypeFunction;
    result->kernel.ctx = reinterpret_cast<cudaExecutionContext_t>(held.kernel.ctx);
  } else {
    result->memcpy.ctx = reinterpret_cast<cudaExecutionContext_t>(held.memcpy.copyCtx);
    result->memcpy.copyParams = runtimeFormOf(held.memcpy.copyParams);
  }
}

void cudaGraphConditionalHandleCreate_v2(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                         cudaExecutionContext_t context, unsigned value, unsigned flags) {
  check(DRIVER(cuGraphConditionalHandleCreate)(reinterpret_cast<CUgraphConditionalHandle*>(handle), graph,
                                               contextFor(context), value, flags));
}

void cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph, unsigned value,
                                      unsigned flags) {
  cudart::cudaGraphConditionalHandleCreate_v2(handle, graph, nullptr, value, flags);
}

void cudaStreamBeginRecaptureToGraph(cudaStream_t stream, cudaStreamCaptureMode mode, cudaGraph_t graph,
                                     cudaGraphRecaptureCallbackData* callback) {
  // A callback would be given nodes in the driver's form.
  if (callback != nullptr && callback->callbackFunc != nullptr) refuse("a callback of cudaStreamBeginRecaptureToGraph");
  check(DRIVER(cuStreamBeginRecaptureToGraph)(stream, static_cast<CUstreamCaptureMode>(mode), graph, nullptr, nullptr));
}

}  // namespace rewarp::cudart
