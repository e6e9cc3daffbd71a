#include "compiler/codegen/arithmetic.h"

#include "support/bits.h"
#include "support/lookup.h"

namespace rewarp::codegen {
namespace {

using ir::Op;
using llvm::Builder;
using llvm::Type;
using llvm::Value;
using Args = std::span<const Value>;

uint64_t signBit(const Value& value) { return uint64_t{1} << (value.type.width - 1); }

Value multiplyHigh(Builder& b, Args args, bool isSigned) {
  const unsigned bits = args[0].type.width;
  const Value left = b.resize(args[0], 2 * bits, isSigned);
  const Value product = b.binary("mul", left, b.resize(args[1], 2 * bits, isSigned));
  return b.resize(b.binary("lshr", product, bits), bits);
}

// Dividing by one in place of the two cases that trap gives the wrapped quotient, and a remainder of zero.
Value divide(Builder& b, std::string_view opcode, Args args) {
  Value traps = b.compare("eq", args[1], 0);
  if (opcode.starts_with('s')) {
    const Value mostNegative = b.compare("eq", args[0], signBit(args[0]));
    traps = b.binary("or", traps, b.binary("and", mostNegative, b.compare("eq", args[1], ~uint64_t{0})));
  }
  return b.binary(opcode, args[0], b.select(traps, constant(args[1].type, 1), args[1]));
}

Value shift(Builder& b, std::string_view opcode, Args args) {
  return b.binary(opcode, args[0], b.binary("and", args[1], args[1].type.width - 1));
}

Value permuteBytes(Builder& b, Args args) {
  Value result = constant(args[0].type, 0);
  for (uint64_t i = 0; i < 4; ++i) {
    const Value selector = b.binary("lshr", args[2], 4 * i);
    const Value word = b.select(b.compare("ne", b.binary("and", selector, 4), 0), args[1], args[0]);
    const Value byte = b.resize(b.binary("lshr", word, b.binary("shl", b.binary("and", selector, 3), 3)), 8);
    const Value wantsSign = b.compare("ne", b.binary("and", selector, 8), 0);
    const Value picked = b.select(wantsSign, b.binary("ashr", byte, 7), byte);
    result = b.binary("or", result, b.binary("shl", b.resize(picked, 32), 8 * i));
  }
  return result;
}

Value dot4(Builder& b, Args args, uint64_t signs) {
  Value sum = args[2];
  for (uint64_t i = 0; i < 4; ++i) {
    const auto byteOf = [&](const Value& word, uint64_t sign) {
      return b.resize(b.resize(b.binary("lshr", word, 8 * i), 8), 32, (signs & sign) != 0);
    };
    const Value left = byteOf(args[0], ir::kSignedA);
    sum = b.binary("add", sum, b.binary("mul", left, byteOf(args[1], ir::kSignedB)));
  }
  return sum;
}

std::optional<Value> emitInteger(Builder& b, const ir::Inst& inst, Args args, unsigned bits) {
  switch (inst.op) {
    case Op::Add: return b.binary("add", args[0], args[1]);
    case Op::Sub: return b.binary("sub", args[0], args[1]);
    case Op::Mul: return b.binary("mul", args[0], args[1]);
    case Op::MulHighS: return multiplyHigh(b, args, true);
    case Op::MulHighU: return multiplyHigh(b, args, false);
    case Op::DivS: return divide(b, "sdiv", args);
    case Op::DivU: return divide(b, "udiv", args);
    case Op::RemS: return divide(b, "srem", args);
    case Op::RemU: return divide(b, "urem", args);
    case Op::MinS: return b.intrinsic("smin", {args[0], args[1]});
    case Op::MinU: return b.intrinsic("umin", {args[0], args[1]});
    case Op::MaxS: return b.intrinsic("smax", {args[0], args[1]});
    case Op::MaxU: return b.intrinsic("umax", {args[0], args[1]});
    case Op::And: return b.binary("and", args[0], args[1]);
    case Op::Or: return b.binary("or", args[0], args[1]);
    case Op::Xor: return b.binary("xor", args[0], args[1]);
    case Op::Shl: return shift(b, "shl", args);
    case Op::ShrS: return shift(b, "ashr", args);
    case Op::ShrU: return shift(b, "lshr", args);
    case Op::PopCount: return b.intrinsic("ctpop", {args[0]});
    case Op::LeadingZeros: return b.intrinsic("ctlz", {args[0], llvm::i1(false)});
    case Op::BitReverse: return b.intrinsic("bitreverse", {args[0]});
    case Op::BytePermute: return permuteBytes(b, args);
    case Op::Dot4: return dot4(b, args, inst.imm);
    case Op::Equal: return b.compare("eq", args[0], args[1]);
    case Op::NotEqual: return b.compare("ne", args[0], args[1]);
    case Op::LessS: return b.compare("slt", args[0], args[1]);
    case Op::LessU: return b.compare("ult", args[0], args[1]);
    case Op::LessEqualS: return b.compare("sle", args[0], args[1]);
    case Op::LessEqualU: return b.compare("ule", args[0], args[1]);
    case Op::Select: return b.select(args[0], args[1], args[2]);
    case Op::Truncate:
    case Op::ExtendU: return b.resize(args[0], bits);
    case Op::ExtendS: return b.resize(args[0], bits, true);
    default: return std::nullopt;
  }
}

// Goes from double to half through a single that is rounded to odd, so that the second rounding is the only one that
// counts. The direct conversion is a library call on x86.
Value resizeFloat(Builder& b, const Value& value, unsigned bits) {
  const Type type = value.type.with(Type::floating(bits));
  const Type single = value.type.with(llvm::kFloat);
  if (value.type.width == 16 && bits == 64) return b.cast("fpext", b.cast("fpext", value, single), type);
  if (value.type.width != 64 || bits != 16) return b.cast(bits > value.type.width ? "fpext" : "fptrunc", value, type);
  const Value nearest = b.cast("fptrunc", value, single);
  const Value back = b.cast("fpext", nearest, value.type);
  const Value magnitude = b.intrinsic("fabs", {value});
  const Value roundedUp = b.compare("ogt", b.intrinsic("fabs", {back}), magnitude);
  const Value truncated = b.binary("sub", b.asInteger(nearest), b.resize(roundedUp, 32));
  const Value odd = b.binary("or", truncated, b.resize(b.compare("one", back, value), 32));
  return b.cast("fptrunc", b.asFloat(odd), type);
}

// Without half arithmetic LLVM 19 computes this in single precision, which rounds twice. A double has enough bits.
Value fusedMultiplyAdd(Builder& b, Args args) {
  if (args[0].type.width != 16) return b.intrinsic("fma", {args[0], args[1], args[2]});
  const Value left = resizeFloat(b, args[0], 64);
  const Value product = b.binary("fmul", left, resizeFloat(b, args[1], 64));
  return resizeFloat(b, b.binary("fadd", product, resizeFloat(b, args[2], 64)), 16);
}

// llvm.minnum leaves open the order of the zeros and what a signalling NaN does.
Value extremum(Builder& b, Args args, bool least) {
  const Value firstWins = b.compare(least ? "olt" : "ogt", args[0], args[1]);
  const Value takeFirst = b.binary("or", firstWins, b.compare("uno", args[1], args[1]));
  const Value first = b.asInteger(args[0]);
  const Value second = b.asInteger(args[1]);
  const Value ofEquals = b.binary(least ? "or" : "and", first, second);
  const Value ofOthers = b.select(takeFirst, first, second);
  return b.asFloat(b.select(b.compare("oeq", args[0], args[1]), ofEquals, ofOthers));
}

Value reciprocal(Builder& b, const Value& value) { return b.binary("fdiv", real(value.type, 1), value); }

/// Float operands, and a float of `bits` bits as the result.
const char* rounderOf(ir::Rounding rounding) {
  using enum ir::Rounding;
  return lookUp(rounding, {{Nearest, "roundeven"}, {Zero, "trunc"}, {Down, "floor"}, {Up, "ceil"}});
}

Value computeFloat(Builder& b, const ir::Inst& inst, Args args, unsigned bits) {
  switch (inst.op) {
    case Op::FAdd: return b.binary(inst.contract ? "fadd contract" : "fadd", args[0], args[1]);
    case Op::FMul: return b.binary(inst.contract ? "fmul contract" : "fmul", args[0], args[1]);
    case Op::Fma: return fusedMultiplyAdd(b, args);
    case Op::FDiv: return b.binary("fdiv", args[0], args[1]);
    case Op::FSqrt:
    case Op::ApproxSqrt: return b.intrinsic("sqrt", {args[0]});
    case Op::FNeg: return b.unary("fneg", args[0]);
    case Op::FAbs: return b.intrinsic("fabs", {args[0]});
    case Op::FMin: return extremum(b, args, true);
    case Op::FMax: return extremum(b, args, false);
    case Op::FRound: return b.intrinsic(rounderOf(inst.rounding), {args[0]});
    case Op::ApproxRcp: return reciprocal(b, args[0]);
    case Op::ApproxRsqrt: return reciprocal(b, b.intrinsic("sqrt", {args[0]}));
    default: return resizeFloat(b, args[0], bits);
  }
}

bool isPortable(const ir::Inst& inst, unsigned fromBits, unsigned toBits) {
  switch (inst.op) {
    case Op::ApproxExp2:
    case Op::ApproxLog2:
    case Op::ApproxSin:
    case Op::ApproxCos:
    case Op::ApproxTanh: return false;
    case Op::FRound:
    case Op::FloatToS:
    case Op::FloatToU: return true;
    case Op::FConvert:
    case Op::SToFloat:
    case Op::UToFloat: return toBits > fromBits || inst.rounding == ir::Rounding::Nearest;
    default: return inst.rounding == ir::Rounding::Nearest;
  }
}

// An integer that a single cannot hold exactly is beyond a half's range, so going through one rounds once.
Value integerToFloat(Builder& b, std::string_view opcode, const Value& value, unsigned bits) {
  return b.asInteger(resizeFloat(b, b.cast(opcode, value, value.type.with(Type::floating(std::max(bits, 32U)))), bits));
}

Value floatToInteger(Builder& b, std::string_view intrinsic, const Value& value, unsigned bits) {
  const Value wide = resizeFloat(b, value, std::max(value.type.width, 32U));
  const Type type = value.type.with(Type::integer(bits));
  return b.intrinsic(type, intrinsic, {type, wide.type}, {wide});
}

Value emitFloat(Builder& b, const ir::Inst& inst, Args args, unsigned bits) {
  // Indexed by the set of kLess, kEqual, kGreater and kUnordered.
  static constexpr const char* kPredicates[] = {"false", "olt", "oeq", "ole", "ogt", "one", "oge", "ord",
                                                "uno",   "ult", "ueq", "ule", "ugt", "une", "uge", "true"};
  if (inst.op == Op::SToFloat) return integerToFloat(b, "sitofp", args[0], bits);
  if (inst.op == Op::UToFloat) return integerToFloat(b, "uitofp", args[0], bits);
  const auto flushed = [&](const Value& value) {
    return inst.flush && (inst.op != Op::FConvert || value.type.width == 32) ? flushSubnormal(b, value) : value;
  };
  std::vector<Value> floats;
  for (const Value& arg : args) floats.push_back(b.asFloat(flushed(arg)));
  switch (inst.op) {
    case Op::FCompare: return b.compare(kPredicates[inst.imm & 15], floats[0], floats[1]);
    case Op::FloatToS: return floatToInteger(b, "fptosi.sat", floats[0], bits);
    case Op::FloatToU: return floatToInteger(b, "fptoui.sat", floats[0], bits);
    case Op::FNeg:
    case Op::FAbs:
    case Op::FMin:
    case Op::FMax:
    case Op::FRound: return b.asInteger(computeFloat(b, inst, floats, bits));
    default: return flushed(b.asInteger(computeFloat(b, inst, floats, bits)));
  }
}

}  // namespace

Value flushSubnormal(Builder& builder, const Value& bits) {
  const unsigned width = bits.type.width;
  const uint64_t exponent = lowBits(width - 1) & ~lowBits(width == 16 ? 10 : width == 32 ? 23 : 52);
  const Value tiny = builder.compare("eq", builder.binary("and", bits, exponent), 0);
  return builder.select(tiny, builder.binary("and", bits, signBit(bits)), bits);
}

std::optional<Value> emitArithmetic(Builder& builder, const ir::Inst& inst, Args args, ir::Type result) {
  const unsigned bits = ir::bitsOf(result);
  if (!ir::has(inst.op, ir::kFloat)) return emitInteger(builder, inst, args, bits);
  if (!isPortable(inst, args[0].type.width, bits)) return std::nullopt;
  return emitFloat(builder, inst, args, bits);
}

}  // namespace rewarp::codegen
