// Warp matrix functions on any GPU: on the matrix unit if there is one for them, and else from shuffles.
// A lane holds one row of A, one column of B, and a run of one row of the accumulator.
// Needs: tiles half
// Replaces: nvcuda
#ifdef __HIPCC__
namespace rewarp_nvcuda {
namespace wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision {
struct tf32;
}

template <class T>
struct Stored {
  using Type = T;
};
template <>
struct Stored<precision::tf32> {
  using Type = float;
};

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  using element_type = T;
  using storage_element_type = typename Stored<T>::Type;
  enum { num_elements = __is_same(Use, accumulator) ? M * N / 32 : K, num_storage_elements = num_elements };
  storage_element_type x[num_elements];
};

template <int M, int N, int K, class T>
constexpr bool kSuitsUnit = M == 16 && N == 16 && K == 16 &&
                            (__is_same(T, __half) || __is_same(T, __hip_bfloat16) || __is_same(T, signed char));

// Rounds to 10 bits of fraction, with ties away from zero.
REWARP_DEVICE float __float_to_tf32(float value) {
  return isfinite(value) ? __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffu) : value;
}

template <class Fragment, class T>
REWARP_DEVICE void fill_fragment(Fragment& fragment, const T& value) {
  for (auto& element : fragment.x) element = typename Fragment::storage_element_type(value);
}

template <class Use, int M, int N, int K, class T, class Layout>
REWARP_DEVICE void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& to, const typename Stored<T>::Type* from,
                                    unsigned stride) {
  constexpr bool kIsA = __is_same(Use, matrix_a), kAlongK = kIsA == __is_same(Layout, row_major);
  unsigned own = rewarp::lane() % (kIsA ? M : N);
  if (!kIsA && kSuitsUnit<M, N, K, T>) own = rewarp::unitColumn(own);
  rewarp_syncwarp();
  for (int k = 0; k < K; ++k) to.x[k] = from[kAlongK ? own * stride + k : k * stride + own];
  rewarp_syncwarp();
}

template <int M, int N>
REWARP_DEVICE unsigned columnOf(int element) {
  return rewarp::lane() / M * (M * N / 32) + element;
}
template <int M, int N>
REWARP_DEVICE unsigned offsetOf(int element, unsigned stride, layout_t layout) {
  const unsigned row = rewarp::lane() % M, column = columnOf<M, N>(element);
  return layout == mem_row_major ? row * stride + column : column * stride + row;
}

template <int M, int N, int K, class T>
REWARP_DEVICE void load_matrix_sync(fragment<accumulator, M, N, K, T>& to, const T* from, unsigned stride,
                                    layout_t layout) {
  rewarp_syncwarp();
  for (int i = 0; i < to.num_elements; ++i) to.x[i] = from[offsetOf<M, N>(i, stride, layout)];
  rewarp_syncwarp();
}

template <int M, int N, int K, class T>
REWARP_DEVICE void store_matrix_sync(T* to, const fragment<accumulator, M, N, K, T>& from, unsigned stride,
                                     layout_t layout) {
  rewarp_syncwarp();
  for (int i = 0; i < from.num_elements; ++i) to[offsetOf<M, N>(i, stride, layout)] = from.x[i];
  rewarp_syncwarp();
}

template <class T, class Element>
REWARP_DEVICE auto widen(Element element) {
  if constexpr (__is_same(T, precision::tf32)) {
    return __uint_as_float(__float_as_uint(element) & ~0x1fffu);
  } else if constexpr (sizeof(T) == 2) {
    return float(element);
  } else {
    return +element;
  }
}

template <class T, class D, class A, class B, class C>
REWARP_DEVICE void multiplyOnUnit(D& d, const A& a, const B& b, const C& c) {
  using rewarp::Factors;
  constexpr Factors kKind = sizeof(T) == 1         ? Factors::kBytes
                            : __is_same(T, __half) ? Factors::kHalves
                                                   : Factors::kBfloats;
  unsigned row[sizeof a / 4], column[sizeof b / 4];
  __builtin_memcpy(row, a.x, sizeof row);
  __builtin_memcpy(column, b.x, sizeof column);
  rewarp::Vector<decltype(widen<T>(a.x[0])), 8> sums;
  for (int i = 0; i < 8; ++i) sums[i] = widen<typename C::element_type>(c.x[i]);
  sums = rewarp::addProduct<kKind>(row, column, sums);
  for (int i = 0; i < 8; ++i) d.x[i] = typename D::element_type(sums[i]);
}

template <int M, int N, int K, class D, class A, class LayoutA, class B, class LayoutB, class C>
REWARP_DEVICE void mma_sync(fragment<accumulator, M, N, K, D>& d, const fragment<matrix_a, M, N, K, A, LayoutA>& a,
                            const fragment<matrix_b, M, N, K, B, LayoutB>& b,
                            const fragment<accumulator, M, N, K, C>& c) {
  if constexpr (kSuitsUnit<M, N, K, A>) {
    if (rewarp::canUseUnit()) return multiplyOnUnit<A>(d, a, b, c);
  }
  // The loop works on copies, since its index would keep the program's own fragments out of registers.
  const auto addends = c;
  auto sums = d;
#pragma nounroll
  for (int i = 0; i < d.num_elements; ++i) {
    // Wherever this runs, unitColumn is its own inverse.
    const unsigned wanted = columnOf<M, N>(i);
    const auto column = rewarp::readLane(b, kSuitsUnit<M, N, K, B> ? rewarp::unitColumn(wanted) : wanted);
    auto sum = widen<C>(addends.x[i]);
    for (int k = 0; k < K; ++k) sum += widen<A>(a.x[k]) * widen<B>(column.x[k]);
    sums.x[i] = D(sum);
  }
  d = sums;
}

}  // namespace wmma
}  // namespace rewarp_nvcuda
#endif
