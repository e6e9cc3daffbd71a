// Decodes the operands and modifiers of vector arithmetic in all its encodings.
#include <algorithm>

#include "support/error.h"
#include "tools/sim/isa/bit_functions.h"
#include "tools/sim/isa/families.h"
#include "tools/sim/isa/operation.h"

namespace rewarp::sim {
namespace {

using Rest = Operation::Rest;

const VectorOp* findOp(std::string_view name) {
  static const auto& table = *new NameTable<VectorOp>{integerOps(),       floatOps(),      conversionOps(),
                                                      approximationOps(), comparisonOps(), dotOps()};
  return table.find(name);
}

unsigned arityOf(const VectorOp& op) {
  return std::find(op.sources.begin(), op.sources.end(), Type::None) - op.sources.begin();
}

int entry(const std::vector<int>& list, size_t index, int otherwise = 0) {
  return index < list.size() ? list[index] : otherwise;
}

/// Floats clamp to [0, 1] after the operation, whereas an integer operation has a saturating twin.
void readOutputModifiers(Syntax& syntax, Operation& operation, std::string_view name) {
  const Type type = operation.op->result;
  if (type == Type::F16 || type == Type::F32 || type == Type::F64) {
    operation.clamps = syntax.flag("clamp");
    operation.factor = static_cast<float>(syntax.number("mul", 1)) / static_cast<float>(syntax.number("div", 1));
  } else if (syntax.flag("clamp")) {
    operation.op = findOp(format("{}+clamp", name));
    if (!operation.op) syntax.reject("modifier clamp");
  }
}

Operand vcc(const Syntax& syntax) { return scalarRegister(kVcc, syntax.lanes() / 32); }

/// The format of inline constants, where it is not that of the operand: the low half of a pair.
Type constantType(std::string_view name, unsigned index, Type type) {
  if (index > 1 || !name.starts_with("dot2")) return type;
  return name.ends_with("bf16") ? Type::Bf16 : name.ends_with("f16") ? Type::F16 : type;
}

void readSources(Syntax& syntax, Operation& operation, std::string_view name) {
  for (unsigned i = 0; i < arityOf(*operation.op); ++i) {
    Operand& source = operation.sources[i];
    const Type type = operation.op->sources[i];
    if (syntax.operandsLeft()) {
      source = syntax.peel(constantType(name, i, type));
    } else if (type == Type::Mask) {
      source = vcc(syntax);
    } else if (type != Type::LaneIndex && source.kind == Operand::Kind::Off) {
      // An instruction such as v_fmac accumulates in its destination.
      source = operation.result;
    }
    source.type = type;
    if (widthOf(type) == 16 && source.width == 32) source.selectHalf(false);
  }
}

void readSubdword(Syntax& syntax, std::string_view name, Operand& operand) {
  const auto field = syntax.modifier(name);
  if (!field) return;
  operand.width = *field == "DWORD" ? 32 : field->starts_with("WORD") ? 16 : 8;
  operand.offset = operand.width == 32 ? 0 : (field->back() - '0') * operand.width;
}

void readSelections(Syntax& syntax, Operation& operation) {
  const std::vector<int> halves = syntax.list("op_sel");
  for (size_t i = 0; i < halves.size(); ++i) {
    if (!halves[i]) continue;
    Operand& operand = i + 1 == halves.size() ? operation.result : operation.sources[i];
    // Only the shift amount of v_alignbit is half of a 32-bit operand.
    if (operand.width != 16 && !syntax.mnemonic().starts_with("v_align")) syntax.reject("modifier op_sel");
    operand.selectHalf(true);
  }
  readSubdword(syntax, "src0_sel", operation.sources[0]);
  readSubdword(syntax, "src1_sel", operation.sources[1]);
  readSubdword(syntax, "dst_sel", operation.result);
  if (const auto rest = syntax.modifier("dst_unused")) {
    operation.rest = *rest == "UNUSED_PAD" ? Rest::Zeroed : *rest == "UNUSED_SEXT" ? Rest::SignExtended : Rest::Kept;
  }
}

/// In v_fma_mix, op_sel_hi says which sources are f16, and op_sel which half holds them.
void readMixedSources(Syntax& syntax, Operation& operation, std::string_view name) {
  const std::vector<int> halves = syntax.list("op_sel"), narrow = syntax.list("op_sel_hi");
  for (unsigned i = 0; i < 3; ++i) {
    Operand& source = operation.sources[i];
    source = syntax.peel(Type::F16);
    source.type = Type::F32;
    source.widensHalf = entry(narrow, i);
    if (source.widensHalf) {
      source.selectHalf(entry(halves, i));
    } else if (source.kind == Operand::Kind::Constant && source.constant > 64 && source.constant <= 0xffff) {
      source.constant = std::bit_cast<uint32_t>(floatFromHalf(source.constant));
    }
  }
  if (name != "fma_mix_f32") operation.result.selectHalf(name == "fma_mixhi_f16");
}

/// gfx9 zeroes the upper half in the instructions that it took over from gfx8, which have no op_sel.
bool zeroesUpperHalf(const Syntax& syntax, const VectorOp& op, std::string_view name) {
  if (!syntax.gpu().isInstinct() || isOneOf(name, "add_i16 sub_i16")) return false;
  return arityOf(op) < 3 || contains(name, "legacy");
}

void noteUses(Syntax& syntax, const Operation& operation) {
  for (const Operand& source : operation.sources) syntax.use(source);
  syntax.use(operation.result);
  syntax.use(operation.flag);
}

std::optional<Operation> decodeComparison(Syntax& syntax, std::string_view name, bool isScalar) {
  Operation operation{.writesExec = removePrefix(name, "cmpx_"), .isScalar = isScalar};
  if (!operation.writesExec && !removePrefix(name, "cmp_")) return std::nullopt;
  const auto relations = relationsNamed(name.substr(0, name.find('_')));
  operation.op = findOp(format("cmp_{}", relations ? name.substr(name.find('_') + 1) : name));
  if (!operation.op) return std::nullopt;
  if (syntax.operandsLeft() == 3) operation.flag = syntax.peel(Type::Mask);
  if (relations) operation.sources[2] = constantOperand(*relations);
  readSources(syntax, operation, name);
  const std::vector<int> halves = syntax.list("op_sel");
  for (unsigned i = 0; i < 2; ++i) {
    if (entry(halves, i)) operation.sources[i].selectHalf(true);
  }
  readSelections(syntax, operation);
  return operation;
}

std::optional<Operation> decodeArithmetic(Syntax& syntax, std::string name, bool isScalar) {
  if (isOneOf(name, "dot4_i32_iu8 dot8_i32_iu4")) {
    const std::vector<int> isSigned = syntax.list("neg_lo");
    name += format("+{}{}", entry(isSigned, 0), entry(isSigned, 1));
  }
  Operation operation{.op = findOp(name), .isScalar = isScalar};
  if (!operation.op) return std::nullopt;
  readOutputModifiers(syntax, operation, name);
  operation.result = syntax.peel(operation.op->result);
  if (widthOf(operation.op->result) == 16 && operation.result.width == 32) operation.result.selectHalf(false);
  if (zeroesUpperHalf(syntax, *operation.op, name)) operation.rest = Rest::Zeroed;
  if (operation.op->hasFlag) operation.flag = syntax.peel(Type::Mask);
  if (name.starts_with("fma_mix")) {
    readMixedSources(syntax, operation, name);
    return operation;
  }
  readSources(syntax, operation, name);
  readSelections(syntax, operation);
  if (name == "cvt_hi_f32_f16") operation.sources[0].selectHalf(true);
  return operation;
}

std::optional<Operation> decodeOperation(Syntax& syntax) {
  std::string_view name = syntax.mnemonic();
  const bool isScalar = removePrefix(name, "v_s_") || (contains(name, "_f") && removePrefix(name, "s_"));
  if (!isScalar && !removePrefix(name, "v_dual_") && !removePrefix(name, "v_")) return std::nullopt;
  auto operation = decodeComparison(syntax, name, isScalar);
  if (!operation) operation = decodeArithmetic(syntax, std::string(name), isScalar);
  if (!operation) return std::nullopt;
  operation->dpp = decodeDpp(syntax);
  noteUses(syntax, *operation);
  return operation;
}

Action together(const Operation& first, const Operation& second) {
  return [=](Wave& wave) {
    Operation::Outcome outcomes[2];
    first.compute(wave, outcomes[0]);
    second.compute(wave, outcomes[1]);
    first.write(wave, outcomes[0]);
    second.write(wave, outcomes[1]);
  };
}

/// Half of a packed operand: 16 bits of a register, or one register of a pair.
Operand halfOf(Operand whole, bool high) {
  if (widthOf(whole.type) == 16) {
    whole.selectHalf(high);
  } else if (whole.kind == Operand::Kind::Constant) {
    if (high) whole.constant = static_cast<int32_t>(whole.constant) >= -16 && whole.constant >> 31 ? ~0U : 0;
  } else {
    whole.index += high;
    whole.count = 1;
  }
  return whole;
}

Action decodePacked(Syntax& syntax, std::string_view name) {
  Operation whole{.op = findOp(name)};
  if (!whole.op) return {};
  readOutputModifiers(syntax, whole, name);
  whole.result = syntax.peel(whole.op->result);
  const bool isMove = name == "mov_b32";
  for (unsigned i = 0; syntax.operandsLeft(); ++i) whole.sources.at(i) = syntax.peel(whole.op->sources[isMove ? 0 : i]);
  if (name == "fmac_f16") whole.sources[2] = whole.result;

  const std::vector<int> selections[] = {syntax.list("op_sel"), syntax.list("op_sel_hi")};
  const std::vector<int> negations[] = {syntax.list("neg_lo"), syntax.list("neg_hi")};
  Operation halves[2] = {whole, whole};
  for (const int high : {0, 1}) {
    Operation& half = halves[high];
    half.result = halfOf(whole.result, high);
    for (unsigned i = 0; i < arityOf(*whole.op); ++i) {
      half.sources[i] = halfOf(whole.sources[i], entry(selections[high], i, high));
      half.sources[i].negated = entry(negations[high], i);
    }
    // v_pk_mov_b32 takes one half from each source.
    if (isMove) half.sources = {halfOf(whole.sources[high], entry(selections[0], high))};
    noteUses(syntax, half);
  }
  return together(halves[0], halves[1]);
}

}  // namespace

Action decodeVector(Syntax& syntax) {
  if (std::string_view name = syntax.mnemonic(); removePrefix(name, "v_pk_")) return decodePacked(syntax, name);
  const auto operation = decodeOperation(syntax);
  if (!operation) return {};
  if (auto partner = syntax.partner()) {
    const auto second = decodeOperation(*partner);
    if (!second) syntax.reject(format("partner {}", partner->mnemonic()));
    partner->finish();
    return together(*operation, *second);
  }
  const bool mayBeIndexed = syntax.mnemonic() == "v_mov_b32";
  return [mayBeIndexed, operation = *operation](Wave& wave) {
    if (wave.indexing) [[unlikely]] {
      if (!mayBeIndexed) fail(Status::IllegalInstruction, "only v_mov_b32 is simulated with register indexing on");
      return moveIndexed(wave, operation.result, operation.sources[0], wave.indexing, wave.scalars[kM0] & 0xff);
    }
    Operation::Outcome outcome;
    operation.compute(wave, outcome);
    operation.write(wave, outcome);
  };
}

}  // namespace rewarp::sim
