// Scalar integer instructions. Sources arrive zero-extended, and a result is cut to the width of its destination.
#include <algorithm>

#include "support/error.h"
#include "tools/sim/isa/bit_functions.h"
#include "tools/sim/isa/families.h"

namespace rewarp::sim {
namespace {

using U = uint64_t;

enum class Scc : uint8_t { AsComputed, NonZero };

struct ScalarOp {
  std::string_view names;
  Scc scc;
  /// An instruction with one source gets the old value of its destination as `b`.
  U (*compute)(U a, U b, bool& scc);
};

int64_t signed32(U bits) { return static_cast<int32_t>(bits); }

U carrying(U sum, bool& scc) {
  scc = sum >> 32;
  return sum;
}

U overflowing(int64_t sum, bool& scc) {
  scc = sum != signed32(sum);
  return sum;
}

template <class T>
U extractField(T bits, U control) {
  const unsigned width = std::min<unsigned>(bitField(control, 16, 7), 64);
  const U shifted = bits >> (control & (sizeof(T) * 8 - 1));
  if (width == 0) return 0;
  return std::is_signed_v<T> ? signExtend(shifted, width) : shifted & lowBits(width);
}

U wholeQuads(U bits) { return ((bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111111111111111) * 0xf; }

// `scc` keeps its value unless the expression assigns to it.
#define OP(names, expression) \
  {names, Scc::AsComputed, [](U a, [[maybe_unused]] U b, [[maybe_unused]] bool& scc) -> U { return expression; }}
#define TESTED(names, expression) \
  {names, Scc::NonZero, [](U a, [[maybe_unused]] U b, bool&) -> U { return expression; }}

const ScalarOp kOps[] = {
    OP("mov_b32 mov_b64 movk_i32", a),
    OP("cmov_b32 cmov_b64 cmovk_i32 cselect_b32 cselect_b64", scc ? a : b),
    OP("add_u32 add_co_u32", carrying(a + b, scc)),
    OP("sub_u32 sub_co_u32", carrying(a - b, scc)),
    OP("addc_u32 add_co_ci_u32", carrying(a + b + scc, scc)),
    OP("subb_u32 sub_co_ci_u32", carrying(a - b - scc, scc)),
    OP("add_i32 add_co_i32 addk_i32 addk_co_i32", overflowing(signed32(a) + signed32(b), scc)),
    OP("sub_i32 sub_co_i32", overflowing(signed32(a) - signed32(b), scc)),
    OP("add_nc_u64", a + b),
    OP("sub_nc_u64", a - b),
    OP("mul_i32 mulk_i32 mul_u64", (a * b)),
    OP("mul_hi_u32", (a * b) >> 32),
    OP("mul_hi_i32", signed32(a) * signed32(b) >> 32),
    OP("lshl1_add_u32", carrying((a << 1) + b, scc)),
    OP("lshl2_add_u32", carrying((a << 2) + b, scc)),
    OP("lshl3_add_u32", carrying((a << 3) + b, scc)),
    OP("lshl4_add_u32", carrying((a << 4) + b, scc)),
    OP("min_i32", (scc = signed32(a) < signed32(b)) ? a : b),
    OP("max_i32", (scc = signed32(a) > signed32(b)) ? a : b),
    OP("min_u32", (scc = a < b) ? a : b),
    OP("max_u32", (scc = a > b) ? a : b),
    TESTED("abs_i32", std::abs(signed32(a))),
    TESTED("absdiff_i32", std::abs(signed32(a - b))),
    TESTED("and_b32 and_b64", (a & b)),
    TESTED("or_b32 or_b64", a | b),
    TESTED("xor_b32 xor_b64", a ^ b),
    TESTED("nand_b32 nand_b64", ~(a& b)),
    TESTED("nor_b32 nor_b64", ~(a | b)),
    TESTED("xnor_b32 xnor_b64", ~(a ^ b)),
    TESTED("andn2_b32 andn2_b64 and_not1_b32 and_not1_b64", (a & ~b)),
    TESTED("andn1_b32 andn1_b64 and_not0_b32 and_not0_b64", (~a & b)),
    TESTED("orn2_b32 orn2_b64 or_not1_b32 or_not1_b64", a | ~b),
    TESTED("orn1_b32 orn1_b64 or_not0_b32 or_not0_b64", ~a | b),
    TESTED("not_b32 not_b64", ~a),
    TESTED("wqm_b32 wqm_b64", wholeQuads(a)),
    TESTED("lshl_b32", a << (b & 31)),
    TESTED("lshl_b64", a << (b & 63)),
    TESTED("lshr_b32", a >> (b & 31)),
    TESTED("lshr_b64", a >> (b & 63)),
    TESTED("ashr_i32", signed32(a) >> (b & 31)),
    TESTED("ashr_i64", static_cast<int64_t>(a) >> (b & 63)),
    TESTED("bfe_u32", extractField<uint32_t>(a, b)),
    TESTED("bfe_i32", extractField<int32_t>(a, b)),
    TESTED("bfe_u64", extractField<uint64_t>(a, b)),
    TESTED("bfe_i64", extractField<int64_t>(a, b)),
    OP("bfm_b32", lowBits(a & 31) << (b & 31)),
    OP("bfm_b64", lowBits(a & 63) << (b & 63)),
    OP("bitset0_b32", b & ~(U{1} << (a & 31))),
    OP("bitset0_b64", b & ~(U{1} << (a & 63))),
    OP("bitset1_b32", b | U{1} << (a & 31)),
    OP("bitset1_b64", b | U{1} << (a & 63)),
    OP("brev_b32", reverseBits(a)),
    OP("brev_b64", U{reverseBits(a)} << 32 | reverseBits(a >> 32)),
    TESTED("bcnt1_i32_b32 bcnt1_i32_b64", std::popcount(a)),
    TESTED("bcnt0_i32_b32", 32 - std::popcount(a)),
    TESTED("bcnt0_i32_b64", 64 - std::popcount(a)),
    OP("ff1_i32_b32 ff1_i32_b64 ctz_i32_b32 ctz_i32_b64", trailingZeros(a)),
    OP("ff0_i32_b32", trailingZeros<uint32_t>(~a)),
    OP("ff0_i32_b64", trailingZeros(~a)),
    OP("flbit_i32_b32 clz_i32_u32", leadingZeros<uint32_t>(a)),
    OP("flbit_i32_b64 clz_i32_u64", leadingZeros(a)),
    OP("flbit_i32 cls_i32", leadingSignBits<uint32_t>(a)),
    OP("flbit_i32_i64 cls_i32_i64", leadingSignBits(a)),
    OP("sext_i32_i8", signExtend(a, 8)),
    OP("sext_i32_i16", signExtend(a, 16)),
    OP("pack_ll_b32_b16", (a & 0xffff) | b << 16),
    OP("pack_lh_b32_b16", (a & 0xffff) | (b & 0xffff0000)),
    OP("pack_hl_b32_b16", a >> 16 | b << 16),
    OP("pack_hh_b32_b16", a >> 16 | (b & 0xffff0000)),
};

#undef OP
#undef TESTED

const ScalarOp* findOp(std::string_view name) {
  static const auto& table = *new NameTable<ScalarOp>{kOps};
  return table.find(name);
}

Type sourceType(std::string_view name) {
  return name.ends_with("i64") ? Type::I64 : name.ends_with("64") ? Type::B64 : Type::B32;
}

/// The 16-bit immediate of an instruction such as s_movk_i32.
Operand takeImmediate(Syntax& syntax, bool isSigned) {
  const uint64_t bits = syntax.take().constant & 0xffff;
  return constantOperand(isSigned ? static_cast<uint32_t>(signExtend(bits, 16)) : bits);
}

Action decodeArithmetic(Syntax& syntax, const ScalarOp& op, std::string_view name) {
  const Operand result = syntax.take();
  const bool hasImmediate = isOneOf(name, "movk_i32 cmovk_i32 addk_i32 addk_co_i32 mulk_i32");
  const Operand a = hasImmediate ? takeImmediate(syntax, true) : syntax.take(sourceType(name));
  const Operand b = syntax.operandsLeft() ? syntax.take(sourceType(name)) : result;
  const bool isWide = result.kind == Operand::Kind::Off ? sourceType(name) != Type::B32 : result.count == 2;
  return [=, mask = lowBits(isWide ? 64 : 32)](Wave& wave) {
    const U value = op.compute(a.read(wave), b.read(wave), wave.scc) & mask;
    if (op.scc == Scc::NonZero) wave.scc = value != 0;
    result.write(wave, value);
  };
}

Action decodeExecChange(Syntax& syntax, std::string_view name) {
  const bool saves = contains(name, "_saveexec");
  const size_t middle = name.find(saves ? "_saveexec" : "_wrexec");
  const ScalarOp* op = middle == name.npos ? nullptr : findOp(format("{}_b32", name.substr(0, middle)));
  if (!op) return {};
  const unsigned words = name.ends_with("64") ? 2 : 1;
  const Operand exec = scalarRegister(kExec, words);
  const Operand result = syntax.take();
  return [=, source = syntax.take(sourceType(name))](Wave& wave) {
    const U before = exec.read(wave);
    exec.write(wave, op->compute(source.read(wave), before, wave.scc));
    wave.scc = exec.read(wave) != 0;
    result.write(wave, saves ? before : exec.read(wave));
  };
}

Action decodeComparison(Syntax& syntax, std::string_view name) {
  const Type type = sourceType(name);
  if (removePrefix(name, "bitcmp")) {
    const Operand bits = syntax.take(type);
    return [bits, position = syntax.take(), wanted = U(name[0] - '0'), last = widthOf(type) - 1](Wave& wave) {
      wave.scc = (bits.read(wave) >> (position.read(wave) & last) & 1) == wanted;
    };
  }
  const bool hasImmediate = removePrefix(name, "cmpk_");
  if (!hasImmediate && !removePrefix(name, "cmp_")) return {};
  const bool isSigned = removeSuffix(name, "_i32");
  if (!isSigned && !removeSuffix(name, "_u32") && !removeSuffix(name, "_u64")) return {};
  const uint32_t relations = relationsNamed(name).value();
  const Operand a = syntax.take(type);
  const Operand b = hasImmediate ? takeImmediate(syntax, isSigned) : syntax.take(type);
  return [=, bias = isSigned ? U{1} << 31 : 0](Wave& wave) {
    wave.scc = holds(a.read(wave) ^ bias, b.read(wave) ^ bias, relations);
  };
}

Action decodeRelativeMove(Syntax& syntax, bool indexesSource) {
  const Operand result = syntax.take();
  return [=, source = syntax.take(sourceType(syntax.mnemonic()))](Wave& wave) {
    Operand to = result, from = source;
    Operand& indexed = indexesSource ? from : to;
    // As on hardware, a register beyond the last reads as s0 and is not written.
    const bool exists = uint64_t{indexed.index} + wave.scalars[kM0] + indexed.count <= kVcc;
    indexed.index = exists ? indexed.index + wave.scalars[kM0] : 0;
    if (exists || indexesSource) to.write(wave, from.read(wave));
  };
}

}  // namespace

Action decodeScalar(Syntax& syntax) {
  std::string_view name = syntax.mnemonic();
  if (!removePrefix(name, "s_")) return {};
  if (const ScalarOp* op = findOp(name)) return decodeArithmetic(syntax, *op, name);
  if (name.starts_with("movrels_b") || name.starts_with("movreld_b")) return decodeRelativeMove(syntax, name[6] == 's');
  if (Action action = decodeExecChange(syntax, name)) return action;
  return decodeComparison(syntax, name);
}

}  // namespace rewarp::sim
