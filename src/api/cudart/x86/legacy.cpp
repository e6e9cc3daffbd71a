// Launches and structures as they were before CUDA 12.
#include "api/cudart/x86/legacy.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "api/cudart/launch.h"
#include "api/cudart/registry.h"

namespace rewarp::cudart {

void cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* element, size_t width, size_t height,
                     unsigned flags);

namespace {

struct PendingLaunch {
  Configuration configuration;
  std::vector<char> arguments;
};

thread_local std::vector<PendingLaunch> pendingLaunches;

/// A field of a structure. In 32 bits each is one word, and later versions put theirs among the others.
template <class Attribute>
struct Field {
  Attribute attribute;
  int since = 0;
};

/// Those of cudaDeviceProp that follow totalGlobalMem.
constexpr Field<CUdevice_attribute> kDeviceFields[] = {
#define FIELD(attribute, since) {CU_DEVICE_ATTRIBUTE_##attribute, since},
#include "api/cudart/x86/fields.def"
#undef FIELD
};

constexpr Field<CUfunction_attribute> kKernelFields[] = {{CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES},
                                                         {CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES},
                                                         {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES},
                                                         {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
                                                         {CU_FUNC_ATTRIBUTE_NUM_REGS},
                                                         {CU_FUNC_ATTRIBUTE_PTX_VERSION},
                                                         {CU_FUNC_ATTRIBUTE_BINARY_VERSION},
                                                         {CU_FUNC_ATTRIBUTE_CACHE_MODE_CA, 6000},
                                                         {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 9000},
                                                         {CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9000}};

}  // namespace

// Only the emulator of the oldest toolkits used these.
void __cudaRegisterShared(void** /*binary*/, void** /*variable*/) {}
void __cudaRegisterSharedVar(void** /*binary*/, void** /*variable*/, size_t /*bytes*/, size_t /*alignment*/,
                             int /*storage*/) {}

void cudaConfigureCall(dim3 grid, dim3 block, size_t sharedBytes, cudaStream_t stream) {
  pendingLaunches.push_back({{grid, block, sharedBytes, stream}});
}

void cudaSetupArgument(const void* value, size_t bytes, size_t offset) {
  constexpr size_t kMostBytes = 4096;
  require(!pendingLaunches.empty(), cudaErrorMissingConfiguration);
  require(value != nullptr && offset <= kMostBytes && bytes <= kMostBytes - offset);
  std::vector<char>& arguments = pendingLaunches.back().arguments;
  arguments.resize(std::max(arguments.size(), offset + bytes));
  std::memcpy(arguments.data() + offset, value, bytes);
}

void cudaLaunch(const void* kernel) {
  require(!pendingLaunches.empty(), cudaErrorMissingConfiguration);
  PendingLaunch pending = std::move(pendingLaunches.back());
  pendingLaunches.pop_back();
  size_t bytes = pending.arguments.size();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, pending.arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  launch(kernel, pending.configuration, nullptr, bytes != 0 ? extra : nullptr);
}

// Before CUDA 4.0 each thread had a context of its own, so ending one must not take the others' memory.
void cudaThreadExit() {
  if (runtimeVersion() >= 4000) return check(DRIVER(cuDevicePrimaryCtxReset)(currentDevice()));
  if (currentContext() != nullptr) check(DRIVER(cuCtxSynchronize)());
}

void cudaMallocArrayOf30(cudaArray_t* array, const cudaChannelFormatDesc* element, size_t width, size_t height) {
  cudart::cudaMallocArray(array, element, width, height, 0);
}

void cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  requireDevice(device);
  check(DRIVER(cuDeviceGetName)(at(result).name, sizeof result->name, device));
  auto* word = reinterpret_cast<int*>(result->name + sizeof result->name);
  if (runtimeVersion() >= 10000) {
    constexpr size_t kUuidWords = 4, kLuidWords = 3;
    check(DRIVER(cuDeviceGetUuid)(reinterpret_cast<CUuuid*>(word), device));
    word = std::fill_n(word + kUuidWords, kLuidWords, 0);
  }
  check(DRIVER(cuDeviceTotalMem)(reinterpret_cast<size_t*>(word++), device));
  for (const auto& [attribute, since] : kDeviceFields) {
    if (runtimeVersion() >= since) check(DRIVER(cuDeviceGetAttribute)(word++, attribute, device));
  }
}

void cudaFuncGetAttributes(cudaFuncAttributes* result, const void* kernel) {
  auto* word = reinterpret_cast<int*>(&at(result));
  const CUfunction function = functionOf(kernel);
  for (const auto& [attribute, since] : kKernelFields) {
    if (runtimeVersion() >= since) *word++ = attributeOf(function, attribute);
  }
}

}  // namespace rewarp::cudart
