// Forms of runtime and driver calls that HIP lacks.
// Needs: base
// Extends: cudaEventCreate cudaGraph{Instantiate,InstantiateWithFlags,ExecUpdate,AddDependencies,AddNode}
// Extends: cudaStreamGetCaptureInfo cudaLaunchCooperativeKernel cudaMemcpy{To,From}SymbolAsync
// Extends: cuCtxCreate cuGraphInstantiate
// Replaces: cudaMemAdvise cudaMemLocationTypeHost cudaStreamUpdateCaptureDependencies CUctxCreateParams
// Replaces: cuOccupancyMaxPotentialBlockSize cuMemcpy{,Async} cudaCtxResetPersistingL2Cache cudaProfiler{Start,Stop}
inline hipError_t rewarp_cudaEventCreate(hipEvent_t* event, unsigned flags) {
  return hipEventCreateWithFlags(event, flags);
}

inline hipError_t rewarp_cudaGraphInstantiate(hipGraphExec_t* executable, hipGraph_t graph,
                                              unsigned long long flags = 0) {
  return hipGraphInstantiateWithFlags(executable, graph, flags);
}
#define rewarp_cudaGraphInstantiateWithFlags rewarp_cudaGraphInstantiate
#define rewarp_cuGraphInstantiate rewarp_cudaGraphInstantiate

// Replaces: cudaGraphExecUpdateResultInfo cudaMemPrefetchAsync
struct rewarp_cudaGraphExecUpdateResultInfo {
  hipGraphExecUpdateResult result;
  hipGraphNode_t errorNode, errorFromNode;
};
inline hipError_t rewarp_cudaGraphExecUpdate(hipGraphExec_t executable, hipGraph_t graph,
                                             rewarp_cudaGraphExecUpdateResultInfo* info) {
  info->errorFromNode = nullptr;
  return hipGraphExecUpdate(executable, graph, &info->errorNode, &info->result);
}

// HIP's graphs have no data on their edges, so these accept only a null pointer for it.
inline hipError_t rewarp_cudaGraphAddDependencies(hipGraph_t graph, const hipGraphNode_t* from,
                                                  const hipGraphNode_t* to, decltype(nullptr), size_t count) {
  return hipGraphAddDependencies(graph, from, to, count);
}
inline hipError_t rewarp_cudaGraphAddNode(hipGraphNode_t* node, hipGraph_t graph, const hipGraphNode_t* dependencies,
                                          decltype(nullptr), size_t count, hipGraphNodeParams* parameters) {
  return hipGraphAddNode(node, graph, dependencies, count, parameters);
}
inline hipError_t rewarp_cudaStreamUpdateCaptureDependencies(hipStream_t stream, hipGraphNode_t* dependencies,
                                                             size_t count, unsigned flags = 0) {
  return hipStreamUpdateCaptureDependencies(stream, dependencies, count, flags);
}
inline hipError_t rewarp_cudaStreamUpdateCaptureDependencies(hipStream_t stream, hipGraphNode_t* dependencies,
                                                             decltype(nullptr), size_t count, unsigned flags) {
  return hipStreamUpdateCaptureDependencies(stream, dependencies, count, flags);
}
inline hipError_t rewarp_cudaStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                                  unsigned long long* id = nullptr, hipGraph_t* graph = nullptr,
                                                  const hipGraphNode_t** dependencies = nullptr,
                                                  size_t* count = nullptr) {
  return hipStreamGetCaptureInfo_v2(stream, status, id, graph, dependencies, count);
}
inline hipError_t rewarp_cudaStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                                  unsigned long long* id, hipGraph_t* graph,
                                                  const hipGraphNode_t** dependencies, decltype(nullptr),
                                                  size_t* count) {
  return hipStreamGetCaptureInfo_v2(stream, status, id, graph, dependencies, count);
}

template <class Kernel>
hipError_t rewarp_cudaLaunchCooperativeKernel(Kernel* kernel, dim3 grid, dim3 block, void** arguments,
                                              size_t sharedBytes = 0) {
  return hipLaunchCooperativeKernel((const void*)kernel, grid, block, arguments, unsigned(sharedBytes), nullptr);
}

template <class Symbol>
hipError_t rewarp_cudaMemcpyToSymbolAsync(const Symbol& symbol, const void* from, size_t bytes, size_t offset = 0) {
  return hipMemcpyToSymbolAsync(symbol, from, bytes, offset, hipMemcpyHostToDevice);
}
template <class Symbol>
hipError_t rewarp_cudaMemcpyFromSymbolAsync(void* to, const Symbol& symbol, size_t bytes, size_t offset = 0) {
  return hipMemcpyFromSymbolAsync(to, symbol, bytes, offset, hipMemcpyDeviceToHost);
}

// Only the next two functions look at a location, and all they ask is whether it is a device.
#define rewarp_cudaMemLocationTypeHost hipMemLocationTypeInvalid
inline hipError_t rewarp_cudaMemAdvise(const void* memory, size_t bytes, hipMemoryAdvise advice, int device) {
  return hipMemAdvise(memory, bytes, advice, device);
}
inline hipError_t rewarp_cudaMemAdvise(const void* memory, size_t bytes, hipMemoryAdvise advice, hipMemLocation at) {
  return hipMemAdvise(memory, bytes, advice, at.type == hipMemLocationTypeDevice ? at.id : hipCpuDeviceId);
}
inline hipError_t rewarp_cudaMemPrefetchAsync(const void* memory, size_t bytes, int device,
                                              hipStream_t stream = nullptr) {
  return hipMemPrefetchAsync(memory, bytes, device, stream);
}
inline hipError_t rewarp_cudaMemPrefetchAsync(const void* memory, size_t bytes, hipMemLocation to, unsigned,
                                              hipStream_t stream = nullptr) {
  return hipMemPrefetchAsync(memory, bytes, to.type == hipMemLocationTypeDevice ? to.id : hipCpuDeviceId, stream);
}

// No line of the cache is ever persistent, and AMD's profilers are started from outside.
inline hipError_t rewarp_cudaCtxResetPersistingL2Cache() { return hipSuccess; }
inline hipError_t rewarp_cudaProfilerStart() { return hipSuccess; }
inline hipError_t rewarp_cudaProfilerStop() { return hipSuccess; }

// It has no members, so that a program that asks for a special context does not compile.
struct rewarp_CUctxCreateParams {};
inline hipError_t rewarp_cuCtxCreate(hipCtx_t* context, rewarp_CUctxCreateParams*, unsigned flags, hipDevice_t device) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return hipCtxCreate(context, flags, device);
#pragma GCC diagnostic pop
}

inline hipError_t rewarp_cuOccupancyMaxPotentialBlockSize(int* grid, int* block, hipFunction_t kernel,
                                                          decltype(nullptr), size_t sharedBytes, int limit) {
  return hipModuleOccupancyMaxPotentialBlockSize(grid, block, kernel, sharedBytes, limit);
}

inline hipError_t rewarp_cuMemcpy(uintptr_t to, uintptr_t from, size_t bytes) {
  return hipMemcpy((void*)to, (const void*)from, bytes, hipMemcpyDefault);
}
inline hipError_t rewarp_cuMemcpyAsync(uintptr_t to, uintptr_t from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync((void*)to, (const void*)from, bytes, hipMemcpyDefault, stream);
}
