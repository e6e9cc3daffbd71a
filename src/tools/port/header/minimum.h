// CUDA has min and max for every pair of number types. HIP may convert both operands to int.
// Needs: base
// Keeps: min max
// Replaces: {u,ll,ull}{min,max}
#ifdef __HIPCC__
#define REWARP_EXTREME(name, pick)                                                            \
  template <class A, class B, class = int[__is_arithmetic(A) && __is_arithmetic(B) ? 1 : -1]> \
  __host__ __device__ constexpr auto(name)(A first, B second)->decltype(first + second) {     \
    const decltype(first + second) a = first, b = second;                                     \
    return a != a || pick ? b : a;                                                            \
  }                                                                                           \
  constexpr unsigned rewarp_u##name(unsigned a, unsigned b) { return pick ? b : a; }          \
  constexpr long long rewarp_ll##name(long long a, long long b) { return pick ? b : a; }      \
  constexpr unsigned long long rewarp_ull##name(unsigned long long a, unsigned long long b) { return pick ? b : a; }
REWARP_EXTREME(min, b < a)
REWARP_EXTREME(max, b > a)
#undef REWARP_EXTREME

// On the device, HIP compares a signed and an unsigned operand as doubles, and CUDA as unsigned numbers.
#define REWARP_MIXED(name, Result, A, B)                           \
  template <class = void>                                          \
  REWARP_DEVICE Result(name)(A a, B b) {                           \
    return (name)(static_cast<Result>(a), static_cast<Result>(b)); \
  }
#define REWARP_BOTH_SIGNS(T)                   \
  REWARP_MIXED(min, unsigned T, T, unsigned T) \
  REWARP_MIXED(min, unsigned T, unsigned T, T) \
  REWARP_MIXED(max, unsigned T, T, unsigned T) REWARP_MIXED(max, unsigned T, unsigned T, T)
REWARP_BOTH_SIGNS(int)
REWARP_BOTH_SIGNS(long)
REWARP_BOTH_SIGNS(long long)
#undef REWARP_BOTH_SIGNS
#undef REWARP_MIXED
#endif
