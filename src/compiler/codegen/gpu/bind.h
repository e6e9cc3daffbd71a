#pragma once

#include "compiler/codegen/gpu/generate.h"
#include "compiler/ir/passes/expand.h"

namespace rewarp::codegen::gpu {

/// Replaces what a kernel asks about its launch with constants of the variant, or with reads of LaunchValues.
class Binder {
 public:
  Binder(const ir::Interface& kernel, const Variant& variant)
      : offset_(launchValuesOffset(kernel)), variant_(variant) {}

  /// All Specials that are not the hardware's, VariableAddress and Trap.
  ir::Expansion bind(ir::Builder& b, const ir::Inst& inst) const;
  /// Ends the thread if an earlier launch has trapped. All threads of a launch decide alike.
  void exitAfterEarlierTrap(ir::Builder& b, bool startsEarly = false) const;
  /// Ends the thread if another has trapped, since it may be waiting for that one.
  void exitAfterFault(ir::Builder& b) const;
  /// The field of LaunchValues at that offset.
  ir::Value read(ir::Builder& b, ir::Type type, size_t offset) const;

 private:
  ir::Value word(ir::Builder& b, size_t offset) const { return read(b, ir::Type::B32, offset); }
  ir::Value special(ir::Builder& b, ir::Special which) const;
  ir::Value blockOfSlice(ir::Builder& b, size_t axis) const;
  ir::Value linear(ir::Builder& b, ir::Special index, ir::Special size) const;
  std::optional<uint32_t> known(ir::Special which) const;

  uint32_t offset_;
  Variant variant_;
};

}  // namespace rewarp::codegen::gpu
