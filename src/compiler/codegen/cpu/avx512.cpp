#include "compiler/codegen/cpu/avx512.h"

#include <algorithm>
#include <ranges>

#include "compiler/codegen/cpu/approximations.h"
#include "support/format.h"
#include "support/lookup.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Rounding;
using llvm::i32, llvm::Value;

constexpr unsigned kRegisterBits = 512;

/// Each method takes and gives floats, in vectors of whole registers.
class Arithmetic {
 public:
  explicit Arithmetic(Emitter& e) : e_(e), b_(e.b) {}

  /// The instruction carries its rounding, so the processor's mode stays as it is.
  Value rounded(Op op, const Parts& args, Rounding rounding) {
    constexpr uint32_t kNoExceptions = 8;
    const auto mode = lookUp<uint32_t>(rounding, {{Rounding::Down, 1}, {Rounding::Up, 2}, {Rounding::Zero, 3}});
    return call(op == Op::Fma ? "vfmadd" : op == Op::FAdd ? "add" : "mul", args, {i32(kNoExceptions | mode)});
  }

  /// Of the two singles around the exact result, one is odd. Rounding that to a half is as good as rounding once.
  Value fusedHalves(Parts args) {
    const llvm::Type halves = args[0].type;
    for (Value& arg : args) arg = b_.cast("fpext", arg, halves.with(llvm::kFloat));
    const Value below = rounded(Op::Fma, args, Rounding::Down), above = rounded(Op::Fma, args, Rounding::Up);
    const Value belowIsOdd = b_.compare("ne", b_.binary("and", b_.asInteger(below), 1), 0);
    return b_.cast("fptrunc", b_.select(belowIsOdd, below, above), halves);
  }

  /// One step of Newton's method on the processor's 14 bits. It has no finite error where those are exact anyway.
  Value inverseRoot(const Value& x) {
    const Value guess = call("rsqrt14", {x}, {kZeros, kAllLanes});
    const Value error = fma(b_.unary("fneg", b_.binary("fmul", x, guess)), guess, llvm::real(x.type, 1));
    const Value better = fma(b_.binary("fmul", guess, llvm::real(x.type, 0.5)), error, guess);
    return b_.select(b_.compare("ord", error, error), better, guess);
  }

  Value exp2(const Value& x) {
    const Value toNearest = i32(8), usualMode = i32(4);
    const Value fraction = call("mask.reduce", {x}, {toNearest, kZeros, kAllLanes, usualMode});
    const auto term = [&](double number) { return llvm::real(x.type, static_cast<float>(number)); };
    Value power = term(kExp2Series.back());
    for (const double next : kExp2Series | std::views::reverse | std::views::drop(1))
      power = fma(power, fraction, term(next));
    return call("mask.scalef", {power, b_.binary("fsub", x, fraction)}, {kZeros, kAllLanes, usualMode});
  }

 private:
  Value fma(const Value& x, const Value& y, const Value& z) { return b_.intrinsic("fma", {x, y, z}); }

  /// Once for each register of the vectors.
  Value call(const char* name, const Parts& vectors, const Parts& rest) {
    const llvm::Type whole = vectors[0].type, piece = whole.vector(kRegisterBits / whole.width);
    Parts results;
    for (unsigned lane = 0; lane < whole.lanes; lane += piece.lanes) {
      Parts args;
      for (const Value& vector : vectors) args.push_back(e_.slice(vector, lane, piece.lanes));
      args.insert(args.end(), rest.begin(), rest.end());
      results.push_back(
          b_.intrinsic(piece, format("x86.avx512.{}.p{}.512", name, whole.width == 32 ? 's' : 'd'), {}, args));
    }
    return e_.concatenate(results);
  }

  const Value kZeros = llvm::constant(llvm::kFloat.vector(16), 0), kAllLanes = llvm::constant(llvm::kI16, 0xffff);
  Emitter& e_;
  llvm::Builder& b_;
};

}  // namespace

Value applyWithAvx512(Emitter& e, const ir::Inst& inst, const Parts& args) {
  const llvm::Type type = args.back().type;
  const bool isSimple = (inst.op == Op::FAdd || inst.op == Op::FMul || inst.op == Op::Fma) && !inst.flush;
  const bool fusesHalves = isSimple && inst.op == Op::Fma && type.width == 16 && type.lanes >= kWarpSize;
  const bool isDirected = isSimple && inst.rounding != Rounding::Nearest;
  if (!fusesHalves && !isDirected && inst.op != Op::ApproxRsqrt && inst.op != Op::ApproxExp2) return {};
  Parts floats;
  for (const Value& arg : args)
    floats.push_back(e.b.asFloat(type.lanes != 0 ? arg : e.b.splat(arg, kRegisterBits / type.width)));
  Arithmetic arithmetic(e);
  const Value result = e.b.asInteger(fusesHalves                  ? arithmetic.fusedHalves(floats)
                                     : isDirected                 ? arithmetic.rounded(inst.op, floats, inst.rounding)
                                     : inst.op == Op::ApproxRsqrt ? arithmetic.inverseRoot(floats[0])
                                                                  : arithmetic.exp2(floats[0]));
  return type.lanes != 0 ? result : e.b.extract(result, 0U);
}

}  // namespace rewarp::codegen::cpu
