// kernels.cuh in OpenCL C, with the same algorithms and launch shapes. Shuffles become local memory. Fixed loops are
// unrolled and pointers are `restrict`, which is what PoCL needs in order to vectorise across work-items.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define IN(type) global const type* restrict
#define OUT(type) global type* restrict
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL _Pragma("unroll")

kernel void saxpy(IN(float) x, IN(float) y, OUT(float) z, int n) {
  const size_t i = get_global_id(0);
  if (i < n) z[i] = 2.5f * x[i] + y[i];
}

kernel void saxpyFloat4(IN(float4) x, IN(float4) y, OUT(float4) z, int n) {
  const size_t i = get_global_id(0);
  if (i < n) z[i] = 2.5f * x[i] + y[i];
}

kernel void halfAxpy(IN(half) x, IN(half) y, OUT(half) z, int n) {
  const size_t i = get_global_id(0);
  if (i < n) vstore_half2(2.5f * vload_half2(i, x) + vload_half2(i, y), i, z);
}

kernel void gridStride(IN(double) x, IN(double) y, OUT(double) z, int n) {
  for (size_t i = get_global_id(0); i < n; i += get_global_size(0)) z[i] = x[i] * y[i] + 0.5;
}

kernel void stencil2d(IN(float) in, OUT(float) out, int n) {
  const size_t x = get_global_id(0), y = get_global_id(1), i = y * n + x;
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

kernel void stencil3d(IN(float) in, OUT(float) out, int n) {
  const size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), i = (z * n + y) * n + x;
  if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
  out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * in[i];
}

kernel void convolution(IN(float) in, IN(float) weights, OUT(float) out, int n) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x >= n || y >= n) return;
  float sum = 0;
  UNROLL for (int v = 0; v < 5; ++v) {
    const int row = clamp(y + v - 2, 0, n - 1);
    UNROLL for (int u = 0; u < 5; ++u) sum += weights[v * 5 + u] * in[row * n + clamp(x + u - 2, 0, n - 1)];
  }
  out[y * n + x] = sum;
}

kernel void greyScale(IN(uchar) rgb, OUT(uchar) grey, int n) {
  const size_t i = get_global_id(0);
  if (i < n) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

kernel void sobel(IN(uchar) in, OUT(uchar) out, int n) {
  const size_t x = get_global_id(0), y = get_global_id(1);
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  global const uchar *row = in + y * n + x, *up = row - n, *down = row + n;
  const int dx = up[1] + 2 * row[1] + down[1] - up[-1] - 2 * row[-1] - down[-1];
  const int dy = down[-1] + 2 * down[0] + down[1] - up[-1] - 2 * up[0] - up[1];
  out[y * n + x] = min(255u, (abs(dx) + abs(dy)) / 4);
}

kernel void transpose(IN(float) in, OUT(float) out, int n) {
  local float tile[32][33];
  const size_t tx = get_local_id(0), ty = get_local_id(1), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
  UNROLL for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = in[(top + ty + j) * n + left + tx];
  SYNC();
  UNROLL for (int j = 0; j < 32; j += 8) out[(left + ty + j) * n + top + tx] = tile[tx][ty + j];
}

// Identifiers are asked for again after each barrier. PoCL would save a variable for every work-item and lose its
// pattern.
#define TX get_local_id(0)
#define TY get_local_id(1)
#define GX get_global_id(0)
#define GY get_global_id(1)

kernel void matmulNaive(IN(float) a, IN(float) b, OUT(float) c, int n) {
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[GY * n + k] * b[k * n + GX];
  c[GY * n + GX] = sum;
}

kernel void matmulTiled(IN(float) a, IN(float) b, OUT(float) c, int n) {
  local float left[16][16], right[16][16];
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[TY][TX] = a[GY * n + start + TX];
    right[TY][TX] = b[(start + TY) * n + GX];
    SYNC();
    UNROLL for (int k = 0; k < 16; ++k) sum += left[TY][k] * right[k][TX];
    SYNC();
  }
  c[GY * n + GX] = sum;
}

#define ROW (get_group_id(1) * 64 + TY)
#define COLUMN (get_group_id(0) * 64 + TX)
#define LOAD_FLOAT(index, array) array[index]
#define REGISTER_TILED(name, type, load)                                     \
  kernel void name(IN(type) a, IN(type) b, OUT(float) c, int n) {            \
    local float left[64][16], right[16][64];                                 \
    float4 sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;                           \
    for (int start = 0; start < n; start += 16) {                            \
      UNROLL for (int i = 0; i < 4; ++i) {                                   \
        left[TY + 16 * i][TX] = load((ROW + 16 * i) * n + start + TX, a);    \
        right[TY][4 * TX + i] = load((start + TY) * n + COLUMN + 16 * i, b); \
      }                                                                      \
      SYNC();                                                                \
      UNROLL for (int k = 0; k < 16; ++k) {                                  \
        const float4 factors = vload4(TX, right[k]);                         \
        sum0 += left[TY][k] * factors;                                       \
        sum1 += left[TY + 16][k] * factors;                                  \
        sum2 += left[TY + 32][k] * factors;                                  \
        sum3 += left[TY + 48][k] * factors;                                  \
      }                                                                      \
      SYNC();                                                                \
    }                                                                        \
    storeSpread(sum0, c + ROW * n + COLUMN);                                 \
    storeSpread(sum1, c + (ROW + 16) * n + COLUMN);                          \
    storeSpread(sum2, c + (ROW + 32) * n + COLUMN);                          \
    storeSpread(sum3, c + (ROW + 48) * n + COLUMN);                          \
  }

void storeSpread(float4 values, global float* row) {
  row[0] = values.x;
  row[16] = values.y;
  row[32] = values.z;
  row[48] = values.w;
}

REGISTER_TILED(matmulRegisters, float, LOAD_FLOAT)
REGISTER_TILED(matmulHalf, half, vload_half)

// Where CUDA shuffles, one work-item combines its group's values, which on a CPU is cheaper than a tree of barriers.
// Every work-item gets the result of its own group of `width`.
#define COMBINE(name, operation)                                                \
  float name(float value, local float* values, int width) {                     \
    values[TX] = value;                                                         \
    SYNC();                                                                     \
    if (TX % width == 0) {                                                      \
      for (int i = 1; i < width; ++i) value = operation(value, values[TX + i]); \
      values[TX] = value;                                                       \
    }                                                                           \
    SYNC();                                                                     \
    return values[TX - TX % width];                                             \
  }
#define ADD(a, b) ((a) + (b))
COMBINE(groupSum, ADD)
COMBINE(groupMax, max)

kernel void matvec(IN(float) matrix, IN(float) x, OUT(float) y, int columns) {
  local float values[256];
  float sum = 0;
  for (size_t i = TX % 32; i < columns; i += 32) sum += matrix[GX / 32 * columns + i] * x[i];
  sum = groupSum(sum, values, 32);
  if (TX % 32 == 0) y[GX / 32] = sum;
}

kernel void sparseMatvec(IN(int) start, IN(int) column, IN(float) value, IN(float) x, OUT(float) y, int rows) {
  if (GX >= rows) return;
  float sum = 0;
  for (int i = start[GX]; i < start[GX + 1]; ++i) sum += value[i] * x[column[i]];
  y[GX] = sum;
}

kernel void reduceShared(IN(int) in, global int* total, int n) {
  local int sums[256];
  const size_t i = get_group_id(0) * 512 + TX;
  sums[TX] = (i < n ? in[i] : 0) + (i + 256 < n ? in[i + 256] : 0);
  SYNC();
  UNROLL for (int level = 7; level >= 0; --level) {
    if (TX < (1 << level)) sums[TX] += sums[TX + (1 << level)];
    SYNC();
  }
  if (TX == 0) atomic_add(total, sums[0]);
}

kernel void dotShuffle(IN(float) x, IN(float) y, volatile global int* total, int n) {
  local float values[256];
  float sum = 0;
  for (size_t i = GX; i < n; i += get_global_size(0)) sum += x[i] * y[i];
  sum = groupSum(sum, values, 256);
  if (TX != 0) return;
  for (int seen = *total; atomic_cmpxchg(total, seen, as_int(as_float(seen) + sum)) != seen;) seen = *total;
}

int scanBlock(int value, local int* sums) {
  sums[TX] = value;
  SYNC();
  UNROLL for (int level = 0; level < 8; ++level) {
    if (TX >= (1 << level)) value += sums[TX - (1 << level)];
    SYNC();
    sums[TX] = value;
    SYNC();
  }
  return value;
}

kernel void scanBlocks(IN(int) in, OUT(int) totals, OUT(int) out, int blocks) {
  local int sums[256];
  const int sum = scanBlock(in[GX], sums);
  out[GX] = sum;
  if (TX == 255) totals[get_group_id(0)] = sum;
}

kernel void scanTotals(IN(int) in, OUT(int) totals, OUT(int) out, int blocks) {
  local int sums[256];
  for (int start = 0, before = 0; start < blocks; start += 256) {
    const int sum = scanBlock(start + TX < blocks ? totals[start + TX] : 0, sums);
    if (start + TX < blocks) totals[start + TX] = before + sum;
    before += sums[255];
    SYNC();
  }
}

kernel void scanAdd(IN(int) in, IN(int) totals, OUT(int) out, int blocks) {
  if (get_group_id(0) > 0) out[GX] += totals[get_group_id(0) - 1];
}

kernel void softmax(IN(float) in, OUT(float) out, int columns) {
  local float tops[256], sums[256];
  in += get_group_id(0) * columns;
  out += get_group_id(0) * columns;
  float top = -INFINITY, sum = 0;
  for (size_t i = TX; i < columns; i += 256) top = max(top, in[i]);
  top = groupMax(top, tops, 256);
  for (size_t i = TX; i < columns; i += 256) sum += out[i] = exp(in[i] - top);
  sum = groupSum(sum, sums, 256);
  for (size_t i = TX; i < columns; i += 256) out[i] /= sum;
}

kernel void layerNorm(IN(float) in, IN(float) gain, OUT(float) out, int columns) {
  local float sums[256], allSquares[256];
  const size_t start = GX / 32 * columns;
  float sum = 0, squares = 0;
  for (size_t i = TX % 32; i < columns; i += 32) {
    sum += in[start + i];
    squares += in[start + i] * in[start + i];
  }
  const float mean = groupSum(sum, sums, 32) / columns;
  const float scale = rsqrt(groupSum(squares, allSquares, 32) / columns - mean * mean + 1e-5f);
  for (size_t i = TX % 32; i < columns; i += 32) out[start + i] = (in[start + i] - mean) * scale * gain[i];
}

kernel void histogram(IN(uchar) in, global int* out, int n) {
  local int bins[256];
  bins[TX] = 0;
  SYNC();
  for (size_t i = GX; i < n; i += get_global_size(0)) atomic_inc(&bins[in[i]]);
  SYNC();
  atomic_add(&out[TX], bins[TX]);
}

kernel void scatterAdd(IN(int) index, IN(int) value, global int* out, int n) {
  if (GX < n) atomic_add(&out[index[GX]], value[GX]);
}

kernel void binarySearch(IN(int) sorted, IN(int) keys, OUT(int) out, int n) {
  if (GX >= n) return;
  int low = 0;
  for (int high = n, key = keys[GX]; low < high;) {
    const int middle = (low + high) / 2;
    if (sorted[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  out[GX] = low;
}

kernel void nbody(IN(float4) body, OUT(float4) out, int n) {
  local float4 tile[256];
  const float selfX = body[GX].x, selfY = body[GX].y, selfZ = body[GX].z;
  float x = 0, y = 0, z = 0;
  for (int start = 0; start < n; start += 256) {
    tile[TX] = body[start + TX];
    SYNC();
    for (int first = 0; first < 256; first += 8) {
      UNROLL for (int j = 0; j < 8; ++j) {
        const float4 other = tile[first + j];
        const float dx = other.x - selfX, dy = other.y - selfY, dz = other.z - selfZ;
        const float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f), pull = other.w * inverse * inverse * inverse;
        x += dx * pull;
        y += dy * pull;
        z += dz * pull;
      }
      SYNC();
    }
  }
  out[GX] = (float4)(x / n, y / n, z / n, 0);
}

float normalCdf(float d) {
  const float k = 1 / (1 + 0.2316419f * fabs(d));
  const float series =
      k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  const float tail = 0.39894228f * exp(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

kernel void blackScholes(IN(float) price, IN(float) strike, IN(float) years, OUT(float) call, int n) {
  const size_t i = GX;
  if (i >= n) return;
  const float spread = 0.3f * sqrt(years[i]), d = (log(price[i] / strike[i]) + 0.065f * years[i]) / spread;
  call[i] = price[i] * normalCdf(d) - strike[i] * exp(-0.02f * years[i]) * normalCdf(d - spread);
}

kernel void mandelbrot(OUT(int) out, int n) {
  const int x = GX, y = GY;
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
