#include "driver/runtime/array.h"

#include <algorithm>
#include <bit>

#include "support/bits.h"
#include "support/log.h"

namespace rewarp::runtime {
namespace {

/// Enough for any one access to a surface.
constexpr size_t kRowAlignment = 16;
constexpr size_t kMaxSide = 32768, kMaxLayers = 2048;

/// Block-compressed, planar and packed formats.
bool isSpecialFormat(unsigned code) { return (code >= 0x50 && code <= 0x5e) || (code >= 0x91 && code <= 0xb5); }

bool withinLimits(const ArrayShape& shape) {
  const auto within = [&](size_t width, size_t height, size_t depth) {
    return shape.width <= width && shape.height <= height && shape.depth <= depth;
  };
  if (shape.isVolume()) return within(16384, 16384, 16384) || within(8192, 8192, kMaxSide);
  if (shape.depth != 0 || (shape.flags & ArrayShape::kGather) != 0) return within(kMaxSide, kMaxSide, kMaxLayers);
  return shape.height == 0 && (shape.flags & ArrayShape::kSurface) != 0 ? within(kMaxSide, 0, 0)
                                                                        : within(131072, 65536, 0);
}

const char* faultOf(const ArrayShape& shape) {
  const bool layered = (shape.flags & ArrayShape::kLayered) != 0;
  if (shape.width == 0 || (shape.isVolume() && shape.height == 0)) return "it lacks a width or a height";
  if (layered && shape.depth == 0) return "it is layered and has no layers";
  if ((shape.flags & ArrayShape::kCube) != 0 &&
      (shape.width != shape.height || shape.depth % 6 != 0 || (!layered && shape.depth != 6))) {
    return "a cubemap needs six square faces";
  }
  if ((shape.flags & ArrayShape::kGather) != 0 && (shape.height == 0 || shape.depth != 0)) {
    return "only an array of two dimensions can be gathered from";
  }
  return withinLimits(shape) ? nullptr : "it is larger than the device allows";
}

void validate(const ArrayShape& shape) {
  if (const char* fault = faultOf(shape)) {
    fail(Status::InvalidValue, "cannot make an array of {}x{}x{}: {}", shape.width, shape.height, shape.depth, fault);
  }
}

}  // namespace

Format Format::of(unsigned code, unsigned channels) {
  if (isSpecialFormat(code)) {
    fail(Status::NotSupported, "the format {:#x} is compressed, planar or packed, which is not supported", code);
  }
  if (channels > 4 || !std::has_single_bit(channels)) fail(Status::InvalidValue, "expected 1, 2 or 4 channels");
  if (code >= 1 && code <= 3) return {code, channels, 1U << (code - 1), Kind::Integer, false};
  if (code >= 8 && code <= 10) return {code, channels, 1U << (code - 8), Kind::Integer, true};
  if (code == 0x10 || code == 0x20) return {code, channels, code / 8, Kind::Float, false};
  // Three counts of channels, for each of two sizes, first unsigned and then signed.
  const unsigned index = code - 0xc0;
  if (index >= 12 || channels != 1U << index % 3) {
    fail(Status::InvalidValue, "{:#x} is not a format of {} channels", code, channels);
  }
  return {code, channels, 1 + index / 3 % 2, Kind::Normalized, index >= 6};
}

std::shared_ptr<Array> Array::create(Context& context, const ArrayShape& shape, bool isLevel) {
  validate(shape);
  auto array = std::make_shared<Array>(context, shape, isLevel);
  context.adopt(array);
  return array;
}

Array::Array(Context& context, const ArrayShape& shape, bool isLevel)
    : context_(share(context)), shape_(shape), isLevel_(isLevel) {
  elementBytes = shape.format.bytes();
  extent = {shape.width * elementBytes, std::max<size_t>(shape.height, 1), std::max<size_t>(shape.depth, 1)};
  pitch = alignUp(extent.width, kRowAlignment);
  const size_t bytes = pitch * extent.height * extent.depth;
  if ((shape.flags & ArrayShape::kDeferred) != 0) {
    reservedBytes_ = alignUp(bytes, device::VirtualMemory::kGranularity);
    address = reserveRange(context.device(), reservedBytes_, 0, 0);
    return;
  }
  const auto memory =
      allocate({.bytes = bytes, .origin = Origin::Internal, .device = &context.device(), .context = &context});
  memory_ = memory;
  address = memory->address;
}

Array::~Array() {
  if (reservedBytes_ == 0) return;
  try {
    unmap();
    freeRange(address, reservedBytes_);
  } catch (const Error& error) {
    debug(error.what());
  }
}

void Array::map(Physical& physical, size_t offset) {
  const size_t available = physical.backing().bytes();
  if (offset > available || reservedBytes_ > available - offset) {
    fail(Status::InvalidValue, "the array needs {} bytes, which the tile pool lacks at offset {}", reservedBytes_,
         offset);
  }
  unmap();
  mapRange(address, reservedBytes_, physical, offset);
  setRangeAccess(address, reservedBytes_, context_->device(), Access::ReadWrite);
}

void Array::unmap() { unmapRange(address, reservedBytes_); }

void Array::destroy() {
  if (reservedBytes_ != 0) unmap();
  if (const auto memory = memory_.lock()) memory->free(nullptr);
  context_->disown(*this);
}

MipmappedArray::MipmappedArray(Context& context, ArrayShape shape, unsigned levelCount) : context_(share(context)) {
  const size_t longest = std::max({shape.width, shape.height, shape.isVolume() ? shape.depth : 0});
  if (longest > kMaxSide) fail(Status::InvalidValue, "a side of a mipmapped array may be at most {}", kMaxSide);
  validate(shape);
  const auto halve = [](size_t& length) { length = length > 1 ? length / 2 : length; };
  try {
    while (levels_.size() < std::clamp<size_t>(levelCount, 1, std::bit_width(longest))) {
      levels_.push_back(Array::create(context, shape, true));
      halve(shape.width);
      halve(shape.height);
      if (shape.isVolume()) halve(shape.depth);
    }
  } catch (const Error&) {
    for (const auto& level : levels_) level->destroy();
    throw;
  }
}

void MipmappedArray::destroy() {
  for (const auto& level : levels_) level->destroy();
  context_->disown(*this);
}

}  // namespace rewarp::runtime
