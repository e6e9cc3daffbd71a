#include <chrono>
#include <numeric>
#include <thread>

#include "fixture.h"

namespace {

std::vector<int> ascending(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

class Memory : public Driver {
 protected:
  /// The attribute, or minus the error.
  long long pointerAttribute(CUpointer_attribute which, CUdeviceptr address) {
    long long value = 0;
    const CUresult result = cuPointerGetAttribute(&value, which, address);
    return result == CUDA_SUCCESS ? value : -static_cast<int>(result);
  }

  int rangeAttribute(CUmem_range_attribute which, CUdeviceptr address, size_t bytes) {
    int value = 77;
    EXPECT_OK(cuMemRangeGetAttribute(&value, sizeof value, which, address, bytes));
    return value;
  }
};

TEST_F(Memory, RefusesBadAllocationsAndFrees) {
  CUdeviceptr memory = 0;
  void* pointer = nullptr;
  int* pinned = newPinned();
  ANSWER(cuMemAlloc(&memory, 0));
  ANSWER(cuMemAlloc(&memory, size_t{1} << 50));
  ANSWER(cuMemAlloc(nullptr, 4));
  ANSWER(cuMemAllocHost(&pointer, 0));
  ANSWER(cuMemAllocManaged(&memory, 0, CU_MEM_ATTACH_GLOBAL));
  ANSWER(cuMemAllocManaged(&memory, 4, 0));
  ANSWER(cuMemFree(0));
  ANSWER(cuMemFreeHost(nullptr));
  ANSWER(cuMemFree(data + 512));
  ANSWER(cuMemFreeHost(reinterpret_cast<void*>(data)));
  ANSWER(cuMemFree(addressOf(pinned)));
  ANSWER(cuMemFreeHost(pinned));
  ANSWER(cuMemFree(data));
  ANSWER(cuMemFree(data));
}

TEST_F(Memory, FreeingWaitsForWork) {
  int* result = newPinned();
  Gate gate(stream);
  OK(append(stream, 5));
  OK(cuMemcpyDtoHAsync(result, data, sizeof(int), stream));
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    gate.open();
  });
  OK(cuMemFree(data));
  EXPECT_EQ(*result, 5);
}

TEST_F(Memory, CopiesInEveryDirection) {
  const std::vector<int> values = ascending(kWords);
  int* pinned = newPinned();
  CUdeviceptr second = 0;
  OK(cuMemAlloc(&second, kBytes));
  OK(cuMemcpyHtoD(data, values.data(), kBytes));
  OK(cuMemcpyDtoD(second, data, 16));
  OK(cuMemcpyPeer(second + 16, context, data + 16, context, 16));
  OK(cuMemcpyPeerAsync(second + 32, context, data + 32, context, 16, nullptr));
  OK(cuMemcpyAsync(second + 48, data + 48, kBytes - 48, nullptr));
  OK(cuMemcpy(addressOf(pinned), second, kBytes));
  EXPECT_EQ(std::vector(pinned, pinned + kWords), values);
  ANSWER(cuMemcpyHtoD(data, values.data(), 0));
  ANSWER(cuMemcpyHtoD(0, nullptr, 0));
  ANSWER(cuMemcpyHtoD(data + 4, values.data(), kBytes));
  ANSWER(cuMemcpyHtoD(addressOf(values.data()), pinned, 4));
  ANSWER(cuMemcpyHtoD(addressOf(pinned), values.data(), 4));
  ANSWER(cuMemcpyDtoH(nullptr, data, 4));
  ANSWER(cuMemcpyDtoH(reinterpret_cast<void*>(second), data, 4));
  ANSWER(cuMemcpy(addressOf(pinned), addressOf(values.data()), 4));
}

TEST_F(Memory, CopiesBetweenDevices) {
  int devices = 0;
  OK(cuDeviceGetCount(&devices));
  if (devices < 2) GTEST_SKIP() << "there is only one device";
  CUevent written = newEvent();
  OK(append(stream, 7));
  OK(cuEventRecord(written, stream));
  CUcontext peer = nullptr;
  CUdeviceptr remote = 0;
  OK(cuCtxCreate(&peer, nullptr, 0, 1));
  OK(cuModuleLoad(&module, imagePath("basic.ptx").c_str()));
  OK(cuMemAlloc(&remote, kBytes));
  OK(cuStreamWaitEvent(nullptr, written, 0));
  OK(cuMemcpyPeerAsync(remote, peer, data, context, kBytes, nullptr));
  OK(launch("append", nullptr, remote, 8));
  OK(cuMemcpyPeer(data, context, remote, peer, kBytes));
  OK(cuCtxDestroy(peer));
  EXPECT_EQ(word(), 78);
}

TEST_F(Memory, APageableSourceCanBeReusedAtOnce) {
  std::vector<int> values = ascending(kWords);
  {
    const Gate gate(stream);
    OK(cuMemcpyHtoDAsync(data, values.data(), kBytes, stream));
    std::ranges::fill(values, -1);
  }
  OK(cuMemcpyDtoHAsync(values.data(), data, kBytes, stream));
  EXPECT_EQ(values, ascending(kWords));

  constexpr size_t kMany = 2 << 20;
  values = ascending(kMany);
  OK(cuMemAlloc(&data, kMany * sizeof(int)));
  OK(cuMemcpyHtoDAsync(data, values.data(), kMany * sizeof(int), stream));
  values.back() = -1;
  EXPECT_EQ(word(kMany - 1), int{kMany - 1});
}

TEST_F(Memory, APinnedSourceIsReadInStreamOrder) {
  int* pinned = newPinned();
  Gate gate(stream);
  OK(cuMemcpyHtoDAsync(data, pinned, kBytes, stream));
  *pinned = 8;
  gate.open();
  EXPECT_EQ(word(), 8);
}

TEST_F(Memory, FillsRowsOfEveryWidth) {
  OK(cuMemsetD8(data, 1, 3));
  OK(cuMemsetD16(data + 4, 0x0203, 1));
  OK(cuMemsetD8Async(data + 8, 4, 1, nullptr));
  OK(cuMemsetD16Async(data + 12, 5, 2, nullptr));
  EXPECT_EQ(read(data, 4), (std::vector{0x010101, 0x0203, 4, 0x050005}));
  OK(cuMemsetD32(data, 0, kWords));
  OK(cuMemsetD2D8(data, 24, 1, 1, 2));
  OK(cuMemsetD2D16(data + 4, 24, 2, 1, 2));
  OK(cuMemsetD2D32(data + 8, 24, 3, 1, 2));
  OK(cuMemsetD2D8Async(data + 12, 24, 4, 1, 2, nullptr));
  OK(cuMemsetD2D16Async(data + 16, 24, 5, 1, 2, nullptr));
  OK(cuMemsetD2D32Async(data + 20, 24, 6, 1, 2, nullptr));
  EXPECT_EQ(read(data, 13), (std::vector{1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6, 0}));
  ANSWER(cuMemsetD32(data + 2, 0, 1));
  ANSWER(cuMemsetD32(data, 0, kWords + 1));
  ANSWER(cuMemsetD8(0, 0, 0));
  ANSWER(cuMemsetD2D8(data, 4, 0, 8, 2));
}

TEST_F(Memory, CopiesRectanglesAndBoxes) {
  const std::vector<int> cube = ascending(64);
  CUdeviceptr pitched = 0;
  size_t pitch = 0;
  ANSWER(cuMemAllocPitch(&pitched, &pitch, 12, 8, 3));
  OK(cuMemAllocPitch(&pitched, &pitch, 12, 8, 4));
  ANSWER(pitch);
  CUDA_MEMCPY3D in{.srcXInBytes = 4,
                   .srcY = 1,
                   .srcZ = 2,
                   .srcMemoryType = CU_MEMORYTYPE_HOST,
                   .srcHost = cube.data(),
                   .srcPitch = 16,
                   .srcHeight = 4,
                   .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                   .dstDevice = pitched,
                   .dstPitch = pitch,
                   .dstHeight = 2,
                   .WidthInBytes = 8,
                   .Height = 2,
                   .Depth = 2};
  CUDA_MEMCPY2D out{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                    .srcDevice = pitched,
                    .srcPitch = pitch,
                    .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                    .dstDevice = data,
                    .dstPitch = 8,
                    .WidthInBytes = 8,
                    .Height = 4};
  CUDA_MEMCPY3D_PEER across{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                            .srcDevice = pitched,
                            .srcContext = context,
                            .srcPitch = pitch,
                            .srcHeight = 2,
                            .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                            .dstDevice = data,
                            .dstContext = context,
                            .dstPitch = 8,
                            .dstHeight = 2,
                            .WidthInBytes = 8,
                            .Height = 2,
                            .Depth = 2};
  const auto arrives = [&](CUresult result) {
    EXPECT_OK(result);
    EXPECT_EQ(read(data, 9), (std::vector{37, 38, 41, 42, 53, 54, 57, 58, 0}));
    EXPECT_OK(cuMemsetD32(data, 0, kWords));
  };
  OK(cuMemcpy3D(&in));
  arrives(cuMemcpy2DUnaligned(&out));
  arrives(cuMemcpy2D(&out));
  OK(cuMemsetD8(pitched, 0, 8 * pitch));
  OK(cuMemcpy3DAsync(&in, nullptr));
  arrives(cuMemcpy2DAsync(&out, nullptr));
  arrives(cuMemcpy3DPeer(&across));
  arrives(cuMemcpy3DPeerAsync(&across, nullptr));
  out.dstPitch = 4;
  ANSWER(cuMemcpy2D(&out));
  in.srcHeight = 1;
  ANSWER(cuMemcpy3D(&in));
}

TEST_F(Memory, CopiesInBatches) {
  const std::vector<int> values = ascending(16);
  CUdeviceptr to[] = {data, data + 4}, from[] = {addressOf(&values[5]), addressOf(&values[9])};
  size_t sizes[] = {4, 4}, start = 0, failed = 0;
  CUmemcpyAttributes attributes{CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL};
  OK(cuMemcpyBatchAsync(to, from, sizes, 2, &attributes, &start, 1, stream));
  CUDA_MEMCPY3D_BATCH_OP box{.extent = {4, 2, 1}, .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  box.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{addressOf(&values[1]), 12}}};
  box.dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{data + 8}}};
  OK(cuMemcpy3DBatchAsync(1, &box, 0, stream));
  to[0] = box.dst.op.ptr.ptr = data + 16;
  OK(VARIANT(cuMemcpy3DBatchAsync, 12080)(1, &box, &failed, 0, stream));
  OK(VARIANT(cuMemcpyBatchAsync, 12080)(to, from, sizes, 1, &attributes, &start, 1, &failed, stream));
  EXPECT_EQ(read(data, 6), (std::vector{5, 9, 1, 4, 5, 4}));
  ANSWER(cuMemcpyBatchAsync(to, from, sizes, 2, &attributes, &start, 1, nullptr));
}

TEST_F(Memory, RegistersTheHostsOwn) {
  std::vector<int> values(4096, 4);
  CUdeviceptr mapped = 0;
  unsigned flags = 0;
  ANSWER(cuMemHostGetDevicePointer(&mapped, values.data(), 0));
  ANSWER(cuMemHostUnregister(values.data()));
  OK(cuMemHostRegister(values.data(), 8192, CU_MEMHOSTREGISTER_DEVICEMAP));
  ANSWER(cuMemHostRegister(&values[16], 64, 0));
  ANSWER(cuMemHostRegister(newPinned(), 64, 0));
  ANSWER(cuMemFreeHost(values.data()));
  OK(cuMemHostGetDevicePointer(&mapped, &values[3], 0));
  OK(launch("append", stream, mapped, 2));
  OK(cuStreamSynchronize(stream));
  EXPECT_EQ(values[3], 42);
  ANSWER(cuMemHostUnregister(&values[3]));
  OK(cuMemHostUnregister(values.data()));
  void* pinned = nullptr;
  OK(cuMemHostAlloc(&pinned, 64, CU_MEMHOSTALLOC_PORTABLE));
  OK(cuMemHostGetFlags(&flags, pinned));
  ANSWER(flags);
}

TEST_F(Memory, DescribesPointers) {
  CUdeviceptr managed = 0, base = 0;
  OK(cuMemAllocManaged(&managed, 100, CU_MEM_ATTACH_GLOBAL));
  const int ordinary = 0;
  for (const CUdeviceptr address : {data + 8, addressOf(newPinned()) + 8, managed + 8, addressOf(&ordinary)}) {
    ANSWER(pointerAttribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address));
    ANSWER(pointerAttribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, address));
    ANSWER(pointerAttribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, address));
    ANSWER(pointerAttribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
    ANSWER(pointerAttribute(CU_POINTER_ATTRIBUTE_HOST_POINTER, address) == static_cast<long long>(address));
    CUcontext owner = nullptr;
    CUdeviceptr onDevice = 1, onHost = 1;
    int type = 77, ordinal = 77;
    CUpointer_attribute which[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void* outs[] = {&owner, &type, &onDevice, &onHost, &ordinal};
    OK(cuPointerGetAttributes(5, which, outs, address));
    ANSWER(owner == context);
    ANSWER(type);
    ANSWER(ordinal);
    ANSWER(onDevice == address ? 1 : onDevice);
    ANSWER(onHost == address ? 1 : onHost);
  }
  const unsigned yes = 1;
  OK(cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, data));
  EXPECT_EQ(pointerAttribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, data), 1);
  size_t bytes = 0;
  OK(cuMemGetAddressRange(&base, &bytes, data + 100));
  EXPECT_TRUE(base == data && bytes == kBytes);
  ANSWER(cuMemGetAddressRange(&base, &bytes, addressOf(&ordinary)));
}

TEST_F(Memory, RemembersAdviceByPage) {
  size_t half = 2 << 20, start = 0;
  CUdeviceptr managed = 0;
  OK(cuMemAllocManaged(&managed, 2 * half, CU_MEM_ATTACH_GLOBAL));
  *reinterpret_cast<int*>(managed) = 1;
  OK(cuMemAdvise(managed, half, CU_MEM_ADVISE_SET_READ_MOSTLY, kOnDevice));
  OK(cuMemAdvise(managed, half, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, kOnHost));
  OK(VARIANT(cuMemAdvise, 8000)(managed, 2 * half, CU_MEM_ADVISE_SET_ACCESSED_BY, 0));
  OK(cuMemPrefetchAsync(managed, half, kOnDevice, 0, stream));
  OK(VARIANT(cuMemPrefetchAsync, 8000)(managed + half, half, CU_DEVICE_CPU, stream));
  OK(cuStreamAttachMemAsync(stream, managed, 0, CU_MEM_ATTACH_SINGLE));
  OK(launch("append", stream, managed, 2));
  OK(cuStreamSynchronize(stream));
  EXPECT_EQ(*reinterpret_cast<int*>(managed), 12);
  for (const int id : {1, 2, 3, 4, 5, 7}) {
    ANSWER(rangeAttribute(CUmem_range_attribute(id), managed, half));
    ANSWER(rangeAttribute(CUmem_range_attribute(id), managed, 2 * half));
  }
  CUmemLocation location = kOnHost;
  OK(cuMemPrefetchBatchAsync(&managed, &half, 1, &location, &start, 1, 0, stream));
  OK(cuStreamSynchronize(stream));
  int last = 0;
  void* out = &last;
  size_t capacity = sizeof last;
  CUmem_range_attribute which = CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION;
  OK(cuMemRangeGetAttributes(&out, &capacity, &which, 1, managed, 2 * half));
  ANSWER(last);
  ANSWER(cuMemDiscardBatchAsync(&managed, &half, 1, 0, stream));
  ANSWER(cuMemDiscardAndPrefetchBatchAsync(&managed, &half, 1, &location, &start, 1, 0, stream));
  ANSWER(cuMemAdvise(data, kBytes, CU_MEM_ADVISE_SET_READ_MOSTLY, kOnDevice));
  ANSWER(cuMemPrefetchAsync(data, kBytes, kOnDevice, 0, stream));
  ANSWER(cuStreamAttachMemAsync(stream, data, 0, CU_MEM_ATTACH_GLOBAL));
}

}  // namespace
