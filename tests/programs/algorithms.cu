// Thrust and CUB, whose kernels wait for other blocks and choose their shapes by architecture.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "cases.h"

// Enough for several tiles of each algorithm.
std::vector<int> numbers() {
  std::vector<int> values(20011);
  unsigned state = 1;
  for (int& value : values) value = int((state = state * 1664525 + 1013904223) >> 14) - (1 << 17);
  return values;
}

void expectSame(const thrust::device_vector<int>& device, const std::vector<int>& expected) {
  std::vector<int> actual(device.size());
  thrust::copy(device.begin(), device.end(), actual.begin());
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(actual[i], expected[i]);
}

CASE(reduce) {
  const std::vector<int> host = numbers();
  const thrust::device_vector<int> device(host.begin(), host.end());
  EXPECT_EQ(thrust::reduce(device.begin(), device.end()), std::accumulate(host.begin(), host.end(), 0));
}

CASE(scan) {
  std::vector<int> host = numbers();
  thrust::device_vector<int> device(host.begin(), host.end());
  thrust::inclusive_scan(device.begin(), device.end(), device.begin());
  std::partial_sum(host.begin(), host.end(), host.begin());
  expectSame(device, host);
}

CASE(radix_sort) {
  std::vector<int> host = numbers();
  thrust::device_vector<int> device(host.begin(), host.end());
  thrust::sort(device.begin(), device.end());
  std::sort(host.begin(), host.end());
  expectSame(device, host);
}

struct ByLastDigits {
  __host__ __device__ bool operator()(int a, int b) const { return a % 100 < b % 100; }
};

CASE(merge_sort) {
  std::vector<int> host = numbers();
  thrust::device_vector<int> device(host.begin(), host.end());
  thrust::stable_sort(device.begin(), device.end(), ByLastDigits());
  std::stable_sort(host.begin(), host.end(), ByLastDigits());
  expectSame(device, host);
}

int main(int count, char** words) { return runCase(count, words); }
