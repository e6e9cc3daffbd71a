// CUDA's vector types are plain structures, and HIP's are classes.
// Needs: base
// What `Vector{first}` means for a structure: a copy, or one element and then zeros. HIP would repeat the element.
template <class Vector, class First>
__host__ __device__ constexpr Vector rewarp_braced(const First& first) {
  if constexpr (__is_convertible_to(First, Vector)) {
    return first;
  } else {
    Vector vector(0);
    vector.x = first;
    return vector;
  }
}

#ifndef __HIPCC_RTC__
#include <tuple>

// For `auto [x, y] = vector`.
template <class T, unsigned Count>
struct std::tuple_size<HIP_vector_type<T, Count>> : std::integral_constant<size_t, Count> {};
template <size_t Index, class T, unsigned Count>
struct std::tuple_element<Index, HIP_vector_type<T, Count>> {
  using type = T;
};
template <size_t Index, class T, unsigned Count>
__host__ __device__ const T& get(const HIP_vector_type<T, Count>& vector) {
  return reinterpret_cast<const T*>(&vector)[Index];
}
template <size_t Index, class T, unsigned Count>
__host__ __device__ T& get(HIP_vector_type<T, Count>& vector) {
  return reinterpret_cast<T*>(&vector)[Index];
}
template <size_t Index, class T, unsigned Count>
__host__ __device__ T&& get(HIP_vector_type<T, Count>&& vector) {
  return static_cast<T&&>(get<Index>(vector));
}
#endif
