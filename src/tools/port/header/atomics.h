// Atomics that also work on managed and pinned memory. PCIe carries only integer addition, exchange and
// compare-and-swap, and a Radeon silently drops the others, so outside shared memory they become loops of the last.
// Needs: overloads
#ifdef __HIPCC__
namespace rewarp {

template <class Bits, class T, class Next>
REWARP_DEVICE T updateAtomically(T* address, Next next) {
  Bits* word = reinterpret_cast<Bits*>(address);
  for (Bits seen = __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);;) {
    const T old = __builtin_bit_cast(T, seen);
    if (__hip_atomic_compare_exchange_strong(word, &seen, __builtin_bit_cast(Bits, T(next(old))), __ATOMIC_RELAXED,
                                             __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM))
      return old;
  }
}

}  // namespace rewarp

// `next` is the new value in terms of `old` and `value`, and `inShared` the hardware's own operation.
#define REWARP_ATOMIC(name, T, Bits, next, inShared)                             \
  REWARP_DEVICE REWARP_PREFERRED T name(T* address, T value) {                   \
    if (__builtin_amdgcn_is_shared(address)) return inShared;                    \
    return rewarp::updateAtomically<Bits>(address, [=](T old) { return next; }); \
  }                                                                              \
  REWARP_DEVICE REWARP_PREFERRED T name##_system(T* address, T value) { return name(address, value); }
#define REWARP_FETCHING(name, T, Bits, next, operation) \
  REWARP_ATOMIC(name, T, Bits, next,                    \
                __hip_atomic_fetch_##operation(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP))
#define REWARP_INTEGER_ATOMICS(T)                                  \
  REWARP_FETCHING(atomicMin, T, T, value < old ? value : old, min) \
  REWARP_FETCHING(atomicMax, T, T, value > old ? value : old, max) \
  REWARP_FETCHING(atomicAnd, T, T, old& value, and)                \
  REWARP_FETCHING(atomicOr, T, T, old | value, or)                 \
  REWARP_FETCHING(atomicXor, T, T, old ^ value, xor)
REWARP_INTEGER_ATOMICS(int)
REWARP_INTEGER_ATOMICS(unsigned)
REWARP_INTEGER_ATOMICS(long long)
REWARP_INTEGER_ATOMICS(unsigned long long)
REWARP_FETCHING(atomicAdd, float, unsigned, old + value, add)
REWARP_FETCHING(atomicAdd, double, unsigned long long, old + value, add)
REWARP_ATOMIC(atomicSub, int, int, unsigned(old) - value, atomicAdd(address, int(0u - value)))
REWARP_ATOMIC(atomicSub, unsigned, unsigned, old - value, atomicAdd(address, 0u - value))
REWARP_ATOMIC(atomicInc, unsigned, unsigned, old >= value ? 0 : old + 1,
              __builtin_amdgcn_atomic_inc32(address, value, __ATOMIC_RELAXED, "workgroup"))
REWARP_ATOMIC(atomicDec, unsigned, unsigned, old == 0 || old > value ? value : old - 1,
              __builtin_amdgcn_atomic_dec32(address, value, __ATOMIC_RELAXED, "workgroup"))
#endif
