// The structures that describe a device, a kernel or a pointer, as CUDA 13 has them.
#include <cstring>
#include <tuple>

#include "api/cudart/launch.h"
#include "api/cudart/registry.h"
#include "support/platform.h"

namespace rewarp::cudart {

void cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  cudaDeviceProp& properties = at(result);
  requireDevice(device);
  std::memset(&properties, 0, sizeof properties);
  check(DRIVER(cuDeviceGetName)(properties.name, sizeof properties.name, device));
  check(DRIVER(cuDeviceGetUuid)(&properties.uuid, device));
  check(DRIVER(cuDeviceTotalMem)(&properties.totalGlobalMem, device));
  // A device that is no graphics adapter has none.
  if (kOnWindows) DRIVER(cuDeviceGetLuid)(properties.luid, &properties.luidDeviceNodeMask, device);
  const auto valueOf = [&](CUdevice_attribute attribute) {
    int value = 0;
    check(DRIVER(cuDeviceGetAttribute)(&value, attribute, device));
    return value;
  };
#define PROPERTY(field, attribute) properties.field = valueOf(CU_DEVICE_ATTRIBUTE_##attribute);
#include "api/cudart/properties.def"
#undef PROPERTY
}

void cudaChooseDevice(int* chosen, const cudaDeviceProp* given) {
  const cudaDeviceProp& wanted = at(given);
  int count = 0, best = -1;
  check(DRIVER(cuDeviceGetCount)(&count));
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp has;
    cudart::cudaGetDeviceProperties(&has, device);
    const int wishesMet = (std::strncmp(has.name, wanted.name, sizeof has.name) == 0) +
                          (std::tie(has.major, has.minor) >= std::tie(wanted.major, wanted.minor)) +
                          (has.totalGlobalMem >= wanted.totalGlobalMem);
    if (wishesMet <= best) continue;
    best = wishesMet;
    at(chosen) = device;
  }
}

void cudaFuncGetAttributes(cudaFuncAttributes* result, const void* kernel) {
  at(result);
  const CUfunction function = functionOf(kernel);
#define OF(name) attributeOf(function, CU_FUNC_ATTRIBUTE_##name)
  *result = {.sharedSizeBytes = static_cast<size_t>(OF(SHARED_SIZE_BYTES)),
             .constSizeBytes = static_cast<size_t>(OF(CONST_SIZE_BYTES)),
             .localSizeBytes = static_cast<size_t>(OF(LOCAL_SIZE_BYTES)),
             .maxThreadsPerBlock = OF(MAX_THREADS_PER_BLOCK),
             .numRegs = OF(NUM_REGS),
             .ptxVersion = OF(PTX_VERSION),
             .binaryVersion = OF(BINARY_VERSION),
             .cacheModeCA = OF(CACHE_MODE_CA),
             .maxDynamicSharedSizeBytes = OF(MAX_DYNAMIC_SHARED_SIZE_BYTES),
             .preferredShmemCarveout = OF(PREFERRED_SHARED_MEMORY_CARVEOUT),
             .clusterDimMustBeSet = OF(CLUSTER_SIZE_MUST_BE_SET),
             .requiredClusterWidth = OF(REQUIRED_CLUSTER_WIDTH),
             .requiredClusterHeight = OF(REQUIRED_CLUSTER_HEIGHT),
             .requiredClusterDepth = OF(REQUIRED_CLUSTER_DEPTH),
             .clusterSchedulingPolicyPreference = OF(CLUSTER_SCHEDULING_POLICY_PREFERENCE),
             .nonPortableClusterSizeAllowed = OF(NON_PORTABLE_CLUSTER_SIZE_ALLOWED),
             .deviceNodeUpdateStatus = OF(DEVICE_NODE_UPDATE_SUPPORTED),
             .sharedMemoryMode = static_cast<cudaSharedMemoryMode>(OF(SHARED_MEMORY_MODE))};
#undef OF
}

void cudaPointerGetAttributes(cudaPointerAttributes* result, const void* pointer) {
  cudaPointerAttributes found{};
  unsigned type = 0, isManaged = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* places[] = {&type, &isManaged, &found.device, &found.devicePointer, &found.hostPointer};
  check(DRIVER(cuPointerGetAttributes)(std::size(names), names, places, addressOf(pointer)));
  found.type = isManaged != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  found.localityDomainOrdinal = -1;
  at(result) = found;
}

}  // namespace rewarp::cudart
