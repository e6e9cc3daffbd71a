// The way in for 32-bit programs: rewarp-redirect.dll puts our functions in place of those of NVIDIA's cudart32_N.dll.
#include <windows.h>

#include <mutex>
#include <set>
#include <string_view>

#include "api/cudart/entries.h"

namespace rewarp::cudart {
namespace {

/// Of the first runtime that the program loaded. Structures and numbers differ between versions.
std::atomic<int> servedVersion = 0;

/// CUDA 10.1 gave failures the driver's numbers. Those that have no row were then unknown, or have kept theirs.
constexpr int kRenumberedIn = 10010, kOldUnknown = 30, kLastKept = 69;
constexpr std::pair<cudaError_t, int> kOldNumbers[] = {{cudaErrorMissingConfiguration, 1},
                                                       {cudaErrorLaunchFailure, 4},
                                                       {cudaErrorIllegalAddress, 4},
                                                       {cudaErrorLaunchTimeout, 6},
                                                       {cudaErrorLaunchOutOfResources, 7},
                                                       {cudaErrorInvalidDeviceFunction, 8},
                                                       {cudaErrorInvalidDevice, 10},
                                                       {cudaErrorInvalidValue, 11},
                                                       {cudaErrorCudartUnloading, 29},
                                                       {cudaErrorInvalidResourceHandle, 33},
                                                       {cudaErrorNotReady, 34},
                                                       {cudaErrorNoDevice, 38},
                                                       {cudaErrorUnsupportedLimit, 42},
                                                       {cudaErrorInvalidKernelImage, 47},
                                                       {cudaErrorNoKernelImageForDevice, 48}};

}  // namespace

void* findInDriver(const std::string& name) {
  return reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"nvcuda.dll"), name.c_str()));
}

void sayOnce(const std::string& text) {
  static auto& mutex = *new std::mutex;
  static auto& said = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (!said.insert(text).second) return;
  const std::string line = "rewarp: " + text + "\n";
  DWORD written = 0;
  WriteFile(GetStdHandle(STD_ERROR_HANDLE), line.data(), line.size(), &written, nullptr);
}

int runtimeVersion() { return servedVersion; }

cudaError_t numberForProgram(cudaError_t code) {
  if (servedVersion >= kRenumberedIn) return code;
  for (const auto& [present, old] : kOldNumbers) {
    if (code == present) return static_cast<cudaError_t>(old);
  }
  return code <= kLastKept ? code : static_cast<cudaError_t>(kOldUnknown);
}

}  // namespace rewarp::cudart

/// Null for a function that is left to NVIDIA's library of that version.
extern "C" __declspec(dllexport) void* rewarpFindFunction(const char* name, int version) {
  using namespace rewarp::cudart;
  constexpr int kOldest = 3000, kFirstWithout32Bits = 12000;
  if (version < kOldest || version >= kFirstWithout32Bits) return nullptr;
  int served = 0;
  if (!servedVersion.compare_exchange_strong(served, version) && served != version) {
    sayOnce("this 32-bit program loads runtimes of several CUDA versions, and only the first is served");
    return nullptr;
  }
  std::string_view wanted = name;
  if (wanted == "cudaMallocArray" && version == kOldest) wanted = "cudaMallocArrayOf30";
  for (const Entry& entry : entries()) {
    if (entry.name == wanted) return entry.address;
  }
  return nullptr;
}
