// The operand of a shuffle that lanes from both sides of a branch do together. The two must have one type, since ?:
// would convert a value whose bits the other side is to get.
// Needs: base
#define REWARP_EITHER(taken, first, second)                                                                        \
  [&] {                                                                                                            \
    static_assert(sizeof(first) == sizeof(second) && __is_floating_point(decltype(rewarp_copyOf(first))) ==        \
                                                         __is_floating_point(decltype(rewarp_copyOf(second))),     \
                  "lanes on the two sides of this branch exchange values of different types; move that after it"); \
    return taken ? (first) : (second);                                                                             \
  }()
template <class T>
__host__ __device__ T rewarp_copyOf(T);
