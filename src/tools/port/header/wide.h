// HIP aligns vectors of four 64-bit numbers to 32 bytes, and CUDA to 16. These are HIP's types, with CUDA's alignment.
// Needs: base
// Replaces: {double,long,ulong,longlong,ulonglong}4{,_16a,_32a} make_{double,long,ulong,longlong,ulonglong}4_{16a,32a}
namespace rewarp {

// A template's argument loses such an alignment, so members get it back from here.
template <class T>
struct Member {
  typedef T Type;
};

}  // namespace rewarp

template <class T>
using rewarp_member = typename rewarp::Member<T>::Type;

#define REWARP_WIDE(name)                                                          \
  typedef name rewarp_##name __attribute__((aligned(16)));                         \
  typedef name rewarp_##name##_16a __attribute__((aligned(16)));                   \
  typedef name rewarp_##name##_32a;                                                \
  template <>                                                                      \
  struct rewarp::Member<name> {                                                    \
    typedef rewarp_##name Type;                                                    \
  };                                                                               \
  template <class... Elements>                                                     \
  __host__ __device__ inline name rewarp_make_##name##_16a(Elements... elements) { \
    return make_##name(elements...);                                               \
  }                                                                                \
  template <class... Elements>                                                     \
  __host__ __device__ inline name rewarp_make_##name##_32a(Elements... elements) { \
    return make_##name(elements...);                                               \
  }
REWARP_WIDE(double4)
REWARP_WIDE(long4)
REWARP_WIDE(ulong4)
REWARP_WIDE(longlong4)
REWARP_WIDE(ulonglong4)
#undef REWARP_WIDE
