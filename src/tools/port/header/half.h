// Atomic additions of halves and bfloats.
// Needs: narrow
// When: #half
// Keeps: atomicAdd
#ifdef __HIPCC__
namespace rewarp {

template <class T>
REWARP_DEVICE T addInWord(T* address, T value) {
  unsigned* word = reinterpret_cast<unsigned*>(size_t(address) & ~size_t(3));
  const unsigned shift = size_t(address) % 4 * 8, mask = ~0u >> (32 - 8 * sizeof(T)) << shift;
  for (unsigned seen = __atomic_load_n(word, __ATOMIC_RELAXED), expected = ~seen;;) {
    unsigned bits = seen >> shift;
    T old, sum;
    __builtin_memcpy(static_cast<void*>(&old), &bits, sizeof old);
    sum = old + value;
    __builtin_memcpy(&bits, static_cast<void*>(&sum), sizeof sum);
    expected = seen;
    seen = atomicCAS(word, expected, (expected & ~mask) | (bits << shift & mask));
    if (seen == expected) return old;
  }
}

}  // namespace rewarp

// These are templates so that HIP's own functions, where it has them, are preferred.
#define REWARP_ATOMIC_ADD(T)                       \
  template <class = void>                          \
  REWARP_DEVICE T atomicAdd(T* address, T value) { \
    return rewarp::addInWord(address, value);      \
  }
REWARP_ATOMIC_ADD(__half)
REWARP_ATOMIC_ADD(__half2)
REWARP_ATOMIC_ADD(__hip_bfloat16)
REWARP_ATOMIC_ADD(__hip_bfloat162)
#undef REWARP_ATOMIC_ADD
#endif
