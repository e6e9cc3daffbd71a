// What the sections that override HIP's own functions share.
// Needs: rounding preference
#ifdef __HIPCC__
namespace rewarp {

// The sign of `a` minus the float that it became.
template <class Integer, class T>
__host__ __device__ inline int errorOfConversion(Integer a, T nearest) {
  if (nearest >= T(2) * T(1ull << (8 * sizeof a - 1 - (Integer(-1) < 0)))) return -1;
  return (a > Integer(nearest)) - (a < Integer(nearest));
}

// Saturates. A NaN gives 0 if both types are narrow, and otherwise the highest bit alone.
template <class Integer, Rounding Mode, class T>
__host__ __device__ inline Integer toInteger(T a) {
  constexpr Integer kTop = Integer(1ull << (8 * sizeof(Integer) - 1));
  constexpr Integer kLeast = kTop < 0 ? kTop : 0, kMost = ~kLeast;
  const T whole = Mode == rn ? rint(a) : Mode == rz ? trunc(a) : Mode == rd ? floor(a) : ceil(a);
  if (a != a) return sizeof(Integer) == 8 || sizeof(T) == 8 ? kTop : 0;
  return whole <= T(kLeast) ? kLeast : whole >= T(kMost) ? kMost : Integer(whole);
}

}  // namespace rewarp
#endif
