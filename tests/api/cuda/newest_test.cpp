#include <unistd.h>

#include "graph_fixture.h"

// What CUDA 13.1 to 13.5 add. No driver that has these functions has been recorded, so the values are the manual's.
namespace {

CUmemcpyAttributes inOrder{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};

TEST_F(Graphs, NameThemselvesAndTheirNodes) {
  CUgraphNode first = addAppend(graph, 1), second = addAppend(graph, 2, {first});
  CUgraph container = nullptr;
  OK(cuGraphNodeGetContainingGraph(second, &container));
  EXPECT_EQ(container, graph);
  unsigned graphId = 0, executableId = 0, nodeId = 0;
  unsigned long long toolsIds[2];
  OK(cuGraphGetId(graph, &graphId));
  OK(cuGraphExecGetId(instantiate(), &executableId));
  EXPECT_NE(graphId, executableId);
  OK(cuGraphNodeGetLocalId(second, &nodeId));
  OK(cuGraphNodeGetToolsId(first, &toolsIds[0]));
  OK(cuGraphNodeGetToolsId(addAppend(newGraph(), 1), &toolsIds[1]));
  EXPECT_NE(toolsIds[0], toolsIds[1]);
  const std::string path = testing::TempDir() + "named" + std::to_string(getpid());
  OK(cuGraphDebugDotPrint(graph, path.c_str(), 0));
  const std::string name = "-> \"graph_" + std::to_string(graphId) + "_node_" + std::to_string(nodeId);
  EXPECT_NE(contentOf(path).find(name), std::string::npos);
  std::remove(path.c_str());
}

TEST_F(Graphs, GiveTheParametersOfAnyNode) {
  CUgraph child = newGraph();
  CUdeviceptr memory = 0;
  OK(cuStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(append(stream, 4));
  OK(cuMemAllocAsync(&memory, 96, stream));
  OK(cuMemsetD16Async(memory, 7, 3, stream));
  OK(cuMemcpyDtoDAsync(data, memory, 6, stream));
  OK(cuMemFreeAsync(memory, stream));
  OK(cuLaunchHostFunc_v2(stream, raiseFlag, &child, CU_HOST_TASK_SPINWAIT));
  OK(cuStreamEndCapture(stream, &graph));
  CUgraphNode nodes[7];
  size_t count = 6;
  OK(cuGraphGetNodes(graph, nodes, &count));
  OK(cuGraphAddChildGraphNode(&nodes[6], graph, nullptr, 0, child));
  CUgraphNodeParams read[7];
  for (int i = 0; i < 7; ++i) OK(cuGraphNodeGetParams(nodes[i], &read[i]));
  EXPECT_EQ(*static_cast<int*>(read[0].kernel.kernelParams[1]), 4);
  EXPECT_TRUE(read[1].alloc.dptr == memory && read[1].alloc.bytesize == 96);
  EXPECT_TRUE(read[2].memset.elementSize == 2 && read[2].memset.width == 3 && read[2].memset.ctx == context);
  EXPECT_EQ(read[3].memcpy.copyParams.WidthInBytes, 6U);
  EXPECT_EQ(read[4].free.dptr, memory);
  EXPECT_TRUE(read[5].host.userData == &child && read[5].host.syncMode == CU_HOST_TASK_SPINWAIT);
  EXPECT_TRUE(read[6].type == CU_GRAPH_NODE_TYPE_GRAPH && read[6].graph.graph != child);
}

TEST_F(Graphs, HoldBatchesOfCopies) {
  OK(cuMemcpyHtoD(data, std::vector{0, 0, 5, 6}.data(), 16));
  CUdeviceptr to[] = {data, data + 4}, from[] = {data + 12, data + 8};
  size_t sizes[] = {4, 4}, first = 0, count = 1;
  CUmemcpyAttributes early{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL};
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(cuMemcpyBatchAsync(to, from, sizes, 2, &early, &first, 1, stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  OK(cuMemcpyBatchAsync(to, from, sizes, 2, &inOrder, &first, 1, stream));
  OK(cuStreamEndCapture(stream, &graph));
  CUgraphExec executable = instantiate();
  EXPECT_EQ(resultOf(executable), 6);
  EXPECT_EQ(word(1), 5);
  CUgraphNode node = nullptr;
  CUgraphNodeParams read;
  OK(cuGraphGetNodes(graph, &node, &count));
  OK(cuGraphNodeGetParams(node, &read));
  const CUDA_MEMCPY_BATCH_NODE_PARAMS& batch = read.memcpyBatch;
  EXPECT_TRUE(batch.count == 2 && batch.dsts[1] == to[1] && batch.srcs[1] == from[1] && batch.attrsIdxs[0] == 0);
  sizes[0] = 0;
  read.memcpyBatch.sizes = sizes;
  OK(cuGraphExecNodeSetParams(executable, node, &read));
  EXPECT_EQ(resultOf(executable), 0);
}

TEST_F(Graphs, AreRecaptured) {
  struct Listener {
    std::vector<int> heard;
    CUresult answer = CUDA_SUCCESS;
  } listener;
  const auto listen = [](void* pointer, CUgraphNode, const CUgraphNodeParams* before, const CUgraphNodeParams* after,
                         CUgraphRecaptureStatus status) {
    auto& self = *static_cast<Listener*>(pointer);
    const auto digit = [](const CUgraphNodeParams* node) { return *static_cast<int*>(node->kernel.kernelParams[1]); };
    self.heard.push_back(status == CU_GRAPH_RECAPTURE_ERROR ? -1 : 10 * digit(before) + digit(after));
    return self.answer;
  };
  CUdeviceptr first = 0, again = 0;
  const auto work = [&](CUdeviceptr& memory, int digit) {
    EXPECT_OK(cuMemAllocAsync(&memory, 64, stream));
    EXPECT_OK(append(stream, 1));
    const CUresult status = append(stream, digit);
    return status != CUDA_SUCCESS ? status : cuMemFreeAsync(memory, stream);
  };
  const auto begin = [&] {
    return cuStreamBeginRecaptureToGraph(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, graph, listen, &listener);
  };
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(work(first, 2));
  OK(cuStreamEndCapture(stream, &graph));
  OK(begin());
  OK(work(again, 3));
  OK(cuStreamEndCapture(stream, nullptr));
  EXPECT_EQ(first, again);
  EXPECT_EQ(resultOf(instantiate()), 13);

  listener.answer = CUDA_ERROR_UNKNOWN;
  OK(begin());
  EXPECT_EQ(work(again, 4), CUDA_ERROR_GRAPH_RECAPTURE_FAILURE);
  EXPECT_EQ(cuStreamEndCapture(stream, nullptr), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  OK(begin());
  EXPECT_EQ(append(stream, 1), CUDA_ERROR_GRAPH_RECAPTURE_FAILURE);
  EXPECT_EQ(cuStreamEndCapture(stream, nullptr), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  OK(begin());
  EXPECT_EQ(cuStreamEndCapture(stream, nullptr), CUDA_ERROR_GRAPH_RECAPTURE_FAILURE);
  EXPECT_EQ(listener.heard, (std::vector{23, 34, -1}));
}

TEST_F(Driver, CopiesWithAttributes) {
  const int values[] = {3, 4};
  OK(cuMemcpyWithAttributesAsync(data, addressOf(values), sizeof values, &inOrder, stream));
  CUDA_MEMCPY3D_BATCH_OP column{.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{.ptr = data}}},
                                .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, {{.ptr = data + 8, .rowLength = 8}}},
                                .extent = {4, 2, 1},
                                .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  OK(cuMemcpy3DWithAttributesAsync(&column, 0, stream));
  EXPECT_EQ(read(data, 5), (std::vector{3, 4, 3, 0, 4}));
}

TEST_F(Driver, ReducesWordsInStreamOrder) {
  OK(cuMemcpyHtoD(data, std::vector{-1, 1, -1, 7}.data(), 16));
  CUstreamBatchMemOpParams steps[6]{};
  const std::pair<CUstreamAtomicReductionOpType, uint64_t> reductions[] = {{CU_STREAM_ATOMIC_REDUCTION_OP_ADD, 7},
                                                                           {CU_STREAM_ATOMIC_REDUCTION_OP_AND, ~2ULL},
                                                                           {CU_STREAM_ATOMIC_REDUCTION_OP_OR, 12}};
  for (int i = 0; i < 6; ++i) {
    const auto type = i < 3 ? CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_64 : CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_32;
    const auto [reduction, value] = reductions[i % 3];
    steps[i].atomicReduction = {CU_STREAM_MEM_OP_ATOMIC_REDUCTION, 0, reduction, type, i < 3 ? data : data + 8, value};
  }
  OK(cuStreamBatchMemOp(stream, 6, steps, 0));
  EXPECT_EQ(read(data, 4), (std::vector{12, 2, 12, 7}));
}

TEST_F(Driver, LetsALaunchChooseItsSharedMemory) {
  CUlaunchAttribute mode{CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE};
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 64 << 10, stream, &mode, 1};
  const auto launchWith = [&](CUsharedMemoryMode wanted) {
    mode.value.sharedMemoryMode = wanted;
    return cuLaunchKernelEx(&config, function("nothing"), nullptr, nullptr);
  };
  EXPECT_EQ(launchWith(CU_SHARED_MEMORY_MODE_DEFAULT), CUDA_ERROR_INVALID_VALUE);
  OK(launchWith(CU_SHARED_MEMORY_MODE_ALLOW_NON_PORTABLE));
  OK(cuFuncSetAttribute(function("nothing"), CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE,
                        CU_SHARED_MEMORY_MODE_ALLOW_NON_PORTABLE));
  OK(launchWith(CU_SHARED_MEMORY_MODE_DEFAULT));
  EXPECT_EQ(launchWith(CU_SHARED_MEMORY_MODE_REQUIRE_PORTABLE), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Driver, CountsParameters) {
  size_t count = 0;
  OK(cuFuncGetParamCount(function("mix"), &count));
  EXPECT_EQ(count, 4U);
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  OK(cuLibraryLoadFromFile(&library, imagePath("basic.ptx").c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "append"));
  OK(cuKernelGetParamCount(kernel, &count));
  EXPECT_EQ(count, 2U);
  OK(cuLibraryUnload(library));
}

TEST_F(Driver, SaysWhereManagedMemoryIs) {
  constexpr size_t kPart = 64 << 10;
  CUdeviceptr managed = 0;
  OK(cuMemAllocManaged(&managed, 3 * kPart, CU_MEM_ATTACH_GLOBAL));
  OK(cuMemPrefetchAsync(managed + kPart, 2 * kPart, kOnDevice, 0, stream));
  OK(cuStreamSynchronize(stream));
  CUmemLocation found[2];
  OK(cuMemGetLocationInfo(managed, 2 * kPart, kPart, 0, found));
  EXPECT_TRUE(found[0].type == CU_MEM_LOCATION_TYPE_HOST && found[1].type == CU_MEM_LOCATION_TYPE_DEVICE);
  OK(cuMemGetLocationInfo(managed, 3 * kPart, 3 * kPart, kPart, found));
  EXPECT_EQ(found[0].type, CU_MEM_LOCATION_TYPE_DEVICE);
  EXPECT_EQ(cuMemGetLocationInfo(data, 8, 8, 0, found), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Driver, DescribesAPool) {
  CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .maxSize = 64 << 20};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN;
  CUmemoryPool pool = nullptr;
  OK(cuMemPoolCreate(&pool, &properties));
  const std::pair<CUmemPool_attribute, uint64_t> expected[] = {
      {CU_MEMPOOL_ATTR_ALLOCATION_TYPE, CU_MEM_ALLOCATION_TYPE_PINNED},
      {CU_MEMPOOL_ATTR_EXPORT_HANDLE_TYPES, CU_MEM_HANDLE_TYPE_NONE},
      {CU_MEMPOOL_ATTR_LOCATION_TYPE, CU_MEM_LOCATION_TYPE_DEVICE},
      {CU_MEMPOOL_ATTR_LOCATION_ID, 0},
      {CU_MEMPOOL_ATTR_MAX_POOL_SIZE, 64 << 20},
      {CU_MEMPOOL_ATTR_LOCALITY_DOMAIN_ID, UINT32_MAX}};
  for (const auto& [which, wanted] : expected) {
    uint64_t value = 0;
    OK(cuMemPoolGetAttribute(pool, which, &value));
    EXPECT_EQ(value, wanted) << which;
  }
  OK(cuMemPoolDestroy(pool));
}

TEST_F(Driver, SplitsProcessorsIntoStructuredGroups) {
  CUdevResource whole, parts[2], rest, found;
  OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  CU_DEV_SM_RESOURCE_GROUP_PARAMS wishes[2] = {{.smCount = 1}, {}};
  OK(cuDevSmResourceSplit(nullptr, 2, &whole, &rest, 0, wishes));
  EXPECT_EQ(wishes[1].smCount, whole.sm.smCount - 1);
  EXPECT_EQ(rest.type, CU_DEV_RESOURCE_TYPE_INVALID);
  wishes[1].smCount = whole.sm.smCount;
  EXPECT_EQ(cuDevSmResourceSplit(parts, 2, &whole, nullptr, 0, wishes), CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
  OK(cuDevSmResourceSplit(parts, 1, &whole, nullptr, 0, wishes));
  OK(cuDeviceGetDevResource(0, &parts[1], CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG));
  parts[1].wqConfig.wqConcurrencyLimit = 3;
  CUdevResourceDesc descriptor = nullptr;
  CUgreenCtx green = nullptr;
  CUstream own = nullptr;
  OK(cuDevResourceGenerateDesc(&descriptor, parts, 2));
  OK(cuGreenCtxCreate(&green, descriptor, 0, CU_GREEN_CTX_NONE));
  OK(cuGreenCtxGetDevResource(green, &found, CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG));
  EXPECT_EQ(found.wqConfig.wqConcurrencyLimit, 3U);
  OK(cuGreenCtxStreamCreate(&own, green, CU_STREAM_NON_BLOCKING, 0));
  OK(cuStreamGetDevResource(own, &found, CU_DEV_RESOURCE_TYPE_SM));
  EXPECT_EQ(found.sm.smCount, 1U);
  CUcontext primary = nullptr;
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuGreenCtxDestroy(green));
  EXPECT_EQ(cuStreamQuery(own), CUDA_ERROR_STREAM_DETACHED);
  OK(cuStreamDestroy(own));
  OK(cuDevicePrimaryCtxRelease(0));
}

}  // namespace
