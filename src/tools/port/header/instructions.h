// Instructions of PTX that take more than an expression.
// Needs: base
#ifdef __HIPCC__
namespace rewarp {

template <class T>
REWARP_DEVICE T flushed(T value) {
  return __builtin_isnormal(value) || value != value || value * 2 == value ? value : value * 0;
}

template <class Integer>
REWARP_DEVICE Integer saturated(double value) {
  constexpr bool kSigned = Integer(-1) < 0;
  constexpr Integer kMost = Integer(~0ull >> (64 - 8 * sizeof(Integer) + kSigned)), kLeast = ~kMost;
  return value != value ? 0 : value >= double(kMost) ? kMost : value <= double(kLeast) ? kLeast : Integer(value);
}

REWARP_DEVICE unsigned lop3(unsigned a, unsigned b, unsigned c, unsigned table) {
  unsigned result = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

REWARP_DEVICE unsigned prmt(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const unsigned byte = (selector & 4 ? high : low) >> (selector & 3) * 8 & 255;
    result |= (selector & 8 ? (byte >> 7) * 255 : byte) << i * 8;
  }
  return result;
}

template <class A, class B>
REWARP_DEVICE unsigned dot4(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += A(a >> shift) * B(b >> shift);
  return sum;
}

// Each adds the products of the elements in two words to a sum.
REWARP_DEVICE unsigned dotHalves(unsigned a, unsigned b, unsigned sum) {
  const auto half = [](unsigned short bits) { return float(bitCast<_Float16>(bits)); };
  return __float_as_uint(__uint_as_float(sum) + half(a) * half(b) + half(a >> 16) * half(b >> 16));
}
REWARP_DEVICE unsigned dotBfloats(unsigned a, unsigned b, unsigned sum) {
  const auto high = [](unsigned bits) { return __uint_as_float(bits & 0xffff0000); };
  return __float_as_uint(__uint_as_float(sum) + high(a << 16) * high(b << 16) + high(a) * high(b));
}
REWARP_DEVICE unsigned dotTf32(unsigned a, unsigned b, unsigned sum) {
  return __float_as_uint(__uint_as_float(sum) + __uint_as_float(a & ~0x1fffu) * __uint_as_float(b & ~0x1fffu));
}

// mma.m16n8kK.row.col. Four neighbouring lanes hold two rows of A and one column of B, as words.
template <unsigned (*Dot)(unsigned, unsigned, unsigned)>
REWARP_DEVICE uint4 mma(uint4 a, uint2 b, uint4 c) {
  const unsigned self = __lane_id();
  const auto from = [&](unsigned word, unsigned lane) { return __shfl(word, (self & 32) | lane % 32); };
  for (unsigned k = 0; k < 8; ++k) {
    const unsigned row = self / 4 * 4 + k % 4, column = self % 4 * 8 + k % 4;
    const unsigned top = from(k < 4 ? a.x : a.z, row), bottom = from(k < 4 ? a.y : a.w, row);
    const unsigned left = from(k < 4 ? b.x : b.y, column), right = from(k < 4 ? b.x : b.y, column + 4);
    c = make_uint4(Dot(top, left, c.x), Dot(top, right, c.y), Dot(bottom, left, c.z), Dot(bottom, right, c.w));
  }
  return c;
}

}  // namespace rewarp
#endif
