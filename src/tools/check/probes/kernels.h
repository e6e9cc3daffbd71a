#pragma once

#include <string_view>
#include <thread>

#include "tools/check/probes/probe.h"

/// For the probes that run the kernels of kernels.cu.
namespace rewarp::probe {

std::string_view kernelsPtx();

struct Shape {
  unsigned blocks = 1, threads = 1;
  CUstream stream = nullptr;
};

/// The arguments have exactly the types of the parameters.
template <class... Arguments>
void launch(const char* name, const Shape& shape, Arguments... arguments) {
  static const CUmodule module = [] {
    CUmodule loaded = nullptr;
    REQUIRE(cuModuleLoadData, &loaded, kernelsPtx().data());
    return loaded;
  }();
  CUfunction kernel = nullptr;
  void* addresses[] = {&arguments...};
  REQUIRE(cuModuleGetFunction, &kernel, module, name);
  REQUIRE(cuLaunchKernel, kernel, shape.blocks, 1, 1, shape.threads, 1, 1, 0, shape.stream, addresses, nullptr);
}

/// `what` says what has gone wrong if the words differ.
inline void expectWords(CUdeviceptr address, const std::vector<unsigned>& expected, const std::string& what) {
  std::vector<unsigned> actual(expected.size());
  REQUIRE(cuCtxSynchronize);
  REQUIRE(cuMemcpyDtoH, actual.data(), address, actual.size() * sizeof(unsigned));
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i]) continue;
    std::fprintf(stderr, "%s: word %zu is %#x, not %#x\n", what.c_str(), i, actual[i], expected[i]);
    std::exit(1);
  }
}

/// Zeros that the host and kernels reach at one address.
inline volatile unsigned* pinnedWords(size_t count) {
  CUdeviceptr address = 0;
  REQUIRE(cuMemHostAlloc, reinterpret_cast<void**>(&address), count * sizeof(unsigned),
          CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  REQUIRE(cuMemsetD32, address, 0, count);
  return reinterpret_cast<unsigned*>(address);
}

inline CUdeviceptr addressOf(const volatile void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

inline CUstream newStream() {
  CUstream stream = nullptr;
  REQUIRE(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

/// Starts `answerHost`, and returns its words once it runs.
inline volatile unsigned* startKernelThatWaitsForHost() {
  volatile unsigned* const words = pinnedWords(3);
  const CUstream stream = newStream();
  launch("answerHost", {.stream = stream}, words);
  // Windows hands work to the GPU only when asked about it.
  while (words[0] == 0 && cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) std::this_thread::yield();
  return words;
}

}  // namespace rewarp::probe
