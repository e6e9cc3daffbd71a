#include "compiler/ptx/lower/emitter.h"
#include "compiler/ptx/lower/kernel.h"

namespace rewarp::ptx {
namespace {

using Kind = Operand::Kind;
using Operands = std::vector<Operand>;

struct Call {
  Operands results, arguments;
  const Operand* callee = nullptr;
  const Label* description = nullptr;  ///< Its .callprototype or .calltargets.
};

Call parseCall(const Emitter& e) {
  Call call;
  size_t next = 0;
  const auto atList = [&] { return next < e.operandCount() && e.operand(next).is(Kind::List); };
  if (atList()) call.results = e.operand(next++).elements;
  call.callee = &e.operand(next++);
  if (atList()) call.arguments = e.operand(next++).elements;
  if (next < e.operandCount() && call.callee->is(Kind::Register)) {
    const std::string_view name = e.operand(next++).name;
    const bool isTable = e.kernel().linker().find(e.symbol(), name) != nullptr;
    if (!isTable) call.description = &e.label(name);
  }
  e.requireOperands(next);
  return call;
}

std::vector<Type> piecesOf(const std::vector<Declaration>& declarations) {
  std::vector<Type> pieces;
  for (const Declaration& declaration : declarations) {
    for (const Type piece : piecesOfSize(declaration.bytes())) pieces.push_back(piece);
  }
  return pieces;
}

/// The arguments and results of one call site, which may go to several functions.
class CallSite {
 public:
  /// `formal` gives constant arguments their types.
  CallSite(Emitter& e, const Call& call, const std::vector<Declaration>& formal) : e_(e), results_(call.results) {
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Operand& argument = call.arguments[i];
      if (argument.is(Kind::Constant) && i < formal.size()) {
        const Value value = e.get(argument, formal[i].type);
        arguments_.push_back(e.resize(value, std::max(e.typeOf(value), Type::B32)));
      } else {
        for (const Value piece : e.getPieces(argument)) arguments_.push_back(piece);
      }
    }
    for (const Value argument : arguments_) argumentTypes_.push_back(e.typeOf(argument));
    for (const Operand& result : results_) {
      for (const Type piece : e.pieceTypes(result)) resultTypes_.push_back(piece);
    }
  }

  bool fits(const FunctionHeader& function) const {
    return piecesOf(function.parameters) == argumentTypes_ && piecesOf(function.results) == resultTypes_;
  }

  void emit(const Symbol& callee) {
    const Values pieces = e_.emitMany(Op::Call, arguments_, resultTypes_, {.imm = e_.kernel().functionIndex(callee)});
    auto next = pieces.begin();
    for (const Operand& result : results_) {
      const auto end = next + static_cast<ptrdiff_t>(e_.pieceTypes(result).size());
      e_.setPieces(result, {next, end});
      next = end;
    }
  }

 private:
  Emitter& e_;
  const Operands& results_;
  Values arguments_;
  std::vector<Type> argumentTypes_, resultTypes_;
};

const Symbol& functionNamed(const Emitter& e, std::string_view name) {
  const Symbol* symbol = e.kernel().linker().find(e.symbol(), name);
  if (!symbol || !symbol->function) e.reject(format("'{}' is not a declared function", name));
  if (symbol->function->isKernel) e.reject(format("'{}' is a kernel, which cannot be called", name));
  return *symbol;
}

/// The entry points of CUDA's device runtime, which NVIDIA's driver or libcudadevrt would supply.
bool isDeviceRuntime(std::string_view name) {
  return name.starts_with("cuda") || name.starts_with("__cuda") || name.starts_with("cnp");
}

void callDirectly(Emitter& e, const Call& call) {
  const Symbol& callee = functionNamed(e, call.callee->name);
  if (!callee.defined) {
    if (!isDeviceRuntime(callee.name) && e.kernel().needsDefinitions()) {
      e.reject(format("no linked module defines the function '{}'", callee.name));
    }
    return e.trap(Status::NotSupported, format("calling {} from a kernel is not supported", callee.name));
  }
  CallSite site(e, call, callee.function->parameters);
  if (!callee.module->registers.empty()) {
    e.reject("calls are not supported in a module that has .reg variables outside its functions");
  }
  if (!site.fits(*callee.function)) e.reject(format("the arguments or results do not fit '{}'", callee.name));
  site.emit(callee);
}

void callIndirectly(Emitter& e, const Call& call) {
  const Label description = call.description ? *call.description : Label{};
  std::vector<const Symbol*> candidates;
  for (const std::string_view name : description.targets) candidates.push_back(&functionNamed(e, name));
  CallSite site(e, call, candidates.empty() ? description.parameters : candidates[0]->function->parameters);
  if (candidates.empty()) candidates = e.kernel().linker().addressTaken();

  const Value pointer = e.get(*call.callee, typeNamed("u64"));
  const ir::BlockId after = e.function().addBlock();
  for (const Symbol* candidate : candidates) {
    if (!candidate->defined || candidate->function->isKernel || !site.fits(*candidate->function)) continue;
    e.when(e.emitWith(Op::Equal, pointer, candidate->pointer()), [&] {
      site.emit(*candidate);
      e.finish(Op::Jump, {}, {after});
    });
  }
  e.trap(Status::InvalidProgramCounter, "a call went through a pointer to no function of the right signature");
  e.jump(after);
  e.moveTo(after);
}

void branchIf(Emitter& e, Value condition, ir::BlockId target) {
  const ir::BlockId next = e.function().addBlock();
  e.branch(condition, target, next);
  e.moveTo(next);
}

}  // namespace

void lowerBranch(Emitter& e) {
  const ir::BlockId target = e.target(e.operand(0).name);
  if (e.guard() == ir::kNone) return e.finish(Op::Jump, {}, {target});
  branchIf(e, e.guard(), target);
}

void lowerBranchByIndex(Emitter& e) {
  const Value index = e.in(0);
  const std::vector<std::string>& targets = e.label(e.operand(1).name).targets;
  if (targets.empty()) e.reject("expected the name of a .branchtargets");
  // An index out of range is undefined, so the last target needs no test.
  for (size_t i = 0; i + 1 < targets.size(); ++i) branchIf(e, e.emitWith(Op::Equal, index, i), e.target(targets[i]));
  e.finish(Op::Jump, {}, {e.target(targets.back())});
}

void lowerCall(Emitter& e) {
  const Call call = parseCall(e);
  call.callee->is(Kind::Register) ? callIndirectly(e, call) : callDirectly(e, call);
}

void lowerReturn(Emitter& e) { e.returnToCaller(); }
void lowerExit(Emitter& e) { e.finish(Op::Exit); }

void lowerTrap(Emitter& e) {
  // The modifier is Rewarp's own, for its device library.
  if (e.has("rewarp::assert")) return e.trap(Status::Assert, "an assertion failed");
  e.trap(Status::LaunchFailed, format("a thread executed '{}'", e.form().spelling));
}

void lowerSleep(Emitter& e) { e.emit(Op::Sleep, {e.in(0)}); }
void lowerNothing(Emitter&) {}

void lowerUnsupported(Emitter& e) {
  e.trap(Status::NotSupported, format("the instruction '{}' is not supported", e.form().spelling));
}

void lowerLetteredTarget(Emitter& e) {
  e.trap(Status::NotSupported,
         format("the instruction '{}' is not supported: it exists only for targets such as sm_90a "
                "or sm_100f. Use a build for a target with no letter after its number",
                e.form().spelling));
}

void lowerBetweenGpus(Emitter& e) {
  e.trap(Status::NotSupported, format("the instruction '{}' needs NVIDIA's switches between GPUs", e.form().spelling));
}

}  // namespace rewarp::ptx
