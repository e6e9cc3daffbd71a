#pragma once

#include <array>
#include <optional>

#include "compiler/ptx/devicelib/texture_layout.h"
#include "driver/runtime/array.h"

// What a texture or surface reads and how, and the descriptor that tells kernels so.
namespace rewarp::runtime {

struct Image {
  /// Each throws InvalidValue for what CUDA does not allow.
  static Image ofArrays(const Levels& levels);
  static Image ofBuffer(Address address, size_t bytes, const Format& format);
  static Image ofRows(Address address, size_t width, size_t height, size_t pitch, const Format& format);

  /// Each narrows it to a view.
  void reinterpret(const Format& other);
  void selectLevels(unsigned first, unsigned last);
  void selectLayers(unsigned first, unsigned last);

  Format format;
  std::vector<ptx::ImageLevel> levels;
  uint32_t firstLevel = 0, layers = 1;  ///< The levels before the first are hidden.
  bool isBuffer = false, isLayeredRow = false;
};

struct Sampling {
  /// The numbers are CUDA's.
  enum Flag : unsigned { kInteger = 1, kNormalized = 2, kSrgb = 0x10, kFullTrilinear = 0x20, kSeamless = 0x40 };

  std::array<ptx::AddressMode, 3> modes{};
  bool filtered = false, filteredBetweenLevels = false;
  unsigned flags = 0, anisotropy = 0;
  float bias = 0, leastLevel = 0, mostLevel = 0;
  std::array<float, 4> border{};
};

/// Without `sampling` it describes a surface. `srgbTable` is left to the caller.
ptx::ImageDescriptor describeImage(const Image& image, const std::optional<Sampling>& sampling);

/// The linear value of each sRGB byte, at the hardware's precision.
std::array<float, 256> srgbTable();

}  // namespace rewarp::runtime
