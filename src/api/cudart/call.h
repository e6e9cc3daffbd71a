#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <string>

/// Rewarp's own CUDA runtime: a thin layer over the driver's public functions. src/api/generator/runtime.py writes its
/// entries. The two libraries give a failure the same number, so the driver's results pass as they are. It is also
/// built for 32-bit programs, and so uses nothing of `support`.
namespace rewarp::cudart {

/// What a body throws. The driver has said whatever needs saying.
struct Failure {
  cudaError_t code;
};

inline void require(bool condition, cudaError_t code = cudaErrorInvalidValue) {
  if (!condition) throw Failure{code};
}

inline void check(CUresult result) { require(result == CUDA_SUCCESS, static_cast<cudaError_t>(result)); }

/// What an argument that may not be null points to.
template <class T>
T& at(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

inline CUdeviceptr addressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline void* pointerTo(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

/// Says that `what` is not supported, and throws.
[[noreturn]] void refuse(const char* what);

enum class Need { Nothing, Driver, Context };

/// Lives while a thread is inside an entry.
class Call {
 public:
  Call(Need need, bool isPerThread);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// Whether the entry is a variant for which the null stream is the thread's own.
  static bool isPerThread();

 private:
  bool outer_;
};

/// Keeps a failure for cudaGetLastError, and gives the program's number for it. The second is for a catch block.
cudaError_t finish(CUresult result);
cudaError_t failure() noexcept;

struct DriverFunction {
  const char* name;
  std::atomic<void*> variants[2] = {};

  /// Of the variant that suits the present call.
  void* address();
};

#define REWARP_TEXT(name) #name
/// A function of the driver, in the version that cuda.h means by that name.
#define DRIVER(name)                                                \
  [] {                                                              \
    static DriverFunction function{REWARP_TEXT(name)};              \
    return reinterpret_cast<decltype(&::name)>(function.address()); \
  }()

void startDriver();
void requireDevice(int device);

/// The device of the thread's context, or the one that it would get.
int currentDevice();
void preferDevice(int device);

CUcontext currentContext();

/// Active, and retained once by us.
CUcontext primaryContextOf(int device);

/// What differs between hybrid.cpp and x86/system.cpp.
void* findInDriver(const std::string& name);
void sayOnce(const std::string& text);
int runtimeVersion();
cudaError_t numberForProgram(cudaError_t code);
void prepareLaunch();

}  // namespace rewarp::cudart
