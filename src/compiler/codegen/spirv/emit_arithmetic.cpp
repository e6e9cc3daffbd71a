#include <spirv/unified1/GLSL.std.450.h>

#include "compiler/codegen/spirv/emitter.h"
#include "support/bits.h"
#include "support/lookup.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::Type;
using spv::Op;

Op logicalOf(ir::Op op) {
  using enum ir::Op;
  return lookUp<Op>(op, {{And, Op::OpLogicalAnd},
                         {Or, Op::OpLogicalOr},
                         {Xor, Op::OpLogicalNotEqual},
                         {Equal, Op::OpLogicalEqual},
                         {NotEqual, Op::OpLogicalNotEqual},
                         {Select, Op::OpSelect}});
}

Op integerOf(ir::Op op) {
  using enum ir::Op;
  return lookUp<Op>(op, {{Add, Op::OpIAdd},
                         {Sub, Op::OpISub},
                         {Mul, Op::OpIMul},
                         {DivS, Op::OpSDiv},
                         {DivU, Op::OpUDiv},
                         {RemU, Op::OpUMod},
                         {And, Op::OpBitwiseAnd},
                         {Or, Op::OpBitwiseOr},
                         {Xor, Op::OpBitwiseXor},
                         {Shl, Op::OpShiftLeftLogical},
                         {ShrS, Op::OpShiftRightArithmetic},
                         {ShrU, Op::OpShiftRightLogical},
                         {PopCount, Op::OpBitCount},
                         {BitReverse, Op::OpBitReverse},
                         {Equal, Op::OpIEqual},
                         {NotEqual, Op::OpINotEqual},
                         {LessS, Op::OpSLessThan},
                         {LessU, Op::OpULessThan},
                         {LessEqualS, Op::OpSLessThanEqual},
                         {LessEqualU, Op::OpULessThanEqual},
                         {Select, Op::OpSelect},
                         {Truncate, Op::OpUConvert},
                         {ExtendU, Op::OpUConvert},
                         {ExtendS, Op::OpSConvert}});
}

/// For every set of outcomes but those that ask only whether the operands are ordered.
Op comparisonOf(uint64_t outcomes) {
  using namespace ir;
  const auto [ordered, unordered] = lookUp<std::pair<spv::Op, spv::Op>>(
      outcomes & ~kUnordered,
      {{kLess, {spv::Op::OpFOrdLessThan, spv::Op::OpFUnordLessThan}},
       {kEqual, {spv::Op::OpFOrdEqual, spv::Op::OpFUnordEqual}},
       {kGreater, {spv::Op::OpFOrdGreaterThan, spv::Op::OpFUnordGreaterThan}},
       {kLess | kEqual, {spv::Op::OpFOrdLessThanEqual, spv::Op::OpFUnordLessThanEqual}},
       {kLess | kGreater, {spv::Op::OpFOrdNotEqual, spv::Op::OpFUnordNotEqual}},
       {kGreater | kEqual, {spv::Op::OpFOrdGreaterThanEqual, spv::Op::OpFUnordGreaterThanEqual}}});
  return (outcomes & kUnordered) != 0 ? unordered : ordered;
}

GLSLstd450 extendedOf(const ir::Inst& inst) {
  using enum ir::Op;
  using enum ir::Rounding;
  if (inst.op == FRound) {
    return lookUp<GLSLstd450>(
        inst.rounding,
        {{Nearest, GLSLstd450RoundEven}, {Zero, GLSLstd450Trunc}, {Down, GLSLstd450Floor}, {Up, GLSLstd450Ceil}});
  }
  return lookUp<GLSLstd450>(inst.op, {{MinS, GLSLstd450SMin},
                                      {MinU, GLSLstd450UMin},
                                      {MaxS, GLSLstd450SMax},
                                      {MaxU, GLSLstd450UMax},
                                      {Fma, GLSLstd450Fma},
                                      {FSqrt, GLSLstd450Sqrt},
                                      {FAbs, GLSLstd450FAbs},
                                      {FMin, GLSLstd450NMin},
                                      {FMax, GLSLstd450NMax},
                                      {ApproxSqrt, GLSLstd450Sqrt},
                                      {ApproxRsqrt, GLSLstd450InverseSqrt},
                                      {ApproxExp2, GLSLstd450Exp2},
                                      {ApproxLog2, GLSLstd450Log2},
                                      {ApproxSin, GLSLstd450Sin},
                                      {ApproxCos, GLSLstd450Cos}});
}

}  // namespace

Id Emitter::emitInteger(const ir::Inst& inst) {
  using enum ir::Op;
  const Type from = body_.typeOf(inst.args.back()), to = body_.typeOf(inst.results[0]);
  const Id type = integerType(to);
  Words operands;
  for (const ir::Value arg : inst.args) operands.emplace_back(idOf(arg));
  if (from == Type::B1 && to == Type::B1) return module_.compute(logicalOf(inst.op), type, operands);
  if (from == Type::B1) {
    const Id ifTrue = constant(to, inst.op == ExtendS ? lowBits(bitsOf(to)) : 1);
    return module_.compute(Op::OpSelect, type, {operands[0], ifTrue, constant(to, 0)});
  }
  switch (inst.op) {
    case MinS:
    case MinU:
    case MaxS:
    case MaxU: return module_.computeExtended(extendedOf(inst), type, operands);
    case MulHighS:
    case MulHighU: {
      const Op op = inst.op == MulHighS ? Op::OpSMulExtended : Op::OpUMulExtended;
      const Id halves = module_.compute(op, module_.type(Op::OpTypeStruct, {type, type}), operands);
      return module_.compute(Op::OpCompositeExtract, type, {halves, 1});
    }
    case Shl:
    case ShrS:
    case ShrU:
      operands[1] = body_.isConstant(inst.args[1])
                        ? word(body_.bitsOfConstant(inst.args[1]) % bitsOf(to))
                        : module_.compute(Op::OpBitwiseAnd, type, {operands[1], constant(to, bitsOf(to) - 1)});
      break;
    case LeadingZeros:
      return module_.compute(Op::OpISub, type, {word(31), module_.computeExtended(GLSLstd450FindUMsb, type, operands)});
    case Dot4: return emitDot(inst);
    case Truncate: {
      if (to != Type::B1) break;
      const Id lowest = module_.compute(Op::OpBitwiseAnd, integerType(from), {operands[0], constant(from, 1)});
      return module_.compute(Op::OpINotEqual, type, {lowest, constant(from, 0)});
    }
    default: break;
  }
  return module_.compute(integerOf(inst.op), type, operands);
}

Id Emitter::emitDot(const ir::Inst& inst) {
  module_.require(spv::Capability::DotProduct);
  module_.require(spv::Capability::DotProductInput4x8BitPacked);
  const Op op = inst.imm == 0 ? Op::OpUDot : inst.imm == (ir::kSignedA | ir::kSignedB) ? Op::OpSDot : Op::OpSUDot;
  const size_t first = inst.imm == ir::kSignedB ? 1 : 0;
  const Id dot = module_.compute(
      op, wordType(),
      {idOf(inst.args[first]), idOf(inst.args[1 - first]), spv::PackedVectorFormat::PackedVectorFormat4x8Bit});
  return module_.compute(Op::OpIAdd, wordType(), {dot, idOf(inst.args[2])});
}

// GPUs read either half of a register for nothing, but drivers see that only in a vector.
Id Emitter::floatOf(ir::Value value) {
  const Id type = floatType(body_.typeOf(value));
  const ir::Inst* cut = definitions_.inst[value];
  const bool isHalfOfWord = cut != nullptr && cut->op == ir::Op::Truncate && body_.typeOf(cut->args[0]) == Type::B32;
  if (!isHalfOfWord) return module_.compute(Op::OpBitcast, type, {idOf(value)});
  const ir::Inst* shift = definitions_.inst[cut->args[0]];
  const bool isUpper = shift != nullptr && shift->op == ir::Op::ShrU && body_.isConstant(shift->args[1]) &&
                       body_.bitsOfConstant(shift->args[1]) == 16;
  const Id pair = module_.compute(Op::OpBitcast, vectorType(type, 2), {idOf((isUpper ? shift : cut)->args[0])});
  return module_.compute(Op::OpCompositeExtract, type, {pair, isUpper ? 1 : 0});
}

Id Emitter::emitFloat(const ir::Inst& inst) {
  using enum ir::Op;
  const Type to = body_.typeOf(inst.results[0]);
  const bool takesInteger = inst.op == SToFloat || inst.op == UToFloat;
  const bool givesFloat = inst.op != FloatToS && inst.op != FloatToU && inst.op != FCompare;
  Words operands;
  for (const ir::Value arg : inst.args) operands.emplace_back(takesInteger ? idOf(arg) : floatOf(arg));
  const Id result = computeFloat(inst, givesFloat ? floatType(to) : integerType(to), operands);
  if (inst.op == FAdd || inst.op == FMul || inst.op == Fma || inst.op == FDiv || inst.op == FNeg)
    module_.decorate(result, spv::Decoration::NoContraction);
  return givesFloat ? module_.compute(Op::OpBitcast, integerType(to), {result}) : result;
}

Id Emitter::computeFloat(const ir::Inst& inst, Id type, const Words& operands) {
  using enum ir::Op;
  const auto compute = [&](Op op) { return module_.compute(op, type, operands); };
  switch (inst.op) {
    case FAdd: return compute(Op::OpFAdd);
    case FMul: return compute(Op::OpFMul);
    case FDiv: return compute(Op::OpFDiv);
    case FNeg: return compute(Op::OpFNegate);
    case FConvert: return compute(Op::OpFConvert);
    case FloatToS: return compute(Op::OpConvertFToS);
    case FloatToU: return compute(Op::OpConvertFToU);
    case SToFloat: return compute(Op::OpConvertSToF);
    case UToFloat: return compute(Op::OpConvertUToF);
    case ApproxRcp:
      return module_.compute(Op::OpFDiv, type, {module_.constant(Op::OpConstant, type, {0x3f800000}), operands[0]});
    case Fma:
      if (!target_.floats(body_.typeOf(inst.args[0])).hasFmaInstruction) break;
      module_.require(spv::Capability::FMAKHR, "SPV_KHR_fma");
      return compute(Op::OpFmaKHR);
    case FCompare: {
      constexpr uint64_t kOrdered = ir::kLess | ir::kEqual | ir::kGreater;
      const uint64_t ordered = inst.imm & kOrdered;
      if (ordered != 0 && ordered != kOrdered) return compute(comparisonOf(inst.imm));
      const auto isNan = [&](Word x) { return module_.compute(Op::OpIsNan, type, {x}); };
      const Id unordered = module_.compute(Op::OpLogicalOr, type, {isNan(operands[0]), isNan(operands[1])});
      return module_.compute(Op::OpSelect, type,
                             {unordered, constant(Type::B1, inst.imm & ir::kUnordered), constant(Type::B1, ordered)});
    }
    default: break;
  }
  return module_.computeExtended(extendedOf(inst), type, operands);
}

}  // namespace rewarp::codegen::spirv
