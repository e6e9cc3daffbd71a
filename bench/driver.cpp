// What the driver's commonest calls cost the calling thread. It runs on any libcuda.so.1.
#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr const char* kPtx = ".version 7.0\n.target sm_70\n.address_size 64\n.entry idle(.param .u64 data) { ret; }";

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "a call failed with error %d\n", result);
  std::exit(1);
}

/// Prints the median over batches. The device finishes each batch outside the timing.
template <class Call>
void measure(const char* name, const Call& call) {
  constexpr int kBatches = 101, kCalls = 500;
  std::vector<double> times;
  for (int batch = 0; batch < kBatches; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) check(call());
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
                    kCalls);
    check(cuCtxSynchronize());
  }
  std::ranges::sort(times);
  std::printf("%-36s %8.2f us\n", name, times[kBatches / 2]);
}

}  // namespace

int main() {
  CUcontext context = nullptr;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUstream stream = nullptr;
  CUevent event = nullptr;
  CUdeviceptr data = 0, scratch = 0;
  check(cuInit(0));
  check(cuCtxCreate(&context, nullptr, 0, 0));
  check(cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(cuLibraryGetKernel(&kernel, library, "idle"));
  check(cuStreamCreate(&stream, 0));
  check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  check(cuMemAlloc(&data, sizeof scratch));
  void* arguments[] = {&data};
  const auto launch = [&](CUstream on) {
    return cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 32, 1, 1, 0, on, arguments, nullptr);
  };
  measure("launch in the legacy stream", [&] { return launch(nullptr); });
  measure("launch in another stream", [&] { return launch(stream); });
  measure("launch and synchronise", [&] { return check(launch(stream)), cuStreamSynchronize(stream); });
  measure("record an event", [&] { return cuEventRecord(event, stream); });
  measure("copy 8 bytes to the host", [&] { return cuMemcpyDtoH(&scratch, data, sizeof scratch); });
  measure("allocate and free in stream order",
          [&] { return check(cuMemAllocAsync(&scratch, 4096, stream)), cuMemFreeAsync(scratch, stream); });
}
