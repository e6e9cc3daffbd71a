// Arithmetic on the bytes or the halves of a word, and integer functions that overflow in HIP.
// Needs: base
// Replaces: __{,r,u,ur}hadd __sad
// Replaces: __dp4a __dp2a_{lo,hi} __v{abs,absss,neg,negss,add,addss,addus,sub,subss,subus,avgs,avgu,haddu}{2,4}
// Replaces: __v{absdiff,max,min,sad}{s,u}{2,4} __v{cmp,set}{eq,ne,ges,geu,gts,gtu,les,leu,lts,ltu}{2,4}
#ifdef __HIPCC__
namespace rewarp {

template <int Bits, bool Signed>
REWARP_DEVICE int field(unsigned word, int index) {
  const unsigned top = word << (32 - Bits * (index + 1));
  return Signed ? int(top) >> (32 - Bits) : int(top >> (32 - Bits));
}

template <int Bits, bool Signed>
REWARP_DEVICE int saturate(int value) {
  const int low = Signed ? -(1 << (Bits - 1)) : 0, high = low + (1 << Bits) - 1;
  return value < low ? low : value > high ? high : value;
}

}  // namespace rewarp

// `result` is computed from the fields a and b, and `gather` adds it to the word.
#define REWARP_FIELDS(name, Bits, Signed, result, gather)                                                \
  REWARP_DEVICE unsigned rewarp_##name(unsigned first, unsigned second = 0) {                            \
    [[maybe_unused]] const auto clamp = [](int value) { return rewarp::saturate<Bits, Signed>(value); }; \
    unsigned word = 0;                                                                                   \
    for (int i = 0; i < 32 / Bits; ++i) {                                                                \
      [[maybe_unused]] const int a = rewarp::field<Bits, Signed>(first, i),                              \
                                 b = rewarp::field<Bits, Signed>(second, i);                             \
      word += (unsigned(result) & ((1u << Bits) - 1)) << (gather ? 0 : i * Bits);                        \
    }                                                                                                    \
    return word;                                                                                         \
  }
#define REWARP_PACKED(name, Signed, result, sum) \
  REWARP_FIELDS(name##2, 16, Signed, result, sum) REWARP_FIELDS(name##4, 8, Signed, result, sum)
#define REWARP_EITHER_SIGN(name, result, sum) \
  REWARP_PACKED(name##s, true, result, sum) REWARP_PACKED(name##u, false, result, sum)
#define REWARP_ORDER(name, test) \
  REWARP_EITHER_SIGN(vcmp##name, -(test), false) REWARP_EITHER_SIGN(vset##name, test, false)
REWARP_PACKED(vabs, true, a < 0 ? -a : a, false)
REWARP_PACKED(vabsss, true, clamp(a < 0 ? -a : a), false)
REWARP_PACKED(vneg, true, -a, false)
REWARP_PACKED(vnegss, true, clamp(-a), false)
REWARP_PACKED(vadd, false, a + b, false)
REWARP_PACKED(vaddss, true, clamp(a + b), false)
REWARP_PACKED(vaddus, false, clamp(a + b), false)
REWARP_PACKED(vsub, false, a - b, false)
REWARP_PACKED(vsubss, true, clamp(a - b), false)
REWARP_PACKED(vsubus, false, clamp(a - b), false)
REWARP_PACKED(vhaddu, false, (a + b) >> 1, false)
REWARP_PACKED(vcmpeq, false, -(a == b), false)
REWARP_PACKED(vcmpne, false, -(a != b), false)
REWARP_PACKED(vseteq, false, a == b, false)
REWARP_PACKED(vsetne, false, a != b, false)
REWARP_EITHER_SIGN(vavg, (a + b + (a + b >= 0)) >> 1, false)
REWARP_EITHER_SIGN(vabsdiff, a < b ? b - a : a - b, false)
REWARP_EITHER_SIGN(vsad, a < b ? b - a : a - b, true)
REWARP_EITHER_SIGN(vmax, a < b ? b : a, false)
REWARP_EITHER_SIGN(vmin, a < b ? a : b, false)
REWARP_ORDER(ge, a >= b)
REWARP_ORDER(gt, a > b)
REWARP_ORDER(le, a <= b)
REWARP_ORDER(lt, a < b)
#undef REWARP_ORDER
#undef REWARP_EITHER_SIGN
#undef REWARP_PACKED
#undef REWARP_FIELDS

#define REWARP_DOT(name, Bits, skip, Word, Signed, First, Second)                                      \
  REWARP_DEVICE Word rewarp_##name(Word a, Word b, Word sum) {                                         \
    for (int i = 0; i < 32 / Bits; ++i) {                                                              \
      sum = unsigned(sum) + rewarp::field<Bits, Signed>(a, i) * rewarp::field<8, Signed>(b, i + skip); \
    }                                                                                                  \
    return sum;                                                                                        \
  }                                                                                                    \
  REWARP_DEVICE Word rewarp_##name(First a, Second b, Word sum) {                                      \
    return rewarp_##name(rewarp::bitCast<Word>(a), rewarp::bitCast<Word>(b), sum);                     \
  }
REWARP_DOT(dp4a, 8, 0, int, true, char4, char4)
REWARP_DOT(dp4a, 8, 0, unsigned, false, uchar4, uchar4)
REWARP_DOT(dp2a_lo, 16, 0, int, true, short2, char4)
REWARP_DOT(dp2a_lo, 16, 0, unsigned, false, ushort2, uchar4)
REWARP_DOT(dp2a_hi, 16, 2, int, true, short2, char4)
REWARP_DOT(dp2a_hi, 16, 2, unsigned, false, ushort2, uchar4)
#undef REWARP_DOT

REWARP_DEVICE int rewarp_hadd(int a, int b) { return (a & b) + ((a ^ b) >> 1); }
REWARP_DEVICE int rewarp_rhadd(int a, int b) { return (a | b) - ((a ^ b) >> 1); }
REWARP_DEVICE unsigned rewarp_uhadd(unsigned a, unsigned b) { return (a & b) + ((a ^ b) >> 1); }
REWARP_DEVICE unsigned rewarp_urhadd(unsigned a, unsigned b) { return (a | b) - ((a ^ b) >> 1); }
REWARP_DEVICE unsigned rewarp_sad(int a, int b, unsigned sum) { return a < b ? sum + b - a : sum + a - b; }
// The same name adds half-precision numbers.
template <class A, class B, class = int[__is_class(A) || __is_class(B) ? 1 : -1]>
REWARP_DEVICE auto rewarp_hadd(A a, B b) {
  return __hadd(a, b);
}
#endif
