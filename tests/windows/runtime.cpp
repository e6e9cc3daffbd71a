// runtime CUDART FATBIN [fault]: does with NVIDIA's runtime what nvcc's host code would.
#include <thread>
#include <vector>

#include "program.h"

namespace {

struct Dim3 {
  unsigned x = 1, y = 1, z = 1;
};

struct Wrapper {
  int magic = 0x466243b1, version = 1;
  const void* image;
  void* unused = nullptr;
};

constexpr int kToDevice = 1, kToHost = 2, kIllegalAddress = 700, kBlocks = 64, kCount = 256 * kBlocks;

HMODULE cudart;

int launch(const char* kernel, unsigned blocks, unsigned threads, std::vector<void*> arguments) {
  return call(cudart, "cudaLaunchKernel", kernel, Dim3{blocks}, Dim3{threads}, arguments.data(), size_t{0}, nullptr);
}

void computeSums(const char* kernel) {
  std::vector<int> input(kCount);
  int expected = 0, sum = 0, stride = 1;
  for (int i = 0; i < kCount; ++i) expected += (input[i] = i * 7 % 1000) + i * 7 % 1000 % 64;
  void *in = nullptr, *out = nullptr;
  EXPECT(call(cudart, "cudaMalloc", &in, sizeof(int) * kCount) == 0 &&
         call(cudart, "cudaMalloc", &out, sizeof sum) == 0);
  EXPECT(call(cudart, "cudaMemcpy", in, input.data(), sizeof(int) * kCount, kToDevice) == 0);
  EXPECT(call(cudart, "cudaMemset", out, 0, sizeof sum) == 0);
  EXPECT(launch(kernel, kBlocks, 256, {&in, &out, &stride}) == 0);
  EXPECT(call(cudart, "cudaMemcpy", &sum, out, sizeof sum, kToHost) == 0);
  EXPECT(sum == expected);
}

}  // namespace

int main(int count, char** words) {
  EXPECT(count >= 3 && (cudart = LoadLibraryA(words[1])) != nullptr);
  static const std::string image = contentOf(words[2]);
  static const Wrapper wrapper{.image = image.data()};
  void** module = call<void**>(cudart, "__cudaRegisterFatBinary", &wrapper);
  const char *sums = "sums", *greet = "greet";
  for (const char* name : {sums, greet}) {
    call<void>(cudart, "__cudaRegisterFunction", module, name, name, name, -1, nullptr, nullptr, nullptr, nullptr,
               nullptr);
  }
  call<void>(cudart, "__cudaRegisterFatBinaryEnd", module);
  int devices = 0;
  if (const int code = call(cudart, "cudaGetDeviceCount", &devices))
    return std::printf("no device: error %d\n", code), 1;
  int version = 0;
  EXPECT(call(cudart, "cudaRuntimeGetVersion", &version) == 0 && version >= 11080);
  static char properties[4096];
  EXPECT(call(cudart, "cudaGetDeviceProperties", properties, 0) == 0 && properties[0] != '\0');

  if (count > 3) {
    void* wild = reinterpret_cast<void*>(0x1000);
    int stride = 1;
    EXPECT(launch(sums, kBlocks, 256, {&wild, &wild, &stride}) == 0);
    EXPECT(call(cudart, "cudaDeviceSynchronize") == kIllegalAddress);
    EXPECT(call(cudart, "cudaDeviceReset") == 0);
  }
  computeSums(sums);
  std::thread(computeSums, sums).join();
  int number = 42;
  EXPECT(launch(greet, 1, 1, {&number}) == 0);
  EXPECT(call(cudart, "cudaDeviceSynchronize") == 0);
  std::puts("right");
}
