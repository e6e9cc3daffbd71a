// Finds the edges in a batch of colour images: grey-scale, then the Sobel operator. An ordinary CUDA program.
//
//   edges [PICTURE.png [SIDE]]
//
// The picture shows some of the images above their edges. Every pixel is checked against the host's own result.
#include <stb/stb_image_write.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

using Byte = unsigned char;
constexpr int kImages = 16, kShown = 4;

__host__ __device__ Byte brightness(uchar3 pixel) { return (77 * pixel.x + 150 * pixel.y + 29 * pixel.z + 128) >> 8; }

__host__ __device__ Byte edgeStrength(const Byte* image, int x, int y, int side) {
  if (x == 0 || y == 0 || x == side - 1 || y == side - 1) return 0;
  const Byte *row = image + y * side + x, *above = row - side, *below = row + side;
  const int across = above[1] + 2 * row[1] + below[1] - above[-1] - 2 * row[-1] - below[-1];
  const int down = below[-1] + 2 * below[0] + below[1] - above[-1] - 2 * above[0] - above[1];
  return fminf(255.0f, sqrtf(across * across + down * down));
}

__global__ void toGrey(const uchar3* colour, Byte* grey, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) grey[i] = brightness(colour[i]);
}

__global__ void sobel(const Byte* grey, Byte* edges, int side) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const int start = blockIdx.z * side * side;
  if (x < side && y < side) edges[start + y * side + x] = edgeStrength(grey + start, x, y, side);
}

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

// A flower on a chequered ground, with more petals in each image. Both coordinates run from -1 to 1.
uchar3 paint(int image, float x, float y) {
  const float radius = std::hypot(x, y), rim = 0.62f + 0.25f * std::cos((5 + image) * std::atan2(y, x));
  if (radius < 0.18f) return make_uchar3(255, 215, 60);
  if (radius < rim) return make_uchar3(240 - 110 * radius, 30 + 45 * (image % 4), 90 + 150 * radius);
  const bool light = (int(4 * x + 4) + int(4 * y + 4)) % 2;
  return light ? make_uchar3(215, 235, 215) : make_uchar3(170, 205, 180);
}

std::vector<uchar3> paintBatch(int side) {
  std::vector<uchar3> pixels(kImages * side * side);
  for (size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = paint(i / side / side, 2.0f * (i % side) / side - 1, 2.0f * (i / side % side) / side - 1);
  }
  return pixels;
}

std::vector<Byte> findEdges(const std::vector<uchar3>& pixels, int side) {
  const int count = pixels.size();
  uchar3* colour;
  Byte *grey, *edges;
  cudaEvent_t start, end;
  check(cudaMalloc(&colour, count * sizeof(uchar3)));
  check(cudaMalloc(&grey, count));
  check(cudaMalloc(&edges, count));
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  check(cudaMemcpy(colour, pixels.data(), count * sizeof(uchar3), cudaMemcpyHostToDevice));
  for (const char* pass : {"first", "second"}) {
    check(cudaEventRecord(start));
    toGrey<<<(count + 255) / 256, 256>>>(colour, grey, count);
    sobel<<<dim3((side + 31) / 32, (side + 7) / 8, kImages), dim3(32, 8)>>>(grey, edges, side);
    check(cudaGetLastError());
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    std::printf("%d images of %d x %d, %s pass: %.1f ms\n", kImages, side, side, pass, milliseconds);
  }
  std::vector<Byte> result(count);
  check(cudaMemcpy(result.data(), edges, count, cudaMemcpyDeviceToHost));
  for (void* memory : {(void*)colour, (void*)grey, (void*)edges}) check(cudaFree(memory));
  return result;
}

int countWrong(const std::vector<uchar3>& pixels, const std::vector<Byte>& edges, int side) {
  std::vector<Byte> grey(pixels.size());
  std::transform(pixels.begin(), pixels.end(), grey.begin(), brightness);
  int wrong = 0;
  for (size_t i = 0; i < edges.size(); ++i) {
    wrong += edges[i] != edgeStrength(&grey[i - i % (side * side)], i % side, i / side % side, side);
  }
  return wrong;
}

bool writePicture(const char* path, const std::vector<uchar3>& pixels, const std::vector<Byte>& edges, int side) {
  const int width = kShown * side;
  std::vector<uchar3> picture(2 * side * width);
  for (int i = 0; i < kShown * side * side; ++i) {
    const int place = i / side % side * width + i / (side * side) * side + i % side;
    picture[place] = pixels[i];
    picture[side * width + place] = make_uchar3(edges[i], edges[i], edges[i]);
  }
  return stbi_write_png(path, width, 2 * side, 3, picture.data(), 0);
}

int main(int count, char** words) {
  const char* path = count > 1 ? words[1] : "edges.png";
  const int side = count > 2 ? std::atoi(words[2]) : 512;
  if (side < 3 || side > 4096) {
    std::fprintf(stderr, "SIDE must be from 3 to 4096\n");
    return 2;
  }
  cudaDeviceProp device;
  check(cudaGetDeviceProperties(&device, 0));
  std::printf("Device: %s\n", device.name);

  const std::vector<uchar3> pixels = paintBatch(side);
  const std::vector<Byte> edges = findEdges(pixels, side);
  const int wrong = countWrong(pixels, edges, side);
  std::printf("%zu pixels checked, %d wrong\n", edges.size(), wrong);
  if (!writePicture(path, pixels, edges, side)) {
    std::perror(path);
    return 1;
  }
  std::printf("Picture: %s\n", path);
  return wrong != 0;
}
