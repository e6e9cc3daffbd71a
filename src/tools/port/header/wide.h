// HIP aligns vectors of four 64-bit numbers to 32 bytes, and CUDA to 16. These types have CUDA's layout. They are not
// aliases of HIP's, since an alias loses its alignment when it becomes a template's argument.
// Needs: vectors
// Replaces: {,make_}{double,long,ulong,longlong,ulonglong}4{,_16a,_32a}
#define REWARP_WIDE(name, T, alignment)                                                                   \
  struct alignas(alignment) rewarp_##name {                                                               \
    T x, y, z, w;                                                                                         \
    rewarp_##name() = default;                                                                            \
    __host__ __device__ constexpr rewarp_##name(T a, T b, T c = 0, T d = 0) : x(a), y(b), z(c), w(d) {}   \
    __host__ __device__ rewarp_##name(const HIP_vector_type<T, 4>& v) : x(v.x), y(v.y), z(v.z), w(v.w) {} \
  };                                                                                                      \
  template <>                                                                                             \
  struct rewarp::Braced<rewarp_##name> {                                                                  \
    static __host__ __device__ constexpr rewarp_##name of(const rewarp_##name& v) { return v; }           \
    static __host__ __device__ constexpr rewarp_##name of(T first) { return {first, 0}; }                 \
  };                                                                                                      \
  __host__ __device__ constexpr rewarp_##name rewarp_make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
#define REWARP_WIDE_FAMILY(name, T) \
  REWARP_WIDE(name, T, 16) REWARP_WIDE(name##_16a, T, 16) REWARP_WIDE(name##_32a, T, 32)
REWARP_WIDE_FAMILY(double4, double)
REWARP_WIDE_FAMILY(long4, long)
REWARP_WIDE_FAMILY(ulong4, unsigned long)
REWARP_WIDE_FAMILY(longlong4, long long)
REWARP_WIDE_FAMILY(ulonglong4, unsigned long long)
#undef REWARP_WIDE_FAMILY
#undef REWARP_WIDE
