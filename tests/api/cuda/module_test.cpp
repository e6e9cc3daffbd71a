#include <cstring>

#include "fixture.h"

namespace {

class Modules : public Driver {
 protected:
  /// Replaces the fixture's module, and runs a kernel of the new one.
  void loadAndRun(const void* image) {
    OK(cuModuleLoadData(&module, image));
    OK(cuMemsetD32(data, 1, 1));
    OK(append(nullptr, 2));
    EXPECT_EQ(word(), 12);
  }

  /// What the driver prints while it refuses the image.
  std::string refusalOf(const std::string& image, CUresult code) {
    testing::internal::CaptureStderr();
    CUmodule refused = nullptr;
    EXPECT_EQ(cuModuleLoadData(&refused, image.data()), code);
    return testing::internal::GetCapturedStderr();
  }

  int functionAttribute(const char* name, CUfunction_attribute which) {
    int value = 0;
    EXPECT_OK(cuFuncGetAttribute(&value, which, function(name)));
    return value;
  }
};

TEST_F(Modules, LoadsEveryKindOfImage) {
  for (const char* name : {"basic.ptx", "plain.fatbin", "lz4.fatbin", "zstd.fatbin"}) {
    SCOPED_TRACE(name);
    loadAndRun(contentOf(imagePath(name)).c_str());
  }
  OK(cuModuleLoadFatBinary(&module, contentOf(imagePath("zstd.fatbin")).data()));
  CUmoduleLoadingMode mode;
  OK(cuModuleGetLoadingMode(&mode));
  ANSWER(mode);
  unsigned count = 0;
  OK(cuModuleGetFunctionCount(&count, module));
  ANSWER(count);
  std::vector<CUfunction> functions(count);
  OK(cuModuleEnumerateFunctions(functions.data(), count, module));
  EXPECT_EQ(std::ranges::count(functions, function("mix")), 1);
  ANSWER(cuModuleUnload(module));
}

TEST_F(Modules, RefusesBadImages) {
  CUmodule refused = nullptr;
  CUfunction missing = nullptr;
  ANSWER(cuModuleLoad(&refused, "/no/such/file"));
  ANSWER(cuModuleLoadData(&refused, nullptr));
  ANSWER(cuModuleLoadData(&refused, "nonsense"));
  ANSWER(cuModuleLoad(&refused, imagePath("machine.fatbin").c_str()));
  ANSWER(cuModuleGetFunction(&missing, module, "missing"));
  ANSWER(cuModuleGetGlobal(&data, nullptr, module, "missing"));
  char log[200] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  ANSWER(cuModuleLoadDataEx(&refused, ".version 7.0\n.target sm_70\n.address_size 64\n.entry {", 2, options, values));
  EXPECT_NE(std::strchr(log, '4'), nullptr) << log;
}

TEST_F(Modules, ExplainsBadImages) {
  ONLY_ON_REWARP();
  EXPECT_NE(refusalOf(contentOf(imagePath("machine.fatbin")), CUDA_ERROR_NO_BINARY_FOR_GPU)
                .find("no PTX, only NVIDIA machine code for sm_80, which Rewarp cannot run. Get a build that has PTX, "
                      "or rebuild it with nvcc "
                      "-gencode arch=compute_80,code=compute_80\n"),
            std::string::npos);
  std::string image = contentOf(imagePath("zstd.fatbin"));
  std::memset(&image[image.size() / 2], 0, image.size() / 2);
  EXPECT_NE(refusalOf(image, CUDA_ERROR_INVALID_IMAGE).find("does not unpack"), std::string::npos);
  image[14] = 1;
  EXPECT_NE(refusalOf(image, CUDA_ERROR_INVALID_IMAGE).find("beyond the program's memory"), std::string::npos);

  // A compiler's output is read kernel by kernel, unless the program asks for a log.
  image = contentOf(imagePath("plain.fatbin"));
  image.replace(image.find("ret;", image.find(".entry append(")), 3, "rat");
  char log[200] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  OK(cuModuleLoadData(&module, image.data()));
  testing::internal::CaptureStderr();
  EXPECT_EQ(append(stream, 1), CUDA_ERROR_INVALID_PTX);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("in kernel append: unknown instruction"), std::string::npos);
  OK(cuFuncLoad(function("add")));
  EXPECT_EQ(cuModuleLoadDataEx(&module, image.data(), 2, options, values), CUDA_ERROR_INVALID_PTX);
  EXPECT_NE(std::strstr(log, "unknown instruction 'rat'"), nullptr);
  OK(cuStreamSynchronize(stream));
}

TEST_F(Modules, InitialisesVariables) {
  CUdeviceptr factor = 0, managed = 0;
  size_t bytes = 0;
  OK(launch("useVariables", nullptr, data));
  EXPECT_EQ(word(), 24);
  OK(cuModuleGetGlobal(&factor, &bytes, module, "factor"));
  EXPECT_EQ(bytes, 4U);
  OK(cuMemsetD32(factor, 10, 1));
  OK(launch("useVariables", nullptr, data));
  EXPECT_EQ(word(), 90);
  OK(cuModuleGetGlobal(&managed, nullptr, module, "shared"));
  EXPECT_EQ(*reinterpret_cast<int*>(managed), 42);
  ANSWER(cuMemFree(factor));
}

TEST_F(Modules, GivesEachContextItsOwnCopyOfALibrary) {
  CUlibrary library = nullptr, owner = nullptr;
  CUkernel kernel = nullptr;
  CUdeviceptr managed = 0, counter = 0;
  OK(cuLibraryLoadFromFile(&library, imagePath("lz4.fatbin").c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "useVariables"));
  OK(cuKernelGetLibrary(&owner, kernel));
  EXPECT_EQ(owner, library);
  OK(cuLibraryGetManaged(&managed, nullptr, library, "shared"));
  ANSWER(cuLibraryGetManaged(&counter, nullptr, library, "counter"));
  for (int round = 0; round < 2; ++round) {
    CUcontext fresh = nullptr;
    OK(cuCtxCreate(&fresh, nullptr, 0, 0));
    int* out = newPinned();
    void* arguments[] = {&out};
    OK(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    OK(cuLibraryGetGlobal(&counter, nullptr, library, "counter"));
    EXPECT_EQ(read(counter, 1)[0], 8);
    EXPECT_EQ(*out, 24);
    OK(cuCtxDestroy(fresh));
  }
  EXPECT_EQ(*reinterpret_cast<int*>(managed), 42);
  OK(cuLibraryUnload(library));
}

TEST_F(Modules, PassesAKernelsSettingsToItsFunctions) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction own = nullptr;
  CUmodule home = nullptr;
  OK(cuLibraryLoadData(&library, contentOf(imagePath("basic.ptx")).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "bounded"));
  unsigned count = 0;
  OK(cuLibraryGetKernelCount(&count, library));
  std::vector<CUkernel> kernels(count);
  OK(cuLibraryEnumerateKernels(kernels.data(), count, library));
  EXPECT_EQ(std::ranges::count(kernels, kernel), 1);
  OK(cuLibraryGetModule(&module, library));
  OK(cuKernelGetFunction(&own, kernel));
  EXPECT_EQ(own, function("bounded"));
  OK(cuFuncGetModule(&home, own));
  EXPECT_EQ(home, module);
  ANSWER(cuModuleUnload(module));
  OK(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 70000, kernel, 0));
  OK(cuKernelSetCacheConfig(kernel, CU_FUNC_CACHE_PREFER_SHARED, 0));
  ANSWER(functionAttribute("bounded", CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  int value = 0;
  OK(cuKernelGetAttribute(&value, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel, 0));
  ANSWER(value);
  const char* name = nullptr;
  OK(cuKernelGetName(&name, kernel));
  EXPECT_STREQ(name, "bounded");
  size_t offset = 1, bytes = 0;
  OK(cuKernelGetParamInfo(kernel, 0, &offset, &bytes));
  EXPECT_EQ(std::pair(offset, bytes), std::pair(size_t{0}, size_t{8}));
  OK(cuLibraryUnload(library));
}

TEST_F(Modules, LinksPtxWithAnObjectFile) {
  CUlinkState state = nullptr;
  std::string caller = contentOf(imagePath("caller.ptx"));
  OK(cuLinkCreate(0, nullptr, nullptr, &state));
  OK(cuLinkAddData(state, CU_JIT_INPUT_PTX, caller.data(), caller.size() + 1, "caller", 0, nullptr, nullptr));
  OK(cuLinkAddFile(state, CU_JIT_INPUT_OBJECT, imagePath("callee.o").c_str(), 0, nullptr, nullptr));
  void* image = nullptr;
  size_t bytes = 0;
  OK(cuLinkComplete(state, &image, &bytes));
  const std::string copy(static_cast<char*>(image), bytes);
  OK(cuLinkDestroy(state));
  OK(cuModuleLoadData(&module, copy.data()));
  OK(cuMemsetD32(data, 10, 1));
  OK(launch("linked", nullptr, data));
  EXPECT_EQ(word(), 25);
}

TEST_F(Modules, DescribesFunctions) {
  for (const int id : {0, 1, 3, 5, 7, 8, 9, 10, 11, 14}) ANSWER(functionAttribute("bounded", CUfunction_attribute(id)));
  const char* name = nullptr;
  OK(cuFuncGetName(&name, function("mix")));
  EXPECT_STREQ(name, "mix");
  size_t offset = 0, bytes = 0;
  OK(cuFuncGetParamInfo(function("mix"), 2, &offset, &bytes));
  ANSWER(offset);
  ANSWER(bytes);
  ANSWER(cuFuncGetParamInfo(function("mix"), 4, &offset, &bytes));
  CUfunctionLoadingState state;
  OK(cuFuncIsLoaded(&state, function("append")));
  ANSWER(state);
  ANSWER(cuFuncSetAttribute(function("mix"), CU_FUNC_ATTRIBUTE_NUM_REGS, 1));
  ANSWER(cuFuncSetAttribute(function("mix"), CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 101));
  ANSWER(cuFuncSetCacheConfig(function("mix"), CU_FUNC_CACHE_PREFER_L1));
  ANSWER(cuFuncSetSharedMemConfig(function("mix"), CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE));
}

TEST_F(Modules, ComputesOccupancy) {
  const int threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  const int processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  int blocks = 0, grid = 0, block = 0;
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function("add"), 250, 0));
  EXPECT_EQ(blocks, threads / 256);
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, function("add"), nullptr, 0, 0));
  EXPECT_EQ(grid * block, threads * processors);
  size_t bytes = 0;
  OK(cuOccupancyAvailableDynamicSMemPerBlock(&bytes, function("add"), 6, 128));
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, function("add"), 128, bytes - 1024, 0));
  EXPECT_EQ(blocks, 6);
  ANSWER(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function("add"), 0, 0));
  ANSWER(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function("add"), 2048, 0));
  ANSWER(blocks);
  ANSWER(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function("add"), 32, 60000));
  ANSWER(blocks);
  CUlaunchAttribute single{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  single.value.clusterDim = {1, 1, 1};
  const CUlaunchConfig config{64, 1, 1, 1024, 1, 1, 0, nullptr, &single, 1};
  OK(cuOccupancyMaxActiveClusters(&blocks, function("add"), &config));
  EXPECT_EQ(blocks, threads / 1024 * processors);
  OK(cuOccupancyMaxPotentialClusterSize(&blocks, function("add"), &config));
  EXPECT_GE(blocks, 1);
}

TEST_F(Modules, TakesArgumentsInEveryForm) {
  struct Mixed {
    char small;
    double large;
  };
  auto* out = reinterpret_cast<double*>(newPinned());
  OK(launch("mix", stream, out, char{1}, Mixed{2, 0.5}, 0.25F));
  OK(cuStreamSynchronize(stream));
  EXPECT_EQ(*out, 3.75);

  struct {
    CUdeviceptr data;
    int amount;
  } packed{data, 2};
  size_t bytes = 12;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  void* pointers[] = {&packed.data, &packed.amount};
  CUfunction add = function("add");
  OK(cuLaunchKernel(add, 8, 1, 1, 128, 1, 1, 0, nullptr, nullptr, extra));
  const CUlaunchConfig config{4, 1, 1, 256, 1, 1};
  OK(cuLaunchKernelEx(&config, add, pointers, nullptr));
  OK(cuFuncSetBlockShape(add, 512, 1, 1));
  OK(cuParamSetv(add, 0, &data, sizeof data));
  OK(cuParamSeti(add, 8, 3));
  OK(cuParamSetSize(add, 12));
  OK(cuLaunchGrid(add, 2, 1));
  EXPECT_EQ(read(data, kWords), std::vector<int>(kWords, 7));
  ANSWER(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, pointers, extra));
  ANSWER(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  bytes = 16;
  ANSWER(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  bytes = 8;
  ANSWER(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
}

TEST_F(Modules, ChecksTheShapeOfALaunch) {
  void* arguments[] = {&data};
  const auto shaped = [&](const char* name, unsigned gridY, unsigned blockX, unsigned blockZ, unsigned shared) {
    return cuLaunchKernel(function(name), 1, gridY, 1, blockX, 1, blockZ, shared, nullptr, arguments, nullptr);
  };
  ANSWER(shaped("nothing", 0, 1, 1, 0));
  ANSWER(shaped("nothing", 65536, 1, 1, 0));
  ANSWER(shaped("nothing", 1, 1025, 1, 0));
  ANSWER(shaped("nothing", 1, 1, 65, 0));
  ANSWER(shaped("nothing", 1, 64, 32, 0));
  ANSWER(shaped("bounded", 1, 129, 1, 1024));
  ANSWER(shaped("bounded", 1, 1, 1, 49152));
  ANSWER(cuFuncSetAttribute(function("bounded"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1 << 20));
  OK(cuFuncSetAttribute(function("bounded"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 90000));
  OK(shaped("bounded", 1, 1, 1, 90000));
  EXPECT_EQ(word(), 3);
  ANSWER(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
}

TEST_F(Modules, SynchronisesAGrid) {
  OK(cuModuleLoad(&module, imagePath("grid.ptx").c_str()));
  void* arguments[] = {&data};
  for (int round = 0; round < 2; ++round) {
    OK(cuLaunchCooperativeKernel(function("rotate"), 4, 1, 1, 1, 1, 1, 0, stream, arguments));
    EXPECT_EQ(read(data, 4), (std::vector{2, 3, 4, 1}));
  }
  ANSWER(cuLaunchCooperativeKernel(function("rotate"), 1 << 20, 1, 1, 1, 1, 1, 0, stream, arguments));
}

TEST_F(Modules, PrintsAtSynchronisation) {
  OK(cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20));
  testing::internal::CaptureStdout();
  EXPECT_OK(launch("print", stream, 1));
  EXPECT_OK(launch("print", stream, 2));
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "number 1\nnumber 2\n");
  ANSWER(cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, 4 << 20));
}

TEST_F(Modules, SizesTheDeviceHeap) {
  OK(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 32 << 20));
  OK(launch("allocate", stream, data, size_t{12} << 20));
  OK(launch("allocate", stream, data + 4, size_t{64} << 20));
  EXPECT_EQ(read(data, 2), (std::vector{1, 0}));
  ANSWER(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 64 << 20));
}

/// NVIDIA's driver does not recover within a process, so its answers are recorded with one process for each test.
class Failures : public Driver {
 protected:
  void TearDown() override { cuCtxDestroy(context); }
};

TEST_F(Failures, AnIllegalAccessIsSticky) {
  std::atomic<bool> hostFunctionRan = false;
  std::atomic<int> told = 0;
  CUevent event = newEvent();
  {
    const Gate gate(stream);
    OK(launch("append", stream, nullptr, 1));
    OK(cuLaunchHostFunc(stream, raiseFlag, &hostFunctionRan));
    const auto tell = [](CUstream, CUresult status, void* out) { *static_cast<std::atomic<int>*>(out) = status; };
    OK(cuStreamAddCallback(stream, tell, &told, 0));
    OK(cuEventRecord(event, stream));
  }
  ANSWER(cuEventSynchronize(event));
  ANSWER(cuStreamSynchronize(stream));
  ANSWER(cuStreamQuery(nullptr));
  ANSWER(cuMemAlloc(&data, 4));
  ANSWER(cuMemFree(data));
  ANSWER(cuCtxSynchronize());
  CUdevice device;
  ANSWER(cuCtxGetDevice(&device));
  EXPECT_FALSE(hostFunctionRan);
  if (!recording()) EXPECT_EQ(told, CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Failures, AStreamThatWaitedForTheFailedOneReportsIt) {
  std::atomic<bool> hostFunctionRan = false;
  CUstream failing = newStream(0);
  {
    const Gate gate(failing);
    OK(launch("append", failing, nullptr, 1));
    OK(cuLaunchHostFunc(nullptr, raiseFlag, &hostFunctionRan));
    CUevent event = newEvent();
    OK(cuEventRecord(event, nullptr));
    OK(cuStreamWaitEvent(stream, event, 0));
  }
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_FALSE(hostFunctionRan);
}

TEST_F(Failures, ATrapReachesTheNextCopy) {
  int value = 0;
  OK(launch("trap", nullptr));
  ANSWER(cuMemcpyDtoH(&value, data, sizeof value));
}

TEST_F(Failures, AnAssertionNamesItsPlace) {
  OK(launch("insist", stream, 0));
  testing::internal::CaptureStderr();
  ANSWER(cuCtxSynchronize());
  EXPECT_NE(
      testing::internal::GetCapturedStderr().find("block: [0,0,0], thread: [0,0,0] Assertion `value > 0` failed."),
      std::string::npos);
}

}  // namespace
