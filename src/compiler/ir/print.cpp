#include "compiler/ir/print.h"

#include "support/format.h"
#include "support/lookup.h"

namespace rewarp::ir {
namespace {

std::string printAttributes(const Inst& inst) {
  std::string text =
      lookUp(inst.rounding,
             {{Rounding::Nearest, ""}, {Rounding::Zero, ".zero"}, {Rounding::Down, ".down"}, {Rounding::Up, ".up"}});
  text += lookUp(inst.space, {{Space::Generic, ""},
                              {Space::Global, ".global"},
                              {Space::Shared, ".shared"},
                              {Space::Local, ".local"},
                              {Space::Param, ".param"}});
  text += lookUp(inst.order, {{Order::Weak, ""},
                              {Order::Relaxed, ".relaxed"},
                              {Order::Acquire, ".acquire"},
                              {Order::Release, ".release"},
                              {Order::AcquireRelease, ".acq_rel"},
                              {Order::Sequential, ".sequential"}});
  text += lookUp(inst.scope, {{Scope::Block, ""}, {Scope::Device, ".device"}, {Scope::System, ".system"}});
  if (inst.flush) text += ".flush";
  if (inst.contract) text += ".contract";
  if (inst.readOnly) text += ".readonly";
  if (inst.imm != 0) text += format("[{}]", inst.imm);
  return text;
}

}  // namespace

std::string print(const Function& function, const Inst& inst) {
  std::string text;
  for (Value result : inst.results) text += format("%{}:b{} ", result, bitsOf(function.typeOf(result)));
  text += format("{}{}{}", inst.results.empty() ? "" : "= ", infoOf(inst.op).name, printAttributes(inst));
  for (Value arg : inst.args) {
    const bool constant = arg < function.values.size() && function.isConstant(arg);
    text += constant ? format(" {:#x}", function.bitsOfConstant(arg)) : format(" %{}", arg);
  }
  for (BlockId block : inst.blocks) text += format(" block{}", block);
  return text;
}

std::string print(const Function& function) {
  std::string text = format("function {}, frame {}\n", function.name, function.frameBytes);
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    text += format("block{}:\n", block);
    for (const Inst& inst : function.blocks[block].insts) text += format("  {}\n", print(function, inst));
  }
  return text;
}

}  // namespace rewarp::ir
