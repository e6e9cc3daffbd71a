// Arithmetic and the thread's surroundings, computed once a group wherever the result's shape allows.

#include "compiler/codegen/cpu/avx512.h"
#include "compiler/ir/immediates.h"
#include "support/format.h"
#include "support/lookup.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Rule, ir::Shape, ir::Type;
using llvm::Builder, llvm::Value;

bool divides(Op op) { return op >= Op::DivS && op <= Op::RemU; }
bool converts(Op op) { return op >= Op::FloatToS && op <= Op::UToFloat; }

/// Whether LLVM would call a C library function for this, or repeat it 32 times at great cost in compile time.
bool needsRoutine(const LaneOperation& operation, bool onVectors) {
  const Op op = operation.op;
  const unsigned level = hostProcessor().levelNumber;
  const bool halves = ir::has(op, ir::kFloat) && (operation.operand == Type::B16 || operation.result == Type::B16);
  if (level < 3 && (halves || op == Op::Fma || op == Op::FRound)) return true;
  if (!onVectors) return false;
  if (converts(op)) return level < 4 && (op <= Op::FloatToU ? operation.result : operation.operand) == Type::B64;
  return operation.operand == Type::B64 && (divides(op) || op == Op::MulHighS || op == Op::MulHighU);
}

/// A double holds the quotient of two 32-bit numbers closely enough to truncate.
Value divideThroughDoubles(Builder& b, Op op, const Parts& args) {
  const bool isSigned = op == Op::DivS || op == Op::RemS;
  const llvm::Type words = args[0].type.with(llvm::kI32);
  const auto real = [&](const Value& value) {
    return b.cast(isSigned ? "sitofp" : "uitofp", b.resize(value, 32, isSigned), words.with(llvm::kDouble));
  };
  const Value ratio = b.binary("fdiv", real(args[0]), real(args[1]));
  Value quotient =
      b.resize(b.unary("freeze", b.cast(isSigned ? "fptosi" : "fptoui", ratio, words)), args[0].type.width);
  if (isSigned) {
    quotient = b.select(b.compare("eq", args[1], ~uint64_t{0}), b.binary("mul", args[0], args[1]), quotient);
  }
  return op == Op::DivS || op == Op::DivU ? quotient : b.binary("sub", args[0], b.binary("mul", quotient, args[1]));
}

/// LLVM's saturating conversions go lane by lane on x86.
Value saturateToWords(Builder& b, bool isSigned, const Value& bits) {
  Value x = b.asFloat(bits);
  if (x.type.width == 16) x = b.cast("fpext", x, x.type.with(llvm::kFloat));
  const llvm::Type words = x.type.with(llvm::kI32);
  Value result = b.cast(isSigned ? "fptosi" : "fptoui", x, words);
  const auto replace = [&](std::string_view test, double bound, uint64_t with) {
    result = b.select(b.compare(test, x, llvm::real(x.type, bound)), llvm::constant(words, with), result);
  };
  replace("oge", isSigned ? 0x1p31 : 0x1p32, isSigned ? INT32_MAX : UINT32_MAX);
  if (isSigned) replace("ole", -0x1p31, 0x80000000);
  replace(isSigned ? "uno" : "ule", 0, 0);
  return result;
}

/// The product of two halves is exact in a single. Rounding the sum to odd makes the final rounding the only one.
Value fuseHalves(Builder& b, const Parts& args) {
  const auto single = [&](const Value& bits) { return b.cast("fpext", b.asFloat(bits), bits.type.with(llvm::kFloat)); };
  const Value left = single(args[0]);
  const Value product = b.binary("fmul", left, single(args[1]));
  const Value addend = single(args[2]);
  const Value sum = b.binary("fadd", product, addend);
  const Value addendPart = b.binary("fsub", sum, product);
  const Value productError = b.binary("fsub", product, b.binary("fsub", sum, addendPart));
  const Value error = b.binary("fadd", productError, b.binary("fsub", addend, addendPart));
  const Value towardZero = b.binary("ashr", b.binary("xor", b.asInteger(sum), b.asInteger(error)), 31);
  const Value odd = b.binary("or", b.binary("add", b.asInteger(sum), towardZero), 1);
  const Value rounded = b.select(b.compare("one", error, llvm::real(error.type, 0)), b.asFloat(odd), sum);
  return b.asInteger(b.cast("fptrunc", rounded, args[0].type.asFloat()));
}

/// Widens the even and the odd bytes to 16 bits, which x86 multiplies and adds in pairs.
Value multiplyBytes(Emitter& e, uint64_t signs, const Parts& args) {
  Builder& b = e.b;
  static constexpr std::pair<const char*, unsigned> kForms[] = {
      {"x86.sse2.pmadd.wd", 4}, {"x86.avx2.pmadd.wd", 8}, {"x86.avx512.pmaddw.d.512", 16}};
  const auto [name, lanes] = kForms[std::max(hostProcessor().levelNumber, 2U) - 2];
  Value sum = args[2];
  for (uint64_t up : {0, 8}) {
    const auto widen = [&](const Value& words, uint64_t sign) {
      const Value halves = b.bitcast(words, llvm::Type::integer(16).vector(2 * kWarpSize));
      return b.binary((signs & sign) != 0 ? "ashr" : "lshr", b.binary("shl", halves, up), 8);
    };
    const Value left = widen(args[0], ir::kSignedA), right = widen(args[1], ir::kSignedB);
    Parts pieces;
    for (unsigned first = 0; first < 2 * kWarpSize; first += 2 * lanes) {
      pieces.push_back(b.intrinsic(llvm::kI32.vector(lanes), name, {},
                                   {e.slice(left, first, 2 * lanes), e.slice(right, first, 2 * lanes)}));
    }
    sum = b.binary("add", sum, e.concatenate(pieces));
  }
  return sum;
}

/// The mode changes inside one piece of assembly, so that LLVM cannot move other arithmetic into it.
Value roundDirected(Emitter& e, const ir::Inst& inst, const Parts& args) {
  constexpr unsigned kRegisters = 4;
  // MXCSR with every exception masked. Bits 13 and 14 hold the rounding mode.
  constexpr uint32_t kNearest = 0x1f80;
  using enum ir::Rounding;
  const auto mode = lookUp<uint32_t>(inst.rounding, {{Nearest, 0}, {Down, 1}, {Up, 2}, {Zero, 3}});
  const llvm::Type chunk = args[0].type.asFloat().vector(256 / args[0].type.width);
  const auto operand = [&](unsigned arg, unsigned i) { return 1 + kRegisters * (1 + arg) + i; };
  std::string code = format("vldmxcsr (${})\n", kRegisters), constraints;
  for (unsigned i = 0; i < kRegisters; ++i) {
    const char* name = inst.op == Op::Fma ? "vfmadd213" : inst.op == Op::FAdd ? "vadd" : "vmul";
    code += format("{}p{} ${}, ${}, ${}\n", name, chunk.width == 32 ? 's' : 'd', operand(args.size() - 1, i),
                   inst.op == Op::Fma ? operand(1, i) : i, i);
    constraints += "=&x,";
  }
  code += format("vldmxcsr 4(${})", kRegisters);
  constraints += "r,0,1,2,3";
  for (unsigned i = kRegisters; i < kRegisters * args.size(); ++i) constraints += ",x";
  const Value modes = e.table(std::array{kNearest | mode << 13, kNearest});
  Parts results;
  for (unsigned first = 0; first < kWarpSize; first += kRegisters * chunk.lanes) {
    Parts inputs{modes};
    for (const Value& arg : args) {
      const Value floats = e.b.asFloat(arg);
      for (unsigned i = 0; i < kRegisters; ++i) inputs.push_back(e.slice(floats, first + i * chunk.lanes, chunk.lanes));
    }
    const Value outputs = e.b.assembly(chunk.structure(kRegisters), code, constraints, inputs, false, "memory(none)");
    for (unsigned i = 0; i < kRegisters; ++i) results.push_back(e.b.field(outputs, i));
  }
  return e.b.asInteger(e.concatenate(results));
}

Value applyToFloats(Emitter& e, ir::Inst inst, const Parts& args, Type result) {
  if (const Value quick = hostProcessor().levelNumber >= 4 ? applyWithAvx512(e, inst, args) : Value{}) return quick;
  if (inst.op == Op::Fma && result == Type::B16 && !inst.flush) return fuseHalves(e.b, args);
  inst.contract = false;  // The interpreter would give other bits.
  return emitArithmetic(e.b, inst, args, result).value_or(Value{});
}

/// The halves stay side by side, as one vector of twice the length.
Value applyToPairs(Emitter& e, const ir::Inst& inst, Parts args) {
  const llvm::Type words = args[0].type;
  if (inst.op == Op::PairFromSingles) {
    for (Value& arg : args) arg = e.b.resize(applyToFloats(e, {{}, Op::FConvert}, {arg}, Type::B16), 32);
    return e.b.binary("or", args[0], e.b.binary("shl", args[1], 16));
  }
  for (Value& arg : args) arg = e.b.bitcast(arg, llvm::kI16.vector(2 * std::max(words.lanes, 1U)));
  if (inst.op == Op::PairSub) args[1] = applyToFloats(e, {{}, Op::FNeg}, {args[1]}, Type::B16);
  const Op op = lookUp<Op>(inst.op, {{Op::PairAdd, Op::FAdd},
                                     {Op::PairSub, Op::FAdd},
                                     {Op::PairMul, Op::FMul},
                                     {Op::PairFma, Op::Fma},
                                     {Op::PairMin, Op::FMin},
                                     {Op::PairMax, Op::FMax}});
  return e.b.bitcast(applyToFloats(e, {{}, op}, args, Type::B16), words);
}

/// On scalars or on vectors.
Value apply(Emitter& e, const ir::Inst& inst, const Parts& args) {
  if (ir::isPairOperation(inst.op)) return applyToPairs(e, inst, args);
  Builder& b = e.b;
  const ir::Function& function = e.plan.function;
  const LaneOperation operation{inst.op,
                                function.typeOf(inst.args.back()),
                                function.typeOf(inst.results[0]),
                                inst.rounding,
                                inst.flush,
                                inst.immAs<uint8_t>()};
  const bool onVectors = args.back().type.lanes != 0;
  if (needsRoutine(operation, onVectors)) return e.compute(operation, args);
  if (divides(inst.op)) {
    const bool byConstant = e.shape(inst.args[1]).base && e.shape(inst.args[1]).isUniform();
    const Value result = onVectors && !byConstant ? divideThroughDoubles(b, inst.op, args)
                                                  : *emitArithmetic(b, inst, args, operation.result);
    return b.select(b.compare("eq", args[1], 0), llvm::constant(result.type, ~uint64_t{0}), result);
  }
  if (onVectors && (inst.op == Op::FloatToS || inst.op == Op::FloatToU) && operation.result == Type::B32) {
    return saturateToWords(b, inst.op == Op::FloatToS, args[0]);
  }
  if (inst.op == Op::Dot4 && onVectors) return multiplyBytes(e, inst.imm, args);
  if (!ir::has(inst.op, ir::kFloat)) return *emitArithmetic(b, inst, args, operation.result);
  if (const Value result = applyToFloats(e, inst, args, operation.result)) return result;
  const bool simple = (inst.op == Op::FAdd || inst.op == Op::FMul || inst.op == Op::Fma) && !inst.flush;
  return simple && onVectors && hostProcessor().levelNumber >= 3 ? roundDirected(e, inst, args)
                                                                 : e.compute(operation, args);
}

Parts applyToGroups(Emitter& e, const ir::Inst& inst, const Shape& shape, Rule rule) {
  std::vector<Parts> args(shape.groups);
  Parts rooms;
  for (ir::Value arg : inst.args) {
    const Parts scalars = rule == Rule::PerGroup ? e.flat(arg, shape.groups) : e.bases(arg, shape.groups);
    for (unsigned group = 0; group < shape.groups; ++group) args[group].push_back(scalars[group]);
    if (shape.wrapFactor == 0 || e.shape(arg).wrapFactor == 0) continue;
    Shape spread = e.shape(arg);
    spread.groups = shape.groups;
    const Parts all = e.as(arg, spread);
    rooms.assign(all.begin() + shape.groups, all.end());
  }
  Parts result;
  for (const Parts& scalars : args) result.push_back(apply(e, inst, scalars));
  result.insert(result.end(), rooms.begin(), rooms.end());
  return result;
}

Parts extendWithRoom(Emitter& e, const ir::Inst& inst, const Shape& shape) {
  const bool isSigned = inst.op == Op::ExtendS;
  const auto lowest = static_cast<uint64_t>(shape.lowestOffset());
  Parts result, rooms;
  for (const Value& base : e.bases(inst.args[0], shape.groups)) {
    const Value least = e.b.binary("add", base, lowest);
    result.push_back(e.b.binary("sub", e.b.resize(least, 64, isSigned), lowest));
    rooms.push_back(e.b.binary("sub", llvm::i32(isSigned ? INT32_MAX : UINT32_MAX), least));
  }
  result.insert(result.end(), rooms.begin(), rooms.end());
  return result;
}

/// As ir::threadIndex.
Parts threadIndices(Emitter& e, unsigned axis, const Shape& shape) {
  Builder& b = e.b;
  const ir::Dim3 size = e.plan.blockSize;
  const auto indexOf = [&](const Value& thread) {
    if (axis == 0) return size.y * size.z == 1 ? thread : b.binary("urem", thread, size.x);
    if (axis == 2) return b.binary("udiv", thread, uint64_t{size.x} * size.y);
    const Value row = b.binary("udiv", thread, size.x);
    return size.z == 1 ? row : b.binary("urem", row, size.y);
  };
  const Value& first = e.firstThread;
  if (shape.isVarying()) {
    const Value lanes = llvm::constantVector(llvm::kI32, ir::shapeOfThreadIndex({kWarpSize}, 0).offsets);
    return {indexOf(b.binary("add", b.splat(first, kWarpSize), lanes))};
  }
  Parts bases;
  for (unsigned lane = 0; lane < kWarpSize; lane += kWarpSize / shape.groups)
    bases.push_back(indexOf(b.binary("add", first, lane)));
  return bases;
}

Parts readSpecial(Emitter& e, const ir::Inst& inst) {
  const auto which = inst.immAs<ir::Special>();
  if (which <= ir::Special::ThreadZ) return threadIndices(e, inst.immAs<unsigned>(), e.shape(inst.results[0]));
  if (which == ir::Special::Warp) return {e.warpIndex};
  if (which == ir::Special::Lane) return {e.b.binary("and", e.firstThread, kWarpSize - 1)};
  if (which == ir::Special::BlockX && e.blockX) return {e.blockX};
  return {e.loadFixed(llvm::kI32, e.block, offsetof(BlockState, special) + 4 * inst.imm)};
}

Value convertAddress(Emitter& e, const ir::Inst& inst) {
  Builder& b = e.b;
  const Value start = b.splat(b.cast("ptrtoint", e.window(inst.space), llvm::kI64), kWarpSize);
  const Value address = e.vector(inst.args[0]);
  if (inst.op == Op::ToGeneric) return b.binary("add", start, b.resize(address, 64, true));
  const Value offset = b.binary("sub", address, start);
  return inst.op == Op::FromGeneric ? b.resize(offset, 32)
                                    : b.compare("ult", offset, windowBytes(e.plan.function, inst.space));
}

}  // namespace

void emitPure(Emitter& e, const ir::Inst& inst) {
  const ir::Value result = inst.results[0];
  const Rule rule = e.plan.warp.rule(result);
  if (rule == Rule::Known) return;
  if (rule == Rule::WrapExtend) return e.define(result, extendWithRoom(e, inst, e.shape(result)));
  if (rule != Rule::PerLane) return e.define(result, applyToGroups(e, inst, e.shape(result), rule));
  Parts args;
  for (ir::Value arg : inst.args) args.push_back(e.vector(arg));
  e.define(result, {apply(e, inst, args)});
}

void emitInvariant(Emitter& e, const ir::Inst& inst) {
  const ir::Value result = inst.results[0];
  if (e.shape(result).base) return;
  if (inst.op == Op::Special) return e.define(result, readSpecial(e, inst));
  if (inst.op != Op::VariableAddress) return e.define(result, {convertAddress(e, inst)});
  const Value table = e.loadFixed(llvm::kPointer, e.block, offsetof(BlockState, variables));
  e.define(result, {e.loadFixed(llvm::kI64, table, 8 * inst.imm)});
}

}  // namespace rewarp::codegen::cpu
