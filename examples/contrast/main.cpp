// Brightens the shadows of a picture on the GPU, and checks each pixel against the CPU. `contrast FILE` saves a PPM.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "stretch.h"

namespace {

constexpr int kWidth = 192, kHeight = 128, kAcross = kWidth / kTile;
using Picture = std::vector<uint32_t>;

int tileOf(int index) { return index / kWidth / kTile * kAcross + index % kWidth / kTile; }

/// Rings that fade towards the left.
Picture paint() {
  Picture picture(kWidth * kHeight);
  for (int i = 0; i < kWidth * kHeight; ++i) {
    const int x = i % kWidth, y = i / kWidth, ring = ((x - 96) * (x - 96) + (y - 64) * (y - 64)) / 16 % 128 + 64;
    const uint32_t light = ring * (x + 24) / (kWidth + 24);
    picture[i] = 0xff000000 | light / 2 << 16 | light * 3 / 4 << 8 | light;
  }
  return picture;
}

Picture brightenOnHost(Picture picture) {
  std::vector<unsigned> sums(kAcross * kHeight / kTile);
  for (int i = 0; i < kWidth * kHeight; ++i) {
    sums[tileOf(i)] += ((picture[i] & 255) * 77 + (picture[i] >> 8 & 255) * 150 + (picture[i] >> 16 & 255) * 29) >> 8;
  }
  std::vector<unsigned> sorted = sums;
  std::sort(sorted.begin(), sorted.end());
  const unsigned median = sorted[sorted.size() / 2];
  for (int i = 0; i < kWidth * kHeight; ++i) {
    for (int shift = 0; shift < 24 && sums[tileOf(i)] < median; shift += 8) {
      const unsigned channel = std::min((picture[i] >> shift & 255) * (median * 256 / sums[tileOf(i)]) >> 8, 255U);
      picture[i] = (picture[i] & ~(255U << shift)) | channel << shift;
    }
  }
  return picture;
}

bool save(const Picture& picture, const char* path) {
  std::FILE* file = std::fopen(path, "wb");
  if (file == nullptr) return false;
  std::fprintf(file, "P6 %d %d 255\n", kWidth, kHeight);
  for (const uint32_t& pixel : picture) std::fwrite(&pixel, 1, 3, file);
  return std::fclose(file) == 0;
}

}  // namespace

int main(int count, char** words) {
  Picture picture = paint();
  const Picture expected = brightenOnHost(picture);
  const size_t bytes = picture.size() * sizeof(uint32_t);
  uint32_t* pixels = nullptr;
  cudaDeviceProp device{};
  cudaError_t status = cudaGetDeviceProperties(&device, 0);
  if (status == cudaSuccess) status = cudaMalloc(&pixels, bytes);
  if (status == cudaSuccess) status = cudaMemcpy(pixels, picture.data(), bytes, cudaMemcpyHostToDevice);
  const unsigned median = status == cudaSuccess ? brightenShadows(pixels, kWidth, kHeight) : 0;
  if (status == cudaSuccess) status = cudaMemcpy(picture.data(), pixels, bytes, cudaMemcpyDeviceToHost);
  if (status != cudaSuccess) return std::fprintf(stderr, "%s\n", cudaGetErrorString(status)), 1;
  if (count > 1 && !save(picture, words[1])) return std::perror(words[1]), 1;
  std::printf("%s: shadows raised to a luma of %u\n%s\n", device.name, median / (kTile * kTile),
              picture == expected ? "PASS" : "FAIL");
  return picture == expected ? 0 : 1;
}
