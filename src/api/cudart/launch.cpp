#include "api/cudart/launch.h"

#include <climits>
#include <vector>

#include "api/cudart/registry.h"

namespace rewarp::cudart {
namespace {

/// Those of the `<<<>>>` whose arguments are being worked out, which may launch kernels too.
thread_local std::vector<Configuration> configurations;

unsigned sharedBytesOf(size_t bytes) {
  require(bytes <= UINT_MAX);
  return static_cast<unsigned>(bytes);
}

CUlaunchConfig driverLaunchOf(const cudaLaunchConfig_t& given) {
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  return {.gridDimX = given.gridDim.x,
          .gridDimY = given.gridDim.y,
          .gridDimZ = given.gridDim.z,
          .blockDimX = given.blockDim.x,
          .blockDimY = given.blockDim.y,
          .blockDimZ = given.blockDim.z,
          .sharedMemBytes = sharedBytesOf(given.dynamicSmemBytes),
          .hStream = given.stream,
          .attrs = reinterpret_cast<CUlaunchAttribute*>(given.attrs),
          .numAttrs = given.numAttrs};
}

CUfunction_attribute driverAttributeOf(cudaFuncAttribute attribute) {
  if (attribute == cudaFuncAttributeSharedMemoryMode) return CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE;
  require(attribute >= cudaFuncAttributeMaxDynamicSharedMemorySize && attribute < cudaFuncAttributeSharedMemoryMode);
  return static_cast<CUfunction_attribute>(attribute);
}

}  // namespace

void launch(const void* kernel, const Configuration& configuration, void** arguments, void** extra) {
  const CUfunction function = functionOf(kernel);
  const auto& [grid, block, sharedBytes, stream] = configuration;
  prepareLaunch();
  check(DRIVER(cuLaunchKernel)(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, sharedBytesOf(sharedBytes),
                               stream, arguments, extra));
}

int attributeOf(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  check(DRIVER(cuFuncGetAttribute)(&value, attribute, function));
  return value;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, CUstream_st* stream) {
  configurations.push_back({grid, block, sharedBytes, stream});
  return 0;
}

void __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedBytes, void* stream) {
  require(!configurations.empty(), cudaErrorMissingConfiguration);
  const Configuration& last = configurations.back();
  *grid = last.grid;
  *block = last.block;
  *sharedBytes = last.sharedBytes;
  *static_cast<cudaStream_t*>(stream) = last.stream;
  configurations.pop_back();
}

void __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t sharedBytes,
                        cudaStream_t stream) {
  launch(kernel, {grid, block, sharedBytes, stream}, arguments, nullptr);
}

void cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t sharedBytes,
                      cudaStream_t stream) {
  launch(kernel, {grid, block, sharedBytes, stream}, arguments, nullptr);
}

void cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t sharedBytes,
                                 cudaStream_t stream) {
  check(DRIVER(cuLaunchCooperativeKernel)(functionOf(kernel), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                          sharedBytesOf(sharedBytes), stream, arguments));
}

void cudaLaunchKernelExC(const cudaLaunchConfig_t* given, const void* kernel, void** arguments) {
  const CUlaunchConfig configuration = driverLaunchOf(at(given));
  check(DRIVER(cuLaunchKernelEx)(&configuration, functionOf(kernel), arguments, nullptr));
}

void cudaOccupancyMaxPotentialClusterSize(int* size, const void* kernel, const cudaLaunchConfig_t* given) {
  const CUlaunchConfig configuration = driverLaunchOf(at(given));
  check(DRIVER(cuOccupancyMaxPotentialClusterSize)(size, functionOf(kernel), &configuration));
}

void cudaOccupancyMaxActiveClusters(int* count, const void* kernel, const cudaLaunchConfig_t* given) {
  const CUlaunchConfig configuration = driverLaunchOf(at(given));
  check(DRIVER(cuOccupancyMaxActiveClusters)(count, functionOf(kernel), &configuration));
}

void cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  check(DRIVER(cuFuncSetAttribute)(functionOf(kernel), driverAttributeOf(attribute), value));
}

void cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute, int value, int device) {
  check(DRIVER(cuKernelSetAttribute)(driverAttributeOf(attribute), value, kernel, device));
}

}  // namespace rewarp::cudart
