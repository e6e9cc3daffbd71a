#include "compiler/codegen/spirv/emitter.h"
#include "support/error.h"

namespace rewarp::codegen::spirv {

using ir::Type;
using spv::Capability;
using spv::Op;

// A subgroup of 64 holds two warps, and each keeps to its own half.
Id Emitter::emitShuffle(Id value, Id lane) {
  module_.require(Capability::GroupNonUniformShuffle);
  Id source = wordOperation(Op::OpBitwiseAnd, lane, ir::kWarpSize - 1);
  if (target_.subgroupSize > ir::kWarpSize) {
    const Id own = builtIn(spv::BuiltIn::SubgroupLocalInvocationId, wordType());
    source =
        module_.compute(Op::OpBitwiseOr, wordType(), {source, wordOperation(Op::OpBitwiseAnd, own, ir::kWarpSize)});
  }
  return module_.compute(Op::OpGroupNonUniformShuffle, wordType(), {subgroupScope(), value, source});
}

Id Emitter::emitBallot(Id predicate) {
  module_.require(Capability::GroupNonUniformBallot);
  const Id words =
      module_.compute(Op::OpGroupNonUniformBallot, vectorType(wordType(), 4), {subgroupScope(), predicate});
  if (target_.subgroupSize == ir::kWarpSize) return module_.compute(Op::OpCompositeExtract, wordType(), {words, 0});
  const Id own = builtIn(spv::BuiltIn::SubgroupLocalInvocationId, wordType());
  return module_.compute(Op::OpVectorExtractDynamic, wordType(),
                         {words, wordOperation(Op::OpShiftRightLogical, own, 5)});
}

Emitter::Ids Emitter::emitProduct(const ir::Inst& inst) {
  using enum ir::MatrixKind;
  using Use = spv::CooperativeMatrixUse;
  using Signs = spv::CooperativeMatrixOperandsMask;
  const auto kind = inst.immAs<ir::MatrixKind>();
  const MatrixUnit* unit = target_.matrixUnit(kind);
  ensure(unit != nullptr && (kind == F16 || kind == S8S8), "products that the driver lacks are expanded");
  module_.require(Capability::CooperativeMatrixKHR, "SPV_KHR_cooperative_matrix");
  const bool isInteger = kind == S8S8;
  if (isInteger) module_.require(Capability::Int8);
  const Id factor = isInteger ? module_.type(Op::OpTypeInt, {8, 1}) : floatType(Type::B16);
  const Id sum = isInteger ? module_.type(Op::OpTypeInt, {32, 1}) : floatType(Type::B32);
  const unsigned factorsInWord = isInteger ? 4 : 2, depth = 8 * factorsInWord;

  const auto matrixType = [&](Id element, unsigned rows, unsigned columns, Use use) {
    return module_.type(Op::OpTypeCooperativeMatrixKHR,
                        {element, subgroupScope(), word(rows), word(columns), word(use)});
  };
  // NVIDIA's driver takes fewer instructions to put bytes together again if they come from shifts.
  const auto split = [&](Id whole, Id element, unsigned count) {
    if (count != 4)
      return elementsOf(module_.compute(Op::OpBitcast, vectorType(element, count), {whole}), element, count);
    Ids bytes;
    for (unsigned i = 0; i < count; ++i)
      bytes.push_back(module_.compute(Op::OpSConvert, element, {wordOperation(Op::OpShiftRightLogical, whole, 8 * i)}));
    return bytes;
  };
  const auto gather = [&](Id type, Id element, unsigned inWord, const std::vector<size_t>& operands) {
    Id matrix = module_.constant(Op::OpConstantNull, type);
    unsigned index = 0;
    for (const size_t operand : operands) {
      for (const Id part : split(idOf(inst.args[operand]), element, inWord))
        matrix = module_.compute(Op::OpCompositeInsert, type, {part, matrix, index++});
    }
    return matrix;
  };
  std::vector<size_t> operandsOfA;
  for (const size_t index : unit->orderOfA) operandsOfA.push_back(1 + index);
  const Id typeOfSums = matrixType(sum, 16, 8, Use::MatrixAccumulatorKHR);
  Words operands{gather(matrixType(factor, 16, depth, Use::MatrixAKHR), factor, factorsInWord, operandsOfA),
                 gather(matrixType(factor, depth, 8, Use::MatrixBKHR), factor, factorsInWord, {5, 6}),
                 gather(typeOfSums, sum, 1, {7, 8, 9, 10})};
  if (isInteger) {
    operands.emplace_back(Signs::MatrixASignedComponentsKHR | Signs::MatrixBSignedComponentsKHR |
                          Signs::MatrixCSignedComponentsKHR | Signs::MatrixResultSignedComponentsKHR);
  }
  Ids results = elementsOf(module_.compute(Op::OpCooperativeMatrixMulAddKHR, typeOfSums, operands), sum, 4);
  for (Id& result : results) result = module_.compute(Op::OpBitcast, wordType(), {result});
  return results;
}

}  // namespace rewarp::codegen::spirv
