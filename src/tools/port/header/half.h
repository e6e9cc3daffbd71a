// Atomic additions of halves and bfloats.
// Needs: narrow updates
// When: #half
// Keeps: atomicAdd
#ifdef __HIPCC__
#define REWARP_ATOMIC_ADD(T, add)                                                        \
  REWARP_DEVICE REWARP_PREFERRED T atomicAdd(T* address, T value) {                      \
    return rewarp::updateAtomically(address, value, [](T a, T b) { return add(a, b); }); \
  }
REWARP_ATOMIC_ADD(__half, __hadd)
REWARP_ATOMIC_ADD(__half2, __hadd2)
REWARP_ATOMIC_ADD(__hip_bfloat16, __hadd)
REWARP_ATOMIC_ADD(__hip_bfloat162, __hadd2)
#undef REWARP_ATOMIC_ADD
#endif
