// Sampling as the appendix "Texture Fetching" of the CUDA programming guide defines it.
// Needs: arrays
// When: #textures
// Replaces: tex1Dfetch tex{1D,2D,3D}{,Lod} tex{1D,2D}Layered{,Lod} texCubemap{,Lod,Layered} tex2D{Grad,gather}
// Replaces: surf{1D,2D,3D,1DLayered,2DLayered}{read,write}
#ifdef __HIPCC__
namespace rewarp {

// Four channels, each the bits of a float or of an integer.
using Texel = unsigned __attribute__((ext_vector_type(4)));
using Color = float __attribute__((ext_vector_type(4)));

REWARP_DEVICE const Texture& textureOf(unsigned long long handle) { return *reinterpret_cast<const Texture*>(handle); }
REWARP_DEVICE bool givesFloats(const Texture& texture) {
  return texture.mipmap.levels[0].format.f == hipChannelFormatKindFloat ||
         texture.sampling.readMode == hipReadModeNormalizedFloat;
}
REWARP_DEVICE char* addressIn(const Image& image, size_t xBytes, int y, int z) {
  return image.data + (size_t(z) * image.size[1] + y) * image.pitch + xBytes;
}

REWARP_DEVICE unsigned readChannel(const Texture& texture, const Image& image, const char* texel, int channel) {
  const int bits = image.format.x;
  if (channel * bits >= image.texelBytes * 8) return 0;
  if (bits == 32) return reinterpret_cast<const unsigned*>(texel)[channel];
  int value = bits == 16 ? reinterpret_cast<const unsigned short*>(texel)[channel] : (unsigned char)texel[channel];
  if (image.format.f == hipChannelFormatKindFloat) return __float_as_uint(bitCast<_Float16>((unsigned short)value));
  const bool isSigned = image.format.f == hipChannelFormatKindSigned;
  if (isSigned) value -= (value >> (bits - 1)) << bits;
  if (texture.sampling.readMode != hipReadModeNormalizedFloat) return value;
  return __float_as_uint(fmaxf(float(value) / float((1 << (bits - isSigned)) - 1), -1));
}

// The index that the address mode gives, or -1 for the border.
REWARP_DEVICE int address(const hipTextureDesc& sampling, int axis, int index, int size) {
  if (unsigned(index) < unsigned(size)) return index;
  const hipTextureAddressMode mode = sampling.addressMode[axis];
  if (mode == hipAddressModeBorder) return -1;
  if (mode == hipAddressModeClamp || !sampling.normalizedCoords) return index < 0 ? 0 : size - 1;
  const int period = mode == hipAddressModeMirror ? 2 * size : size, place = (index % period + period) % period;
  return place < size ? place : period - 1 - place;
}

// `at` holds `Axes` texel indices and then, for fewer than three, a layer in its last place.
template <int Axes>
REWARP_DEVICE Texel readTexel(const Texture& texture, const Image& image, int3 at) {
  const hipTextureDesc& sampling = texture.sampling;
  const int x = address(sampling, 0, at.x, image.size[0]);
  const int y = Axes > 1 ? address(sampling, 1, at.y, image.size[1]) : 0;
  const int z = Axes > 2 ? address(sampling, 2, at.z, image.size[2]) : min(max(at.z, 0), image.size[2] - 1);
  Texel texel;
  for (int i = 0; i < 4; ++i) {
    texel[i] = (x | y | z) < 0 ? __float_as_uint(sampling.borderColor[i])
                               : readChannel(texture, image, addressIn(image, size_t(x) * image.texelBytes, y, z), i);
  }
  return texel;
}

template <int Axes>
REWARP_DEVICE Texel sampleLevel(const Texture& texture, int level, float3 at, int layer) {
  const Image& image = texture.mipmap.levels[level];
  const bool linear = texture.sampling.filterMode == hipFilterModeLinear && givesFloats(texture);
  const float place[3] = {at.x, at.y, at.z};
  int first[3] = {0, 0, layer};
  float fraction[3] = {};
  for (int axis = 0; axis < Axes; ++axis) {
    const float scaled = place[axis] * (texture.sampling.normalizedCoords ? image.size[axis] : 1) - (linear ? 0.5f : 0);
    first[axis] = int(fminf(fmaxf(floorf(scaled), -1e9f), 1e9f));
    // NVIDIA's texture units keep 8 bits of each weight.
    fraction[axis] = floorf((scaled - floorf(scaled)) * 256 + 0.5f) / 256;
  }
  Color sum = 0;
#pragma nounroll
  for (int corner = 0; corner < 1 << Axes; ++corner) {
    const int3 index = make_int3(first[0] + (corner & 1), first[1] + (corner >> 1 & 1), first[2] + (corner >> 2));
    const Texel texel = readTexel<Axes>(texture, image, index);
    if (!linear) return texel;
    float weight = 1;
    for (int axis = 0; axis < Axes; ++axis) weight *= corner >> axis & 1 ? fraction[axis] : 1 - fraction[axis];
    if (weight != 0) sum += weight * bitCast<Color>(texel);
  }
  return bitCast<Texel>(sum);
}

template <int Axes>
REWARP_DEVICE Texel sampleMipmap(const Texture& texture, float level, float3 at, int layer) {
  const hipTextureDesc& sampling = texture.sampling;
  level = fminf(fmaxf(level + sampling.mipmapLevelBias, sampling.minMipmapLevelClamp), sampling.maxMipmapLevelClamp);
  level = fminf(fmaxf(level, 0), texture.mipmap.count - 1);
  if (sampling.mipmapFilterMode != hipFilterModeLinear || !givesFloats(texture)) level = floorf(level + 0.5f);
  const Texel lower = sampleLevel<Axes>(texture, int(level), at, layer);
  const float fraction = floorf((level - floorf(level)) * 256) / 256;
  if (fraction == 0) return lower;
  const Texel upper = sampleLevel<Axes>(texture, int(level) + 1, at, layer);
  return bitCast<Texel>((1 - fraction) * bitCast<Color>(lower) + fraction * bitCast<Color>(upper));
}

REWARP_DEVICE Texel sampleCube(const Texture& texture, float level, float x, float y, float z, int layer) {
  const int axis = fabsf(z) >= fmaxf(fabsf(x), fabsf(y)) ? 2 : fabsf(y) >= fabsf(x) ? 1 : 0;
  const float major = axis == 0 ? x : axis == 1 ? y : z, sign = major < 0 ? -1 : 1;
  const float s = axis == 0 ? -sign * z : axis == 1 ? x : sign * x, t = axis == 1 ? sign * z : -y;
  const float half = texture.sampling.normalizedCoords ? 0.5f : 0.5f * texture.mipmap.levels[0].size[0];
  const float3 at = make_float3((s / fabsf(major) + 1) * half, (t / fabsf(major) + 1) * half, 0);
  return sampleMipmap<2>(texture, level, at, layer * 6 + axis * 2 + (major < 0));
}

template <class T>
REWARP_DEVICE void store(Texel texel, T* value) {
  *value = T(texel.x);
}
REWARP_DEVICE void store(Texel texel, float* value) { *value = __uint_as_float(texel.x); }
template <class T, unsigned Channels>
REWARP_DEVICE void store(Texel texel, HIP_vector_type<T, Channels>* vector) {
  T channels[Channels];
  for (unsigned i = 0; i < Channels; ++i) store(Texel(texel[i]), &channels[i]);
  *vector = bitCast<HIP_vector_type<T, Channels>>(channels);
}

REWARP_DEVICE Texel fetch(const Texture& texture, int x) {
  const Image& image = texture.mipmap.levels[0];
  return unsigned(x) < unsigned(image.size[0]) ? readTexel<1>(texture, image, make_int3(x, 0, 0)) : Texel(0);
}

REWARP_DEVICE Texel gather(const Texture& texture, float x, float y, int channel) {
  const Image& image = texture.mipmap.levels[0];
  const bool scale = texture.sampling.normalizedCoords;
  const int left = int(floorf(x * (scale ? image.size[0] : 1) - 0.5f));
  const int top = int(floorf(y * (scale ? image.size[1] : 1) - 0.5f));
  Texel result;
  for (int i = 0; i < 4; ++i) {
    result[i] = readTexel<2>(texture, image, make_int3(left + (i == 1 || i == 2), top + (i < 2), 0))[channel];
  }
  return result;
}

REWARP_DEVICE float levelOf(const Texture& texture, float2 alongX, float2 alongY) {
  const int* size = texture.mipmap.levels[0].size;
  return log2f(fmaxf(hypotf(alongX.x * size[0], alongX.y * size[1]), hypotf(alongY.x * size[0], alongY.y * size[1])));
}

// Null where the boundary mode says to read zero or to write nothing.
template <class T>
REWARP_DEVICE T* surfaceAddress(unsigned long long handle, int x, int y, int z, int mode) {
  const Image& image = textureOf(handle).mipmap.levels[0];
  const int3 inside = make_int3(min(max(x, 0), int(image.pitch - sizeof(T))), min(max(y, 0), image.size[1] - 1),
                                min(max(z, 0), image.size[2] - 1));
  const bool outside = inside.x != x || inside.y != y || inside.z != z;
  if (outside && mode == hipBoundaryModeTrap) __builtin_trap();
  return outside && mode == hipBoundaryModeZero ? nullptr : (T*)addressIn(image, inside.x, inside.y, inside.z);
}

}  // namespace rewarp

// Each function exists in two forms: one returns the value and the other stores it.
#define REWARP_LIST(...) __VA_ARGS__
#define REWARP_TEXTURE(name, parameters, texel)                                                   \
  template <class T>                                                                              \
  REWARP_DEVICE void rewarp_##name(T* value, unsigned long long handle, REWARP_LIST parameters) { \
    using namespace rewarp;                                                                       \
    const Texture& texture = textureOf(handle);                                                   \
    store(texel, value);                                                                          \
  }                                                                                               \
  template <class T>                                                                              \
  REWARP_DEVICE T rewarp_##name(unsigned long long handle, REWARP_LIST parameters) {              \
    using namespace rewarp;                                                                       \
    const Texture& texture = textureOf(handle);                                                   \
    T value;                                                                                      \
    store(texel, &value);                                                                         \
    return value;                                                                                 \
  }
#define REWARP_SAMPLED(name, axes, parameters, x, y, z, layer)                                 \
  REWARP_TEXTURE(name, parameters, sampleLevel<axes>(texture, 0, make_float3(x, y, z), layer)) \
  REWARP_TEXTURE(name##Lod, (REWARP_LIST2 parameters, float level),                            \
                 sampleMipmap<axes>(texture, level, make_float3(x, y, z), layer))
#define REWARP_LIST2(...) __VA_ARGS__
REWARP_SAMPLED(tex1D, 1, (float x), x, 0, 0, 0)
REWARP_SAMPLED(tex2D, 2, (float x, float y), x, y, 0, 0)
REWARP_SAMPLED(tex3D, 3, (float x, float y, float z), x, y, z, 0)
REWARP_SAMPLED(tex1DLayered, 1, (float x, int layer), x, 0, 0, layer)
REWARP_SAMPLED(tex2DLayered, 2, (float x, float y, int layer), x, y, 0, layer)
REWARP_TEXTURE(tex1Dfetch, (int x), fetch(texture, x))
REWARP_TEXTURE(tex2Dgather, (float x, float y, int channel = 0), gather(texture, x, y, channel))
REWARP_TEXTURE(tex2DGrad, (float x, float y, float2 alongX, float2 alongY),
               sampleMipmap<2>(texture, levelOf(texture, alongX, alongY), make_float3(x, y, 0), 0))
REWARP_TEXTURE(texCubemap, (float x, float y, float z), sampleCube(texture, 0, x, y, z, 0))
REWARP_TEXTURE(texCubemapLod, (float x, float y, float z, float level), sampleCube(texture, level, x, y, z, 0))
REWARP_TEXTURE(texCubemapLayered, (float x, float y, float z, int layer), sampleCube(texture, 0, x, y, z, layer))

#define REWARP_SURFACE(shape, parameters, y, z)                                                            \
  template <class T>                                                                                       \
  REWARP_DEVICE T rewarp_surf##shape##read(unsigned long long handle, REWARP_LIST parameters,              \
                                           int mode = hipBoundaryModeTrap) {                               \
    const T* at = rewarp::surfaceAddress<T>(handle, x, y, z, mode);                                        \
    return at != nullptr ? *at : T{};                                                                      \
  }                                                                                                        \
  template <class T>                                                                                       \
  REWARP_DEVICE void rewarp_surf##shape##read(T* value, unsigned long long handle, REWARP_LIST parameters, \
                                              int mode = hipBoundaryModeTrap) {                            \
    const T* at = rewarp::surfaceAddress<T>(handle, x, y, z, mode);                                        \
    *value = at != nullptr ? *at : T{};                                                                    \
  }                                                                                                        \
  template <class T>                                                                                       \
  REWARP_DEVICE void rewarp_surf##shape##write(T value, unsigned long long handle, REWARP_LIST parameters, \
                                               int mode = hipBoundaryModeTrap) {                           \
    if (T* at = rewarp::surfaceAddress<T>(handle, x, y, z, mode)) *at = value;                             \
  }
REWARP_SURFACE(1D, (int x), 0, 0)
REWARP_SURFACE(2D, (int x, int y), y, 0)
REWARP_SURFACE(3D, (int x, int y, int z), y, z)
REWARP_SURFACE(1DLayered, (int x, int layer), 0, layer)
REWARP_SURFACE(2DLayered, (int x, int y, int layer), y, layer)
#undef REWARP_SURFACE
#undef REWARP_SAMPLED
#undef REWARP_TEXTURE
#undef REWARP_LIST
#undef REWARP_LIST2
#endif
