// Green contexts, through the runtime of CUDA 13.1 and later, and made current through the driver as PyTorch does.
#include <cuda.h>

#include <set>

#include "cases.h"
#include "driver_function.h"

constexpr int kBlocks = 64;

/// Each block takes a while, so that every processor that may has time to take one.
__global__ void noteProcessor(unsigned* processors, int rounds) {
  unsigned processor = 0;
  for (int i = 0; i < rounds; ++i) asm volatile("mov.u32 %0, %%smid;" : "=r"(processor));
  processors[blockIdx.x] = processor + 1;
}

#define DRIVER(name, ...) EXPECT_EQ(driverFunction<decltype(name)>(#name)(__VA_ARGS__), CUDA_SUCCESS)

void expectAllRan(const unsigned* processors, unsigned most) {
  const std::set<unsigned> used(processors, processors + kBlocks);
  EXPECT_EQ(used.count(0), 0);
  // Only the CPU keeps a kernel to its context's share.
  const char* device = std::getenv("REWARP_DEVICE");
  if (device != nullptr && device == std::string("cpu")) EXPECT_EQ(used.size() <= most, true);
}

CASE(through_the_runtime) {
  unsigned *processors = managed<unsigned>(kBlocks), count = 1;
  cudaDevResource whole, part;
  cudaDevResourceDesc_t descriptor;
  cudaExecutionContext_t green;
  cudaStream_t stream;
  CHECK(cudaDeviceGetDevResource(0, &whole, cudaDevResourceTypeSm));
  CHECK(cudaDevSmResourceSplitByCount(&part, &count, &whole, nullptr, 0, 1));
  CHECK(cudaDevResourceGenerateDesc(&descriptor, &part, 1));
  CHECK(cudaGreenCtxCreate(&green, descriptor, 0, 0));
  CHECK(cudaExecutionCtxStreamCreate(&stream, green, cudaStreamNonBlocking, 0));
  noteProcessor<<<kBlocks, 1, 0, stream>>>(processors, 2000);
  CHECK(cudaGetLastError());
  CHECK(cudaExecutionCtxSynchronize(green));
  expectAllRan(processors, part.sm.smCount);
  CHECK(cudaStreamDestroy(stream));
  CHECK(cudaExecutionCtxDestroy(green));
  finish();
}

CASE(made_current) {
  unsigned *processors = managed<unsigned>(kBlocks), count = 1;
  CUdevResource whole, part;
  CUdevResourceDesc descriptor;
  CUgreenCtx green;
  CUcontext context;
  DRIVER(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  DRIVER(cuDevSmResourceSplitByCount, &part, &count, &whole, nullptr, 0, 1);
  DRIVER(cuDevResourceGenerateDesc, &descriptor, &part, 1);
  DRIVER(cuGreenCtxCreate, &green, descriptor, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  DRIVER(cuCtxFromGreenCtx, &context, green);
  DRIVER(cuCtxPushCurrent, context);
  unsigned* later = managed<unsigned>(kBlocks);
  noteProcessor<<<kBlocks, 1>>>(processors, 2000);
  finish();
  expectAllRan(processors, part.sm.smCount);
  DRIVER(cuCtxPopCurrent, &context);
  DRIVER(cuGreenCtxDestroy, green);
  // The memory and the kernel belong to the primary context.
  noteProcessor<<<kBlocks, 1>>>(later, 1);
  finish();
  expectAllRan(later, whole.sm.smCount);
}

int main(int count, char** words) { return runCase(count, words); }
