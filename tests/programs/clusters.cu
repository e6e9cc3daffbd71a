// Thread block clusters, as CUDA C++ uses them. It is built for compute_90.
#include <cooperative_groups.h>

#include "cases.h"

namespace cg = cooperative_groups;

template <class... Parameters, class... Arguments>
cudaError_t launchInClusters(dim3 grid, dim3 block, dim3 cluster, size_t shared, cudaStream_t stream,
                             void (*kernel)(Parameters...), Arguments... arguments) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  const cudaLaunchConfig_t config{grid, block, shared, stream, &attribute, 1};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

__device__ unsigned blockNumber() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }

/// Each block learns the number of the next one in its cluster.
__global__ void askNeighbour(unsigned* out) {
  __shared__ unsigned number;
  const cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x == 0) number = blockNumber();
  cluster.sync();
  const unsigned next = *cluster.map_shared_rank(&number, (cluster.block_rank() + 1) % cluster.num_blocks());
  if (threadIdx.x == blockDim.x - 1) out[blockNumber()] = next;
  cluster.sync();
}

void expectNeighbours(const unsigned* out, dim3 grid, dim3 cluster) {
  for (unsigned block = 0; block < grid.x * grid.y * grid.z; ++block) {
    const unsigned x = block % grid.x, y = block / grid.x % grid.y, z = block / grid.x / grid.y;
    const unsigned next = (z % cluster.z * cluster.y + y % cluster.y) * cluster.x + x % cluster.x + 1;
    const unsigned nextX = x - x % cluster.x + next % cluster.x;
    const unsigned nextY = y - y % cluster.y + next / cluster.x % cluster.y;
    const unsigned nextZ = z - z % cluster.z + next / cluster.x / cluster.y % cluster.z;
    EXPECT_EQ(out[block], (nextZ * grid.y + nextY) * grid.x + nextX);
  }
}

CASE(every_shape) {
  const dim3 grid(8, 3, 2);
  for (const dim3 cluster : {dim3(1), dim3(2), dim3(8), dim3(2, 3), dim3(2, 1, 2), dim3(1, 3, 2)}) {
    unsigned* out = managed<unsigned>(48);
    CHECK(launchInClusters(grid, 40, cluster, 0, nullptr, askNeighbour, out));
    finish();
    expectNeighbours(out, grid, cluster);
  }
}

CASE(sixteen_blocks_need_permission) {
  unsigned* out = managed<unsigned>(32);
  EXPECT_EQ(launchInClusters(32, 32, 16, 0, nullptr, askNeighbour, out), cudaErrorInvalidClusterSize);
  cudaGetLastError();
  CHECK(cudaFuncSetAttribute(askNeighbour, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  CHECK(launchInClusters(32, 32, 16, 0, nullptr, askNeighbour, out));
  finish();
  expectNeighbours(out, 32, 16);
}

CASE(in_a_graph) {
  unsigned* out = managed<unsigned>(12);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(launchInClusters(12, 32, 3, 0, stream, askNeighbour, out));
  CHECK(cudaStreamEndCapture(stream, &graph));
  cudaGraphNode_t node;
  size_t count = 1;
  cudaLaunchAttributeValue value{};
  CHECK(cudaGraphGetNodes(graph, &node, &count));
  CHECK(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
  EXPECT_EQ(value.clusterDim.x, 3);
  for (const unsigned blocks : {3, 4}) {
    value.clusterDim.x = blocks;
    CHECK(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, stream));
    finish();
    expectNeighbours(out, 12, blocks);
  }
}

/// The bins are spread over the cluster's dynamic shared memory.
__global__ void histogram(int* bins, int binsPerBlock, int samples) {
  extern __shared__ int part[];
  const cg::cluster_group cluster = cg::this_cluster();
  for (int i = threadIdx.x; i < binsPerBlock; i += blockDim.x) part[i] = 0;
  cluster.sync();
  for (int i = cg::this_grid().thread_rank(); i < samples; i += cg::this_grid().size()) {
    const int bin = i * 7 % (binsPerBlock * cluster.num_blocks());
    atomicAdd(cluster.map_shared_rank(part, bin / binsPerBlock) + bin % binsPerBlock, 1);
  }
  cluster.sync();
  for (int i = threadIdx.x; i < binsPerBlock; i += blockDim.x) {
    atomicAdd(&bins[cluster.block_rank() * binsPerBlock + i], part[i]);
  }
}

CASE(histogram_on_two_streams) {
  constexpr int kBins = 200;
  int* bins = managed<int>(kBins);
  for (int i = 0; i < 2; ++i) {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    CHECK(launchInClusters(12, 64, 4, kBins, stream, histogram, bins, kBins / 4, 10 * kBins));
  }
  finish();
  for (int i = 0; i < kBins; ++i) EXPECT_EQ(bins[i], 20);
}

__device__ __noinline__ void meet() { cg::this_cluster().sync(); }

/// Warp w of rank r takes part in w + r rounds, and arrives at one more without waiting.
__global__ void __cluster_dims__(2) leaveOneByOne(int* arrivals, int* seen) {
  const cg::cluster_group cluster = cg::this_cluster();
  const int rounds = threadIdx.x / 32 + cluster.block_rank();
  int* own = arrivals + blockIdx.x / 2 * 4;
  for (int round = 0; round < rounds; ++round) {
    atomicAdd(&own[round], 1);
    meet();
    seen[blockIdx.x * blockDim.x + threadIdx.x] += *static_cast<volatile int*>(&own[round]);
  }
  if (rounds % 2 == 0) cluster.barrier_arrive();
}

CASE(threads_that_exit_are_not_awaited) {
  int *arrivals = managed<int>(12), *seen = managed<int>(6 * 96);
  leaveOneByOne<<<6, 96>>>(arrivals, seen);
  finish();
  const int sums[] = {0, 160, 160 + 96, 160 + 96 + 32};
  for (int i = 0; i < 6 * 96; ++i) EXPECT_EQ(seen[i], sums[i % 96 / 32 + i / 96 % 2]);
}

__global__ void __block_size__((32, 2, 1), (2, 1, 1)) countThreads(unsigned* out) { atomicAdd(&out[blockIdx.x], 1); }

CASE(grid_of_clusters) {
  unsigned* out = managed<unsigned>(7);
  countThreads<<<3>>>(out);
  finish();
  for (int block = 0; block < 7; ++block) EXPECT_EQ(out[block], block < 6 ? 64 : 0);
}

__global__ void __cluster_dims__() needsClusters() {}
__global__ void __launch_bounds__(64, 1, 2) atMostTwo() {}

CASE(wrong_shapes_are_refused) {
  EXPECT_EQ(launchInClusters(5, 32, 2, 0, nullptr, askNeighbour, nullptr), cudaErrorInvalidClusterSize);
  EXPECT_EQ(launchInClusters(4, 32, 4, 0, nullptr, leaveOneByOne, nullptr, nullptr), cudaErrorInvalidClusterSize);
  EXPECT_EQ(launchInClusters(4, 32, 4, 0, nullptr, atMostTwo), cudaErrorInvalidClusterSize);
  cudaGetLastError();
  leaveOneByOne<<<3, 32>>>(nullptr, nullptr);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidClusterSize);
  needsClusters<<<2, 32>>>();
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidClusterSize);
  CHECK(launchInClusters(4, 32, 2, 0, nullptr, needsClusters));
  finish();
}

CASE(attributes) {
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, leaveOneByOne));
  EXPECT_EQ(attributes.requiredClusterWidth, 2);
  EXPECT_EQ(attributes.requiredClusterHeight, 1);
  CHECK(cudaFuncSetAttribute(askNeighbour, cudaFuncAttributeRequiredClusterWidth, 2));
  CHECK(cudaFuncSetAttribute(askNeighbour, cudaFuncAttributeRequiredClusterHeight, 2));
  CHECK(cudaFuncSetAttribute(askNeighbour, cudaFuncAttributeRequiredClusterDepth, 1));
  unsigned* out = managed<unsigned>(8);
  askNeighbour<<<dim3(4, 2), 32>>>(out);
  finish();
  expectNeighbours(out, dim3(4, 2), dim3(2, 2));
  int number = 0;
  const cudaLaunchConfig_t config{8, 64};
  CHECK(cudaOccupancyMaxPotentialClusterSize(&number, histogram, &config));
  EXPECT_EQ(number, 8);
  CHECK(cudaOccupancyMaxActiveClusters(&number, leaveOneByOne, &config));
  EXPECT_EQ(number > 0, true);
}

int main(int count, char** words) { return runCase(count, words); }
