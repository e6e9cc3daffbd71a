// What holds for Rewarp's libraries alone. Leave these out, with --gtest_filter=-Own.*, when testing NVIDIA's.

#include <cuda.h>
#include <cusolverDn.h>
#include <dlfcn.h>

#include "math/harness.h"

namespace {

void* versioned(const std::string& soname, const char* name) {
  void* library = dlopen(soname.c_str(), RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? dlvsym(library, name, soname.c_str()) : nullptr;
}

TEST(Own, EachSonameHasItsOwnVersionAndRefusesInItsOwnCode) {
  struct Case {
    const char *stem, *property, *refused;
    int major, code;
  };
  for (const Case& c : {Case{"cublas", "cublasGetProperty", "cublasInit", 11, 15},
                        {"cublas", "cublasGetProperty", "cublasXtCreate", 12, 15},
                        {"cublas", "cublasGetProperty", "cublasXtCreate", 13, 15},
                        {"cublasLt", "cublasLtGetProperty", "cublasLtCtxInit", 11, 15},
                        {"cublasLt", "cublasLtGetProperty", "cublasLtCtxInit", 12, 15},
                        {"cublasLt", "cublasLtGetProperty", "cublasLtCtxInit", 13, 15},
                        {"cudnn", "cudnnGetProperty", "cudnnRNNForwardTraining", 8, 9},
                        {"cudnn", "cudnnGetProperty", "cudnnRNNSetClip_v9", 9, 3000},
                        {"cufft", "cufftGetProperty", "cufftXtSetGPUs", 10, 16},
                        {"cufft", "cufftGetProperty", "cufftXtSetGPUs", 11, 16},
                        {"cufft", "cufftGetProperty", "cufftXtSetGPUs", 12, 16},
                        {"cusolver", "cusolverGetProperty", "cusolverRfCreate", 11, 9},
                        {"cusolver", "cusolverGetProperty", "cusolverRfCreate", 12, 9},
                        {"cusparse", "cusparseGetProperty", "cusparseScsrsv2_solve", 11, 10},
                        {"cusparse", "cusparseGetProperty", "cusparseCreatePruneInfo", 12, 10}}) {
    const std::string soname = "lib" + std::string(c.stem) + ".so." + std::to_string(c.major);
    const auto property = reinterpret_cast<int (*)(libraryPropertyType, int*)>(versioned(soname, c.property));
    const auto refused = reinterpret_cast<int (*)()>(versioned(soname, c.refused));
    ASSERT_TRUE(property && refused) << soname;
    int major = 0;
    OK(property(MAJOR_VERSION, &major));
    EXPECT_EQ(major, c.major) << soname;
    testing::internal::CaptureStderr();
    EXPECT_EQ(refused(), c.code) << soname;
    EXPECT_NE(testing::internal::GetCapturedStderr().find(c.refused), std::string::npos) << soname;
  }
}

TEST(Own, CudnnEightPassesItsVersionChecks) {
  const auto check = reinterpret_cast<int (*)()>(versioned("libcudnn.so.8", "cudnnOpsInferVersionCheck"));
  ASSERT_NE(check, nullptr);
  OK(check());
}

TEST(Own, LapackIsNeverGivenANaNToComplainAbout) {
  void* handle = nullptr;
  const Array a = Array::ofNaNs(kD, 9), values(kD, Numbers(3)), info(kInt, {0});
  OK(call("cusolverDnCreate", kD, &handle));
  testing::internal::CaptureStdout();
  const int status = call("cusolverDn?gesvd", kD, handle, 'N', 'N', 3, 3, a, 3, values, nullptr, 1, nullptr, 1, nullptr,
                          0, nullptr, info);
  const Numbers outcome = info.read();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_TRUE(status == 0 && outcome[0] != 0. && holds(values, Numbers(3, NAN)));
  OK(call("cusolverDnDestroy", kD, handle));
}

// No library of a GPU's serves `sytrs`, so it runs on the host for every device.
TEST(Own, AFailureOnTheHostFailsTheNextSynchronisation) {
  void* handle = nullptr;
  const Array a(kD, {1}), pivots(kLong, {5}), b(kD, {1}), info(kInt, {0});
  OK(call("cusolverDnCreate", kD, &handle));
  EXPECT_NE(call("cusolverDn?getrf", kD, handle, 2, 2, a, 1, b, pivots, info), 0) << "a short leading dimension";
  testing::internal::CaptureStderr();
  OK(cusolverDnXsytrs(static_cast<cusolverDnHandle_t>(handle), CUBLAS_FILL_MODE_LOWER, 1, 1, CUDA_R_64F, a, 1, pivots,
                      CUDA_R_64F, b, 1, nullptr, 0, nullptr, 0, info));
  CUstream other = nullptr;
  CUevent done = nullptr;
  OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  OK(cuEventCreate(&done, 0));
  OK(cuEventRecord(done, nullptr));
  OK(cuStreamWaitEvent(other, done, 0));
  EXPECT_EQ(cuStreamSynchronize(other), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(cuStreamSynchronize(nullptr), CUDA_ERROR_LAUNCH_FAILED) << "its own stream still learns of it";
  OK(cuEventDestroy(done));
  OK(cuStreamDestroy(other));
  EXPECT_NE(testing::internal::GetCapturedStderr().find("pivot"), std::string::npos);
  EXPECT_EQ(cuStreamSynchronize(nullptr), CUDA_SUCCESS) << "and then it ends";
  OK(call("cusolverDnDestroy", kD, handle));
}

}  // namespace
