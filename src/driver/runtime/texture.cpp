#include "driver/runtime/texture.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "driver/runtime/limits.h"
#include "support/bits.h"
#include "support/half.h"
#include "support/log.h"

namespace rewarp::runtime {
namespace {

using ptx::Encoding;

constexpr size_t kMaxBufferElements = 1 << 28, kPitchAlignment = 32;
constexpr size_t kMaxRowElements = 131072, kMaxRows = 65000, kMaxRowPitch = 2097120;

void requireAligned(Address address) {
  if (address == 0 || address % kAllocationAlignment != 0) {
    fail(Status::InvalidValue, "a texture's memory must be aligned to {} bytes", kAllocationAlignment);
  }
}

Encoding encodingOf(const Format& format, unsigned flags) {
  if (format.channelBytes == 4) return Encoding::Float;
  if (format.kind == Format::Kind::Float) return Encoding::Half;
  if (format.kind == Format::Kind::Integer && (flags & Sampling::kInteger) != 0) return Encoding::Integer;
  const bool srgb = (flags & Sampling::kSrgb) != 0 && format.channelBytes == 1 && !format.isSigned;
  return srgb ? Encoding::Srgb : Encoding::Normalized;
}

/// The hardware keeps the border in the texture's own format. For integers it takes the float's lowest bits.
uint32_t encodeBorder(float value, Encoding encoding, const Format& format, bool isColour) {
  const unsigned bits = 8 * format.channelBytes;
  const uint32_t raw = std::bit_cast<uint32_t>(value);
  if (encoding == Encoding::Float) return raw;
  if (encoding == Encoding::Half) return roundToHalf(value, Rounding::Zero);
  if (encoding == Encoding::Integer) {
    return format.isSigned ? static_cast<int32_t>(raw << (32 - bits)) >> (32 - bits) : raw & lowBits(bits);
  }
  double level = std::isnan(value) ? 0 : std::clamp<double>(value, format.isSigned ? -1 : 0, 1);
  if (encoding == Encoding::Srgb && isColour) {
    level = level <= 0.0031308 ? level * 12.92 : 1.055 * std::pow(level, 1 / 2.4) - 0.055;
  }
  return std::lround(level * static_cast<double>(lowBits(bits - format.isSigned)));
}

int32_t in256ths(float level, float least, float most) {
  return static_cast<int32_t>(std::clamp(std::isnan(level) ? 0 : level, least, most) * 256);
}

/// OpenCL's CL_SNORM_INT8 and those after it.
uint32_t channelTypeOf(const Format& format, Encoding encoding) {
  const uint32_t size = std::countr_zero(format.channelBytes);
  if (format.kind == Format::Kind::Float) return 0x10dc + size;
  if (encoding >= Encoding::Normalized) return (format.isSigned ? 0x10d0 : 0x10d2) + size;
  return (format.isSigned ? 0x10d7 : 0x10da) + size;
}

void describeSampling(ptx::ImageDescriptor& out, const Image& image, const Sampling& sampling) {
  // Only coordinates that were declared normalised can repeat, though those of a mipmap are normalised anyway.
  const bool repeats = (sampling.flags & Sampling::kNormalized) != 0;
  out.normalized = repeats || image.levels.size() > 1;
  std::ranges::copy(sampling.modes, out.modes);
  for (ptx::AddressMode& mode : out.modes) {
    if (!repeats && image.levels.size() > 1 && mode != ptx::AddressMode::Border) mode = ptx::AddressMode::Clamp;
  }
  // An array of one dimension is sampled as a row at y = 0, border and all. Its layered kind has no such border.
  if (image.isLayeredRow) out.modes[1] = ptx::AddressMode::Clamp;
  for (unsigned c = 0; c < out.channels; ++c) {
    out.border[c] = encodeBorder(sampling.border[c], out.encoding, image.format, c == 0 || c + 1 < out.channels);
  }
  const bool filterable = out.encoding != Encoding::Integer;
  out.filtered = sampling.filtered && filterable;
  out.filteredBetweenLevels = sampling.filteredBetweenLevels && filterable && out.levelCount > 1;
  out.seamless = (sampling.flags & Sampling::kSeamless) != 0;
  out.bias = in256ths(sampling.bias, -16, 16);
  out.leastDetail = in256ths(sampling.leastLevel, 0, static_cast<float>(out.levelCount - 1));
  out.mostDetail = in256ths(sampling.mostLevel, 0, static_cast<float>(out.levelCount - 1));
  if (sampling.anisotropy > 1 && out.levelCount > 1) {
    warnOnce("anisotropic filtering is not supported: lookups with gradients are filtered as if maxAnisotropy were 1");
  }
}

}  // namespace

Image Image::ofArrays(const Levels& levels) {
  const ArrayShape& shape = levels.front()->shape();
  Image image{.format = shape.format,
              .layers = static_cast<uint32_t>(levels.front()->extent.depth / shape.slicesPerLayer()),
              .isLayeredRow = shape.height == 0 && shape.depth != 0};
  for (const auto& array : levels) {
    const auto size = [](size_t length) { return static_cast<uint32_t>(length); };
    const Extent& extent = array->extent;
    image.levels.push_back({array->address,
                            array->pitch * extent.height,
                            size(array->pitch),
                            {size(array->shape().width), size(extent.height), size(extent.depth)}});
  }
  return image;
}

Image Image::ofBuffer(Address address, size_t bytes, const Format& format) {
  requireAligned(address);
  const size_t count = bytes / format.bytes();
  if (count > kMaxBufferElements) fail(Status::InvalidValue, "a texture has at most {} elements", kMaxBufferElements);
  return {.format = format, .levels = {{address, 0, 0, {static_cast<uint32_t>(count), 1, 1}}}, .isBuffer = true};
}

Image Image::ofRows(Address address, size_t width, size_t height, size_t pitch, const Format& format) {
  requireAligned(address);
  if (width > kMaxRowElements || height > kMaxRows || pitch > kMaxRowPitch || pitch % kPitchAlignment != 0) {
    fail(Status::InvalidValue, "a texture cannot have {}x{} elements and the pitch {}", width, height, pitch);
  }
  return {
      format,
      {{address, 0, static_cast<uint32_t>(pitch), {static_cast<uint32_t>(width), static_cast<uint32_t>(height), 1}}}};
}

void Image::reinterpret(const Format& other) {
  if (other.bytes() != format.bytes()) fail(Status::InvalidValue, "a view cannot change the size of the elements");
  format = other;
}

void Image::selectLevels(unsigned first, unsigned last) {
  if (first > last || last >= levels.size()) fail(Status::InvalidValue, "there are no levels {} to {}", first, last);
  levels.resize(last + 1);
  firstLevel = first;
}

void Image::selectLayers(unsigned first, unsigned last) {
  if (first > last || last >= layers) fail(Status::InvalidValue, "there are no layers {} to {}", first, last);
  for (ptx::ImageLevel& level : levels) {
    const uint32_t slices = level.size[2] / layers;
    level.address += level.sliceBytes * slices * first;
    level.size[2] = slices * (last - first + 1);
  }
  layers = last - first + 1;
}

ptx::ImageDescriptor describeImage(const Image& image, const std::optional<Sampling>& sampling) {
  constexpr uint32_t kChannelOrders[] = {0, 0x10b0, 0x10b2, 0, 0x10b5};  // OpenCL's CL_R, CL_RG and CL_RGBA.
  const Format& format = image.format;
  const Encoding encoding = encodingOf(format, sampling ? sampling->flags : Sampling::kInteger);
  ptx::ImageDescriptor out{.channels = format.channels,
                           .channelBytes = format.channelBytes,
                           .isSigned = format.isSigned,
                           .encoding = encoding,
                           .layers = image.layers,
                           .levelCount = static_cast<uint32_t>(image.levels.size() - image.firstLevel),
                           .isSurface = !sampling,
                           .channelType = channelTypeOf(format, encoding),
                           .channelOrder = kChannelOrders[format.channels]};
  std::copy(image.levels.begin() + image.firstLevel, image.levels.end(), out.levels);
  for (size_t axis = 0; axis < 3; ++axis) {
    out.scale[axis] = static_cast<float>(image.levels[0].size[axis]) / static_cast<float>(1 << image.firstLevel);
  }
  if (sampling && !image.isBuffer) describeSampling(out, image, *sampling);
  return out;
}

std::array<float, 256> srgbTable() {
  std::array<float, 256> table{};
  for (size_t i = 0; i < table.size(); ++i) {
    const double encoded = static_cast<double>(i) / 255;
    const double linear = encoded <= 0.04045 ? encoded / 12.92 : std::pow((encoded + 0.055) / 1.055, 2.4);
    const double step = std::ldexp(1, std::ilogb(std::max(linear, 0x1p-7)) - 7);
    table[i] = static_cast<float>(std::round(linear / step) * step);
  }
  return table;
}

}  // namespace rewarp::runtime
