// Atomics that also work on managed and pinned memory.
// Needs: preference updates
// Keeps: atomic{Add,Sub,Min,Max,And,Or,Xor,Inc,Dec}_system
#ifdef __HIPCC__
// `next` is the new value in terms of `old` and `value`, and `inShared` the hardware's own operation.
#define REWARP_ATOMIC(name, T, next, inShared)                                            \
  REWARP_DEVICE REWARP_PREFERRED T name(T* address, T value) {                            \
    if (__builtin_amdgcn_is_shared(address)) return inShared;                             \
    return rewarp::updateAtomically(address, value, [](T old, T value) { return next; }); \
  }                                                                                       \
  REWARP_DEVICE REWARP_PREFERRED T name##_system(T* address, T value) { return name(address, value); }
#define REWARP_FETCHING(name, T, next, operation) \
  REWARP_ATOMIC(name, T, next,                    \
                __hip_atomic_fetch_##operation(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP))
#define REWARP_INTEGER_ATOMICS(T)                               \
  REWARP_FETCHING(atomicMin, T, value < old ? value : old, min) \
  REWARP_FETCHING(atomicMax, T, value > old ? value : old, max) \
  REWARP_FETCHING(atomicAnd, T, old& value, and)                \
  REWARP_FETCHING(atomicOr, T, old | value, or)                 \
  REWARP_FETCHING(atomicXor, T, old ^ value, xor)
REWARP_INTEGER_ATOMICS(int)
REWARP_INTEGER_ATOMICS(unsigned)
REWARP_INTEGER_ATOMICS(long long)
REWARP_INTEGER_ATOMICS(unsigned long long)
REWARP_FETCHING(atomicAdd, float, old + value, add)
REWARP_FETCHING(atomicAdd, double, old + value, add)
REWARP_ATOMIC(atomicSub, int, unsigned(old) - value, atomicAdd(address, int(0u - value)))
REWARP_ATOMIC(atomicSub, unsigned, old - value, atomicAdd(address, 0u - value))
REWARP_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1,
              __builtin_amdgcn_atomic_inc32(address, value, __ATOMIC_RELAXED, "workgroup"))
REWARP_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1,
              __builtin_amdgcn_atomic_dec32(address, value, __ATOMIC_RELAXED, "workgroup"))
#endif
