#include <cooperative_groups.h>

/// Each block reads what the next one wrote before the grid's barrier.
extern "C" __global__ void rotate(int* data) {
  const auto grid = cooperative_groups::this_grid();
  data[blockIdx.x] = blockIdx.x + 1;
  grid.sync();
  const int next = data[(blockIdx.x + 1) % gridDim.x];
  grid.sync();
  data[blockIdx.x] = next;
}
