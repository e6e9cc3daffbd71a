#pragma once

#include "compiler/codegen/spirv/module.h"
#include "compiler/codegen/spirv/nesting.h"
#include "compiler/codegen/spirv/target.h"
#include "compiler/ir/analysis/graph.h"

namespace rewarp::codegen::spirv {

/// A kernel that generate.cpp has brought down to what SPIR-V has. Its Param space is the push constants. Of the
/// Specials only these are left: ThreadX, the thread's number in the workgroup; BlockX to BlockZ; and Lane.
struct Unit {
  const ir::Kernel& kernel;
  const Target& target;
  uint32_t threads = 1;  ///< Of the workgroup.
  uint32_t sharedBytes = 0, pushedWords = 0;
  bool flushesSingles = false;
};

/// Every value is an unsigned integer or a boolean, and is cast where an instruction wants a float. A phi is a
/// variable, which drivers turn back into one.
class Emitter {
 public:
  explicit Emitter(const Unit& unit);

  std::vector<uint32_t> run();

 private:
  using Ids = std::vector<Id>;

  // emitter.cpp: types, control flow and the thread's surroundings.
  Id integerType(ir::Type type);
  Id floatType(ir::Type type);
  Id wordType() { return integerType(ir::Type::B32); }
  Id vectorType(Id element, size_t count);
  Id constant(ir::Type type, uint64_t bits);
  Id word(Word number) { return constant(ir::Type::B32, number.bits); }
  Id idOf(ir::Value value);
  Id wordOperation(spv::Op op, Id left, uint32_t right) { return module_.compute(op, wordType(), {left, word(right)}); }
  Ids elementsOf(Id composite, Id element, size_t count);

  void setModes();
  /// Gives whether control can come out at the end.
  bool emit(const Statements& statements);
  void emitIf(Id condition, const Statement& statement);
  void emitLoop(const Statement& loop);
  void emitCode(ir::BlockId block);
  Id variableOf(ir::Value phi);
  Id flagOf(ir::BlockId block);
  Ids emitInst(const ir::Inst& inst);
  Id builtIn(spv::BuiltIn which, Id type);
  Id special(ir::Special which);
  Id readClock();

  // emit_arithmetic.cpp
  Id emitInteger(const ir::Inst& inst);
  Id emitDot(const ir::Inst& inst);
  Id floatOf(ir::Value value);
  Id emitFloat(const ir::Inst& inst);
  Id computeFloat(const ir::Inst& inst, Id type, const Words& operands);

  // emit_memory.cpp
  Id sharedView(Id element, unsigned bytes);
  Id wrapperOf(Id element, bool readOnly);
  Id indexOf(ir::Value address, unsigned bytes);
  Id pointerTo(const ir::Inst& access, Id element, unsigned bytes);
  Id scopeOf(const ir::Inst& inst);
  Id semantics(bool acquires, bool releases, bool coversGlobal = true);
  Ids emitLoadOrStore(const ir::Inst& inst);
  Id emitAtomic(const ir::Inst& inst);
  void emitSynchronization(const ir::Inst& inst);

  // emit_warp.cpp
  Id subgroupScope() { return word(spv::Scope::Subgroup); }
  Id emitShuffle(Id value, Id lane);
  Id emitBallot(Id predicate);
  Ids emitProduct(const ir::Inst& inst);

  const Unit& unit_;
  const Target& target_;
  const ir::Function& body_;
  const ir::Definitions definitions_;
  const Nesting nesting_;
  Module module_;
  Ids values_, variables_, flags_;
  Ids loopEnds_;
  Id frame_ = 0, pushed_ = 0;
  std::map<spv::BuiltIn, Id> builtIns_;
  std::map<Id, Id> sharedViews_;
  std::map<std::pair<Id, bool>, Id> wrappers_;
};

}  // namespace rewarp::codegen::spirv
