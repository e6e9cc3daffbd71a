// Multiplies a sparse matrix by a vector.
#include <cusparse.h>

#include "tools/check/probes/probe.h"

int main() {
  using namespace rewarp::probe;
  const std::string device = openDevice();
  const float one = 1, zero = 0;
  const auto address = [](CUdeviceptr memory) { return reinterpret_cast<void*>(memory); };
  const CUdeviceptr result = upload<float>({0, 0});
  cusparseHandle_t handle = nullptr;
  cusparseSpMatDescr_t a = nullptr;
  cusparseDnVecDescr_t x = nullptr, y = nullptr;
  REQUIRE(cusparseCreate, &handle);
  REQUIRE(cusparseCreateCsr, &a, 2, 3, 3, address(upload<int>({0, 2, 3})), address(upload<int>({0, 2, 1})),
          address(upload<float>({1, 2, 3})), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
          CUDA_R_32F);
  REQUIRE(cusparseCreateDnVec, &x, 3, address(upload<float>({4, 5, 6})), CUDA_R_32F);
  REQUIRE(cusparseCreateDnVec, &y, 2, address(result), CUDA_R_32F);
  REQUIRE(cusparseSpMV, handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, x, &zero, y, CUDA_R_32F,
          CUSPARSE_SPMV_ALG_DEFAULT, nullptr);
  expectAt(result, {16, 15});
  std::puts(device.c_str());
}
