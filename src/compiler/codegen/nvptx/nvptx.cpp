#include "compiler/codegen/nvptx/nvptx.h"

#include "compiler/ir/analysis/polling.h"
#include "compiler/ir/immediates.h"
#include "support/error.h"
#include "support/lookup.h"

// LLVM's intrinsics for NVIDIA change with each version, and version 19 drops the order and scope of atomics. So
// whatever is not plain LLVM is inline PTX.
namespace rewarp::codegen::nvptx {
namespace {

using ir::Op;
using ir::Order;
using llvm::kI32;
using llvm::kVoid;
using llvm::Type;

const char* scopeOf(const ir::Inst& inst) {
  using enum ir::Scope;
  return lookUp(inst.space == ir::Space::Shared ? Block : inst.scope,
                {{Block, "cta"}, {Device, "gpu"}, {System, "sys"}});
}

const char* orderOf(const ir::Inst& inst) {
  if (inst.order >= Order::AcquireRelease && inst.op == Op::Load) return "acquire";
  if (inst.order >= Order::AcquireRelease && inst.op == Op::Store) return "release";
  return lookUp(inst.order, {{Order::Weak, "relaxed"},
                             {Order::Relaxed, "relaxed"},
                             {Order::Acquire, "acquire"},
                             {Order::Release, "release"},
                             {Order::AcquireRelease, "acq_rel"},
                             {Order::Sequential, "acq_rel"}});
}

std::string operationOf(ir::Combine combine, unsigned bits) {
  if (combine == ir::Combine::FAddHalf2) return "add.noftz.f16x2";
  if (combine == ir::Combine::FAdd && bits == 16) return "add.noftz.f16";
  ensure(combine <= ir::Combine::FAdd, "bfloat atomics are expanded");
  using enum ir::Combine;
  const char* name = lookUp(combine, {{Add, "add.u"},
                                      {MinS, "min.s"},
                                      {MinU, "min.u"},
                                      {MaxS, "max.s"},
                                      {MaxU, "max.u"},
                                      {And, "and.b"},
                                      {Or, "or.b"},
                                      {Xor, "xor.b"},
                                      {Exchange, "exch.b"},
                                      {Increment, "inc.u"},
                                      {Decrement, "dec.u"},
                                      {FAdd, "add.f"}});
  return format("{}{}", name, bits);
}

char registerClassOf(Type type) {
  if (type.kind == Type::Kind::Float) return type.width == 32 ? 'f' : 'd';
  return type.width == 1 ? 'b' : type.width <= 16 ? 'h' : type.width == 32 ? 'r' : 'l';
}

std::string vectorOperand(size_t first, size_t count) {
  std::string list = format("${}", first);
  for (size_t i = 1; i < count; ++i) list += format(", ${}", first + i);
  return "{" + list + "}";
}

std::string operandList(unsigned first, unsigned count) {
  return count == 1 ? format("${}", first) : vectorOperand(first, count);
}

std::string mmaOf(const ir::Product& product) {
  using enum ir::MatrixKind;
  const unsigned panelDepth = product.isInteger() ? 16 : product.kind == Tf32 ? 4 : 8;
  const char* factors = lookUp(product.kind, {{F16, "f16.f16"},
                                              {Bf16, "bf16.bf16"},
                                              {Tf32, "tf32.tf32"},
                                              {S8S8, "s8.s8"},
                                              {S8U8, "s8.u8"},
                                              {U8S8, "u8.s8"},
                                              {U8U8, "u8.u8"}});
  const char* sums = product.isInteger() ? "s32" : product.halfSums ? "f16" : "f32";
  // The results come first, and the mask is left out.
  const size_t words = product.sumWords(), skipped = words - ir::Product::kFirstOfA;
  return format("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{1} {3}, {4}, {5}, {6}", panelDepth * product.panels, sums,
                factors, vectorOperand(0, words), vectorOperand(words, 2 * size_t{product.panels}),
                vectorOperand(skipped + product.firstOfB(), product.panels),
                vectorOperand(skipped + product.firstOfC(), words));
}

class NvptxEmitter : public gpu::Emitter {
 public:
  explicit NvptxEmitter(const gpu::Unit& unit)
      : Emitter(unit,
                {.parameters = {{llvm::kPointer, format("byval([{} x i8]) align 16", gpu::argumentBytes(unit.kernel))}},
                 .prefix = "ptx_kernel"},
                {}) {
    if (unit.isCallee()) return;
    if (unit.target.startsEarly) awaitEarlierKernel();
    module_.annotate("nvvm.annotations",
                     {b_.function().address(), llvm::metadataString("maxntidx"), llvm::i32(maxThreads())});
    if (const uint32_t blocks = std::max(unit.variant.residentBlocks, unit.kernel.wantedBlocks)) {
      module_.annotate("nvvm.annotations",
                       {b_.function().address(), llvm::metadataString("minctasm"), llvm::i32(blocks)});
    }
  }

 private:
  enum class Effect : uint8_t { None, Collective, Memory };

  Value ptx(Type result, const std::string& code, const std::vector<Value>& args, Effect effect) {
    std::string constraints;
    const unsigned outputs = result == kVoid ? 0 : std::max(result.fields, 1U);
    for (unsigned i = 0; i < outputs; ++i) constraints += format(",={}", registerClassOf(result));
    for (const Value& arg : args) constraints += format(",{}", registerClassOf(arg.type));
    if (effect == Effect::Memory) constraints += ",~{memory}";
    const char* attributes = lookUp(effect, {{Effect::None, "willreturn memory(none)"},
                                             {Effect::Collective, "convergent memory(inaccessiblemem: readwrite)"},
                                             {Effect::Memory, "convergent"}});
    return b_.assembly(result, code + ";", constraints.substr(1), args, effect != Effect::None, attributes);
  }

  // The next kernel's blocks take room while they wait, which another stream may need to release a kernel that polls.
  void awaitEarlierKernel() {
    const Value startsEarly = b_.compare("ne", launchValue(kI32, offsetof(gpu::LaunchValues, startsEarly)), 0);
    ptx(kVoid, "@$0 griddepcontrol.wait", {startsEarly}, Effect::Memory);
    if (!hasPollingLoop(unit_.kernel.body))
      ptx(kVoid, "@$0 griddepcontrol.launch_dependents", {startsEarly}, Effect::Memory);
  }

  Value pure(Type result, const std::string& opcode, const std::vector<Value>& args) {
    std::string code = opcode + " $0";
    for (size_t i = 1; i <= args.size(); ++i) code += format(", ${}", i);
    return ptx(result, code, args, Effect::None);
  }

  Value approximate(const char* name, const ir::Inst& inst, const Value& bits) {
    return b_.asInteger(
        pure(llvm::kFloat, format("{}.approx{}.f32", name, inst.flush ? ".ftz" : ""), {b_.asFloat(bits)}));
  }

  // Capability 8.0 adds and multiplies bfloats only with its multiply-add.
  Value bfloatPair(const ir::Inst& inst, Args args) {
    const auto fused = [&](const Value& x, const Value& y, const Value& addend) {
      return pure(kI32, "fma.rn.bf16x2", {x, y, addend});
    };
    const Value ones = llvm::i32(0x3f803f80), minusOnes = llvm::i32(0xbf80bf80), negativeZeros = llvm::i32(0x80008000);
    switch (inst.op) {
      case Op::PairAdd: return fused(args[0], ones, args[1]);
      case Op::PairSub: return fused(args[1], minusOnes, args[0]);
      case Op::PairMul: return fused(args[0], args[1], negativeZeros);
      case Op::PairFma: return fused(args[0], args[1], args[2]);
      default: return pure(kI32, inst.op == Op::PairMin ? "min.bf16x2" : "max.bf16x2", {args[0], args[1]});
    }
  }

  std::optional<Value> arithmetic(const ir::Inst& inst, Args args) override {
    const bool onBfloats = isPairOperation(inst.op) && inst.immAs<ir::PairFormat>() == ir::PairFormat::Bfloats;
    if (inst.op == Op::PairFromSingles)
      return pure(kI32, onBfloats ? "cvt.rn.bf16x2.f32" : "cvt.rn.f16x2.f32",
                  {b_.asFloat(args[1]), b_.asFloat(args[0])});
    if (onBfloats) return bfloatPair(inst, args);
    const auto sign = [&](uint64_t which) { return (inst.imm & which) != 0 ? 's' : 'u'; };
    switch (inst.op) {
      case Op::BytePermute: return pure(kI32, "prmt.b32", {args.begin(), args.end()});
      case Op::Dot4:
        return pure(kI32, format("dp4a.{}32.{}32", sign(ir::kSignedA), sign(ir::kSignedB)), {args.begin(), args.end()});
      case Op::FAbs:
      case Op::FNeg:
        if (!inst.flush || args[0].type != kI32) return std::nullopt;
        return b_.asInteger(
            pure(llvm::kFloat, inst.op == Op::FAbs ? "abs.ftz.f32" : "neg.ftz.f32", {b_.asFloat(args[0])}));
      case Op::FloatToS:
      case Op::FloatToU:
        // Between other widths, the instruction does not turn a NaN into zero.
        if (args[0].type != kI32 || body_.typeOf(inst.results[0]) != ir::Type::B32) return std::nullopt;
        return pure(kI32, inst.op == Op::FloatToS ? "cvt.rzi.s32.f32" : "cvt.rzi.u32.f32", {b_.asFloat(args[0])});
      case Op::ApproxRcp: return approximate("rcp", inst, args[0]);
      case Op::ApproxSqrt: return approximate("sqrt", inst, args[0]);
      case Op::ApproxRsqrt: return approximate("rsqrt", inst, args[0]);
      case Op::ApproxExp2: return approximate("ex2", inst, args[0]);
      case Op::ApproxLog2: return approximate("lg2", inst, args[0]);
      case Op::ApproxSin: return approximate("sin", inst, args[0]);
      case Op::ApproxCos: return approximate("cos", inst, args[0]);
      default: return std::nullopt;
    }
  }

  Value directed(const ir::Inst& inst, const std::vector<Value>& floats) override {
    const char* name = inst.op == Op::FAdd ? "add" : inst.op == Op::FMul ? "mul" : "fma";
    const char* flush = flushesSingles_ && floats[0].type == llvm::kFloat ? ".ftz" : "";
    using enum ir::Rounding;
    const char* direction = lookUp(inst.rounding, {{Nearest, "n"}, {Zero, "z"}, {Down, "m"}, {Up, "p"}});
    return pure(floats[0].type, format("{}.r{}{}.f{}", name, direction, flush, floats[0].type.width), floats);
  }

  Value special(ir::Special which) override {
    const int index = static_cast<int>(which);
    const std::string name = which == ir::Special::Lane
                                 ? "laneid"
                                 : format("{}.{}", which >= ir::Special::BlockX ? "ctaid" : "tid", "xyz"[index % 3]);
    return b_.intrinsic(kI32, "nvvm.read.ptx.sreg." + name, {}, {});
  }

  Value strongAccess(const ir::Inst& inst, const Value& pointer, Type type, Args data) override {
    const char* space = pointer.type.width == kGlobalSpace   ? ".global"
                        : pointer.type.width == kSharedSpace ? ".shared"
                                                             : "";
    const std::string qualifiers = format("{}.{}{}", orderOf(inst), scopeOf(inst), space);
    const Value address = b_.cast("ptrtoint", pointer, pointer.type.width == kSharedSpace ? kI32 : llvm::kI64);
    if (inst.order == Order::Sequential) ptx(kVoid, format("fence.sc.{}", scopeOf(inst)), {}, Effect::Memory);
    if (inst.op == Op::CompareExchange) {
      const std::string code = format("atom.{}.cas.b{} $0, [$1], $2, $3", qualifiers, type.width);
      return ptx(type, code, {address, data[0], data[1]}, Effect::Memory);
    }
    if (inst.op == Op::Atomic) {
      const std::string operation = operationOf(inst.immAs<ir::Combine>(), type.width);
      return ptx(type, format("atom.{}.{} $0, [$1], $2", qualifiers, operation), {address, data[0]}, Effect::Memory);
    }
    return transfer(qualifiers, address, type, data);
  }

  /// Loads, or stores `data`, as one integer or a vector of 64-bit ones.
  Value transfer(const std::string& qualifiers, const Value& address, Type type, Args data) {
    const unsigned bits = type.width * std::max(type.lanes, 1U);
    const unsigned count = (bits + 63) / 64;
    const Type whole = Type::integer(bits / count).vector(count == 1 ? 0 : count);
    const Type word = Type::integer(std::max(whole.width, 16U));
    const std::string shape = count == 1 ? format("b{}", bits) : format("v{}.b64", count);
    std::vector<Value> words;
    if (data.empty()) {
      const std::string code = format("ld.{}.{} {}, [${}]", qualifiers, shape, operandList(0, count), count);
      const Value loaded = ptx(word.structure(whole.lanes), code, {address}, Effect::Memory);
      for (unsigned i = 0; i < whole.lanes; ++i) words.push_back(b_.field(loaded, i));
      return b_.bitcast(count == 1 ? b_.resize(loaded, bits) : b_.vectorOf(words), type);
    }
    const Value stored = b_.bitcast(data[0], whole);
    words.push_back(address);
    for (unsigned i = 0; i < count; ++i)
      words.push_back(count == 1 ? b_.resize(stored, word.width) : b_.extract(stored, i));
    return ptx(kVoid, format("st.{}.{} [$0], {}", qualifiers, shape, operandList(1, count)), words, Effect::Memory);
  }

  Value shuffle(const ir::Inst& /*inst*/, Args args) override {
    return b_.intrinsic(kI32, "nvvm.shfl.sync.idx.i32", {}, {args[0], args[1], args[2], llvm::i32(31)});
  }

  Value ballot(const Value& mask, const Value& predicate) override {
    return b_.intrinsic(kI32, "nvvm.vote.ballot.sync", {}, {mask, predicate});
  }

  std::vector<Value> ptxWords(const ir::Inst& inst, const std::string& code, const std::vector<Value>& args,
                              Effect effect) {
    const auto count = static_cast<unsigned>(inst.results.size());
    if (count <= 1) return {ptx(count == 0 ? kVoid : kI32, code, args, effect)};
    const Value structure = ptx(kI32.structure(count), code, args, effect);
    std::vector<Value> words;
    for (unsigned i = 0; i < count; ++i) words.push_back(b_.field(structure, i));
    return words;
  }

  Value sharedAddress(ir::Value address) { return b_.cast("ptrtoint", pointerTo(ir::Space::Shared, address), kI32); }

  std::vector<Value> loadMatrix(const ir::Inst& inst) {
    const ir::MatrixAccess access = ir::MatrixAccess::of(inst);
    const std::string code = format("ldmatrix.sync.aligned.m8n8.x{0}{1}.shared.b16 {2}, [${0}]", access.matrices,
                                    access.transposed ? ".trans" : "", vectorOperand(0, access.matrices));
    return ptxWords(inst, code, {sharedAddress(inst.args[1])}, Effect::Memory);
  }

  std::vector<Value> copy(const ir::Inst& inst, Args args) {
    const ir::AsyncCopy copy = ir::AsyncCopy::of(inst);
    const bool readsAll = args[2] == llvm::i32(copy.bytes);
    const std::string code = format(
        "cp.async.{}.shared.global{} [$0], [$1], {}{}", copy.bypassesNearestCache ? "cg" : "ca",
        copy.prefetchBytes != 0 ? format(".L2::{}B", copy.prefetchBytes) : "", copy.bytes, readsAll ? "" : ", $2");
    return ptxWords(inst, code, {sharedAddress(inst.args[0]), args[1], args[2]}, Effect::Memory);
  }

  std::vector<Value> tensorOperation(const ir::Inst& inst, Args args) override {
    switch (inst.op) {
      case Op::Mma:
        return ptxWords(inst, mmaOf(ir::Product::of(inst)), {args.begin() + 1, args.end()}, Effect::Collective);
      case Op::LoadMatrix: return loadMatrix(inst);
      case Op::TransposeMatrix:
        return ptxWords(inst, "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1", {args[1]}, Effect::Collective);
      case Op::CopyAsync: return copy(inst, args);
      case Op::CommitCopies: return ptxWords(inst, "cp.async.commit_group", {}, Effect::Memory);
      default:
        ensure(inst.op == Op::AwaitCopies, "there is no matrix unit to arrange fragments for");
        return ptxWords(inst, format("cp.async.wait_group {}", inst.imm), {}, Effect::Memory);
    }
  }

  Value control(const ir::Inst& inst, Args args) override {
    switch (inst.op) {
      case Op::ActiveMask: return ptx(kI32, "activemask.b32 $0", {}, Effect::Collective);
      case Op::WarpSync: return ptx(kVoid, "bar.warp.sync $0", {args[0]}, Effect::Memory);
      case Op::Barrier: return ptx(kVoid, "bar.sync 0", {}, Effect::Memory);
      case Op::Sleep: return ptx(kVoid, "nanosleep.u32 $0", {args[0]}, Effect::Collective);
      case Op::Clock:
        return ptx(llvm::kI64, inst.imm == ir::kClockCycles ? "mov.u64 $0, %clock64" : "mov.u64 $0, %globaltimer", {},
                   Effect::Memory);
      default:
        return ptx(kVoid, format("fence.{}.{}", inst.order == Order::Sequential ? "sc" : "acq_rel", scopeOf(inst)), {},
                   Effect::Memory);
    }
  }
};

}  // namespace

Job emit(const gpu::Unit& unit) {
  return {unit.kernel.name,
          emitFunctions(unit, [](const gpu::Unit& each) { return NvptxEmitter(each).run(); }),
          {"--target=nvptx64-nvidia-cuda", format("-march={}", unit.target.name), "--cuda-feature=+ptx81", "-nogpulib",
           "-Xclang", "-fcuda-short-ptr", "-mllvm", "-nvptx-short-ptr", "-O3", "-ffp-contract=off", "-S"}};
}

}  // namespace rewarp::codegen::nvptx
