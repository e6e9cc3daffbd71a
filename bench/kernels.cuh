// The kernels, written as people write them for a GPU. They also compile as HIP, apart from the one that uses wmma.
#pragma once

#ifdef __HIP__
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
__device__ inline float exchange(float value, int lanes) { return __shfl_xor(value, lanes, 32); }
#else
#include <cuda_fp16.h>
#include <mma.h>
__device__ inline float exchange(float value, int lanes) { return __shfl_xor_sync(0xffffffff, value, lanes); }
#endif

using Byte = unsigned char;

__device__ inline int globalX() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int globalY() { return blockIdx.y * blockDim.y + threadIdx.y; }

__device__ inline float warpSum(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += exchange(value, lanes);
  return value;
}

__device__ inline float warpMax(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value = fmaxf(value, exchange(value, lanes));
  return value;
}

__device__ inline float blockSum(float value) {
  __shared__ float partial[8];
  value = warpSum(value);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  return warpSum(threadIdx.x % 32 < 8 ? partial[threadIdx.x % 32] : 0);
}

__device__ inline float blockMax(float value) {
  __shared__ float partial[8];
  value = warpMax(value);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  return warpMax(partial[threadIdx.x % 8]);
}

extern "C" {

__global__ void empty() {}

__global__ void saxpy(const float* x, const float* y, float* z, int n) {
  const int i = globalX();
  if (i < n) z[i] = 2.5f * x[i] + y[i];
}

__global__ void saxpyFloat4(const float4* x, const float4* y, float4* z, int n) {
  const int i = globalX();
  if (i >= n) return;
  const float4 a = x[i], b = y[i];
  z[i] = make_float4(2.5f * a.x + b.x, 2.5f * a.y + b.y, 2.5f * a.z + b.z, 2.5f * a.w + b.w);
}

__global__ void halfAxpy(const __half2* x, const __half2* y, __half2* z, int n) {
  const int i = globalX();
  if (i < n) z[i] = __hfma2(__float2half2_rn(2.5f), x[i], y[i]);
}

__global__ void gridStride(const double* x, const double* y, double* z, int n) {
  for (int i = globalX(); i < n; i += gridDim.x * blockDim.x) z[i] = x[i] * y[i] + 0.5;
}

__global__ void stencil2d(const float* in, float* out, int n) {
  const int x = globalX(), y = globalY(), i = y * n + x;
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

__global__ void stencil3d(const float* in, float* out, int n) {
  const int x = globalX(), y = globalY(), z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
  if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
  out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * in[i];
}

__global__ void convolution(const float* in, const float* weights, float* out, int n) {
  const int x = globalX(), y = globalY();
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int v = 0; v < 5; ++v) {
    const int row = min(max(y + v - 2, 0), n - 1);
    for (int u = 0; u < 5; ++u) sum += weights[v * 5 + u] * in[row * n + min(max(x + u - 2, 0), n - 1)];
  }
  out[y * n + x] = sum;
}

__global__ void greyScale(const Byte* rgb, Byte* grey, int n) {
  const int i = globalX();
  if (i < n) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

__global__ void sobel(const Byte* in, Byte* out, int n) {
  const int x = globalX(), y = globalY();
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  const Byte *row = in + y * n + x, *up = row - n, *down = row + n;
  const int dx = up[1] + 2 * row[1] + down[1] - up[-1] - 2 * row[-1] - down[-1];
  const int dy = down[-1] + 2 * down[0] + down[1] - up[-1] - 2 * up[0] - up[1];
  out[y * n + x] = min(255, (abs(dx) + abs(dy)) / 4);
}

__global__ void transpose(const float* in, float* out, int n) {
  __shared__ float tile[32][33];
  const int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = in[(top + ty + j) * n + left + tx];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(left + ty + j) * n + top + tx] = tile[tx][ty + j];
}

__global__ void matmulNaive(const float* a, const float* b, float* c, int n) {
  const int column = globalX(), row = globalY();
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

__global__ void matmulTiled(const float* a, const float* b, float* c, int n) {
  __shared__ float left[16][16], right[16][16];
  const int tx = threadIdx.x, ty = threadIdx.y, column = globalX(), row = globalY();
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[ty][tx] = a[row * n + start + tx];
    right[ty][tx] = b[(start + ty) * n + column];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; ++k) sum += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__global__ void matmulRegisters(const float* a, const float* b, float* c, int n) {
  __shared__ float left[64][16], right[16][64];
  const int tx = threadIdx.x, ty = threadIdx.y, column = blockIdx.x * 64 + tx, row = blockIdx.y * 64 + ty;
  float sum[4][4] = {};
  for (int start = 0; start < n; start += 16) {
    for (int i = 0; i < 64; i += 16) {
      left[ty + i][tx] = a[(row + i) * n + start + tx];
      right[ty][tx + i] = b[(start + ty) * n + column + i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) sum[i][j] += left[ty + 16 * i][k] * right[k][tx + 16 * j];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) c[(row + 16 * i) * n + column + 16 * j] = sum[i][j];
  }
}

#ifndef __HIP__
__global__ void matmulWmma(const __half* a, const __half* b, float* c, int n) {
  using namespace nvcuda::wmma;
  const int column = globalX() / 32 * 16, row = globalY() * 16;
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  for (int k = 0; k < n; k += 16) {
    load_matrix_sync(left, a + row * n + k, n);
    load_matrix_sync(right, b + k * n + column, n);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}
#endif

__global__ void matvec(const float* matrix, const float* x, float* y, int columns) {
  const int row = globalX() / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int i = lane; i < columns; i += 32) sum += matrix[row * columns + i] * x[i];
  sum = warpSum(sum);
  if (lane == 0) y[row] = sum;
}

__global__ void sparseMatvec(const int* start, const int* column, const float* value, const float* x, float* y,
                             int rows) {
  const int row = globalX();
  if (row >= rows) return;
  float sum = 0;
  for (int i = start[row]; i < start[row + 1]; ++i) sum += value[i] * x[column[i]];
  y[row] = sum;
}

__global__ void reduceShared(const int* in, int* total, int n) {
  __shared__ int sums[256];
  const int thread = threadIdx.x, i = blockIdx.x * 512 + thread;
  sums[thread] = (i < n ? in[i] : 0) + (i + 256 < n ? in[i + 256] : 0);
  __syncthreads();
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (thread < half) sums[thread] += sums[thread + half];
    __syncthreads();
  }
  if (thread == 0) atomicAdd(total, sums[0]);
}

__global__ void dotShuffle(const float* x, const float* y, float* total, int n) {
  float sum = 0;
  for (int i = globalX(); i < n; i += gridDim.x * blockDim.x) sum += x[i] * y[i];
  sum = blockSum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

__device__ inline int scanBlock(int value, int* sums) {
  const int thread = threadIdx.x;
  sums[thread] = value;
  __syncthreads();
  for (int step = 1; step < 256; step *= 2) {
    if (thread >= step) value += sums[thread - step];
    __syncthreads();
    sums[thread] = value;
    __syncthreads();
  }
  return value;
}

__global__ void scanBlocks(const int* in, int* totals, int* out, int) {
  __shared__ int sums[256];
  const int sum = out[globalX()] = scanBlock(in[globalX()], sums);
  if (threadIdx.x == 255) totals[blockIdx.x] = sum;
}

__global__ void scanTotals(const int*, int* totals, int*, int blocks) {
  __shared__ int sums[256];
  for (int start = 0, before = 0; start < blocks; start += 256) {
    const int i = start + threadIdx.x, sum = scanBlock(i < blocks ? totals[i] : 0, sums);
    if (i < blocks) totals[i] = before + sum;
    before += sums[255];
    __syncthreads();
  }
}

__global__ void scanAdd(const int*, const int* totals, int* out, int) {
  if (blockIdx.x > 0) out[globalX()] += totals[blockIdx.x - 1];
}

__global__ void softmax(const float* in, float* out, int columns) {
  in += blockIdx.x * columns;
  out += blockIdx.x * columns;
  float top = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) top = fmaxf(top, in[i]);
  top = blockMax(top);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += out[i] = expf(in[i] - top);
  sum = blockSum(sum);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) out[i] /= sum;
}

__global__ void layerNorm(const float* in, const float* gain, float* out, int columns) {
  const int start = globalX() / 32 * columns, lane = threadIdx.x % 32;
  float sum = 0, squares = 0;
  for (int i = lane; i < columns; i += 32) {
    sum += in[start + i];
    squares += in[start + i] * in[start + i];
  }
  const float mean = warpSum(sum) / columns, scale = rsqrtf(warpSum(squares) / columns - mean * mean + 1e-5f);
  for (int i = lane; i < columns; i += 32) out[start + i] = (in[start + i] - mean) * scale * gain[i];
}

__global__ void histogram(const Byte* in, int* out, int n) {
  __shared__ int bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = globalX(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&bins[in[i]], 1);
  __syncthreads();
  atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

__global__ void scatterAdd(const int* index, const int* value, int* out, int n) {
  const int i = globalX();
  if (i < n) atomicAdd(&out[index[i]], value[i]);
}

__global__ void binarySearch(const int* sorted, const int* keys, int* out, int n) {
  const int i = globalX();
  if (i >= n) return;
  int low = 0;
  for (int high = n, key = keys[i]; low < high;) {
    const int middle = (low + high) / 2;
    if (sorted[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  out[i] = low;
}

__global__ void nbody(const float4* body, float4* out, int n) {
  __shared__ float4 tile[256];
  const float4 self = body[globalX()];
  float x = 0, y = 0, z = 0;
  for (int start = 0; start < n; start += 256) {
    tile[threadIdx.x] = body[start + threadIdx.x];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < 256; ++j) {
      const float4 other = tile[j];
      const float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), pull = other.w * inverse * inverse * inverse;
      x += dx * pull;
      y += dy * pull;
      z += dz * pull;
    }
    __syncthreads();
  }
  out[globalX()] = make_float4(x / n, y / n, z / n, 0);
}

__device__ inline float normalCdf(float d) {
  const float k = 1 / (1 + 0.2316419f * fabsf(d));
  const float series =
      k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  const float tail = 0.39894228f * expf(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

__global__ void blackScholes(const float* price, const float* strike, const float* years, float* call, int n) {
  const int i = globalX();
  if (i >= n) return;
  const float spread = 0.3f * sqrtf(years[i]), d = (logf(price[i] / strike[i]) + 0.065f * years[i]) / spread;
  call[i] = price[i] * normalCdf(d) - strike[i] * expf(-0.02f * years[i]) * normalCdf(d - spread);
}

__global__ void mandelbrot(int* out, int n) {
  const int x = globalX(), y = globalY();
  if (x >= n || y >= n) return;
  const float cr = 3.0f * x / n - 2.1f, ci = 3.0f * y / n - 1.5f;
  float r = 0, i = 0;
  int steps = 0;
  for (; steps < 256 && r * r + i * i < 4; ++steps) {
    const float next = r * r - i * i + cr;
    i = 2 * r * i + ci;
    r = next;
  }
  out[y * n + x] = steps;
}

}  // extern "C"
