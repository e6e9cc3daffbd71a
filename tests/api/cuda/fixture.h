#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#define OK(...) ASSERT_EQ((__VA_ARGS__), CUDA_SUCCESS)
#define EXPECT_OK(...) EXPECT_EQ((__VA_ARGS__), CUDA_SUCCESS)

/// Expects the value that answers.txt holds for this place. That file says where its values come from.
#define ANSWER(...) compareWithAnswer(#__VA_ARGS__, static_cast<long long>(__VA_ARGS__), __FILE__, __LINE__)

/// The variant of a function that a toolkit of that version calls.
#define VARIANT(name, version) reinterpret_cast<PFN_##name##_v##version>(findFunction(#name, version))

// NVIDIA's header keeps these three to itself.
using PFN_cuStreamBeginCapture_v10000 = CUresult (*)(CUstream);
using PFN_cuDevicePrimaryCtxRelease_v7000 = CUresult (*)(CUdevice);
using PFN_cuGraphInstantiate_v11000 = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);

/// For what is particular to Rewarp, or would harm the process under NVIDIA's driver.
#define ONLY_ON_REWARP() \
  if (recording()) GTEST_SKIP()

bool recording();
void compareWithAnswer(const std::string& expression, long long actual, const char* file, int line);
void* findFunction(const char* name, int version, cuuint64_t flags = 0);

std::string imagePath(const std::string& name);
std::string contentOf(const std::string& path);

/// Runs the test Child.DISABLED_`name` in a new process, with `environment` before it in the shell's command.
/// Returns what it wrote to stdout and stderr, and fails the calling test if it fails.
std::string runChild(const std::string& name, const std::string& environment = "");

/// Gives each test a context of its own, with basic.ptx loaded, a non-blocking stream and zeroed device memory.
class Driver : public testing::Test {
 protected:
  static constexpr size_t kWords = 1024, kBytes = kWords * sizeof(int);

  void SetUp() override;
  void TearDown() override;

  CUfunction function(const char* name);
  CUstream newStream(unsigned flags = CU_STREAM_NON_BLOCKING);
  CUevent newEvent(unsigned flags = 0);
  int* newPinned(size_t words = kWords);
  int attribute(CUdevice_attribute attribute);

  /// Launches one thread.
  template <class... Arguments>
  CUresult launch(const char* kernel, CUstream on, Arguments... arguments) {
    void* pointers[] = {&arguments..., nullptr};
    return cuLaunchKernel(function(kernel), 1, 1, 1, 1, 1, 1, 0, on, pointers, nullptr);
  }
  CUresult append(CUstream on, int digit) { return launch("append", on, data, digit); }

  /// Each waits for the whole context first.
  std::vector<int> read(CUdeviceptr address, size_t words);
  int word(size_t index = 0) { return read(data + index * sizeof(int), 1).at(0); }

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr data = 0;
};

/// Holds a stream up until it is opened or destroyed.
class Gate {
 public:
  explicit Gate(CUstream stream);
  ~Gate();
  void open() { open_ = true; }

 private:
  std::atomic<bool> open_ = false, passed_ = false;
};

/// Whether the flag is raised within ten seconds.
bool await(const std::atomic<bool>& flag);

/// A host function that raises the std::atomic<bool> that it is given.
void raiseFlag(void* flag);

inline constexpr CUmemLocation kOnDevice{CU_MEM_LOCATION_TYPE_DEVICE, 0}, kOnHost{CU_MEM_LOCATION_TYPE_HOST, 0};

inline CUdeviceptr addressOf(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
