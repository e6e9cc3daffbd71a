// Devices, and the contexts, streams and events whose calls differ from the driver's.
#include "api/cudart/call.h"

namespace rewarp::cudart {
namespace {

void setFlags(int device, unsigned flags) {
  require((flags & ~cudaDeviceMask) == 0);
  // Host memory is always mapped.
  check(DRIVER(cuDevicePrimaryCtxSetFlags)(device, flags & ~cudaDeviceMapHost));
}

void findEntryPoint(const char* name, void** function, int version, unsigned long long flags,
                    cudaDriverEntryPointQueryResult* status) {
  if (flags == cudaEnableDefault && Call::isPerThread()) flags = cudaEnablePerThreadDefaultStream;
  check(DRIVER(cuGetProcAddress)(name, function, version, flags,
                                 reinterpret_cast<CUdriverProcAddressQueryResult*>(status)));
}

}  // namespace

void cudaRuntimeGetVersion(int* version) { at(version) = runtimeVersion(); }

void cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                             cudaDriverEntryPointQueryResult* status) {
  findEntryPoint(name, function, runtimeVersion(), flags, status);
}

void cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, unsigned long long flags,
                                      cudaDriverEntryPointQueryResult* status) {
  findEntryPoint(name, function, static_cast<int>(version), flags, status);
}

void cudaGetDeviceCount(int* count) {
  at(count) = 0;
  startDriver();
  check(DRIVER(cuDeviceGetCount)(count));
}

void cudaGetDevice(int* device) { at(device) = currentDevice(); }

void cudaSetDevice(int device) {
  check(DRIVER(cuCtxSetCurrent)(primaryContextOf(device)));
  preferDevice(device);
}

// No device is ever taken by another process, so the first will do.
void cudaSetValidDevices(int* devices, int count) {
  require(count == 0 || (count > 0 && devices != nullptr));
  for (int i = 0; i < count; ++i) requireDevice(devices[i]);
  preferDevice(count > 0 ? devices[0] : 0);
}

void cudaInitDevice(int device, unsigned deviceFlags, unsigned flags) {
  requireDevice(device);
  require((flags & ~cudaInitDeviceFlagsAreValid) == 0);
  if (flags != 0) setFlags(device, deviceFlags);
  primaryContextOf(device);
}

void cudaSetDeviceFlags(unsigned flags) {
  setFlags(currentDevice(), flags);
  if (currentContext() == nullptr) cudart::cudaSetDevice(currentDevice());
}

void cudaGetDeviceFlags(unsigned* flags) {
  if (currentContext() != nullptr) return check(DRIVER(cuCtxGetFlags)(flags));
  int active = 0;
  check(DRIVER(cuDevicePrimaryCtxGetState)(currentDevice(), flags, &active));
  *flags |= cudaDeviceMapHost;
}

void cudaDeviceReset() { check(DRIVER(cuDevicePrimaryCtxReset)(currentDevice())); }

void cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  check(DRIVER(cuCtxEnablePeerAccess)(primaryContextOf(peer), flags));
}

void cudaDeviceDisablePeerAccess(int peer) { check(DRIVER(cuCtxDisablePeerAccess)(primaryContextOf(peer))); }

void cudaStreamCreate(cudaStream_t* stream) { check(DRIVER(cuStreamCreate)(stream, CU_STREAM_DEFAULT)); }

void cudaEventCreate(cudaEvent_t* event) { check(DRIVER(cuEventCreate)(event, CU_EVENT_DEFAULT)); }

// An execution context is one of the driver's contexts. Rewarp's driver gives a green one the same handle in both
// roles.
void cudaDeviceGetExecutionCtx(cudaExecutionContext_t* context, int device) {
  at(context) = reinterpret_cast<cudaExecutionContext_t>(primaryContextOf(device));
}

void cudaGreenCtxCreate(cudaExecutionContext_t* context, cudaDevResourceDesc_t resources, int device, unsigned flags) {
  primaryContextOf(device);
  check(DRIVER(cuGreenCtxCreate)(reinterpret_cast<CUgreenCtx*>(context), reinterpret_cast<CUdevResourceDesc>(resources),
                                 device, flags | CU_GREEN_CTX_DEFAULT_STREAM));
}

void cudaExecutionCtxStreamCreate(cudaStream_t* stream, cudaExecutionContext_t context, unsigned flags, int priority) {
  check(DRIVER(cuCtxPushCurrent)(reinterpret_cast<CUcontext>(context)));
  const CUresult result = DRIVER(cuStreamCreateWithPriority)(stream, flags, priority);
  check(DRIVER(cuCtxPopCurrent)(nullptr));
  check(result);
}

}  // namespace rewarp::cudart
