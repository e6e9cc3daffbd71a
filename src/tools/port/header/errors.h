// CUDA keeps a failure until the program asks for it. Before version 7, HIP forgets it at the next call that succeeds,
// so each call's status is noted here.
// Needs: base
#if HIP_VERSION_MAJOR < 7 && !defined(__HIPCC_RTC__)
// One variable for a program's C and C++ files.
#ifdef __cpp_inline_variables
inline thread_local hipError_t rewarp_keptError = hipSuccess;
#else
__attribute__((weak)) __thread hipError_t rewarp_keptError = hipSuccess;
#endif

static inline __host__ __device__ hipError_t rewarp_noted(hipError_t status) {
#ifndef __HIP_DEVICE_COMPILE__
  if (status != hipSuccess && status != hipErrorNotReady) rewarp_keptError = status;
#endif
  return status;
}

static inline __host__ __device__ hipError_t rewarp_lastError(int clears) {
  hipError_t error = hipSuccess;
#ifndef __HIP_DEVICE_COMPILE__
  (void)rewarp_noted((hipGetLastError)());
  error = rewarp_keptError;
  if (clears) rewarp_keptError = hipSuccess;
#endif
  return (void)clears, error;
}

#ifdef __HIPCC__
extern "C++" {
// For <<<...>>>, clang calls the last function of this name that it has seen. The added argument lasts until the launch
// has been made, and then notes its status.
struct rewarp_AfterLaunch {
  ~rewarp_AfterLaunch() { (void)rewarp_lastError(0); }
};
inline hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes = 0,
                                             hipStream_t stream = nullptr, const rewarp_AfterLaunch& = {}) {
  hipError_t (*const push)(dim3, dim3, size_t, hipStream_t) = __hipPushCallConfiguration;
  return push(grid, block, sharedBytes, stream);
}
}
#endif

#define hipGetLastError() rewarp_lastError(1)
#define hipPeekAtLastError() rewarp_lastError(0)
// Wraps: hip{ArrayGetInfo,BindTexture,BindTexture2D,BindTextureToArray,BindTextureToMipmappedArray,ChooseDeviceR0600}
// Wraps: hip{CreateSurfaceObject,CreateTextureObject,DestroySurfaceObject,DestroyTextureObject,DriverGetVersion,Free}
// Wraps: hip{FreeArray,FreeAsync,FreeMipmappedArray,MemAdvise,MemGetInfo,MemPrefetchAsync,MemRangeGetAttribute}
// Wraps: hip{MemRangeGetAttributes,OccupancyMaxActiveBlocksPerMultiprocessor}
// Wraps: hip{OccupancyMaxActiveBlocksPerMultiprocessorWithFlags,OccupancyMaxPotentialBlockSize,PointerGetAttributes}
// Wraps: hip{RuntimeGetVersion,SetDevice,SetDeviceFlags,SetValidDevices,ThreadExchangeStreamCaptureMode}
// Wraps: hip{UnbindTexture,UserObjectCreate,UserObjectRelease,UserObjectRetain}
// Wraps: hipDevice{CanAccessPeer,DisablePeerAccess,EnablePeerAccess,GetAttribute,GetByPCIBusId,GetCacheConfig}
// Wraps: hipDevice{GetDefaultMemPool,GetGraphMemAttribute,GetLimit,GetMemPool,GetP2PAttribute,GetPCIBusId}
// Wraps: hipDevice{GetSharedMemConfig,GetStreamPriorityRange,GraphMemTrim,Reset,SetCacheConfig,SetGraphMemAttribute}
// Wraps: hipDevice{SetLimit,SetMemPool,SetSharedMemConfig,Synchronize}
// Wraps: hipEvent{Create,CreateWithFlags,Destroy,ElapsedTime,Query,Record,Synchronize}
// Wraps: hipFunc{GetAttributes,SetAttribute,SetCacheConfig,SetSharedMemConfig}
// Wraps: hipGet{ChannelDesc,Device,DeviceCount,DeviceFlags,DevicePropertiesR0600,FuncBySymbol,MipmappedArrayLevel}
// Wraps: hipGet{SymbolAddress,SymbolSize,TextureAlignmentOffset,TextureObjectResourceDesc}
// Wraps: hipGet{TextureObjectResourceViewDesc,TextureObjectTextureDesc,TextureReference}
// Wraps: hipGraphAdd{ChildGraphNode,Dependencies,EmptyNode,EventRecordNode,EventWaitNode,HostNode,KernelNode}
// Wraps: hipGraphAdd{MemAllocNode,MemFreeNode,MemcpyNode,MemcpyNode1D,MemcpyNodeFromSymbol,MemcpyNodeToSymbol}
// Wraps: hipGraphAdd{MemsetNode,Node}
// Wraps: hipGraph{ChildGraphNodeGetGraph,Clone,Create,DebugDotPrint,Destroy,DestroyNode,EventRecordNodeGetEvent}
// Wraps: hipGraph{EventRecordNodeSetEvent,EventWaitNodeGetEvent,EventWaitNodeSetEvent,GetEdges,GetNodes,GetRootNodes}
// Wraps: hipGraph{HostNodeGetParams,HostNodeSetParams,Instantiate,InstantiateWithFlags,InstantiateWithParams}
// Wraps: hipGraph{KernelNodeCopyAttributes,KernelNodeGetAttribute,KernelNodeGetParams,KernelNodeSetAttribute}
// Wraps: hipGraph{KernelNodeSetParams,Launch,MemAllocNodeGetParams,MemFreeNodeGetParams,MemcpyNodeGetParams}
// Wraps: hipGraph{MemcpyNodeSetParams,MemcpyNodeSetParams1D,MemcpyNodeSetParamsFromSymbol}
// Wraps: hipGraph{MemcpyNodeSetParamsToSymbol,MemsetNodeGetParams,MemsetNodeSetParams,NodeFindInClone}
// Wraps: hipGraph{NodeGetDependencies,NodeGetDependentNodes,NodeGetEnabled,NodeGetType,NodeSetEnabled}
// Wraps: hipGraph{ReleaseUserObject,RemoveDependencies,RetainUserObject,Upload}
// Wraps: hipGraphExec{ChildGraphNodeSetParams,Destroy,EventRecordNodeSetEvent,EventWaitNodeSetEvent}
// Wraps: hipGraphExec{HostNodeSetParams,KernelNodeSetParams,MemcpyNodeSetParams,MemcpyNodeSetParams1D}
// Wraps: hipGraphExec{MemcpyNodeSetParamsFromSymbol,MemcpyNodeSetParamsToSymbol,MemsetNodeSetParams,Update}
// Wraps: hipHost{Free,GetDevicePointer,GetFlags,Malloc,Register,Unregister}
// Wraps: hipIpc{CloseMemHandle,GetEventHandle,GetMemHandle,OpenEventHandle,OpenMemHandle}
// Wraps: hipLaunch{CooperativeKernel,CooperativeKernelMultiDevice,HostFunc,Kernel}
// Wraps: hipMalloc{,3D,3DArray,Array,Async,FromPoolAsync,Managed,MipmappedArray,Pitch}
// Wraps: hipMemPool{Create,Destroy,ExportPointer,ExportToShareableHandle,GetAccess,GetAttribute}
// Wraps: hipMemPool{ImportFromShareableHandle,ImportPointer,SetAccess,SetAttribute,TrimTo}
// Wraps: hipMemcpy{,2D,2DArrayToArray,2DAsync,2DFromArray,2DFromArrayAsync,2DToArray,2DToArrayAsync,3D,3DAsync,Async}
// Wraps: hipMemcpy{FromArray,FromSymbol,FromSymbolAsync,Peer,PeerAsync,ToArray,ToSymbol,ToSymbolAsync}
// Wraps: hipMemset{,2D,2DAsync,3D,3DAsync,Async}
// Wraps: hipStream{AddCallback,AttachMemAsync,BeginCapture,BeginCaptureToGraph,Create,CreateWithFlags}
// Wraps: hipStream{CreateWithPriority,Destroy,EndCapture,GetCaptureInfo,GetCaptureInfo_v2,GetDevice,GetFlags}
// Wraps: hipStream{GetPriority,IsCapturing,Query,Synchronize,UpdateCaptureDependencies,WaitEvent}
// With a default stream for each thread, HIP's own macros lead to these.
// Wraps: hip{EventRecord,GraphLaunch,LaunchCooperativeKernel,LaunchHostFunc,LaunchKernel}_spt
// Wraps: hipMemcpy{,2D,2DFromArray,2DToArray,3D,FromSymbol,ToSymbol}{,Async}_spt hipMemcpyFromArray_spt
// Wraps: hipMemset{,2D,3D}{,Async}_spt hipStream{AddCallback,BeginCapture,EndCapture,GetCaptureInfo}_spt
// Wraps: hipStream{GetCaptureInfo_v2,GetFlags,GetPriority,IsCapturing,Query,Synchronize,WaitEvent}_spt
#endif
