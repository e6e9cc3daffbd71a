// Launches from the device. A kernel queues its children, and the host runs them one by one once the kernel has ended.
// That order keeps every promise that CUDA makes about streams and events on the device.
// Needs: base
// Replaces: cudaStream{TailLaunch,FireAndForget}
// When: #launch
// Replaces: cudaLimitDevRuntime{PendingLaunchCount,SyncDepth} cudaDeviceSetLimit
#ifndef REWARP_LAUNCH_QUEUE_BYTES
#define REWARP_LAUNCH_QUEUE_BYTES (16 << 20)
#endif
#define rewarp_cudaStreamTailLaunch ((hipStream_t)3)
#define rewarp_cudaStreamFireAndForget ((hipStream_t)4)

enum rewarp_LaunchLimit { rewarp_cudaLimitDevRuntimePendingLaunchCount, rewarp_cudaLimitDevRuntimeSyncDepth };
inline hipError_t rewarp_cudaDeviceSetLimit(rewarp_LaunchLimit, size_t) { return hipSuccess; }
inline hipError_t rewarp_cudaDeviceSetLimit(hipLimit_t limit, size_t value) { return hipDeviceSetLimit(limit, value); }

#ifdef __HIPCC__
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <type_traits>
#include <vector>

namespace rewarp {

struct alignas(16) LaunchQueue {
  unsigned long long used;
  alignas(16) char records[REWARP_LAUNCH_QUEUE_BYTES];
};

// In the queue, each argument follows as its size and then its bytes, both padded to 16 bytes.
struct alignas(16) ChildLaunch {
  const void* kernel;
  dim3 grid, block;
  unsigned sharedBytes, bytes;
  bool tail;
};
constexpr size_t padded(size_t bytes) { return (bytes + 15) / 16 * 16; }

struct ChildSlot {
  const void* kernel;  // As the host knows it.
  LaunchQueue* queue;
};

struct Launcher {
  struct Device {
    LaunchQueue* queue = nullptr;
    size_t slotsFilled = 0;
  };
  std::mutex mutex;
  std::vector<hipError_t (*)(LaunchQueue*)> fillSlot;
  std::map<int, Device> devices;

  static Launcher& instance() {
    static Launcher launcher;
    return launcher;
  }

  [[noreturn]] static void stop(const char* what, const char* detail) {
    std::fprintf(stderr, "%s: %s.\n", what, detail);
    std::abort();
  }

  LaunchQueue* prepare() {
    int ordinal = 0;
    if (hipGetDevice(&ordinal) != hipSuccess) return nullptr;
    Device& device = devices[ordinal];
    // Resetting the device frees the queue.
    hipPointerAttribute_t found;
    if (device.queue == nullptr || hipPointerGetAttributes(&found, device.queue) != hipSuccess ||
        found.type != hipMemoryTypeDevice) {
      device = {};
      if (hipMalloc(&device.queue, sizeof(LaunchQueue)) != hipSuccess) return nullptr;
      if (!clear(device.queue)) return nullptr;
    }
    for (; device.slotsFilled < fillSlot.size(); ++device.slotsFilled) {
      if (fillSlot[device.slotsFilled](device.queue) != hipSuccess) return nullptr;
    }
    return device.queue;
  }

  static bool clear(LaunchQueue* queue) {
    const unsigned long long zero = 0;
    return hipMemcpy(&queue->used, &zero, sizeof zero, hipMemcpyHostToDevice) == hipSuccess;
  }

  // Runs what the last kernel queued. A failure is left for the program's next hipGetLastError or synchronization.
  static void drain(LaunchQueue* queue) {
    unsigned long long used = 0;
    if (hipDeviceSynchronize() != hipSuccess) return;
    if (hipMemcpy(&used, &queue->used, sizeof used, hipMemcpyDeviceToHost) != hipSuccess || used == 0) return;
    if (used > sizeof queue->records) stop("A kernel's launches do not fit", "raise REWARP_LAUNCH_QUEUE_BYTES");
    std::vector<ChildLaunch> copy(used / sizeof(ChildLaunch) + 1);
    char* const records = reinterpret_cast<char*>(copy.data());
    if (hipMemcpy(records, queue->records, used, hipMemcpyDeviceToHost) != hipSuccess || !clear(queue)) return;
    for (const bool tail : {false, true}) {
      for (char* record = records; record < records + used; record += reinterpret_cast<ChildLaunch*>(record)->bytes) {
        if (reinterpret_cast<ChildLaunch*>(record)->tail == tail) run(record, queue);
      }
    }
  }

  static void run(char* record, LaunchQueue* queue) {
    const ChildLaunch& child = *reinterpret_cast<ChildLaunch*>(record);
    std::vector<void*> arguments;
    for (char* at = record + sizeof child; at < record + child.bytes; at += 16 + padded(*(size_t*)at)) {
      arguments.push_back(at + 16);
    }
    const hipError_t status =
        hipLaunchKernel(child.kernel, child.grid, child.block, arguments.data(), child.sharedBytes, nullptr);
    // Its parent was told that all is well, and is gone.
    if (status != hipSuccess) stop("A launch from the device failed", hipGetErrorString(status));
    drain(queue);
  }
};

// Each source file has its own slots, so that none needs relocatable device code.
namespace {

template <auto Kernel>
__device__ ChildSlot childSlot;

template <auto Kernel>
hipError_t fillChildSlot(LaunchQueue* queue) {
  const ChildSlot slot = {reinterpret_cast<const void*>(Kernel), queue};
  return hipMemcpyToSymbol(childSlot<Kernel>, &slot, sizeof slot);
}

template <auto Kernel>
const bool childIsKnown = (Launcher::instance().fillSlot.push_back(fillChildSlot<Kernel>), true);

template <auto Kernel, class Signature = decltype(Kernel)>
struct Launch;

template <auto Kernel, class... Parameters>
struct Launch<Kernel, void (*)(Parameters...)> {
  dim3 grid, block;
  size_t sharedBytes;
  hipStream_t stream;

  // Naming the variable has the host register the kernel before main, even if only the device launches it.
  using Known = std::integral_constant<const bool*, &childIsKnown<Kernel>>;

  __host__ void operator()(Parameters... arguments) const {
    hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
    if (stream != nullptr && hipStreamIsCapturing(stream, &capture) == hipSuccess &&
        capture != hipStreamCaptureStatusNone) {
      Launcher::stop("A kernel that launches others cannot be captured in a graph", "launch it directly");
    }
    Launcher& launcher = Launcher::instance();
    const std::lock_guard<std::mutex> lock(launcher.mutex);
    LaunchQueue* queue = launcher.prepare();
    if (queue == nullptr) return;
    void* pointers[] = {&arguments..., nullptr};
    if (hipLaunchKernel(reinterpret_cast<const void*>(Kernel), grid, block, pointers, sharedBytes, stream) ==
        hipSuccess) {
      Launcher::drain(queue);
    }
  }

  __device__ void operator()(Parameters... arguments) const {
    constexpr unsigned kBytes = (sizeof(ChildLaunch) + ... + (16 + padded(sizeof(Parameters))));
    const ChildSlot slot = childSlot<Kernel>;
    // Without a slot, the parent was not started by rewarp_launch, and nobody would run its children.
    if (slot.queue == nullptr) __builtin_trap();
    if (grid.x == 0 || grid.y == 0 || grid.z == 0 || block.x == 0 || block.y == 0 || block.z == 0) return;
    const unsigned long long offset = atomicAdd(&slot.queue->used, (unsigned long long)kBytes);
    if (offset + kBytes > sizeof slot.queue->records) return;
    char* at = slot.queue->records + offset;
    *reinterpret_cast<ChildLaunch*>(at) = {slot.kernel,           grid,   block,
                                           unsigned(sharedBytes), kBytes, stream == rewarp_cudaStreamTailLaunch};
    at += sizeof(ChildLaunch);
    ((*reinterpret_cast<size_t*>(at) = sizeof arguments, __builtin_memcpy(at + 16, &arguments, sizeof arguments),
      at += 16 + padded(sizeof arguments)),
     ...);
  }
};

template <class Byte>
__global__ void copyBytes(Byte* to, const Byte* from, Byte fill, size_t count) {
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) to[i] = from != nullptr ? from[i] : fill;
}

}  // namespace
}  // namespace rewarp

// rewarp_launch<kernel>(grid, block)(arguments) is kernel<<<grid, block>>>(arguments), on the host or on the device.
template <auto Kernel>
static __host__ __device__ rewarp::Launch<Kernel> rewarp_launch(dim3 grid, dim3 block, size_t sharedBytes = 0,
                                                                hipStream_t stream = nullptr) {
  return {grid, block, sharedBytes, stream};
}

// Selects the overload or specialization of a kernel that takes these arguments.
template <class... Arguments>
using rewarp_kernel = void (*)(std::decay_t<Arguments>...);

// The runtime as kernels see it.
REWARP_DEVICE hipError_t(hipGetLastError)() { return hipSuccess; }
REWARP_DEVICE hipError_t(hipPeekAtLastError)() { return hipSuccess; }
REWARP_DEVICE const char* hipGetErrorString(hipError_t error) { return error == hipSuccess ? "no error" : "error"; }
REWARP_DEVICE hipError_t(hipStreamCreateWithFlags)(hipStream_t* stream, unsigned) {
  return *stream = nullptr, hipSuccess;
}
REWARP_DEVICE hipError_t(hipStreamDestroy)(hipStream_t) { return hipSuccess; }
REWARP_DEVICE hipError_t(hipStreamWaitEvent)(hipStream_t, hipEvent_t, unsigned = 0) { return hipSuccess; }
REWARP_DEVICE hipError_t(hipEventCreateWithFlags)(hipEvent_t* event, unsigned) { return *event = nullptr, hipSuccess; }
REWARP_DEVICE hipError_t(hipEventRecord)(hipEvent_t, hipStream_t = nullptr) { return hipSuccess; }
REWARP_DEVICE hipError_t(hipEventDestroy)(hipEvent_t) { return hipSuccess; }
REWARP_DEVICE hipError_t(hipFree)(void* memory) { return free(memory), hipSuccess; }
template <class T>
REWARP_DEVICE hipError_t(hipMalloc)(T** memory, size_t bytes) {
  *memory = static_cast<T*>(malloc(bytes));
  return *memory != nullptr ? hipSuccess : hipErrorOutOfMemory;
}
REWARP_DEVICE hipError_t(hipMalloc)(void** memory, size_t bytes) { return hipMalloc<void>(memory, bytes); }
template <class Byte = char>
static __device__ hipError_t(hipMemcpyAsync)(void* to, const void* from, size_t bytes, hipMemcpyKind,
                                             hipStream_t stream = nullptr) {
  rewarp_launch<rewarp::copyBytes<Byte>>(1, 256, 0, stream)((Byte*)to, (const Byte*)from, 0, bytes);
  return hipSuccess;
}
template <class Byte = char>
static __device__ hipError_t(hipMemsetAsync)(void* to, int value, size_t bytes, hipStream_t stream = nullptr) {
  rewarp_launch<rewarp::copyBytes<Byte>>(1, 256, 0, stream)((Byte*)to, nullptr, Byte(value), bytes);
  return hipSuccess;
}
#endif
