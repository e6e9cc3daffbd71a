// Calls the runtime, rightly and wrongly, and prints all that it answers. Addresses differ between runs, so only their
// relations are printed.
#include <atomic>
#include <cstring>
#include <thread>

#include "../../programs/cases.h"

#define TRY(call) report(#call, call)
#define SHOW(value) std::printf("  %s is %lld\n", #value, static_cast<long long>(value))
#define SHOW_BYTES(object) showBytes(#object, &(object), sizeof(object))

void report(const char* call, cudaError_t code) {
  const cudaError_t peeked = cudaPeekAtLastError(), taken = cudaGetLastError();
  std::printf("%s gives %s, and then %d %d %d\n", call, cudaGetErrorName(code), peeked, taken, cudaGetLastError());
}

void showBytes(const char* name, const void* start, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (i % 32 == 0) std::printf("%s  %s at %zu:", i == 0 ? "" : "\n", name, i);
    std::printf(" %x", static_cast<const unsigned char*>(start)[i]);
  }
  std::puts("");
}

__device__ int table[8];
__constant__ int factor = 3;
__managed__ int total = 5;

__global__ void scale(int* values, int addend) { values[threadIdx.x] = values[threadIdx.x] * factor + addend; }
__global__ void sumTable() { atomicAdd(&total, table[threadIdx.x]); }
__global__ void sample(cudaTextureObject_t texture, float* out) { *out = tex2D<float>(texture, 0.3F, 0.6F); }
void notAKernel() {}

constexpr cudaMemcpyKind kUp = cudaMemcpyHostToDevice, kDown = cudaMemcpyDeviceToHost,
                         kAcross = cudaMemcpyDeviceToDevice;
constexpr cudaChannelFormatDesc kBytes{8, 0, 0, 0, cudaChannelFormatKindUnsigned};
constexpr cudaChannelFormatDesc kWords{32, 0, 0, 0, cudaChannelFormatKindSigned};
const void* const kScale = reinterpret_cast<const void*>(scale);

/// Known bytes on the host, room for results, and memory of the device.
struct Buffers {
  unsigned char known[128], got[128] = {};
  unsigned char* device = nullptr;
  cudaStream_t stream = nullptr;

  Buffers() {
    for (int i = 0; i < 128; ++i) known[i] = i + 1;
    CHECK(cudaMalloc(&device, 128));
    CHECK(cudaMemset(device, 0, 128));
    CHECK(cudaStreamCreate(&stream));
  }

  void show() {
    CHECK(cudaDeviceSynchronize());
    SHOW_BYTES(got);
    CHECK(cudaMemcpy(got, device, 128, kDown));
    showBytes("device", got, 128);
    std::memset(got, 0, 128);
  }
};

CASE(devices) {
  int number = -1, other = -1, list[] = {1, 0};
  unsigned flags = 0;
  size_t size = 0;
  char bus[32] = {};
  cudaDeviceProp properties;
  TRY(cudaRuntimeGetVersion(&number)), TRY(cudaDriverGetVersion(&other)), SHOW(number), SHOW(other);
  TRY(cudaGetDeviceCount(&number)), SHOW(number), TRY(cudaGetDeviceCount(nullptr));
  TRY(cudaGetDeviceProperties(&properties, 1)),
      showBytes("properties", &properties, offsetof(cudaDeviceProp, reserved));
  TRY(cudaGetDeviceProperties(&properties, 2)), TRY(cudaGetDeviceProperties(nullptr, 0));
  TRY(cudaChooseDevice(&number, &properties)), SHOW(number);
  TRY(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0)), SHOW(number);
  TRY(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 7));
  TRY(cudaDeviceGetPCIBusId(bus, sizeof bus, 1)), TRY(cudaDeviceGetByPCIBusId(&number, bus)), SHOW(number);
  TRY(cudaDeviceGetTexture1DLinearMaxWidth(&size, &kWords, 0)), SHOW(size);
  TRY(cudaGetDeviceFlags(&flags)), SHOW(flags);
  TRY(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync | cudaDeviceMapHost)), TRY(cudaGetDeviceFlags(&flags)),
      SHOW(flags);
  TRY(cudaSetDeviceFlags(0x1000)), TRY(cudaSetDeviceFlags(3));
  TRY(cudaInitDevice(1, cudaDeviceScheduleYield, cudaInitDeviceFlagsAreValid)), TRY(cudaInitDevice(2, 0, 0));
  TRY(cudaSetDevice(1)), TRY(cudaGetDevice(&number)), SHOW(number), TRY(cudaGetDeviceFlags(&flags)), SHOW(flags);
  TRY(cudaSetDevice(2)), TRY(cudaSetDevice(-1));
  std::thread([&] { TRY(cudaGetDevice(&number)), SHOW(number); }).join();
  std::thread([&] { TRY(cudaSetValidDevices(list, 2)), TRY(cudaFree(nullptr)), TRY(cudaGetDevice(&number)); }).join();
  SHOW(number);
  TRY(cudaDeviceSetLimit(cudaLimitStackSize, 4096)), TRY(cudaDeviceGetLimit(&size, cudaLimitStackSize)), SHOW(size);
  TRY(cudaDeviceGetStreamPriorityRange(&number, &other)), SHOW(number), SHOW(other);
  TRY(cudaDeviceCanAccessPeer(&number, 1, 0)), SHOW(number);
  TRY(cudaDeviceDisablePeerAccess(0)), TRY(cudaDeviceEnablePeerAccess(0, 0)), TRY(cudaDeviceEnablePeerAccess(0, 0));
  TRY(cudaDeviceEnablePeerAccess(1, 0)), TRY(cudaDeviceDisablePeerAccess(0));
  TRY(cudaDeviceReset()), TRY(cudaGetDevice(&number)), SHOW(number);
  TRY(cudaDeviceGetLimit(&size, cudaLimitStackSize)), SHOW(size);
  for (int code = 0; code < 1000; ++code) std::puts(cudaGetErrorName(static_cast<cudaError_t>(code)));
  std::puts(cudaGetErrorString(cudaSuccess)), std::puts(cudaGetErrorString(cudaErrorMemoryAllocation));
}

CASE(contexts_of_the_driver) {
  const auto driver = [](const char* name, auto... arguments) {
    void* function = nullptr;
    CHECK(cudaGetDriverEntryPointByVersion(name, &function, 11000, cudaEnableDefault));
    return static_cast<cudaError_t>(reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...));
  };
  void *function = &function, *own = nullptr, *current = nullptr, *memory = nullptr;
  int device = -1;
  cudaDriverEntryPointQueryResult status;
  TRY(cudaGetDriverEntryPoint("cuNothing", &function, 0, &status)), SHOW(function == nullptr), SHOW(status);
  TRY(cudaGetDriverEntryPointByVersion("cuInit", &function, 99000, 0, &status));
  TRY(cudaGetDevice(&device)), TRY(driver("cuCtxGetCurrent", &current)), SHOW(current == nullptr);
  TRY(driver("cuCtxCreate", &own, 0, 1)), TRY(cudaGetDevice(&device)), SHOW(device);
  TRY(cudaMalloc(&memory, 8)), TRY(driver("cuCtxGetCurrent", &current)), SHOW(current == own);
  TRY(driver("cuCtxDestroy", own)), TRY(cudaMalloc(&memory, 8)), TRY(cudaGetDevice(&device)), SHOW(device);
  TRY(driver("cuDevicePrimaryCtxReset", 0)), TRY(cudaMemset(memory, 0, 8)), TRY(cudaMalloc(&memory, 8));
}

void showPointer(const void* pointer) {
  cudaPointerAttributes found;
  TRY(cudaPointerGetAttributes(&found, pointer)), SHOW(found.type), SHOW(found.device),
      SHOW(found.localityDomainOrdinal);
  SHOW(found.devicePointer == pointer), SHOW(found.hostPointer == pointer), SHOW(found.devicePointer == nullptr);
}

CASE(memory) {
  Buffers b;
  void *pointer = &pointer, *mapped = nullptr;
  size_t pitch = 1;
  unsigned flags = 0;
  cudaPitchedPtr volume;
  TRY(cudaMalloc(&pointer, 0)), SHOW(pointer == nullptr), TRY(cudaMalloc(nullptr, 8)),
      TRY(cudaMalloc(&pointer, ~0UL / 2));
  TRY(cudaMallocManaged(&pointer, 0)), TRY(cudaMallocManaged(&pointer, 8, 0)), TRY(cudaMallocHost(&pointer, 0));
  TRY(cudaMallocManaged(&pointer, 64)), showPointer(pointer), TRY(cudaFree(pointer)), TRY(cudaFree(pointer));
  TRY(cudaHostAlloc(&pointer, 64, cudaHostAllocMapped)), showPointer(pointer), TRY(cudaHostGetFlags(&flags, pointer));
  SHOW(flags), TRY(cudaHostGetDevicePointer(&mapped, pointer, 0)), SHOW(mapped == pointer), TRY(cudaFreeHost(pointer));
  TRY(cudaFreeHost(nullptr)), TRY(cudaFreeHost(b.known)), showPointer(b.known), showPointer(b.device + 5),
      showPointer(nullptr);
  TRY(cudaHostRegister(b.known, 128, 0)), showPointer(b.known), TRY(cudaHostRegister(b.known, 128, 0));
  TRY(cudaHostUnregister(b.known)), TRY(cudaHostUnregister(b.known));
  TRY(cudaMallocPitch(&pointer, &pitch, 100, 3)), SHOW(pitch), TRY(cudaMallocPitch(&pointer, &pitch, 0, 3)),
      SHOW(pitch);
  TRY(cudaMalloc3D(&volume, {100, 3, 2})), SHOW(volume.pitch), SHOW(volume.xsize), SHOW(volume.ysize);
  TRY(cudaMallocAsync(&pointer, 64, b.stream)), TRY(cudaFreeAsync(pointer, b.stream)),
      TRY(cudaFreeAsync(nullptr, b.stream));
  TRY(cudaMemset(b.device, 0x107, 3)), TRY(cudaMemset(nullptr, 0, 0)), TRY(cudaMemset(b.device, 0, 1 << 20));
  TRY(cudaMemsetAsync(b.device + 4, 8, 2, b.stream)), TRY(cudaMemset2D(b.device + 8, 8, 9, 3, 2));
  TRY(cudaMemset2DAsync(b.device + 24, 4, 10, 2, 2, b.stream)), TRY(cudaMemset2D(b.device, 2, 0, 3, 2));
  TRY(cudaMemset3D({b.device + 32, 4, 4, 3}, 11, {3, 2, 2})), TRY(cudaMemset3D({b.device, 4, 4, 1}, 0, {3, 2, 2}));
  TRY(cudaMemset3DAsync({b.device + 64, 4, 4, 3}, 12, {2, 3, 2}, b.stream)), b.show();
}

CASE(copies) {
  Buffers b;
  TRY(cudaMemcpy(b.device, b.known, 8, kUp)), TRY(cudaMemcpy(b.device + 8, b.device + 2, 4, kAcross));
  TRY(cudaMemcpy(b.got, b.known + 3, 4, cudaMemcpyHostToHost)),
      TRY(cudaMemcpy(b.got + 4, b.device, 4, cudaMemcpyDefault));
  TRY(cudaMemcpyAsync(b.device + 16, b.known, 4, kUp, b.stream)),
      TRY(cudaMemcpyAsync(b.got + 8, b.device, 4, kDown, b.stream));
  TRY(cudaMemcpy(nullptr, nullptr, 0, kUp)), TRY(cudaMemcpy(b.got, b.known, 4, cudaMemcpyKind(7)));
  TRY(cudaMemcpy(b.device, b.known, 1 << 20, kUp)), TRY(cudaMemcpy(nullptr, b.known, 4, kUp));
  TRY(cudaMemcpy2D(b.device + 32, 8, b.known, 5, 3, 2, kUp)), TRY(cudaMemcpy2D(b.device, 2, b.known, 5, 3, 2, kUp));
  TRY(cudaMemcpy2D(b.device + 48, 0, b.known, 0, 3, 1, kUp)), TRY(cudaMemcpy2D(b.device, 2, b.known, 5, 0, 2, kUp));
  TRY(cudaMemcpy2DAsync(b.got + 16, 4, b.device + 32, 8, 3, 2, cudaMemcpyDefault, b.stream)), b.show();
  cudaMemcpy3DParms copy{nullptr,   {1, 1, 0},           {b.known, 8, 8, 4}, nullptr,
                         {2, 0, 1}, {b.device, 6, 6, 3}, {3, 2, 2},          kUp};
  TRY(cudaMemcpy3D(&copy)), b.show(), TRY(cudaMemcpy3D(nullptr));
  copy.dstPtr.pitch = 2, TRY(cudaMemcpy3DAsync(&copy, b.stream));
  copy.dstPtr = {b.device, 6, 6, 1}, TRY(cudaMemcpy3D(&copy));
  copy.dstPtr = {}, TRY(cudaMemcpy3D(&copy));
  void* far = nullptr;
  CHECK(cudaSetDevice(1)), CHECK(cudaMalloc(&far, 128)), CHECK(cudaSetDevice(0));
  TRY(cudaMemcpyPeer(far, 1, b.device, 0, 128)), TRY(cudaMemcpyPeerAsync(b.device + 96, 0, far, 1, 8, b.stream));
  cudaMemcpy3DPeerParms peer{nullptr, {}, {far, 8, 8, 2}, 1, nullptr, {}, {b.device + 104, 4, 4, 2}, 0, {2, 2, 2}};
  TRY(cudaMemcpy3DPeer(&peer)), TRY(cudaMemcpy3DPeerAsync(&peer, b.stream)),
      TRY(cudaMemcpyPeer(far, 5, b.device, 0, 8)), b.show();
}

CASE(symbols) {
  Buffers b;
  void* address = nullptr;
  size_t size = 0;
  TRY(cudaMemcpyToSymbol(table, b.known, 8, 4)), TRY(cudaMemcpyToSymbolAsync(table, b.known, 4, 28, kUp, b.stream));
  TRY(cudaMemcpyToSymbol(table, b.known, 8, 28)), TRY(cudaMemcpyToSymbol(table, b.known, 4, 0, kDown));
  TRY(cudaMemcpyToSymbol(b.known, b.known, 4)), TRY(cudaMemcpyFromSymbol(b.got, table, 4, 0, kUp));
  TRY(cudaMemcpyFromSymbol(b.got, table, 32)),
      TRY(cudaMemcpyFromSymbolAsync(b.device, factor, 4, 0, kAcross, b.stream));
  TRY(cudaGetSymbolSize(&size, table)), SHOW(size), TRY(cudaGetSymbolAddress(&address, table)), showPointer(address);
  TRY(cudaGetSymbolAddress(&address, kScale)), b.show();
  total += 1, sumTable<<<1, 8>>>(), TRY(cudaDeviceSynchronize()), SHOW(total);
  TRY(cudaGetSymbolAddress(&address, total)), SHOW(address == &total), TRY(cudaMemcpyToSymbol(total, b.known, 4)),
      SHOW(total);
  TRY(cudaDeviceReset()), TRY(cudaMemcpyFromSymbol(b.got, table, 32)), SHOW_BYTES(b.got);
}

CASE(launches) {
  Buffers b;
  int addend = 2, count = 0;
  size_t offset = 0, size = 0;
  void* arguments[] = {&b.device, &addend};
  const char* name = "";
  cudaKernel_t kernel = nullptr;
  cudaFunction_t function = nullptr;
  cudaFuncAttributes attributes{};
  cudaLaunchConfig_t configuration{1, 3, 0, b.stream};
  scale<<<1, 8>>>(reinterpret_cast<int*>(b.device), 1), TRY(cudaGetLastError());
  scale<<<1, 2048>>>(nullptr, 1), TRY(cudaGetLastError());
  TRY(cudaLaunchKernel(kScale, 1, 4, arguments, 0, b.stream)), TRY(cudaLaunchKernel(kScale, 0, 4, arguments));
  TRY(cudaLaunchKernel(kScale, 1, 4, arguments, 1 << 20)),
      TRY(cudaLaunchKernel(static_cast<const void*>(nullptr), 1, 4, arguments));
  TRY(cudaLaunchKernel(reinterpret_cast<const void*>(notAKernel), 1, 4, arguments));
  TRY(cudaLaunchKernelExC(&configuration, kScale, arguments)), TRY(cudaLaunchKernelExC(nullptr, kScale, arguments));
  TRY(cudaLaunchCooperativeKernel(kScale, 1, 2, arguments));
  TRY(cudaGetKernel(&kernel, kScale)), TRY(cudaLaunchKernel(static_cast<const void*>(kernel), 1, 1, arguments)),
      b.show();
  TRY(cudaGetFuncBySymbol(&function, kScale)), TRY(cudaGetKernel(&kernel, reinterpret_cast<const void*>(notAKernel)));
  TRY(cudaFuncSetAttribute(kScale, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  TRY(cudaFuncSetAttribute(kScale, cudaFuncAttribute(3), 0)),
      TRY(cudaFuncSetCacheConfig(kScale, cudaFuncCachePreferL1));
  TRY(cudaGetKernel(&kernel, kScale));
  TRY(cudaKernelSetAttributeForDevice(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, 50, 0));
  TRY(cudaFuncGetAttributes(&attributes, kScale)), SHOW_BYTES(attributes),
      TRY(cudaFuncGetAttributes(&attributes, b.known));
  TRY(cudaFuncGetName(&name, kScale)), std::puts(name), TRY(cudaFuncGetParamInfo(kScale, 1, &offset, &size)),
      SHOW(offset);
  TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kScale, 256, 0)), SHOW(count);
  TRY(cudaOccupancyMaxPotentialClusterSize(&count, kScale, &configuration));
  TRY(cudaOccupancyMaxActiveClusters(&count, kScale, &configuration));
  scale<<<1, 1>>>(nullptr, 1), TRY(cudaDeviceSynchronize()), TRY(cudaMemset(b.device, 0, 4)),
      TRY(cudaGetDevice(&count));
  TRY(cudaDeviceReset()), sumTable<<<1, 1>>>(), TRY(cudaDeviceSynchronize());
}

CASE(streams) {
  static std::atomic<bool> isReleased;
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr, untimed = nullptr;
  unsigned flags = 0;
  int number = 0;
  float time = 0;
  TRY(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -1)), TRY(cudaStreamGetFlags(stream, &flags)),
      SHOW(flags);
  TRY(cudaStreamGetPriority(stream, &number)), SHOW(number), TRY(cudaStreamCreateWithFlags(&stream, 64));
  TRY(cudaEventCreate(&event)), TRY(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  TRY(cudaLaunchHostFunc(
      stream,
      [](void*) {
        while (!isReleased) std::this_thread::yield();
      },
      nullptr));
  TRY(cudaEventRecord(event, stream)), TRY(cudaEventRecord(untimed, stream));
  TRY(cudaStreamQuery(stream)), TRY(cudaEventQuery(event)), TRY(cudaEventElapsedTime(&time, event, event));
  TRY(cudaStreamAddCallback(
      stream, [](cudaStream_t, cudaError_t code, void* out) { *static_cast<int*>(out) = code + 9; }, &number, 0));
  isReleased = true, TRY(cudaStreamSynchronize(stream)), SHOW(number), TRY(cudaEventElapsedTime(&time, event, untimed));
  TRY(cudaEventDestroy(event)), TRY(cudaEventDestroy(nullptr)), TRY(cudaStreamDestroy(stream)),
      TRY(cudaStreamDestroy(nullptr));
}

CASE(arrays) {
  Buffers b;
  cudaArray_t array = nullptr, other = nullptr;
  cudaMipmappedArray_t levels = nullptr;
  cudaChannelFormatDesc element;
  cudaExtent extent;
  unsigned flags = 0;
  for (int kind = 0; kind <= cudaChannelFormatKindSignedNormalized16X4; ++kind) {
    if (kind == cudaChannelFormatKindNV12) continue;
    for (const int4 bits : {int4{8},
                            {16},
                            {32},
                            {64},
                            {8, 8},
                            {16, 16},
                            {8, 16},
                            {8, 0, 8},
                            {8, 8, 8},
                            {16, 16, 16},
                            {8, 8, 8, 8},
                            {16, 16, 16, 16},
                            {32, 32, 32, 32}}) {
      element = cudaCreateChannelDesc(bits.x, bits.y, bits.z, bits.w, static_cast<cudaChannelFormatKind>(kind));
      const cudaError_t code = cudaMallocArray(&array, &element, 8, 8);
      std::printf("kind %d with %d %d %d %d: %d\n", kind, bits.x, bits.y, bits.z, bits.w, cudaGetLastError());
      if (code == cudaSuccess) TRY(cudaGetChannelDesc(&element, array)), SHOW_BYTES(element);
    }
  }
  TRY(cudaMallocArray(&array, &kWords, 0)), TRY(cudaMallocArray(&array, &kWords, 4, 4, cudaArrayLayered));
  TRY(cudaMallocArray(&array, &kWords, 4, 4)), TRY(cudaMallocArray(&other, &kBytes, 12, 8)),
      TRY(cudaFreeArray(nullptr));
  TRY(cudaMemcpyToArray(array, 0, 0, b.known, 64, kUp)),
      TRY(cudaMemcpyToArrayAsync(array, 8, 0, b.known + 64, 28, kUp, b.stream));
  TRY(cudaMemcpy2DToArray(array, 4, 2, b.known + 100, 10, 8, 2, kUp)),
      TRY(cudaMemcpy2DToArray(array, 0, 0, b.known, 8, 8, 1, kDown));
  TRY(cudaMemcpy2DToArrayAsync(other, 0, 0, b.known, 12, 12, 8, kUp, b.stream)),
      TRY(cudaMemcpy2DToArray(array, 0, 3, b.known, 8, 8, 2, kUp));
  TRY(cudaMemcpyFromArray(b.got, array, 4, 0, 56, kDown)),
      TRY(cudaMemcpy2DFromArray(b.device, 16, array, 4, 1, 8, 3, kAcross)), b.show();
  TRY(cudaMemcpyArrayToArray(other, 4, 1, array, 4, 0, 32)),
      TRY(cudaMemcpy2DArrayToArray(array, 0, 0, array, 8, 2, 8, 2));
  TRY(cudaMemcpyFromArrayAsync(b.got, other, 0, 0, 96, kDown, b.stream));
  TRY(cudaMemcpy2DFromArrayAsync(b.device, 16, array, 0, 0, 16, 4, cudaMemcpyDefault, b.stream)), b.show();
  TRY(cudaMalloc3DArray(&array, &kWords, {4, 3, 2}, cudaArrayLayered)),
      TRY(cudaArrayGetInfo(&element, &extent, &flags, array));
  SHOW_BYTES(extent), SHOW(flags), TRY(cudaMalloc3DArray(&other, &kWords, {4, 3, 6}, cudaArrayCubemap));
  cudaMemcpy3DParms up{nullptr, {1, 0, 0}, {b.known, 16, 4, 3}, array, {1, 1, 0}, {}, {3, 2, 2}, kUp};
  cudaMemcpy3DParms down{array, {2, 1, 0}, {}, nullptr, {1, 0, 0}, {b.got, 12, 3, 2}, {2, 2, 2}, kDown};
  TRY(cudaMemcpy3D(&up)), TRY(cudaMemcpy3D(&down)), b.show();
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  TRY(cudaGraphCreate(&graph, 0)), TRY(cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &up));
  TRY(cudaGraphMemcpyNodeGetParams(node, &down)), SHOW_BYTES(down.srcPos), SHOW_BYTES(down.dstPos),
      SHOW_BYTES(down.extent);
  TRY(cudaGraphDestroy(graph)), TRY(cudaFreeArray(array));
  TRY(cudaMallocMipmappedArray(&levels, &kWords, {8, 8, 0}, 3)), TRY(cudaGetMipmappedArrayLevel(&array, levels, 2));
  TRY(cudaArrayGetInfo(nullptr, &extent, nullptr, array)), SHOW_BYTES(extent), TRY(cudaFreeMipmappedArray(levels));
}

CASE(textures) {
  Buffers b;
  float* out = managed<float>(1);
  cudaTextureObject_t texture = 0;
  cudaSurfaceObject_t surface = 0;
  cudaResourceDesc resource{}, told{};
  cudaTextureDesc sampling{{cudaAddressModeMirror, cudaAddressModeBorder}}, toldSampling{};
  sampling.normalizedCoords = 1, sampling.borderColor[2] = 2;
  for (const cudaChannelFormatDesc element : {kBytes,
                                              kWords,
                                              {16, 0, 0, 0, cudaChannelFormatKindFloat},
                                              {8, 0, 0, 0, cudaChannelFormatKindUnsignedNormalized8X1}}) {
    if (cudaMallocArray(&resource.res.array.array, &element, 4, 4, cudaArraySurfaceLoadStore) != cudaSuccess) continue;
    CHECK(cudaMemcpyToArray(resource.res.array.array, 0, 0, b.known, 2 * element.x, kUp));
    for (int modes = 0; modes < 4; ++modes) {
      sampling.readMode = static_cast<cudaTextureReadMode>(modes / 2),
      sampling.filterMode = static_cast<cudaTextureFilterMode>(modes % 2);
      texture = 0, TRY(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
      if (texture == 0) continue;
      sample<<<1, 1>>>(texture, out), TRY(cudaDeviceSynchronize()), SHOW_BYTES(*out);
      TRY(cudaGetTextureObjectTextureDesc(&toldSampling, texture)), SHOW_BYTES(toldSampling),
          TRY(cudaDestroyTextureObject(texture));
    }
  }
  TRY(cudaCreateSurfaceObject(&surface, &resource)), TRY(cudaGetSurfaceObjectResourceDesc(&told, surface));
  SHOW(told.res.array.array == resource.res.array.array), TRY(cudaDestroySurfaceObject(surface));
  sampling = {}, resource.resType = cudaResourceTypePitch2D, resource.res.pitch2D = {b.device, kBytes, 8, 2, 32};
  TRY(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)),
      TRY(cudaGetTextureObjectResourceDesc(&told, texture));
  SHOW(std::memcmp(&told.res.pitch2D.desc, &kBytes, sizeof kBytes)), SHOW(told.res.pitch2D.height),
      SHOW(told.res.pitch2D.pitchInBytes);
  resource.resType = cudaResourceTypeLinear, resource.res.linear = {b.device, kWords, 64};
  TRY(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)),
      TRY(cudaGetTextureObjectResourceDesc(&told, texture));
  SHOW(told.res.linear.devPtr == b.device), SHOW(told.res.linear.sizeInBytes),
      TRY(cudaCreateTextureObject(&texture, nullptr, &sampling, nullptr));
}

CASE(graphs) {
  Buffers b;
  int addend = 2;
  void* arguments[] = {&b.device, &addend};
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphNode_t nodes[7];
  cudaMemsetParams fill{b.device, 0, 1, 4, 8, 1};
  cudaKernelNodeParams kernel{const_cast<void*>(kScale), 1, 4, 0, arguments}, toldKernel{};
  cudaMemcpy3DParms copy{nullptr, {}, {b.device, 8, 8, 2}, nullptr, {}, {b.got + 32, 4, 4, 2}, {4, 2, 1}, kDown},
      toldCopy{};
  const auto run = [&] { TRY(cudaGraphLaunch(executable, b.stream)), b.show(); };
  TRY(cudaGraphCreate(&graph, 0)), TRY(cudaGraphAddMemsetNode(nodes, graph, nullptr, 0, &fill));
  TRY(cudaGraphAddKernelNode(nodes + 1, graph, nodes, 1, &kernel)),
      TRY(cudaGraphAddMemcpyNode(nodes + 2, graph, nodes + 1, 1, &copy));
  TRY(cudaGraphAddMemcpyNodeToSymbol(nodes + 3, graph, nodes + 2, 1, table, b.known, 8, 4, kUp));
  TRY(cudaGraphAddMemcpyNodeFromSymbol(nodes + 4, graph, nodes + 3, 1, b.got, table, 12, 0, kDown));
  TRY(cudaGraphAddMemcpyNode1D(nodes + 5, graph, nodes + 4, 1, b.device + 64, b.known, 4, kUp));
  TRY(cudaGraphKernelNodeGetParams(nodes[1], &toldKernel)), SHOW(toldKernel.func == kScale),
      SHOW(toldKernel.blockDim.x);
  TRY(cudaGraphMemcpyNodeGetParams(nodes[2], &toldCopy)), SHOW(toldCopy.srcPtr.ptr == b.device),
      SHOW(toldCopy.srcPtr.xsize);
  SHOW(toldCopy.dstPtr.pitch), SHOW(toldCopy.dstPtr.ysize), SHOW_BYTES(toldCopy.extent), SHOW(toldCopy.kind);
  TRY(cudaGraphInstantiate(&executable, graph, 0)), run();
  addend = 5, fill.value = 2, copy.dstPtr.ptr = b.got + 48;
  TRY(cudaGraphExecKernelNodeSetParams(executable, nodes[1], &kernel)),
      TRY(cudaGraphExecMemsetNodeSetParams(executable, nodes[0], &fill));
  TRY(cudaGraphExecMemcpyNodeSetParams(executable, nodes[2], &copy));
  TRY(cudaGraphExecMemcpyNodeSetParamsToSymbol(executable, nodes[3], table, b.known + 9, 8, 0, kUp));
  TRY(cudaGraphExecMemcpyNodeSetParamsFromSymbol(executable, nodes[4], b.got + 1, table, 8, 4, kDown));
  TRY(cudaGraphExecMemcpyNodeSetParams1D(executable, nodes[5], b.device + 70, b.known, 4, kUp)), run();
  TRY(cudaGraphKernelNodeSetParams(nodes[1], &kernel)), TRY(cudaGraphMemcpyNodeSetParams(nodes[2], &copy));
  TRY(cudaGraphMemcpyNodeSetParamsToSymbol(nodes[3], table, b.known + 20, 8, 0, kUp));
  TRY(cudaGraphMemcpyNodeSetParamsFromSymbol(nodes[4], b.got + 2, table, 8, 0, kDown));
  TRY(cudaGraphMemcpyNodeSetParams1D(nodes[5], b.device + 80, b.known, 4, kUp));
  for (int i = 0; i < 3; ++i) {
    cudaGraphNodeParams general{};
    TRY(cudaGraphNodeGetParams(nodes[i], &general)), SHOW(general.type);
    if (i == 1) SHOW(general.kernel.func == kScale), SHOW(general.kernel.functionType);
    TRY(cudaGraphAddNode(nodes + 6, graph, nodes + (i == 0 ? 5 : 6), nullptr, 1, &general)),
        TRY(cudaGraphNodeSetParams(nodes[6], &general));
    TRY(cudaGraphExecNodeSetParams(executable, nodes[i], &general));
  }
  cudaGraphNodeParams branch{cudaGraphNodeTypeConditional};
  branch.conditional.type = cudaGraphCondTypeIf, branch.conditional.size = 1;
  TRY(cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  TRY(cudaGraphAddNode(nodes, graph, nodes + 6, nullptr, 1, &branch));
  TRY(cudaGraphAddKernelNode(nodes, branch.conditional.phGraph_out[0], nullptr, 0, &kernel));
  TRY(cudaGraphInstantiate(&executable, graph, 0)), run();
  TRY(cudaStreamBeginCapture(b.stream, cudaStreamCaptureModeGlobal)),
      TRY(cudaMemcpy2DAsync(b.device, 8, b.known, 4, 4, 2, kUp, b.stream));
  TRY(cudaStreamEndCapture(b.stream, &graph)), TRY(cudaGraphInstantiate(&executable, graph, 0)), run();
  TRY(cudaStreamBeginCapture(b.stream, cudaStreamCaptureModeGlobal)), TRY(cudaMemset(b.device, 0, 4)),
      TRY(cudaStreamEndCapture(b.stream, &graph));
}

CASE(execution_contexts) {
  cudaDevResource whole{}, part{};
  cudaDevResourceDesc_t description = nullptr;
  cudaExecutionContext_t green = nullptr, primary = nullptr;
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  unsigned count = 1;
  int device = -1;
  TRY(cudaDeviceGetDevResource(1, &whole, cudaDevResourceTypeSm)), SHOW(whole.type), SHOW_BYTES(whole.sm);
  TRY(cudaDevSmResourceSplitByCount(&part, &count, &whole, nullptr, 0, 1)),
      TRY(cudaDevResourceGenerateDesc(&description, &part, 1));
  TRY(cudaGreenCtxCreate(&green, description, 1, 0)), TRY(cudaExecutionCtxGetDevice(&device, green)), SHOW(device);
  TRY(cudaExecutionCtxStreamCreate(&stream, green, 0, 0)), TRY(cudaStreamGetFlags(stream, &count)), SHOW(count);
  TRY(cudaStreamGetDevResource(stream, &whole, cudaDevResourceTypeSm)), SHOW_BYTES(whole.sm), TRY(cudaSetDevice(1));
  TRY(cudaEventCreate(&event)), TRY(cudaExecutionCtxRecordEvent(green, event)),
      TRY(cudaDeviceGetExecutionCtx(&primary, 1));
  TRY(cudaExecutionCtxWaitEvent(primary, event)), TRY(cudaExecutionCtxSynchronize(primary)),
      TRY(cudaStreamDestroy(stream));
  TRY(cudaExecutionCtxDestroy(green));
}

int main(int count, char** words) { return runCase(count, words); }
