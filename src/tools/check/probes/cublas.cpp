// Multiplies two matrices.
#include <cublas_v2.h>

#include "tools/check/probes/probe.h"

int main() {
  using namespace rewarp::probe;
  const std::string device = openDevice();
  constexpr int kOrder = 40;
  const float one = 1, zero = 0;
  std::vector<float> values(kOrder * kOrder), square(values);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 7);
  const CUdeviceptr input = upload(values), output = upload(square);
  for (size_t i = 0; i < square.size(); ++i) {
    for (int k = 0; k < kOrder; ++k) square[i] += values[i % kOrder + k * kOrder] * values[k + i / kOrder * kOrder];
  }

  cublasHandle_t handle = nullptr;
  const auto* a = reinterpret_cast<float*>(input);
  REQUIRE(cublasCreate, &handle);
  REQUIRE(cublasSgemm, handle, CUBLAS_OP_N, CUBLAS_OP_N, kOrder, kOrder, kOrder, &one, a, kOrder, a, kOrder, &zero,
          reinterpret_cast<float*>(output), kOrder);
  expectAt(output, square);
  std::puts(device.c_str());
}
