#include <cudaProfiler.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "fixture.h"

namespace {

TEST_F(Driver, FindsFunctionsByVersionAndFlavour) {
  EXPECT_NE(findFunction("cuCtxGetDevice", 2000), findFunction("cuCtxGetDevice", 13000));
  EXPECT_EQ(findFunction("cuCtxGetDevice", 2000), findFunction("cuCtxGetDevice", 12090));
  EXPECT_NE(findFunction("cuLaunchKernel", 13000), findFunction("cuLaunchKernel", 13000, 2));
  EXPECT_EQ(findFunction("cuMemAlloc", 13000), findFunction("cuMemAlloc", 13000, 2));
  void* address = &address;
  CUdriverProcAddressQueryResult result;
  ANSWER(cuGetProcAddress("cuMissing", &address, 13000, 0, &result));
  ANSWER(result);
  EXPECT_EQ(address, nullptr);
  ANSWER(cuGetProcAddress("cuMemAllocAsync", &address, 10000, 0, &result));
  ANSWER(result);
  ANSWER(cuGetProcAddress("cuInit", &address, 99000, 0, &result));
  ANSWER(cuGetProcAddress("cuInit", &address, 13000, 8, &result));
  ANSWER(VARIANT(cuGetProcAddress, 11030)("cuMissing", &address, 11080, 0));
  const CUuuid unknown{};
  const void* table = nullptr;
  ANSWER(cuGetExportTable(&table, &unknown));
}

TEST_F(Driver, ResolvesEveryLookUpOfTheRuntime) {
  std::ifstream file("lookups.txt");
  std::string name;
  std::getline(file, name);
  int count = 0;
  for (int version, flags; file >> name >> version >> flags; ++count) {
    EXPECT_NE(findFunction(name.c_str(), version, flags), nullptr) << name;
  }
  EXPECT_EQ(count, 439);
}

TEST_F(Driver, NamesErrors) {
  const char* text = nullptr;
  OK(cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &text));
  EXPECT_STREQ(text, "CUDA_ERROR_OUT_OF_MEMORY");
  OK(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
  EXPECT_STREQ(text, "out of memory");
  ANSWER(cuGetErrorName(static_cast<CUresult>(77), &text));
  EXPECT_EQ(text, nullptr);
}

TEST_F(Driver, DescribesTheDevice) {
  int count = 0, version = 0, major = 0, minor = 0;
  CUdevice device = -1;
  OK(cuDriverGetVersion(&version));
  EXPECT_GE(version, 13000);
  OK(cuDeviceGetCount(&count));
  ANSWER(cuDeviceGet(&device, count));
  OK(cuDeviceGet(&device, 0));
  char name[4], bus[32];
  OK(cuDeviceGetName(name, sizeof name, device));
  EXPECT_EQ(std::strlen(name), 3U);
  OK(cuDeviceGetPCIBusId(bus, sizeof bus, device));
  OK(cuDeviceGetByPCIBusId(&device, bus));
  EXPECT_EQ(device, 0);
  ANSWER(cuDeviceGetByPCIBusId(&device, "7777:77:17.0"));
  ANSWER(cuDeviceGetByPCIBusId(&device, "nonsense"));
  CUuuid uuid{}, zero{};
  OK(cuDeviceGetUuid(&uuid, 0));
  EXPECT_NE(std::memcmp(&uuid, &zero, sizeof uuid), 0);
  size_t total = 0, free = 0, reported = 0, width = 0;
  OK(cuDeviceTotalMem(&total, 0));
  OK(cuMemGetInfo(&free, &reported));
  EXPECT_TRUE(total == reported && free > 0 && free <= total);
  OK(cuDeviceComputeCapability(&major, &minor, 0));
  EXPECT_EQ(major, attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
  CUdevprop properties;
  OK(cuDeviceGetProperties(&properties, 0));
  ANSWER(properties.sharedMemPerBlock);
  OK(cuDeviceGetTexture1DLinearMaxWidth(&width, CU_AD_FORMAT_FLOAT, 1, 0));
  ANSWER(width);
  OK(cuDeviceGetExecAffinitySupport(&count, CU_EXEC_AFFINITY_TYPE_SM_COUNT, 0));
  ANSWER(count);
  for (int id = 1; id < CU_DEVICE_ATTRIBUTE_MAX; ++id) attribute(static_cast<CUdevice_attribute>(id));
  ANSWER(cuDeviceGetAttribute(&count, static_cast<CUdevice_attribute>(0), 0));
  ANSWER(cuDeviceGetAttribute(nullptr, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0));
  ANSWER(cuDeviceGetAttribute(&count, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 99));
  for (const int id : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 51}) ANSWER(attribute(CUdevice_attribute(id)));
}

TEST_F(Driver, IsNotItsOwnPeer) {
  int value = 1;
  unsigned capabilities = 0;
  const CUatomicOperation operation = CU_ATOMIC_OPERATION_CAS;
  ANSWER(cuDeviceCanAccessPeer(&value, 0, 0));
  ANSWER(value);
  ANSWER(cuDeviceGetP2PAttribute(&value, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, 0, 0));
  ANSWER(cuDeviceGetP2PAtomicCapabilities(&capabilities, &operation, 1, 0, 0));
  ANSWER(cuCtxEnablePeerAccess(context, 0));
  ANSWER(cuCtxDisablePeerAccess(context));
  OK(cuDeviceGetHostAtomicCapabilities(&capabilities, &operation, 1, 0));
  EXPECT_EQ(capabilities != 0, attribute(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) != 0);
}

TEST_F(Driver, KeepsAStackOfContextsForEachThread) {
  CUcontext second = nullptr, current = nullptr;
  OK(VARIANT(cuCtxCreate, 3020)(&second, CU_CTX_SCHED_YIELD, 0));
  unsigned flags = 0;
  OK(cuCtxGetFlags(&flags));
  ANSWER(flags);
  OK(cuCtxSetFlags(CU_CTX_SCHED_SPIN));
  OK(cuCtxGetFlags(&flags));
  ANSWER(flags);
  unsigned long long firstId = 0, secondId = 0;
  OK(cuCtxGetId(context, &firstId));
  OK(cuCtxGetId(nullptr, &secondId));
  EXPECT_NE(firstId, secondId);
  ANSWER(append(nullptr, 1));
  ANSWER(append(stream, 1));
  ANSWER(cuEventRecord(newEvent(), stream));
  OK(cuCtxPopCurrent(&current));
  EXPECT_EQ(current, second);
  OK(cuCtxPushCurrent(second));
  OK(cuCtxDestroy(second));
  OK(cuCtxGetCurrent(&current));
  EXPECT_EQ(current, context);
  std::thread([&] {
    CUdevice device;
    CUdeviceptr memory;
    OK(cuCtxGetCurrent(&current));
    EXPECT_EQ(current, nullptr);
    ANSWER(cuCtxPopCurrent(&current));
    ANSWER(cuCtxGetDevice(&device));
    ANSWER(cuMemAlloc(&memory, 4));
    ANSWER(cuCtxSynchronize());
    ANSWER(cuStreamSynchronize(nullptr));
    ANSWER(cuStreamSynchronize(stream));
    ANSWER(cuCtxGetDevice_v2(&device, context));
    ANSWER(cuCtxSynchronize_v2(context));
    ANSWER(cuMemFree(data));
  }).join();
  ANSWER(cuCtxCreate(&second, nullptr, 0x1000, 0));
  ANSWER(cuCtxDestroy(nullptr));
  OK(cuCtxAttach(&current, 0));
  OK(cuCtxDetach(current));
  OK(cuCtxSynchronize());
}

TEST_F(Driver, ResetsThePrimaryContext) {
  CUcontext primary = nullptr, again = nullptr;
  unsigned flags = 0, version = 0;
  int active = 0;
  CUdeviceptr memory = 0;
  CUdevice device;
  OK(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_YIELD));
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  ANSWER(flags);
  ANSWER(active);
  OK(cuCtxSetCurrent(primary));
  OK(cuCtxGetApiVersion(primary, &version));
  ANSWER(version);
  OK(cuMemAlloc(&memory, 4));
  ANSWER(cuCtxDestroy(primary));
  OK(cuDevicePrimaryCtxReset(0));
  OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  ANSWER(flags);
  ANSWER(active);
  ANSWER(cuCtxGetApiVersion(primary, &version));
  ANSWER(cuCtxGetDevice(&device));
  ANSWER(cuMemAlloc(&memory, 4));
  ANSWER(cuCtxSynchronize());
  OK(cuDevicePrimaryCtxRetain(&again, 0));
  EXPECT_EQ(again, primary);
  ANSWER(cuMemFree(memory));
  OK(cuMemAlloc(&memory, 4));
  ANSWER(cuDevicePrimaryCtxRelease(0));
  OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  ANSWER(active);
  ANSWER(cuDevicePrimaryCtxRelease(0));
  ANSWER(cuDevicePrimaryCtxRelease(0));
  ANSWER(VARIANT(cuDevicePrimaryCtxRelease, 7000)(0));
  OK(cuCtxSetCurrent(context));
}

TEST_F(Driver, KeepsSettings) {
  size_t value = 0;
  for (const CUlimit limit : {CU_LIMIT_STACK_SIZE, CU_LIMIT_MALLOC_HEAP_SIZE, CU_LIMIT_MAX_L2_FETCH_GRANULARITY}) {
    OK(cuCtxGetLimit(&value, limit));
    ANSWER(value);
  }
  OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4001));
  OK(cuCtxGetLimit(&value, CU_LIMIT_STACK_SIZE));
  ANSWER(value);
  ANSWER(cuCtxGetLimit(&value, static_cast<CUlimit>(15)));
  CUfunc_cache cache;
  OK(cuCtxSetCacheConfig(CU_FUNC_CACHE_PREFER_L1));
  OK(cuCtxGetCacheConfig(&cache));
  EXPECT_EQ(cache, CU_FUNC_CACHE_PREFER_L1);
  CUsharedconfig banks;
  OK(cuCtxSetSharedMemConfig(CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE));
  OK(cuCtxGetSharedMemConfig(&banks));
  ANSWER(banks);
  ANSWER(cuCtxResetPersistingL2Cache());
  ANSWER(cuProfilerStart());
  ANSWER(cuProfilerStop());
  CUasyncCallbackHandle handle = nullptr;
  ANSWER(cuDeviceRegisterAsyncNotification(0, [](auto...) {}, nullptr, &handle));
  ANSWER(cuDeviceUnregisterAsyncNotification(0, handle));
}

TEST_F(Driver, RefusesStaleAndWrongHandles) {
  ONLY_ON_REWARP();
  CUevent event = newEvent();
  CUfunction add = function("nothing");
  EXPECT_EQ(cuStreamQuery(reinterpret_cast<CUstream>(event)), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventQuery(reinterpret_cast<CUevent>(&event)), CUDA_ERROR_INVALID_HANDLE);
  OK(cuEventDestroy(event));
  EXPECT_EQ(cuEventDestroy(event), CUDA_ERROR_INVALID_HANDLE);
  OK(cuModuleUnload(module));
  EXPECT_EQ(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
  CUcontext other = nullptr;
  OK(cuCtxCreate(&other, nullptr, 0, 0));
  CUstream orphan = newStream();
  OK(cuCtxDestroy(other));
  EXPECT_EQ(cuStreamSynchronize(orphan), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuCtxSetCurrent(other), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(Driver, LogsWhyACallFailed) {
  CUlogIterator position = 0;
  CUlogsCallbackHandle handle = nullptr;
  std::atomic<bool> told = false;
  OK(cuLogsCurrent(&position, 0));
  OK(cuLogsRegisterCallback([](void* flag, CUlogLevel, char*, size_t) { raiseFlag(flag); }, &told, &handle));
  EXPECT_EQ(cuDeviceGetAttribute(nullptr, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(await(told));
  OK(cuLogsUnregisterCallback(handle));
  char text[1000];
  size_t bytes = sizeof text;
  OK(cuLogsDumpToMemory(&position, text, &bytes, 0));
  EXPECT_NE(std::string(text, bytes).find("cuDeviceGetAttribute"), std::string::npos);
  const std::string path = testing::TempDir() + "log" + std::to_string(getpid());
  OK(cuLogsDumpToFile(nullptr, path.c_str(), 0));
  EXPECT_NE(contentOf(path).find("cuDeviceGetAttribute"), std::string::npos);
  std::remove(path.c_str());
}

TEST_F(Driver, IsNotInitializedInAForkedChild) {
  const pid_t child = fork();
  if (child == 0) _exit(cuInit(0) == CUDA_ERROR_NOT_INITIALIZED ? cuMemFree(data) : 0);
  int status = 0;
  waitpid(child, &status, 0);
  ANSWER(WEXITSTATUS(status));
}

TEST(Child, DISABLED_Start) {
  int count = 0, major = 0, minor = 0;
  std::atexit([] { std::printf("at exit %d\n", cuCtxSynchronize()); });
  std::printf("before %d\n", cuDeviceGetCount(&count));
  std::printf("init %d\n", cuInit(0));
  cuDeviceComputeCapability(&major, &minor, 0);
  std::printf("capability %d.%d\n", major, minor);
}

int numberAfter(const std::string& text, const std::string& label) {
  return std::stoi(text.substr(text.find(label) + label.size()));
}

TEST(Process, RefusesCallsBeforeStartAndAfterExit) {
  const std::string output = runChild("Start");
  ANSWER(numberAfter(output, "before "));
  ANSWER(numberAfter(output, "at exit "));
}

TEST(Process, HonoursVisibleDevices) {
  ANSWER(numberAfter(runChild("Start", "CUDA_VISIBLE_DEVICES="), "init "));
  ANSWER(numberAfter(runChild("Start", "CUDA_VISIBLE_DEVICES=-1,0"), "init "));
  ANSWER(numberAfter(runChild("Start", "CUDA_VISIBLE_DEVICES=0,77"), "init "));
  ANSWER(numberAfter(runChild("Start", "CUDA_VISIBLE_DEVICES=0,0"), "init "));
}

TEST(Process, ReportsTheChosenCapability) {
  ONLY_ON_REWARP();
  EXPECT_NE(runChild("Start").find("capability 8.6"), std::string::npos);
  EXPECT_NE(runChild("Start", "REWARP_CC=12.0").find("capability 12.0"), std::string::npos);
  EXPECT_NE(runChild("Start", "REWARP_CC=fast").find("is not a compute capability"), std::string::npos);
}

TEST_F(Driver, SaysOnceWhatItDoesNotSupport) {
  ONLY_ON_REWARP();
  testing::internal::CaptureStderr();
  for (int i = 0; i < 2; ++i) EXPECT_EQ(cuGraphicsUnregisterResource(nullptr), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "rewarp: cuGraphicsUnregisterResource: not supported (graphics: sharing with OpenGL, EGL, VDPAU, Direct3D "
            "or Vulkan)\n");
}

}  // namespace
