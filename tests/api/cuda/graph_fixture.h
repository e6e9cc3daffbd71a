#pragma once

#include "fixture.h"

class Graphs : public Driver {
 protected:
  void SetUp() override {
    Driver::SetUp();
    graph = newGraph();
  }

  static CUgraph newGraph() {
    CUgraph created = nullptr;
    EXPECT_OK(cuGraphCreate(&created, 0));
    return created;
  }

  /// Valid until the next call.
  CUDA_KERNEL_NODE_PARAMS* appending(int digit) {
    digit_ = digit;
    kernel_ = {function("append"), 1, 1, 1, 1, 1, 1, 0, arguments_};
    return &kernel_;
  }

  CUgraphNode addAppend(CUgraph to, int digit, const std::vector<CUgraphNode>& after = {}) {
    CUgraphNode node = nullptr;
    EXPECT_OK(cuGraphAddKernelNode(&node, to, after.data(), after.size(), appending(digit)));
    return node;
  }

  CUgraphExec instantiate(unsigned long long flags = 0) {
    CUgraphExec executable = nullptr;
    EXPECT_OK(cuGraphInstantiate(&executable, graph, flags));
    return executable;
  }

  /// The first word of `data` after one launch, having been zero before it.
  int resultOf(CUgraphExec executable) {
    EXPECT_OK(cuMemsetD32Async(data, 0, 1, stream));
    EXPECT_OK(cuGraphLaunch(executable, stream));
    return word();
  }

  size_t nodeCount() {
    size_t count = 0;
    EXPECT_OK(cuGraphGetNodes(graph, nullptr, &count));
    return count;
  }

  CUgraph graph = nullptr;

 private:
  int digit_ = 0;
  void* arguments_[2] = {&data, &digit_};
  CUDA_KERNEL_NODE_PARAMS kernel_{};
};
