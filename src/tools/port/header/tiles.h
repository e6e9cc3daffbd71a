// Products of 16 x 16 tiles on the matrix units of RDNA 3, RDNA 4 and CDNA 3.
// Lane n of a warp brings row n % 16 of A and column unitColumn(n % 16) of B, each whole and packed into words. It gets
// eight sums of its row: the first eight columns below lane 16, and the others from there on. The units give each lane
// a column, so they get B first and compute the transpose.
// Needs: warp instructions
#ifdef __HIPCC__
namespace rewarp {

enum Factors { kHalves, kBfloats, kBytes };

template <class T, int Count>
using Vector = T __attribute__((ext_vector_type(Count)));

// The words of a row that are the slice with this index, if it has `Slices` of them.
template <class Slice, int Slices>
REWARP_DEVICE Slice sliceOf(const unsigned* words, unsigned index) {
  unsigned chosen[sizeof(Slice) / 4];
  for (unsigned i = 0; i < sizeof(Slice) / 4; ++i) {
    chosen[i] = words[i];
    for (unsigned slice = 1; slice < Slices; ++slice) {
      const unsigned word = words[slice * sizeof(Slice) / 4 + i];
      chosen[i] = slice == index ? word : chosen[i];
    }
  }
  return bitCast<Slice>(chosen);
}

#if defined(__GFX11__)
REWARP_DEVICE bool canUseUnit() { return true; }
REWARP_DEVICE unsigned unitColumn(unsigned n) { return n % 2 * 8 + n / 2; }

template <Factors Kind, class Sums>
REWARP_DEVICE Sums addProduct(const unsigned* row, const unsigned* column, Sums sums) {
  if constexpr (Kind == kHalves) {
    using Whole = Vector<_Float16, 16>;
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(sliceOf<Whole, 1>(column, 0), sliceOf<Whole, 1>(row, 0), sums);
  } else if constexpr (Kind == kBfloats) {
    using Whole = Vector<short, 16>;
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(sliceOf<Whole, 1>(column, 0), sliceOf<Whole, 1>(row, 0), sums);
  } else {
    using Whole = Vector<int, 4>;
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, sliceOf<Whole, 1>(column, 0), true,
                                                      sliceOf<Whole, 1>(row, 0), sums, false);
  }
}
#elif defined(__gfx1200__) || defined(__gfx1201__)
REWARP_DEVICE bool canUseUnit() { return true; }
REWARP_DEVICE unsigned unitColumn(unsigned n) { return n; }

// Each half of the warp gives half of the depth.
template <Factors Kind, class Sums>
REWARP_DEVICE Sums addProduct(const unsigned* row, const unsigned* column, Sums sums) {
  const unsigned half = lane() / 16;
  if constexpr (Kind == kHalves) {
    using Half = Vector<_Float16, 8>;
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(sliceOf<Half, 2>(column, half), sliceOf<Half, 2>(row, half),
                                                            sums);
  } else if constexpr (Kind == kBfloats) {
    using Half = Vector<short, 8>;
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(sliceOf<Half, 2>(column, half),
                                                             sliceOf<Half, 2>(row, half), sums);
  } else {
    using Half = Vector<int, 2>;
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, sliceOf<Half, 2>(column, half), true,
                                                            sliceOf<Half, 2>(row, half), sums, false);
  }
}
#elif defined(__gfx942__)
// The unit takes all 64 lanes, so both warps of the wave must have come.
REWARP_DEVICE bool canUseUnit() { return __builtin_amdgcn_read_exec() == ~0ull; }
REWARP_DEVICE unsigned unitColumn(unsigned n) { return n / 4 % 2 * 8 + n / 8 * 4 + n % 4; }

template <class T>
REWARP_DEVICE T fromOtherWarp(T value) {
  auto words = bitCast<Vector<int, sizeof(T) / 4>>(value);
  for (unsigned i = 0; i < sizeof(T) / 4; ++i)
    words[i] = __builtin_amdgcn_ds_bpermute((__lane_id() ^ 32) * 4, words[i]);
  return bitCast<T>(words);
}

template <Factors Kind, class Quarter>
REWARP_DEVICE auto productOfWave(Quarter row, Quarter column) {
  if constexpr (Kind == kHalves) {
    using Halves = Vector<_Float16, 4>;
    return __builtin_amdgcn_mfma_f32_16x16x16f16(bitCast<Halves>(column), bitCast<Halves>(row), Vector<float, 4>(0), 0,
                                                 0, 0);
  } else if constexpr (Kind == kBfloats) {
    using Bfloats = Vector<short, 4>;
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(bitCast<Bfloats>(column), bitCast<Bfloats>(row),
                                                     Vector<float, 4>(0), 0, 0, 0);
  } else {
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(long(column[0]), long(row[0]), Vector<int, 4>(0), 0, 0, 0);
  }
}

// Each quarter of the wave gives a quarter of the depth, and gets four sums. So the two warps swap half of their
// factors, do each one's product together, and swap half of the sums back.
template <Factors Kind, class Sums>
REWARP_DEVICE Sums addProduct(const unsigned* row, const unsigned* column, Sums sums) {
  using Quarter = Vector<unsigned, Kind == kBytes ? 1 : 2>;
  const bool isFirst = __lane_id() < 32;
  const unsigned half = lane() / 16;
  const Quarter ownRow = sliceOf<Quarter, 4>(row, half), otherRow = fromOtherWarp(sliceOf<Quarter, 4>(row, half + 2));
  const Quarter ownColumn = sliceOf<Quarter, 4>(column, half);
  const Quarter otherColumn = fromOtherWarp(sliceOf<Quarter, 4>(column, half + 2));
  const auto first = productOfWave<Kind>(isFirst ? ownRow : otherRow, isFirst ? ownColumn : otherColumn);
  const auto second = productOfWave<Kind>(isFirst ? otherRow : ownRow, isFirst ? otherColumn : ownColumn);
  const auto received = fromOtherWarp(isFirst ? second : first);
  for (int i = 0; i < 4; ++i) {
    sums[i] += isFirst ? first[i] : received[i];
    sums[i + 4] += isFirst ? received[i] : second[i];
  }
  return sums;
}
#else
REWARP_DEVICE bool canUseUnit() { return false; }
REWARP_DEVICE unsigned unitColumn(unsigned n) { return n; }

template <Factors Kind, class Sums>
REWARP_DEVICE Sums addProduct(const unsigned*, const unsigned*, Sums) {
  __builtin_trap();
}
#endif

// As `mma`. B has only eight columns, so each half of the warp gets four, in its first four sums.
template <Factors Kind, class Sum, unsigned (*Dot)(unsigned, unsigned, unsigned)>
REWARP_DEVICE uint4 mmaOnUnit(uint4 a, uint2 b, uint4 c) {
  if (!canUseUnit()) return mma<Dot>(a, b, c);
  const unsigned place = unitColumn(lane() % 16), ownColumn = place / 8 * 4 + place % 4;
  unsigned row[8], column[8];
#pragma unroll
  for (unsigned k = 0; k < 8; ++k) {
    const unsigned holder = lane() % 8 * 4 + k % 4;
    const unsigned top = readLane(k < 4 ? a.x : a.z, holder), bottom = readLane(k < 4 ? a.y : a.w, holder);
    row[k] = lane() % 16 < 8 ? top : bottom;
    column[k] = readLane(k < 4 ? b.x : b.y, ownColumn * 4 + k % 4);
  }
  Vector<Sum, 8> sums = addProduct<Kind>(row, column, Vector<Sum, 8>(0));
  if constexpr (Kind == kBytes) sums = addProduct<Kind>(row + 4, column + 4, sums);
  const auto add = [&](unsigned addend, unsigned rowsDown, int across) {
    const unsigned holder = lane() / 4 + rowsDown + lane() % 4 / 2 * 16;
    const Sum even = readLane<Sum>(sums[across], holder), odd = readLane<Sum>(sums[2 + across], holder);
    return bitCast<unsigned>(Sum(bitCast<Sum>(addend) + (lane() % 2 == 0 ? even : odd)));
  };
  return make_uint4(add(c.x, 0, 0), add(c.y, 0, 1), add(c.z, 8, 0), add(c.w, 8, 1));
}

}  // namespace rewarp
#endif
