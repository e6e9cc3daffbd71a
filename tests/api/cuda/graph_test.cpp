#include <unistd.h>

#include <cstring>

#include "graph_fixture.h"

namespace {

TEST_F(Graphs, RunInTheOrderOfTheirEdges) {
  CUgraphNode last = addAppend(graph, 3), first = addAppend(graph, 1), middle = addAppend(graph, 2, {first}), join;
  OK(cuGraphAddEmptyNode(&join, graph, &middle, 1));
  OK(cuGraphAddDependencies(graph, &join, &last, nullptr, 1));
  CUgraphExec executable = instantiate();
  OK(cuGraphUpload(executable, stream));
  ANSWER(cuGraphAddDependencies(graph, &join, &last, nullptr, 1));
  ANSWER(cuGraphAddDependencies(graph, &last, &last, nullptr, 1));
  ANSWER(cuGraphRemoveDependencies(graph, &first, &last, nullptr, 1));
  ANSWER(cuGraphAddEmptyNode(&join, newGraph(), &first, 1));
  OK(VARIANT(cuGraphAddDependencies, 10000)(graph, &last, &first, 1));
  CUgraphExec cyclic = nullptr;
  CUDA_GRAPH_INSTANTIATE_PARAMS parameters{};
  ANSWER(cuGraphInstantiateWithParams(&cyclic, graph, &parameters));
  ANSWER(parameters.result_out);
  OK(VARIANT(cuGraphRemoveDependencies, 10000)(graph, &last, &first, 1));
  OK(VARIANT(cuGraphInstantiate, 11000)(&cyclic, graph, nullptr, nullptr, 0));
  OK(cuGraphDestroy(graph));
  EXPECT_EQ(resultOf(executable), 123);
  {
    // Two launches of one executable graph do not overlap, even in different streams.
    const Gate gate(stream);
    OK(append(stream, 4));
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphLaunch(executable, newStream()));
  }
  OK(cuGraphExecDestroy(executable));
  EXPECT_EQ(word(), 1234123123);
  ANSWER(cuGraphDestroy(nullptr));
  ANSWER(cuGraphLaunch(nullptr, stream));
}

TEST_F(Graphs, DescribeTheirShape) {
  CUgraphNode root = addAppend(graph, 1), left = addAppend(graph, 2, {root}), right = addAppend(graph, 3, {root});
  CUgraphNode from[3], to[3];
  CUgraphEdgeData edges[3];
  size_t count = 3;
  OK(cuGraphGetRootNodes(graph, from, &count));
  EXPECT_TRUE(count == 1 && from[0] == root && from[1] == nullptr);
  OK(cuGraphGetEdges(graph, from, to, edges, &(count = 3)));
  EXPECT_TRUE(count == 2 && from[1] == root && to[0] == left && to[1] == right);
  OK(cuGraphNodeGetDependentNodes(root, to, nullptr, &(count = 3)));
  EXPECT_EQ(count, 2U);
  OK(cuGraphNodeGetDependencies(right, from, nullptr, &(count = 3)));
  EXPECT_TRUE(count == 1 && from[0] == root);
  CUgraph clone = nullptr;
  CUgraphNode twin = nullptr;
  OK(cuGraphClone(&clone, graph));
  OK(cuGraphNodeFindInClone(&twin, root, clone));
  ANSWER(cuGraphNodeFindInClone(&twin, root, newGraph()));
  OK(cuGraphNodeFindInClone(&twin, root, clone));
  OK(cuGraphDestroyNode(left));
  OK(VARIANT(cuGraphGetEdges, 10000)(graph, nullptr, nullptr, &count));
  EXPECT_EQ(count, 1U);
  OK(VARIANT(cuGraphNodeGetDependentNodes, 10000)(twin, nullptr, &count));
  EXPECT_EQ(count, 2U);
  const CUgraphEdgeData early{CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  OK(cuGraphRemoveDependencies(graph, &root, &right, nullptr, 1));
  OK(cuGraphAddDependencies(graph, &root, &right, &early, 1));
  ANSWER(VARIANT(cuGraphNodeGetDependencies, 10000)(right, from, &(count = 1)));
  const std::string path = testing::TempDir() + "graph" + std::to_string(getpid());
  OK(cuGraphDebugDotPrint(graph, path.c_str(), 0));
  EXPECT_NE(contentOf(path).find("append"), std::string::npos);
  std::remove(path.c_str());
}

TEST_F(Graphs, KernelNodesCanBeChanged) {
  CUgraphNode first = addAppend(graph, 1), second = addAppend(graph, 2, {first});
  CUDA_KERNEL_NODE_PARAMS read{};
  OK(cuGraphKernelNodeGetParams(second, &read));
  EXPECT_EQ(read.func, function("append"));
  EXPECT_EQ(*static_cast<int*>(read.kernelParams[1]), 2);
  OK(cuGraphKernelNodeSetParams(first, &read));
  CUgraphExec executable = instantiate(CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  cuuint64_t flags = 0;
  OK(cuGraphExecGetFlags(executable, &flags));
  ANSWER(flags);
  EXPECT_EQ(resultOf(executable), 22);
  OK(cuGraphExecKernelNodeSetParams(executable, second, appending(7)));
  EXPECT_EQ(resultOf(executable), 27);
  unsigned enabled = 1;
  OK(cuGraphNodeSetEnabled(executable, first, 0));
  OK(cuGraphNodeGetEnabled(executable, first, &enabled));
  EXPECT_EQ(enabled, 0U);
  EXPECT_EQ(resultOf(executable), 7);
  ANSWER(cuGraphExecKernelNodeSetParams(executable, addAppend(graph, 3), appending(7)));
  CUkernelNodeAttrValue value{};
  value.priority = -1;
  OK(cuGraphKernelNodeSetAttribute(first, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &value));
  OK(cuGraphKernelNodeCopyAttributes(second, first));
  OK(cuGraphKernelNodeGetAttribute(second, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &(value = {})));
  ANSWER(value.priority);
  read = *appending(1);
  read.blockDimX = 0;
  ANSWER(cuGraphKernelNodeSetParams(first, &read));
}

TEST_F(Graphs, FillCopyAndCallTheHost) {
  int* pinned = newPinned();
  CUDA_MEMSET_NODE_PARAMS fill{data, 0, 5, 4, 2, 1};
  CUDA_MEMCPY3D copy{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                     .srcDevice = data,
                     .dstMemoryType = CU_MEMORYTYPE_HOST,
                     .dstHost = pinned,
                     .WidthInBytes = 8,
                     .Height = 1,
                     .Depth = 1};
  CUDA_HOST_NODE_PARAMS call{[](void* number) { ++*static_cast<int*>(number); }, pinned};
  CUgraphNode filling, copying, calling;
  OK(cuGraphAddMemsetNode(&filling, graph, nullptr, 0, &fill, context));
  OK(cuGraphAddMemcpyNode(&copying, graph, &filling, 1, &copy, context));
  OK(cuGraphAddHostNode(&calling, graph, &copying, 1, &call));
  ANSWER(cuGraphMemsetNodeGetParams(copying, &fill));
  OK(cuGraphMemsetNodeGetParams(filling, &(fill = {})));
  OK(cuGraphMemcpyNodeGetParams(copying, &(copy = {})));
  OK(cuGraphHostNodeGetParams(calling, &(call = {})));
  const auto shift = [&] {
    ++fill.value;
    call.userData = copy.dstHost = static_cast<int*>(copy.dstHost) + 2;
  };
  shift();
  OK(cuGraphMemsetNodeSetParams(filling, &fill));
  OK(cuGraphMemcpyNodeSetParams(copying, &copy));
  OK(cuGraphHostNodeSetParams(calling, &call));
  CUgraphExec executable = instantiate();
  EXPECT_EQ(resultOf(executable), 6);
  shift();
  OK(cuGraphExecMemsetNodeSetParams(executable, filling, &fill, context));
  OK(cuGraphExecMemcpyNodeSetParams(executable, copying, &copy, context));
  OK(cuGraphExecHostNodeSetParams(executable, calling, &call));
  EXPECT_EQ(resultOf(executable), 7);
  EXPECT_EQ(std::vector(pinned, pinned + 6), (std::vector{0, 0, 7, 6, 8, 7}));
  ANSWER(cuGraphNodeSetEnabled(executable, calling, 0));
}

TEST_F(Graphs, TakeNodesOfAnyType) {
  CUgraphNodeParams fill{CU_GRAPH_NODE_TYPE_MEMSET}, write{CU_GRAPH_NODE_TYPE_BATCH_MEM_OP};
  fill.memset = {data, 0, 1, 4, 1, 1, context};
  CUstreamBatchMemOpParams operation{};
  operation.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, data + 4, {8}};
  write.memOp = {context, 1, &operation};
  CUgraphNode filling, writing;
  OK(cuGraphAddNode(&filling, graph, nullptr, nullptr, 0, &fill));
  OK(VARIANT(cuGraphAddNode, 12020)(&writing, graph, &filling, 1, &write));
  CUgraphNodeType type;
  OK(cuGraphNodeGetType(writing, &type));
  EXPECT_EQ(type, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
  CUDA_BATCH_MEM_OP_NODE_PARAMS batch{};
  OK(cuGraphBatchMemOpNodeGetParams(writing, &batch));
  EXPECT_EQ(batch.paramArray[0].writeValue.value, 8U);
  fill.memset.value = 2;
  OK(cuGraphNodeSetParams(filling, &fill));
  ANSWER(cuGraphNodeSetParams(writing, &fill));
  CUgraphExec executable = instantiate();
  EXPECT_EQ(resultOf(executable), 2);
  fill.memset.value = 3;
  OK(cuGraphExecNodeSetParams(executable, filling, &fill));
  EXPECT_EQ(resultOf(executable), 3);
  EXPECT_EQ(word(1), 8);
}

TEST_F(Graphs, RecordAndAwaitEvents) {
  CUevent unused = newEvent(), before = newEvent(), after = newEvent(), found = nullptr;
  CUgraphNode waiting, recording;
  OK(cuGraphAddEventWaitNode(&waiting, graph, nullptr, 0, before));
  CUgraphNode work = addAppend(graph, 2, {waiting});
  OK(cuGraphAddEventRecordNode(&recording, graph, &work, 1, after));
  OK(cuGraphEventWaitNodeSetEvent(waiting, unused));
  OK(cuGraphEventRecordNodeSetEvent(recording, unused));
  OK(cuGraphEventWaitNodeGetEvent(waiting, &found));
  EXPECT_EQ(found, unused);
  OK(cuGraphEventRecordNodeGetEvent(recording, &(found = nullptr)));
  EXPECT_EQ(found, unused);
  CUgraphExec executable = instantiate();
  OK(cuGraphExecEventWaitNodeSetEvent(executable, waiting, before));
  OK(cuGraphExecEventRecordNodeSetEvent(executable, recording, after));
  CUstream other = newStream();
  Gate gate(other);
  OK(append(other, 1));
  OK(cuEventRecord(before, other));
  OK(cuGraphLaunch(executable, stream));
  OK(cuStreamWaitEvent(other, after, 0));
  OK(append(other, 3));
  gate.open();
  EXPECT_EQ(word(), 123);
}

TEST_F(Graphs, HoldCopiesOfChildGraphs) {
  CUgraph child = newGraph(), embedded = nullptr;
  CUgraphNode inner = addAppend(child, 2), first = addAppend(graph, 1), nesting;
  OK(cuGraphAddChildGraphNode(&nesting, graph, &first, 1, child));
  addAppend(graph, 3, {nesting});
  OK(cuGraphKernelNodeSetParams(inner, appending(9)));
  CUgraphExec executable = instantiate();
  EXPECT_EQ(resultOf(executable), 123);
  OK(cuGraphExecChildGraphNodeSetParams(executable, nesting, child));
  EXPECT_EQ(resultOf(executable), 193);
  OK(cuGraphChildGraphNodeGetGraph(nesting, &embedded));
  ANSWER(cuGraphDestroy(embedded));
  size_t count = 1;
  OK(cuGraphGetNodes(embedded, &inner, &count));
  OK(cuGraphExecKernelNodeSetParams(executable, inner, appending(5)));
  EXPECT_EQ(resultOf(executable), 153);
  addAppend(child, 1);
  ANSWER(cuGraphExecChildGraphNodeSetParams(executable, nesting, child));
}

TEST_F(Graphs, UpdateOnlyFromTheSameShape) {
  addAppend(graph, 2, {addAppend(graph, 1)});
  CUgraphExec executable = instantiate();
  CUgraph same = newGraph(), loose = newGraph(), retyped = newGraph();
  addAppend(same, 4, {addAppend(same, 3)});
  CUgraphExecUpdateResultInfo info{};
  OK(cuGraphExecUpdate(executable, same, &info));
  addAppend(loose, 5);
  ANSWER(cuGraphExecUpdate(executable, loose, &info));
  ANSWER(info.result);
  addAppend(loose, 6);
  ANSWER(cuGraphExecUpdate(executable, loose, &info));
  ANSWER(info.result);
  CUgraphNode first = addAppend(retyped, 7), filling;
  const CUDA_MEMSET_NODE_PARAMS fill{data, 0, 5, 4, 1, 1};
  OK(cuGraphAddMemsetNode(&filling, retyped, &first, 1, &fill, context));
  ANSWER(cuGraphExecUpdate(executable, retyped, &info));
  ANSWER(info.result);
  ANSWER(info.errorNode == filling);
  EXPECT_EQ(resultOf(executable), 34);
}

TEST_F(Graphs, AllocateMemoryThatOutlivesTheLaunch) {
  CUDA_MEM_ALLOC_NODE_PARAMS allocation{{CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, kOnDevice}};
  allocation.bytesize = kBytes;
  CUgraphNode allocating, freeing;
  OK(cuGraphAddMemAllocNode(&allocating, graph, nullptr, 0, &allocation));
  OK(cuGraphMemAllocNodeGetParams(allocating, &(allocation = {})));
  EXPECT_EQ(allocation.bytesize, kBytes);
  const CUDA_MEMSET_NODE_PARAMS fill{allocation.dptr, 0, 5, 4, 1, 1};
  CUgraphNode filling;
  OK(cuGraphAddMemsetNode(&filling, graph, &allocating, 1, &fill, context));
  CUgraph clone = nullptr;
  ANSWER(cuGraphClone(&clone, graph));
  ANSWER(cuGraphDestroyNode(filling));
  ANSWER(cuGraphRemoveDependencies(graph, &allocating, &filling, nullptr, 1));
  CUgraphExec executable = instantiate(), second = nullptr;
  ANSWER(cuGraphInstantiate(&second, graph, 0));
  OK(cuGraphLaunch(executable, stream));
  ANSWER(cuGraphLaunch(executable, stream));
  EXPECT_EQ(read(allocation.dptr, 1)[0], 5);
  OK(cuMemFreeAsync(allocation.dptr, stream));
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphDestroy(graph));
  EXPECT_EQ(read(allocation.dptr, 1)[0], 5);
  uint64_t used = 0, zero = 0;
  OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &used));
  EXPECT_GE(used, kBytes);

  graph = newGraph();
  ANSWER(cuGraphAddMemFreeNode(&freeing, graph, nullptr, 0, data));
  OK(cuGraphAddMemFreeNode(&freeing, graph, nullptr, 0, allocation.dptr));
  CUdeviceptr freed = 0;
  OK(cuGraphMemFreeNodeGetParams(freeing, &freed));
  EXPECT_EQ(freed, allocation.dptr);
  executable = instantiate();
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphDestroy(graph));
  OK(cuStreamSynchronize(stream));
  OK(cuDeviceGraphMemTrim(0));
  OK(cuDeviceSetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, &zero));
  OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, &used));
  EXPECT_EQ(used, 0U);
}

TEST_F(Graphs, KeepUserObjectsUntilTheLastLaunchEnds) {
  std::atomic<bool> destroyed = false;
  CUuserObject object = nullptr;
  ANSWER(cuUserObjectCreate(&object, &destroyed, raiseFlag, 1, 0));
  OK(cuUserObjectCreate(&object, &destroyed, raiseFlag, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  OK(cuUserObjectRetain(object, 1));
  OK(cuGraphRetainUserObject(graph, object, 2, 0));
  OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  OK(cuGraphReleaseUserObject(graph, object, 2));
  OK(cuUserObjectRelease(object, 1));
  addAppend(graph, 1);
  CUgraphExec executable = instantiate();
  OK(cuGraphDestroy(graph));
  Gate gate(stream);
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphExecDestroy(executable));
  usleep(10000);
  EXPECT_FALSE(destroyed);
  gate.open();
  EXPECT_EQ(word(), 1);
  EXPECT_TRUE(await(destroyed));
}

TEST_F(Graphs, LoopAndBranch) {
  CUgraphNode previous = nullptr;
  const auto addConditional = [&](CUgraphConditionalNodeType type, unsigned bodies, unsigned value) {
    CUgraphNodeParams parameters{CU_GRAPH_NODE_TYPE_CONDITIONAL};
    parameters.conditional = {0, type, bodies, nullptr, context};
    EXPECT_OK(cuGraphConditionalHandleCreate(&parameters.conditional.handle, graph, context, value,
                                             CU_GRAPH_COND_ASSIGN_DEFAULT));
    CUgraphNode after = previous;
    EXPECT_OK(cuGraphAddNode(&previous, graph, &after, nullptr, after != nullptr, &parameters));
    return parameters.conditional;
  };
  auto loop = addConditional(CU_GRAPH_COND_TYPE_WHILE, 1, 1);
  CUdeviceptr remaining = data + 4;
  void* arguments[] = {&loop.handle, &remaining};
  const CUDA_KERNEL_NODE_PARAMS countDown{function("countDown"), 1, 1, 1, 1, 1, 1, 0, arguments};
  CUgraphNode work = addAppend(loop.phGraph_out[0], 1), counting;
  OK(cuGraphAddKernelNode(&counting, loop.phGraph_out[0], &work, 1, &countDown));
  const auto branch = addConditional(CU_GRAPH_COND_TYPE_IF, 2, 0);
  for (const int i : {0, 1}) addAppend(branch.phGraph_out[i], 2 + i);
  const auto choice = addConditional(CU_GRAPH_COND_TYPE_SWITCH, 3, 2);
  for (const int i : {0, 1, 2}) addAppend(choice.phGraph_out[i], 4 + i);
  CUgraphExec executable = instantiate();
  OK(cuMemsetD32Async(remaining, 3, 1, stream));
  EXPECT_EQ(resultOf(executable), 11136);
  OK(cuMemsetD32Async(remaining, 1, 1, stream));
  EXPECT_EQ(resultOf(executable), 136);
}

}  // namespace
