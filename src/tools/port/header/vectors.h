// CUDA's vector types are plain structures, and HIP's are classes.
// Needs: base
namespace rewarp {

template <class T>
struct Braced {
  template <class First>
  static __host__ __device__ constexpr First&& of(First&& first) {
    return static_cast<First&&>(first);
  }
};
template <class T>
struct Braced<const T> : Braced<T> {};
template <class T, unsigned Count>
struct Braced<HIP_vector_type<T, Count>> {
  using Whole = HIP_vector_type<T, Count>;
  static __host__ __device__ constexpr Whole of(const Whole& whole) { return whole; }
  static __host__ __device__ constexpr Whole of(T first) {
    if constexpr (Count == 1) return Whole(first);
    if constexpr (Count == 2) return Whole(first, 0);
    if constexpr (Count == 3) return Whole(first, 0, 0);
    if constexpr (Count == 4) return Whole(first, 0, 0, 0);
  }
};

}  // namespace rewarp

// What `T{first}` means for a structure: a copy, or one element and then zeros. HIP's vectors would repeat the element.
// For any other type this is `first` itself.
template <class T, class First>
__host__ __device__ constexpr decltype(auto) rewarp_braced(First&& first) {
  return rewarp::Braced<T>::of(static_cast<First&&>(first));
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
