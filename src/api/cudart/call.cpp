#include "api/cudart/call.h"

#include <mutex>
#include <new>
#include <set>
#include <utility>

#include "api/cudart/entries.h"

namespace rewarp::cudart {
namespace {

thread_local bool callIsPerThread = false, hadContext = false;
thread_local int preferredDevice = 0;
thread_local cudaError_t lastError = cudaSuccess;

bool isActive(CUcontext context) {
  unsigned version = 0;
  return DRIVER(cuCtxGetApiVersion)(context, &version) == CUDA_SUCCESS;
}

bool hasActivePrimaryContext(int device) {
  unsigned flags = 0;
  int active = 0;
  check(DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active));
  return active != 0;
}

/// A thread that has no context, or one that was reset, gets its device's primary one.
void provideContext() {
  // A thread's first call does not ask, since a trace would show that as a failure.
  if (hadContext && isActive(nullptr)) return;
  startDriver();
  const int device = currentDevice();
  const CUcontext current = currentContext();
  if (current == nullptr || !isActive(current)) {
    check(DRIVER(cuCtxSetCurrent)(primaryContextOf(device)));
  } else if (hasActivePrimaryContext(device)) {
    primaryContextOf(device);  // What we allocate there must outlive the program's own reference.
  }
  hadContext = true;
}

const ErrorName* findError(cudaError_t number) {
  const ErrorName* found = nullptr;
  // Where old versions have one number for several failures, the most general is last.
  for (const ErrorName& error : errorNames()) {
    if (numberForProgram(error.code) == number && error.code != cudaErrorApiFailureBase) found = &error;
  }
  return found;
}

}  // namespace

void refuse(const char* what) {
  sayOnce(std::string(what) + ": not supported by Rewarp's runtime");
  throw Failure{cudaErrorNotSupported};
}

Call::Call(Need need, bool isPerThread) {
  if (need == Need::Driver) startDriver();
  if (need == Need::Context) provideContext();
  outer_ = std::exchange(callIsPerThread, isPerThread);
}

Call::~Call() { callIsPerThread = outer_; }

bool Call::isPerThread() { return callIsPerThread; }

cudaError_t finish(CUresult result) {
  const cudaError_t number = numberForProgram(static_cast<cudaError_t>(result));
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) lastError = number;
  return number;
}

cudaError_t failure() noexcept {
  try {
    throw;
  } catch (const Failure& thrown) {
    return finish(static_cast<CUresult>(thrown.code));
  } catch (const std::bad_alloc&) {
    return finish(CUDA_ERROR_OUT_OF_MEMORY);
  } catch (...) {
    return finish(CUDA_ERROR_UNKNOWN);
  }
}

void* DriverFunction::address() {
  std::atomic<void*>& known = variants[callIsPerThread];
  if (void* found = known.load()) return found;
  for (const char* suffix : {"_ptsz", "_ptds", ""}) {
    void* found = callIsPerThread || *suffix == '\0' ? findInDriver(std::string(name) + suffix) : nullptr;
    if (found != nullptr) return known = found;
  }
  refuse(name);
}

void startDriver() {
  static std::atomic<bool> isStarted = false;
  if (isStarted) return;
  check(DRIVER(cuInit)(0));
  isStarted = true;
}

void requireDevice(int device) {
  int count = 0;
  check(DRIVER(cuDeviceGetCount)(&count));
  require(device >= 0 && device < count, cudaErrorInvalidDevice);
}

int currentDevice() {
  int device = preferredDevice;
  if (currentContext() != nullptr) check(DRIVER(cuCtxGetDevice)(&device));
  return device;
}

void preferDevice(int device) { preferredDevice = device; }

CUcontext currentContext() {
  CUcontext context = nullptr;
  check(DRIVER(cuCtxGetCurrent)(&context));
  return context;
}

CUcontext primaryContextOf(int device) {
  static auto& mutex = *new std::mutex;
  static auto& retained = *new std::set<int>;
  requireDevice(device);
  CUcontext context = nullptr;
  // Only retaining wakes a context that was reset.
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, device));
  std::unique_lock lock(mutex);
  const bool isFirst = retained.insert(device).second;
  lock.unlock();
  if (!isFirst) check(DRIVER(cuDevicePrimaryCtxRelease)(device));
  return context;
}

cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return lastError; }

const char* cudaGetErrorName(cudaError_t number) {
  const ErrorName* error = findError(number);
  return error != nullptr ? error->name : "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t number) {
  const ErrorName* error = findError(number);
  return error != nullptr ? error->description : "unrecognized error code";
}

}  // namespace rewarp::cudart
