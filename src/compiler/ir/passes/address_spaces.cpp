// Assumes SSA. A generic access gets a space only where every computation of its address starts from that space.

#include <algorithm>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::ir {
namespace {

/// Where a B64 value comes from. Global also stands for plain numbers, and Generic for "anything".
class Origins {
 public:
  explicit Origins(const Function& function) : function_(function), spaces_(function.values.size(), kUnseen) {
    const Graph graph(function);
    for (bool changed = true; changed;) {
      changed = false;
      for (BlockId block : graph.order()) {
        for (const Inst& inst : function.blocks[block].insts) {
          makesWindows_ |= inst.op == Op::ToGeneric;
          for (Value result : inst.results) {
            const Space space = merge(spaces_[result], derive(inst));
            changed |= space != spaces_[result];
            spaces_[result] = space;
          }
        }
      }
    }
  }

  /// A kernel that never makes a generic address of its own cannot come by one that is not global.
  Space of(Value address) const { return makesWindows_ ? origin(address) : Space::Global; }

 private:
  static constexpr auto kUnseen = static_cast<Space>(0xff);

  static Space merge(Space a, Space b) { return a == kUnseen || a == b ? b : b == kUnseen ? a : Space::Generic; }

  Space origin(Value value) const {
    return function_.isConstant(value) || function_.typeOf(value) != Type::B64 ? Space::Global : spaces_[value];
  }

  /// A large constant factor or shift may be putting a pointer together from its halves.
  bool buildsHighHalf(const Inst& inst) const {
    if (inst.op != Op::Shl && inst.op != Op::Mul) return false;
    if (!function_.isConstant(inst.args[1])) return inst.op == Op::Shl;
    const uint64_t bits = function_.bitsOfConstant(inst.args[1]);
    return inst.op == Op::Shl ? bits >= 32 : bits == uint64_t{1} << 32;
  }

  Space derive(const Inst& inst) const {
    switch (inst.op) {
      case Op::ToGeneric: return inst.space;
      case Op::VariableAddress: return Space::Global;
      case Op::Load: return inst.space == Space::Param ? Space::Global : Space::Generic;
      case Op::Select: return merge(origin(inst.args[1]), origin(inst.args[2]));
      case Op::Phi: {
        Space space = kUnseen;
        for (Value arg : inst.args) space = merge(space, origin(arg));
        return space;
      }
      case Op::Add:
        if (origin(inst.args[0]) == Space::Global) return origin(inst.args[1]);
        [[fallthrough]];
      case Op::Sub: return origin(inst.args[1]) == Space::Global ? origin(inst.args[0]) : Space::Generic;
      default:
        const auto plain = [this](Value arg) { return origin(arg) == Space::Global; };
        const bool number = has(inst.op, kPure) && std::all_of(inst.args.begin(), inst.args.end(), plain);
        return number && !buildsHighHalf(inst) ? Space::Global : Space::Generic;
    }
  }

  const Function& function_;
  std::vector<Space> spaces_;
  bool makesWindows_ = false;
};

bool isWindow(Space space) { return space > Space::Global; }

/// Repeats an address computation on the offsets within its space, so that the generic one can die.
void computeOffset(Builder& builder, const Inst& inst, const Origins& origins, const std::vector<Value>& offsets) {
  Inst twin{{}, inst.op, inst.args, {offsets[inst.results[0]]}, inst.blocks};
  if (inst.op == Op::ToGeneric) {
    twin = {{}, Op::Add, {inst.args[0], builder.word(0)}, twin.results};
  } else {
    for (Value& arg : twin.args) {
      if (builder.typeOf(arg) != Type::B64) continue;
      arg = isWindow(origins.of(arg)) ? offsets[arg] : builder.resize(arg, Type::B32);
    }
  }
  builder.append(std::move(twin));
}

}  // namespace

bool inferAddressSpaces(Function& function) {
  const Origins origins(function);
  std::vector<Value> offsets(function.values.size(), kNone), replacement(function.values.size(), kNone);
  for (Value value = 0; value < offsets.size(); ++value) {
    if (isWindow(origins.of(value))) offsets[value] = function.addValue(Type::B32);
  }
  bool changed = false;
  rewriteInstructions(function, [&](Builder& builder, Inst& inst) {
    if (inst.results.size() == 1 && offsets[inst.results[0]] != kNone) computeOffset(builder, inst, origins, offsets);
    const bool accesses = infoOf(inst.op).signature[0] == 'a' && inst.space == Space::Generic;
    if (!accesses && inst.op != Op::InSpace && inst.op != Op::FromGeneric) return false;
    const Space space = origins.of(inst.args[0]);
    if (space == Space::Generic || (inst.op == Op::FromGeneric && space != inst.space)) return false;
    changed = true;
    if (accesses) {
      inst.space = space;
      if (isWindow(space)) inst.args[0] = offsets[inst.args[0]];
      return false;
    }
    replacement[inst.results[0]] =
        inst.op == Op::InSpace ? builder.constant(Type::B1, space == inst.space) : offsets[inst.args[0]];
    return true;
  });
  replaceUses(function, replacement);
  return changed;
}

}  // namespace rewarp::ir
