// Finds the eigenvalues of a small matrix, which needs the host's LAPACK.
#include <cusolverDn.h>

#include "tools/check/probes/probe.h"

int main() {
  using namespace rewarp::probe;
  const std::string device = openDevice();
  auto* const a = reinterpret_cast<float*>(upload<float>({2, 1, 1, 2}));
  const CUdeviceptr values = upload<float>({0, 0});
  cusolverDnHandle_t handle = nullptr;
  int size = 0;
  REQUIRE(cusolverDnCreate, &handle);
  REQUIRE(cusolverDnSsyevd_bufferSize, handle, CUSOLVER_EIG_MODE_NOVECTOR, CUBLAS_FILL_MODE_LOWER, 2, a, 2, nullptr,
          &size);
  REQUIRE(cusolverDnSsyevd, handle, CUSOLVER_EIG_MODE_NOVECTOR, CUBLAS_FILL_MODE_LOWER, 2, a, 2,
          reinterpret_cast<float*>(values), reinterpret_cast<float*>(upload(std::vector<float>(size))), size,
          reinterpret_cast<int*>(upload<int>({0})));
  expectAt(values, {1, 3}, 1e-5f);
  std::puts(device.c_str());
}
