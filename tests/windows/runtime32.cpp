// runtime32 CUDART PARTICLES.ptx: a 32-bit program that does with the runtime what nvcc's host code of its time would.
#include <cstring>

#include "particles.h"

namespace {

struct Dim3 {
  unsigned x = 1, y = 1, z = 1;
};

struct Element {
  int x, y, z, w, kind;
};

constexpr int kToDevice = 1, kToHost = 2, kFloat = 2;

HMODULE cudart;
bool isOld;
/// The stand-ins of the kernel, the variables and the texture.
char step, field, bounces;
int masses[32];

#define CUDA(name, ...) EXPECT(call(cudart, #name __VA_OPT__(, ) __VA_ARGS__) == 0)

void** registerAll(const void* image) {
  void** binary = call<void**>(cudart, "__cudaRegisterFatBinary", image);
  call<void>(cudart, "__cudaRegisterFunction", binary, &step, "step", "step", -1, 0, 0, 0, 0, 0);
  call<void>(cudart, "__cudaRegisterVar", binary, &field, "field", "field", 0, 8, 1, 0);
  call<void>(cudart, "__cudaRegisterVar", binary, &bounces, "bounces", "bounces", 0, 4, 0, 0);
  call<void>(cudart, "__cudaRegisterTexture", binary, masses, "masses", "masses", 1, 0, 0);
  return binary;
}

void checkPropertiesAndErrors() {
  // The words of cudaDeviceProp in the headers of 3.0 and 11.8.
  const int warpSize = isOld ? 67 : 74, length = isOld ? 124 : 171, invalidDevice = isOld ? 10 : 101;
  std::vector<int> properties(200, -7);
  CUDA(cudaGetDeviceProperties, properties.data(), 0);
  EXPECT(properties[warpSize] == 32 && properties[length] == -7 && (isOld || properties[length - 1] == 1024));
  EXPECT(call(cudart, "cudaSetDevice", 9) == invalidDevice && call(cudart, "cudaGetLastError") == invalidDevice);
  EXPECT(std::strcmp(call<const char*>(cudart, "cudaGetErrorString", invalidDevice), "invalid device") == 0);
}

void launch(void* particles) {
  const Dim3 grid{kCount / kBlock}, block{kBlock};
  const void* arguments[] = {&particles, &kTime};
  if (!isOld) return CUDA(cudaLaunchKernel, &step, grid, block, arguments, kBlock * sizeof(float), 0);
  CUDA(cudaConfigureCall, grid, block, kBlock * sizeof(float), 0);
  CUDA(cudaSetupArgument, arguments[0], 4, 0);
  CUDA(cudaSetupArgument, arguments[1], 4, 4);
  CUDA(cudaLaunch, &step);
}

}  // namespace

int main(int count, char** words) {
  EXPECT(count == 3 && (cudart = LoadLibraryA(words[1])) != nullptr);
  const std::string ptx = contentOf(words[2]);
  const OldFatBinary image(ptx.c_str());
  void** binary = registerAll(image.header);
  int version = 0;
  CUDA(cudaRuntimeGetVersion, &version);
  isOld = version == 3000;
  checkPropertiesAndErrors();

  Simulation expected(0);
  void *particles = nullptr, *memory = nullptr, *array = nullptr;
  const auto element = call<Element>(cudart, "cudaCreateChannelDesc", 32, 0, 0, 0, kFloat);
  CUDA(cudaMalloc, &particles, kCount * sizeof(Particle));
  CUDA(cudaMalloc, &memory, kCount * sizeof(float));
  isOld ? CUDA(cudaMallocArray, &array, &element, kCount, 0) : CUDA(cudaMallocArray, &array, &element, kCount, 0, 0);
  CUDA(cudaMemcpy, particles, expected.particles.data(), kCount * sizeof(Particle), kToDevice);
  CUDA(cudaMemcpy, memory, expected.masses.data(), kCount * sizeof(float), kToDevice);
  CUDA(cudaMemcpyToArray, array, 0, 0, expected.masses.data(), kCount * sizeof(float), kToDevice);
  CUDA(cudaMemcpyToSymbol, isOld ? "field" : &field, kField, sizeof kField, 0, kToDevice);
  CUDA(cudaBindTexture, nullptr, masses, memory, &element, UINT32_MAX);
  for (int i = 0; i < kSteps; ++i) {
    if (i == kSteps / 2) CUDA(cudaBindTextureToArray, masses, array, &element);
    launch(particles);
    expected.step();
  }
  CUDA(cudaThreadSynchronize);
  std::vector<Particle> found(kCount);
  unsigned counted = 0;
  CUDA(cudaMemcpy, found.data(), particles, kCount * sizeof(Particle), kToHost);
  CUDA(cudaMemcpyFromSymbol, &counted, &bounces, sizeof counted, 0, kToHost);
  expected.expect(found.data(), counted);
  call<void>(cudart, "__cudaUnregisterFatBinary", binary);
  std::puts("right");
}
