// Warps of 32 lanes. A 64-lane wave holds two, and each sees only its own half.
// Needs: barriers
// Replaces: warpSize __activemask __syncwarp __{ballot,any,all,uni}_sync __{ballot,any,all} __match_{any,all}_sync
// Replaces: __shfl{,_up,_down,_xor}{,_sync} __reduce_{add,min,max,and,or,xor}_sync
constexpr int rewarp_warpSize = 32;

#ifdef __HIPCC__
namespace rewarp {

REWARP_DEVICE unsigned lane() { return __lane_id() % 32; }
REWARP_DEVICE unsigned lanesBelow() { return (1u << lane()) - 1; }

template <class T>
REWARP_DEVICE T readLane(T value, unsigned source) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, static_cast<const void*>(&value), sizeof value);
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(((__lane_id() & 32) | source % 32) * 4, word);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

}  // namespace rewarp

REWARP_DEVICE unsigned rewarp_ballot(int predicate) { return unsigned(__ballot(predicate) >> (__lane_id() & 32)); }
REWARP_DEVICE unsigned rewarp_activemask() { return rewarp_ballot(1); }
REWARP_DEVICE int rewarp_any(int predicate) { return rewarp_ballot(predicate) != 0; }
REWARP_DEVICE int rewarp_all(int predicate) { return rewarp_ballot(!predicate) == 0; }
REWARP_DEVICE unsigned rewarp_ballot_sync(unsigned mask, int predicate) { return rewarp_ballot(predicate) & mask; }
REWARP_DEVICE int rewarp_any_sync(unsigned mask, int predicate) { return rewarp_ballot_sync(mask, predicate) != 0; }
REWARP_DEVICE int rewarp_all_sync(unsigned mask, int predicate) { return rewarp_ballot_sync(mask, !predicate) == 0; }
REWARP_DEVICE int rewarp_uni_sync(unsigned mask, int predicate) {
  return rewarp_all_sync(mask, predicate) | rewarp_all_sync(mask, !predicate);
}

// Lanes run in step, so only their memory accesses need ordering.
REWARP_DEVICE void rewarp_syncwarp(unsigned = ~0u) {
  rewarp_finishLoads();
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class T>
REWARP_DEVICE T rewarp_shfl(T value, int source, int width = 32) {
  return rewarp::readLane(value, (rewarp::lane() & -width) | (source & (width - 1)));
}
template <class T>
REWARP_DEVICE T rewarp_shfl_up(T value, unsigned delta, int width = 32) {
  const unsigned lane = rewarp::lane();
  return rewarp::readLane(value, (lane & (width - 1)) >= delta % 32 ? lane - delta : lane);
}
template <class T>
REWARP_DEVICE T rewarp_shfl_down(T value, unsigned delta, int width = 32) {
  const unsigned lane = rewarp::lane();
  return rewarp::readLane(value, (lane & (width - 1)) + delta % 32 < unsigned(width) ? lane + delta : lane);
}
// A lane may read an earlier group of `width` lanes, but not a later one.
template <class T>
REWARP_DEVICE T rewarp_shfl_xor(T value, int flip, int width = 32) {
  const unsigned lane = rewarp::lane(), source = (lane ^ flip) % 32;
  return rewarp::readLane(value, source <= (lane | (width - 1)) ? source : lane);
}

#define REWARP_WITH_MASK(name)                                                  \
  template <class T>                                                            \
  REWARP_DEVICE T name##_sync(unsigned, T value, int operand, int width = 32) { \
    return name(value, operand, width);                                         \
  }
REWARP_WITH_MASK(rewarp_shfl)
REWARP_WITH_MASK(rewarp_shfl_up)
REWARP_WITH_MASK(rewarp_shfl_down)
REWARP_WITH_MASK(rewarp_shfl_xor)
#undef REWARP_WITH_MASK

// Each round, the lowest lane that is still unmatched offers its value.
template <class T>
REWARP_DEVICE unsigned rewarp_match_any_sync(unsigned mask, T value) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  unsigned same = 0;
  for (unsigned left = rewarp_activemask(); left != 0;) {
    const bool matches = rewarp::readLane(bits, __builtin_ctz(left)) == bits;
    const unsigned group = rewarp_ballot(matches);
    same = matches ? group : same;
    left &= ~group;
  }
  return same & mask;
}
template <class T>
REWARP_DEVICE unsigned rewarp_match_all_sync(unsigned mask, T value, int* allSame) {
  *allSame = rewarp_match_any_sync(mask, value) == (rewarp_activemask() & mask);
  return *allSame ? mask : 0;
}

namespace rewarp {

// Combines the values of the members in the order of their lanes.
template <class T, class Combine>
REWARP_DEVICE T reduceLanes(unsigned members, T value, Combine combine) {
  members &= rewarp_activemask();
  if (members == ~0u) {
    for (unsigned flip = 1; flip < 32; flip *= 2) {
      const T other = readLane(value, lane() ^ flip);
      value = lane() & flip ? combine(other, value) : combine(value, other);
    }
    return value;
  }
  T total = readLane(value, __builtin_ctz(members));
  while (members &= members - 1) total = combine(total, readLane(value, __builtin_ctz(members)));
  return total;
}

}  // namespace rewarp

#define REWARP_REDUCE(name, T, combined)                                             \
  REWARP_DEVICE T rewarp_reduce_##name##_sync(unsigned mask, T value) {              \
    return rewarp::reduceLanes(mask, value, [](T a, T b) -> T { return combined; }); \
  }
REWARP_REDUCE(add, int, unsigned(a) + unsigned(b))
REWARP_REDUCE(add, unsigned, a + b)
REWARP_REDUCE(min, int, a < b ? a : b)
REWARP_REDUCE(min, unsigned, a < b ? a : b)
REWARP_REDUCE(max, int, a < b ? b : a)
REWARP_REDUCE(max, unsigned, a < b ? b : a)
REWARP_REDUCE(and, unsigned, a& b)
REWARP_REDUCE(or, unsigned, a | b)
REWARP_REDUCE(xor, unsigned, a ^ b)
#undef REWARP_REDUCE
#endif
