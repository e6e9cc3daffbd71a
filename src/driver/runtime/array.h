#pragma once

#include <memory>
#include <vector>

#include "driver/runtime/context.h"
#include "driver/runtime/copy.h"
#include "driver/runtime/mapping.h"
#include "driver/runtime/memory.h"

namespace rewarp::runtime {

/// The elements of an array or texture.
struct Format {
  enum class Kind : uint8_t { Integer, Float, Normalized };

  /// From CUDA's number for it. Throws InvalidValue, or NotSupported for compressed and video formats.
  static Format of(unsigned code, unsigned channels);

  unsigned code = 0, channels = 0, channelBytes = 0;
  Kind kind = Kind::Integer;
  bool isSigned = false;

  unsigned bytes() const { return channels * channelBytes; }
};

/// As the application gives it: a dimension that the array lacks is zero.
struct ArrayShape {
  /// The numbers are CUDA's.
  enum Flag : unsigned { kLayered = 1, kSurface = 2, kCube = 4, kGather = 8, kDeferred = 0x80 };

  size_t width = 0, height = 0, depth = 0;
  Format format;
  unsigned flags = 0;

  bool isVolume() const { return depth != 0 && (flags & (kLayered | kCube)) == 0; }
  size_t slicesPerLayer() const { return isVolume() ? depth : (flags & kCube) != 0 ? 6 : 1; }
};

/// Its elements lie in plain rows, in device memory. A deferred array has only addresses until it is given memory.
class Array final : public Pitched {
 public:
  /// Throws InvalidValue for a shape that CUDA does not allow.
  static std::shared_ptr<Array> create(Context& context, const ArrayShape& shape, bool isLevel = false);

  Array(Context& context, const ArrayShape& shape, bool isLevel);
  ~Array() override;

  const ArrayShape& shape() const { return shape_; }
  /// It belongs to a mipmapped array.
  bool isLevel() const { return isLevel_; }
  /// Waits for the work that may use it.
  void destroy();

  /// How much memory a deferred array must be given. Zero for any other.
  size_t deferredBytes() const { return reservedBytes_; }
  /// Each takes away the memory that a deferred array had, once the work that may use it is done.
  void map(Physical& physical, size_t offset);
  void unmap();

 private:
  const std::shared_ptr<Context> context_;
  const ArrayShape shape_;
  const bool isLevel_;
  std::weak_ptr<Allocation> memory_;
  size_t reservedBytes_ = 0;
};

using Levels = std::vector<std::shared_ptr<Array>>;

class MipmappedArray final : public Object {
 public:
  static constexpr const char* kNoun = "mipmapped array";

  /// The count of levels is brought into the range that the shape allows.
  MipmappedArray(Context& context, ArrayShape shape, unsigned levelCount);

  const Levels& levels() const { return levels_; }
  void destroy();

 private:
  const std::shared_ptr<Context> context_;
  Levels levels_;
};

}  // namespace rewarp::runtime
