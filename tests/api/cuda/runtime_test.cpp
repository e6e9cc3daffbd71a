#include <dlfcn.h>

#include "fixture.h"

// Starts each version of NVIDIA's runtime on the driver, with the calls that nvcc would have generated.
namespace {

struct Dimensions {
  unsigned x = 1, y = 1, z = 1;
};

class Runtime {
 public:
  explicit Runtime(const char* path) : library_(dlopen(path, RTLD_NOW)) { EXPECT_NE(library_, nullptr) << path; }

  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library_, name))(arguments...);
  }

 private:
  void* library_;
};

TEST(Child, DISABLED_UseRuntime) {
  constexpr int kDefaultDirection = 4, kNoKernelImage = 209;
  const Runtime runtime(std::getenv("RUNTIME"));
  static const std::string image = contentOf(imagePath(std::getenv("IMAGE")));
  static const struct {
    int magic, version;
    const void *fatBinary, *unused;
  } wrapper{0x466243b1, 1, image.data(), nullptr};
  static char kernel;
  static int factor;
  void* unit = runtime.call<void*>("__cudaRegisterFatBinary", &wrapper);
  runtime.call<void>("__cudaRegisterFunction", unit, &kernel, "useVariables", "useVariables", -1, nullptr, nullptr,
                     nullptr, nullptr, nullptr);
  runtime.call<void>("__cudaRegisterVar", unit, &factor, "factor", "factor", 0, sizeof factor, 1, 0);
  runtime.call<void>("__cudaRegisterFatBinaryEnd", unit);

  // The second round finds the variables as they were at the start.
  for (int round = 0; round < 2; ++round) {
    void* out = nullptr;
    void* arguments[] = {&out};
    int value = 5;
    const auto launch = [&] {
      return runtime.call("cudaLaunchKernel", &kernel, Dimensions{}, Dimensions{}, arguments, size_t{0}, nullptr);
    };
    ASSERT_EQ(runtime.call("cudaMalloc", &out, sizeof value), 0);
    if (std::getenv("IMAGE") == std::string("machine.fatbin")) {
      EXPECT_EQ(launch(), kNoKernelImage);
      return;
    }
    ASSERT_EQ(runtime.call("cudaMemcpyToSymbol", &factor, &value, sizeof value, size_t{0}, kDefaultDirection), 0);
    ASSERT_EQ(launch(), 0);
    uint64_t attributes[64];
    ASSERT_EQ(runtime.call("cudaFuncGetAttributes", attributes, &kernel), 0);
    ASSERT_EQ(runtime.call("cudaMemcpy", &value, out, sizeof value, kDefaultDirection), 0);
    EXPECT_EQ(value, 40);
    ASSERT_EQ(runtime.call("cudaDeviceReset"), 0);
  }
}

TEST(Child, DISABLED_AskForAnUnknownTable) {
  const CUuuid unknown{{'\xab', 1}};
  const void* table = nullptr;
  for (int i = 0; i < 2; ++i) EXPECT_EQ(cuGetExportTable(&table, &unknown), CUDA_ERROR_INVALID_VALUE);
}

TEST(Tables, AnUnknownOneGetsOneLine) {
  ONLY_ON_REWARP();
  const std::string output = runChild("AskForAnUnknownTable"), line = "does not know (ab010000";
  EXPECT_NE(output.find(line), std::string::npos) << output;
  EXPECT_EQ(output.find(line), output.rfind(line));
}

class Runtimes : public testing::TestWithParam<const char*> {};

TEST_P(Runtimes, StartLaunchAndReset) {
  ONLY_ON_REWARP();
  const std::string output = runChild("UseRuntime", std::string("IMAGE=lz4.fatbin RUNTIME='") + GetParam() + "'");
  EXPECT_EQ(output.find("rewarp:"), std::string::npos) << output;
}

TEST_P(Runtimes, PassOnThatThereIsNoPtx) {
  ONLY_ON_REWARP();
  const std::string output = runChild("UseRuntime", std::string("IMAGE=machine.fatbin RUNTIME='") + GetParam() + "'");
  EXPECT_NE(output.find("has no PTX"), std::string::npos) << output;
}

INSTANTIATE_TEST_SUITE_P(Versions, Runtimes,
                         testing::Values(FETCHED_RUNTIMES "/cudart-11.8/lib/libcudart.so.11.0",
                                         FETCHED_RUNTIMES "/cudart-12.0/lib/libcudart.so.12",
                                         FETCHED_RUNTIMES "/cudart-12/lib/libcudart.so.12", CURRENT_RUNTIME,
                                         FETCHED_RUNTIMES "/cudart-newest/lib/libcudart.so.13"));

}  // namespace
