// A texture unit in software. Hardware filters in fixed point, and programs depend on its rounding, so each step here
// has the precision that an H100 showed. The constants are fitted to its answers, which docs/reference/textures.md
// describes.
//
// A lookup turns each coordinate into a *span*: the two texels around it, and the weight of the second in 256ths. Two
// spans make a *square* of four texels, which are *blended* by their weights. A volume adds a second square from the
// next slice, and a mipmap the same again from the next level. `finish` then rounds the sum to the format.
//
// With linear filtering, x = 2.75 is 1408 in 512ths. Texel centres lie at halves, so its span is texels 2 and 3 with
// the weight 64, and the result is (192 * T[2] + 64 * T[3]) / 256.
//
// Each function is inlined where an instruction stood, and a kernel may have dozens, so size decides how long it takes
// to compile. Channels and texels are therefore loops. Branches depend on the descriptor alone, which a warp usually
// shares.

#include "compiler/ptx/devicelib/texture_layout.h"

using namespace rewarp::ptx;

#define INLINE [[gnu::always_inline]] inline
#define UNROLLED _Pragma("unroll") for
#define ROLLED _Pragma("nounroll") do

namespace {

struct Texel {
  uint32_t channel[4];
};

constexpr int kOne = 256;  // Of a weight or a level of detail.
constexpr int kThirdIn16Bits = 65536 / 3 + 1;

template <class T>
INLINE T& global(uint64_t address) {
  return *(T*)(__attribute__((address_space(1))) T*)address;
}

INLINE const ImageDescriptor& descriptorAt(uint64_t handle) { return global<ImageDescriptor>(handle); }
INLINE float asFloat(uint32_t bits) { return __builtin_bit_cast(float, bits); }
INLINE uint32_t bitsOf(float value) { return __builtin_bit_cast(uint32_t, value); }
INLINE float powerOfTwo(int exponent) { return asFloat((127 + exponent) << 23); }
INLINE float numberOrZero(float value) { return value == value ? value : 0; }
INLINE int floorOf(float value) { return __nvvm_f2i_rm(value); }
INLINE int scaled(int weight, int by) { return (weight * by + kOne / 2) >> 8; }

template <class T>
INLINE T larger(T a, T b) {
  return __builtin_elementwise_max(a, b);
}

template <class T>
INLINE T smaller(T a, T b) {
  return __builtin_elementwise_min(a, b);
}

template <class T>
INLINE T clamped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

/// An array that is indexed only by constants stays in registers.
template <class T>
INLINE void put(T (&array)[4], uint32_t index, T value) {
  UNROLLED(uint32_t i = 0; i < 4; ++i) array[i] = i == index ? value : array[i];
}

template <class T>
INLINE T pick(const T (&array)[4], uint32_t index) {
  const T a = array[0], b = array[1], c = array[2], d = array[3];
  return index < 2 ? (index == 0 ? a : b) : (index == 2 ? c : d);
}

// Addressing.

/// A coordinate in 512ths of a texel.
INLINE int fixedPoint(float coordinate, uint32_t size, AddressMode mode, bool normalized) {
  if (!normalized) return floorOf(clamped(numberOrZero(coordinate), -0x1p20F, 0x1p20F) * 512);
  const bool repeats = mode == AddressMode::Wrap || mode == AddressMode::Mirror;
  const float reduced = repeats ? coordinate - 2 * __builtin_truncf(coordinate / 2) : coordinate;
  // The hardware keeps more bits of a normalised coordinate as the texture grows.
  const int fractionBits = 21 + (size > 8192) + (size > 65536);
  int fraction = floorOf(clamped(numberOrZero(reduced), -15.0F, 15.0F) * powerOfTwo(fractionBits));
  if (repeats) fraction &= ((mode == AddressMode::Mirror ? 2 : 1) << fractionBits) - 1;
  return static_cast<int>(int64_t{fraction} * static_cast<int>(size) >> (fractionBits - 9));
}

/// Only in border mode can the result lie outside. `index` is at most a period away.
INLINE int fold(int index, int size, AddressMode mode) {
  const int period = mode == AddressMode::Mirror ? 2 * size : size;
  const int repeated = index < 0 ? index + period : index >= period ? index - period : index;
  const int inside =
      mode == AddressMode::Clamp ? clamped(index, 0, size - 1) : smaller(repeated, 2 * size - 1 - repeated);
  return mode == AddressMode::Border ? index : inside;
}

/// The two texels around a coordinate, and the weight of the second.
struct Span {
  int index[2], weight;
};

INLINE Span spanOf(float coordinate, int offset, int size, AddressMode mode, bool normalized, bool filtered) {
  const int position = fixedPoint(coordinate, size, mode, normalized);
  // In 256ths. A filtered lookup starts half a texel earlier, and a point lookup at its own texel with no weight.
  const int start = filtered ? ((position + 1) >> 1) - kOne / 2 : position >> 9 << 8;
  const bool repeats = mode == AddressMode::Wrap || mode == AddressMode::Mirror;
  const int first =
      (start >> 8) + (offset != 0 && repeats ? offset % (mode == AddressMode::Mirror ? 2 * size : size) : offset);
  const Span span{{fold(first, size, mode), fold(first + 1, size, mode)}, start & (kOne - 1)};
  return mode == AddressMode::Clamp && span.index[0] == span.index[1] ? Span{{span.index[0], span.index[0]}, 0} : span;
}

struct Place {
  int x, y, z;
};

INLINE bool isInside(const ImageLevel& level, Place at) {
  return (uint32_t(at.x) < level.size[0]) & (uint32_t(at.y) < level.size[1]) & (uint32_t(at.z) < level.size[2]);
}

INLINE Place nearestInside(const ImageLevel& level, Place at) {
  const auto nearest = [&](int index, int axis) { return clamped<int>(index, 0, level.size[axis] - 1); };
  return {nearest(at.x, 0), nearest(at.y, 1), nearest(at.z, 2)};
}

INLINE uint64_t addressOf(const ImageLevel& level, Place at, uint32_t elementBytes) {
  return level.address + uint32_t(at.z) * level.sliceBytes + uint64_t{uint32_t(at.y)} * level.pitch +
         uint32_t(at.x) * elementBytes;
}

/// A point on a cube's face, with coordinates from 0 to 1.
struct FacePoint {
  float u, v;
  int face;
};

/// The longest component picks the face: +x, -x, +y, -y, +z, -z. The other two become s and t as in the table of
/// cubemap faces in the CUDA programming guide.
INLINE FacePoint project(float x, float y, float z) {
  const float scale = 1 / larger(larger(__builtin_fabsf(x), __builtin_fabsf(y)), __builtin_fabsf(z));
  x = numberOrZero(x * scale), y = numberOrZero(y * scale), z = numberOrZero(z * scale);
  const bool alongZ = __builtin_fabsf(z) >= larger(__builtin_fabsf(x), __builtin_fabsf(y));
  const bool alongY = !alongZ && __builtin_fabsf(y) >= __builtin_fabsf(x);
  const bool negative = (alongZ ? z : alongY ? y : x) < 0;
  const float s = alongZ ? (negative ? -x : x) : alongY ? x : (negative ? z : -z);
  const float t = alongY ? (negative ? -z : z) : -y;
  const auto shifted = [](float value) { return __builtin_floorf(value * 0x1p22F) * 0x1p-23F + 0.5F; };
  return {shifted(s), shifted(t), (alongZ ? 4 : alongY ? 2 : 0) + negative};
}

/// Carries a texel that is just beyond one edge of its face over to the next face, by undoing `project` for its centre
/// and projecting that direction again.
INLINE Place acrossSeam(Place at, int size) {
  if ((uint32_t(at.x) < uint32_t(size)) == (uint32_t(at.y) < uint32_t(size))) return at;
  const int face = at.z % 6;
  const float s = float(2 * at.x + 1 - size), t = float(2 * at.y + 1 - size), out = float(face & 1 ? -size : size);
  const float x = face < 2 ? out : face == 5 ? -s : s, y = face / 2 == 1 ? out : -t;
  const float z = face >= 4 ? out : face == 0 ? -s : face == 1 ? s : face == 2 ? t : -t;
  const FacePoint point = project(x, y, z);
  return {clamped(floorOf(point.u * size), 0, size - 1), clamped(floorOf(point.v * size), 0, size - 1),
          at.z - face + point.face};
}

// Channels.

INLINE float fromHalf(uint32_t bits) { return __builtin_bit_cast(_Float16, uint16_t(bits)); }
INLINE float largestOf(const ImageDescriptor& image) {
  return float((1 << (8 * image.channelBytes - image.isSigned)) - 1);
}

/// The stored bits, extended to a word; for sRGB, a float. The aligned word around them serves every format alike.
INLINE uint32_t read(const ImageDescriptor& image, const ImageLevel& level, Place at, uint32_t channel,
                     uint32_t border) {
  const bool inside = isInside(level, at) & (channel < image.channels);
  const uint64_t start = addressOf(level, at, image.channels * image.channelBytes) + channel * image.channelBytes;
  const uint64_t address = inside ? start : reinterpret_cast<uint64_t>(&image);
  const uint32_t spare = (32 - 8 * image.channelBytes) & 31;
  const uint32_t high = global<uint32_t>(address & ~uint64_t{3}) >> (address & 3) * 8 << spare;
  const uint32_t bits = !inside ? border : image.isSigned ? int32_t(high) >> spare : high >> spare;
  if (image.encoding != Encoding::Srgb) return bits;
  const bool isAlpha = channel != 0 && channel == image.channels - 1;
  return isAlpha ? bitsOf(float(bits) / 255) : global<uint32_t>(image.srgbTable + bits * 4);
}

INLINE uint32_t decode(const ImageDescriptor& image, uint32_t bits) {
  if (image.encoding == Encoding::Half) return bitsOf(fromHalf(bits));
  return image.encoding == Encoding::Normalized ? bitsOf(larger(float(int32_t(bits)) / largestOf(image), -1.0F)) : bits;
}

/// All that lies outside is zero.
INLINE Texel fetch(const ImageDescriptor& image, const ImageLevel& level, Place at) {
  Texel texel{};
  uint32_t c = 0;
  ROLLED put(texel.channel, c, decode(image, read(image, level, at, c, 0)));
  while (++c < image.channels);
  return texel;
}

// Filtering.

/// The weighted sum of four texels. Each first loses the bits that lie too far below the largest.
INLINE double blend(const ImageDescriptor& image, const uint32_t (&texels)[4], const int (&weights)[4]) {
  const bool isHalf = image.encoding == Encoding::Half;
  float values[4];
  uint32_t exponent = 0;
  UNROLLED(int i = 0; i < 4; ++i) {
    const uint32_t bits = texels[i];
    const float other = isHalf ? fromHalf(bits) : float(int32_t(bits));
    uint32_t value = isHalf || image.encoding == Encoding::Normalized ? bitsOf(other) : bits;
    if (weights[i] == 0) value = bitsOf(-0.0F);
    if ((value & 0x7f800000) == 0) value &= 0x80000000;
    values[i] = asFloat(value);
    exponent = larger(exponent, value >> 23 & 0xff);
  }
  // The biased exponent of the last bit that is kept: 15 bits of the largest half, or 28 of the largest float.
  const uint32_t last = isHalf ? larger(exponent, 127U - 14) - 14 : exponent - 27;
  const double unit = __builtin_bit_cast(double, uint64_t{(last + 1023 - 127) << 20} << 32);
  const double perUnit = __builtin_bit_cast(double, uint64_t{(1023 + 127 - last) << 20} << 32);
  double sum = -0.0;
  UNROLLED(int i = 0; i < 4; ++i) sum += __builtin_trunc(values[i] * perUnit) * weights[i];
  return sum * unit;
}

/// A sum of 8-bit texels in 256ths, on the scale of 16-bit ones. Unsigned, 255 * 256 must become 65535, which is a
/// factor of 1 + 1/256. Signed, 127 * 256 must become 32767: about 1 + 1/128 + 1/32768, added in eighths so that it
/// rounds once.
INLINE int widenBytes(int sum, bool isSigned) {
  const int signedExtraEighths = (sum >> 4) + (sum >> 12);
  return isSigned ? sum + ((signedExtraEighths + 4) >> 3) : sum + ((sum + 128) >> 8);
}

/// From a sum in 256ths to the result, at the precision of the format. Ties round away from zero.
INLINE float finish(const ImageDescriptor& image, double sum) {
  if (image.encoding == Encoding::Normalized) {
    const int whole = int(sum), widened = widenBytes(whole, image.isSigned);
    const int sixteenBits = image.channelBytes == 1 ? widened : (whole + 128) >> 8;
    return larger(float(sixteenBits) / (image.isSigned ? 32767.0F : 65535.0F), -1.0F);
  }
  const bool isHalf = image.encoding == Encoding::Half;
  const double value = sum / kOne;
  // Adding the smallest normal half gives a subnormal one the right number of digits.
  const double lift = __builtin_copysign(isHalf && __builtin_fabs(value) < 0x1p-14 ? 0x1p-14 : 0, value);
  // The bit of a double's 52 that is the last of a half's 10 or a float's 23.
  const uint64_t last = uint64_t{1} << (isHalf ? 52 - 10 : 52 - 23);
  const double rounded = __builtin_bit_cast(double, (__builtin_bit_cast(uint64_t, value + lift) + last / 2) & -last);
  return value != value ? __builtin_nanf("") : __builtin_copysignf(float(rounded - lift), float(value));
}

enum class Shape { Flat, Volume, Cube };

struct Request {
  float coordinates[3];
  int slice;  ///< Unless the shape is a volume.
  int offsets[3];
};

template <Shape kShape>
INLINE Request requestOf(const ImageDescriptor& image, float x, float y, float z, uint32_t layer, Place offset) {
  const int slice = smaller(layer, image.layers - 1);
  if (kShape != Shape::Cube) return {{x, y, z}, slice, {offset.x, offset.y, offset.z}};
  const FacePoint point = project(x, y, z);
  return {{point.u, point.v, 0}, slice * 6 + point.face, {}};
}

template <Shape kShape>
INLINE Span spanAlong(int axis, const ImageDescriptor& image, const ImageLevel& level, const Request& request,
                      bool filtered) {
  if (axis == 2 && kShape != Shape::Volume) return {{request.slice, request.slice}, 0};
  const bool seamless = kShape == Shape::Cube && image.seamless;
  const bool normalized = kShape == Shape::Cube || image.normalized;
  // Only normalised coordinates can repeat.
  const AddressMode given =
      normalized || image.modes[axis] == AddressMode::Border ? image.modes[axis] : AddressMode::Clamp;
  const AddressMode mode = !seamless ? given : filtered ? AddressMode::Border : AddressMode::Clamp;
  return spanOf(request.coordinates[axis], request.offsets[axis], level.size[axis], mode, normalized, filtered);
}

/// Four texels of one slice, row by row.
struct Square {
  Span x, y;
  int z;
};

template <Shape kShape>
INLINE Place cornerOf(const ImageDescriptor& image, const ImageLevel& level, const Square& square, uint32_t corner) {
  const auto [x, y, z] = square;
  const Place at{corner & 1 ? x.index[1] : x.index[0], corner & 2 ? y.index[1] : y.index[0], z};
  return kShape == Shape::Cube && image.seamless ? nearestInside(level, acrossSeam(at, level.size[0])) : at;
}

/// The weights come to `share`.
template <Shape kShape>
INLINE void weigh(const ImageDescriptor& image, const ImageLevel& level, const Square& square, int share,
                  int (&weights)[4]) {
  const int right = scaled(share, square.x.weight);
  weights[3] = scaled(right, square.y.weight), weights[1] = right - weights[3];
  weights[0] = scaled(share - right, kOne - square.y.weight), weights[2] = share - right - weights[0];
  if (kShape != Shape::Cube || !image.seamless) return;
  // Only three texels meet at a cube's corner. They share the weight of the fourth.
  UNROLLED(int i = 0; i < 4; ++i) {
    const bool missing =
        (uint32_t(square.x.index[i % 2]) >= level.size[0]) & (uint32_t(square.y.index[i / 2]) >= level.size[1]);
    const int weight = missing ? weights[i] : 0, third = weight * kThirdIn16Bits >> 16;
    weights[i] -= weight, weights[i ^ 1] += third, weights[i ^ 2] += third, weights[i ^ 3] += weight - 2 * third;
  }
}

/// Each step adds one square to the sums: the nearer slice, then the farther, and both again in the coarser level.
template <Shape kShape, bool kHasDetail>
INLINE Texel sample(const ImageDescriptor& image, const Request& request, int detail) {
  detail = clamped(kHasDetail ? detail + image.bias : 0, image.leastDetail, image.mostDetail);
  if (!image.filteredBetweenLevels) detail = (detail + kOne / 2) & -kOne;
  constexpr int kSlices = kShape == Shape::Volume ? 2 : 1;
  const bool blends = image.filtered | image.filteredBetweenLevels;
  const int between = detail & (kOne - 1), steps = image.filteredBetweenLevels ? 2 * kSlices : blends ? kSlices : 1;
  Texel texel{};
  double sums[4] = {-0.0, -0.0, -0.0, -0.0};
  int step = 0;
  ROLLED {
    const bool coarser = step >= kSlices, farther = step % kSlices != 0;
    const ImageLevel& level = image.levels[(detail >> 8) + (coarser && between != 0)];
    const auto span = [&](int axis) { return spanAlong<kShape>(axis, image, level, request, image.filtered); };
    const Span z = span(2);
    const Square square{span(0), span(1), farther ? z.index[1] : z.index[0]};
    const int whole = coarser ? between : kOne - between, near = scaled(whole, kOne - z.weight);
    int weights[4] = {};
    if (blends) weigh<kShape>(image, level, square, farther ? whole - near : near, weights);
    uint32_t c = 0;
    ROLLED {
      uint32_t corners[4] = {}, corner = 0, last;
      ROLLED put(corners, corner,
                 last = read(image, level, cornerOf<kShape>(image, level, square, corner), c, image.border[c]));
      while (blends && ++corner < 4);
      if (blends) {
        const double sum = pick(sums, c) + blend(image, corners, weights);
        if (step + 1 < steps)
          put(sums, c, sum);
        else
          last = bitsOf(finish(image, sum));
      } else {
        last = decode(image, last);
      }
      put(texel.channel, c, last);
    }
    while (++c < image.channels);
  }
  while (++step < steps);
  return texel;
}

template <Shape kShape>
INLINE Texel gather(const ImageDescriptor& image, const Request& request, uint32_t channel) {
  const ImageLevel& level = image.levels[0];
  const auto span = [&](int axis) { return spanAlong<kShape>(axis, image, level, request, true); };
  const Square square{span(0), span(1), request.slice};
  uint32_t corners[4] = {}, corner = 0;
  ROLLED put(corners, corner,
             decode(image, read(image, level, cornerOf<kShape>(image, level, square, corner), channel,
                                image.border[channel])));
  while (++corner < 4);
  return {{corners[2], corners[3], corners[1], corners[0]}};
}

// Levels of detail.

struct Slope {
  float x, y, z;
};

/// The hardware's estimate of a vector's length: its largest component, 11/32 of the middle one and 1/4 of the least.
INLINE float lengthOf(float x, float y, float z) {
  x = __builtin_fabsf(x), y = __builtin_fabsf(y), z = __builtin_fabsf(z);
  const float high = larger(x, y), low = smaller(x, y);
  return larger(high, z) + 11.0F / 32 * clamped(z, low, high) + smaller(low, z) / 4;
}

INLINE float in256ths(float level) { return clamped(numberOrZero(level), -64.0F, 64.0F) * kOne; }

/// The logarithm of the longest side or shortened diagonal of the footprint that two slopes span. They are in texels.
INLINE int detailOf(Slope a, Slope b) {
  const float diagonal = larger(lengthOf(a.x + b.x, a.y + b.y, a.z + b.z), lengthOf(a.x - b.x, a.y - b.y, a.z - b.z));
  const float side = larger(lengthOf(a.x, a.y, a.z), lengthOf(b.x, b.y, b.z));
  return floorOf(in256ths(__nvvm_lg2_approx_f(larger(side, 11.0F / 16 * diagonal))));
}

INLINE Slope ontoCube(Slope v) {
  const float longest = larger(larger(__builtin_fabsf(v.x), __builtin_fabsf(v.y)), __builtin_fabsf(v.z));
  return {v.x / longest, v.y / longest, v.z / longest};
}

/// How far one step moves over the unfolded cube, whose faces are `size` texels wide.
INLINE Slope slopeOnFace(Slope at, Slope step, float size) {
  const Slope from = ontoCube(at), to = ontoCube({at.x + step.x, at.y + step.y, at.z + step.z});
  const bool alongZ = __builtin_fabsf(from.z) == 1, alongY = !alongZ && __builtin_fabsf(from.y) == 1;
  const float aroundEdge = 1 - (alongZ ? from.z * to.z : alongY ? from.y * to.y : from.x * to.x);
  const auto moved = [&](float start, float end) {
    return (end - start + (__builtin_fabsf(end) == 1 ? end * aroundEdge : 0)) * size / 2;
  };
  return {alongZ || alongY ? moved(from.x, to.x) : moved(from.y, to.y),
          alongZ ? moved(from.y, to.y) : moved(from.z, to.z), 0};
}

/// A value as a channel of a surface holds it.
INLINE uint32_t encode(const ImageDescriptor& image, uint32_t bits) {
  const int largest = int(largestOf(image));
  if (image.encoding == Encoding::Half) {
    uint16_t half;
    asm("cvt.rz.f16.f32 %0, %1;" : "=h"(half) : "f"(asFloat(bits)));
    return half;
  }
  if (image.encoding == Encoding::Normalized) {
    // Four bits below the last are kept before rounding.
    const int64_t one = (largest + 1) * 16,
                  fixed = int(clamped(numberOrZero(asFloat(bits)), image.isSigned ? -1.0F : 0, 1.0F) * one);
    return (fixed * largest + one / 2) >> (8 * image.channelBytes - image.isSigned + 4);
  }
  return image.isSigned ? clamped<int>(bits, -largest - 1, largest) : smaller<uint32_t>(bits, largest);
}

}  // namespace

// lower/texture.cpp calls these. Offsets are in texels and levels of detail in 256ths.
extern "C" {

#define SAMPLER(name, shape, hasDetail)                                                                        \
  Texel name(uint64_t handle, float x, float y, float z, uint32_t layer, int dx, int dy, int dz, int detail) { \
    const ImageDescriptor& image = descriptorAt(handle);                                                       \
    return sample<shape, hasDetail>(image, requestOf<shape>(image, x, y, z, layer, {dx, dy, dz}), detail);     \
  }

#define GATHERER(name, shape)                                                                                        \
  Texel name(uint64_t handle, float x, float y, float z, uint32_t layer, int dx, int dy, int dz, uint32_t channel) { \
    const ImageDescriptor& image = descriptorAt(handle);                                                             \
    return gather<shape>(image, requestOf<shape>(image, x, y, z, layer, {dx, dy, dz}), channel);                     \
  }

SAMPLER(__rewarp_sampleFlat, Shape::Flat, false)
SAMPLER(__rewarp_sampleVolume, Shape::Volume, false)
SAMPLER(__rewarp_sampleCube, Shape::Cube, false)
SAMPLER(__rewarp_sampleLevelFlat, Shape::Flat, true)
SAMPLER(__rewarp_sampleLevelVolume, Shape::Volume, true)
SAMPLER(__rewarp_sampleLevelCube, Shape::Cube, true)
GATHERER(__rewarp_gatherFlat, Shape::Flat)
GATHERER(__rewarp_gatherCube, Shape::Cube)

/// Whole coordinates know no address modes: all that lies outside is zero.
Texel __rewarp_fetch(uint64_t handle, int x, int y, int z, uint32_t layer) {
  const ImageDescriptor& image = descriptorAt(handle);
  return fetch(image, image.levels[0], {x, y, layer < image.layers ? z + int(layer) : -1});
}

/// With a level they are clamped instead. A level that is missing has no size.
Texel __rewarp_fetchLevel(uint64_t handle, int x, int y, int z, uint32_t layer, uint32_t index) {
  const ImageDescriptor& image = descriptorAt(handle);
  const ImageLevel& level = image.levels[smaller(index, kMaxLevels - 1)];
  return fetch(image, level, nearestInside(level, {x, y, z + int(smaller(layer, image.layers - 1))}));
}

int __rewarp_detailOfLevel(float level) { return int(in256ths(level)); }

int __rewarp_detailOfSlopes(uint64_t handle, float ax, float ay, float az, float bx, float by, float bz) {
  const ImageDescriptor& image = descriptorAt(handle);
  const auto size = [&](int axis) { return image.normalized ? image.scale[axis] : 1; };
  return detailOf({ax * size(0), ay * size(1), az * size(2)}, {bx * size(0), by * size(1), bz * size(2)});
}

int __rewarp_detailOnCube(uint64_t handle, float ax, float ay, float az, float bx, float by, float bz, float x, float y,
                          float z) {
  const float size = descriptorAt(handle).scale[0];
  return detailOf(slopeOnFace({x, y, z}, {ax, ay, az}, size), slopeOnFace({x, y, z}, {bx, by, bz}, size));
}

/// Where `bytes` bytes lie in a surface, or zero if they are outside. If `bytes` is zero, `x` counts whole elements.
uint64_t __rewarp_surfaceAddress(uint64_t handle, int x, int y, int z, uint32_t bytes, Boundary boundary) {
  const ImageDescriptor& image = descriptorAt(handle);
  ImageLevel level = image.levels[0];
  const uint32_t element = image.channels * image.channelBytes;
  if (bytes != 0) {
    const int shift = 31 - __builtin_clz(bytes);
    level.size[0] = level.size[0] * element >> shift;
    x >>= shift;
  }
  const Place at = boundary == Boundary::Clamp ? nearestInside(level, {x, y, z}) : Place{x, y, z};
  return isInside(level, at) ? addressOf(level, at, bytes != 0 ? bytes : element) : 0;
}

void __rewarp_storeFormatted(uint64_t handle, uint64_t address, uint32_t r, uint32_t g, uint32_t b, uint32_t a) {
  const ImageDescriptor& image = descriptorAt(handle);
#pragma nounroll
  for (uint32_t c = 0; c < image.channels; ++c, address += image.channelBytes, r = g, g = b, b = a) {
    if (image.channelBytes == 4) {
      global<uint32_t>(address) = r;
    } else if (image.channelBytes == 2) {
      global<uint16_t>(address) = encode(image, r);
    } else {
      global<uint8_t>(address) = encode(image, r);
    }
  }
}

}  // extern "C"
