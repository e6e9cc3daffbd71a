#pragma once

#include <stdint.h>

/// A texture or surface, as both the device library and the host see it. Its handle is the descriptor's address.
namespace rewarp::ptx {

inline constexpr uint32_t kMaxLevels = 16;

/// The numbers are CUDA's.
enum class AddressMode : uint32_t { Wrap, Clamp, Mirror, Border };

/// What a channel's bits mean. `Float` also serves 32-bit integers, which the hardware filters as if they were floats.
enum class Encoding : uint32_t { Float, Integer, Half, Normalized, Srgb };

struct ImageLevel {
  uint64_t address, sliceBytes;
  uint32_t pitch;
  uint32_t size[3];  ///< Layers and faces count as depth.
};

/// All zeros is a texture that reads as zero.
struct ImageDescriptor {
  uint32_t channels, channelBytes;
  uint32_t isSigned;
  Encoding encoding;
  uint64_t srgbTable;  ///< 256 floats.
  uint32_t border[4];  ///< As a texel would hold it.
  AddressMode modes[3];
  uint32_t normalized, filtered, filteredBetweenLevels, seamless;
  int32_t bias, leastDetail, mostDetail;  ///< In 256ths of a level.
  float scale[3];  ///< The size of the first level before it was rounded down, which gradients go by.
  uint32_t layers, levelCount, isSurface;
  uint32_t channelType, channelOrder;  ///< OpenCL's numbers, which txq and suq give.
  ImageLevel levels[kMaxLevels];
};

/// What a surface instruction does outside the surface.
enum class Boundary : uint32_t { Trap, Clamp, Zero };

}  // namespace rewarp::ptx
