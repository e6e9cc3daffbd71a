#pragma once

#include <functional>
#include <map>
#include <optional>
#include <type_traits>
#include <vector>

#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/cpu/forward.h"
#include "compiler/codegen/cpu/plan.h"
#include "compiler/codegen/cpu/products.h"

namespace rewarp::codegen::cpu {

/// A warp's value in LLVM: one vector if it is varying; else a scalar base for each group, then any rooms.
using Parts = std::vector<llvm::Value>;

/// The state that all parts of the vectoriser share: the function being written, its values and the active lanes.
class Emitter {
 public:
  Emitter(const Plan& plan, llvm::Builder& builder);

  const Plan& plan;
  llvm::Builder& b;
  /// The BlockState, and the Scratch on the stack.
  const llvm::Value block, scratch;
  /// The running warp's number, WarpState and frame.
  llvm::Value warpIndex, warp, frame;
  /// The number of its lane 0 in the block; and in a strip, the block's index.
  llvm::Value firstThread, blockX;
  /// The block that is being emitted; kNone within a chapter.
  ir::BlockId currentBlock = ir::kNone;
  /// One bit a lane; never zero.
  llvm::Value mask;
  /// How many more accesses may be written out lane by lane.
  unsigned unrolledAccesses = 24;
  unsigned loadsEmitted = 0, chaptersEmitted = 0;
  /// In a hopeful version, where to go when a test fails. See hopeful.h.
  std::optional<llvm::Block> givingUp;
  Products products;
  Forwarding forwarding;
  /// Variables, by the result of their Atomic. See tally.h.
  struct Tally {
    llvm::Type type;
    llvm::Value address, sum;
  };
  std::map<ir::Value, Tally> tallies;

  const ir::Shape& shape(ir::Value value) const { return plan.warp.shape(value); }
  llvm::Type typeOf(ir::Value value) const { return integerType(plan.function.typeOf(value)); }
  std::vector<llvm::Type> partTypes(ir::Value value) const;

  void define(ir::Value value, Parts parts);
  Parts parts(ir::Value value);
  llvm::Value vector(ir::Value value);
  /// The value in the form of a more general shape.
  Parts as(ir::Value value, const ir::Shape& wanted);
  /// A base for each of `groups` groups, which are at least as many as the value has.
  Parts bases(ir::Value value, unsigned groups);
  /// The value of each of `groups` groups, within which it is flat.
  Parts flat(ir::Value value, unsigned groups);
  /// What some active lane holds.
  llvm::Value any(ir::Value value);
  llvm::Value laneVector(const llvm::Value& bits) { return b.bitcast(bits, llvm::kI1.vector(kWarpSize)); }
  llvm::Value liveLanes() { return loadField(llvm::kI32, warp, offsetof(WarpState, live)); }
  bool maskIsFull() const { return mask == llvm::i32(ir::kFullMask); }

  void storeInFrame(ir::Value value, const Parts& parts);
  Parts loadFromFrame(ir::Value value);
  /// Code from here on may be entered from elsewhere.
  void startStretch() { ++stretch_; }
  /// The instruction that gave `value`, if that ran in this stretch, so that its operands are at hand too.
  const ir::Inst* recentDefinition(ir::Value value) const;

  llvm::Value loadField(llvm::Type type, const llvm::Value& structure, size_t offset);
  /// A field that does not change during the call.
  llvm::Value loadFixed(llvm::Type type, const llvm::Value& structure, size_t offset);
  void storeField(const llvm::Value& value, const llvm::Value& structure, size_t offset);
  /// The start of Shared, Local or Param space.
  llvm::Value window(ir::Space space);
  /// Joins equal vectors end to end.
  llvm::Value concatenate(Parts vectors);
  llvm::Value slice(const llvm::Value& vector, unsigned first, unsigned count);

  /// Emits both alternatives, the first as the likely one, and merges their results. No condition means true.
  Parts choose(const llvm::Value& condition, const std::function<Parts()>& likely,
               const std::function<Parts()>& otherwise);
  /// As `choose`, but a hopeful version gives up in place of the second alternative.
  Parts chooseOrGiveUp(const llvm::Value& condition, const std::function<Parts()>& likely,
                       const std::function<Parts()>& otherwise);
  /// Gives up unless the condition holds.
  void hopeFor(const llvm::Value& condition);
  /// Fails the launch unless the low bits of `address`, a scalar, are zero.
  void requireAligned(const llvm::Value& address, unsigned bytes);

  void call(Routine routine, const llvm::Value& description, const llvm::Value& lanes);
  template <class Description>
  llvm::Value table(const Description& description) {
    static_assert(std::has_unique_object_representations_v<Description>, "padding would vary the cache key");
    return b.module().constantBytes({reinterpret_cast<const char*>(&description), sizeof description}, 8);
  }
  /// Runs Routine::Compute on scalars or on vectors.
  llvm::Value compute(const LaneOperation& operation, const Parts& operands);

 private:
  std::vector<Parts> parts_;
  std::vector<uint32_t> definedIn_;
  uint32_t stretch_ = 1;
};

/// The active lanes in which a B1 is true.
llvm::Value lanesWhere(Emitter& e, ir::Value condition);

/// One function for each family of instructions.
void emitPure(Emitter& e, const ir::Inst& inst);
void emitInvariant(Emitter& e, const ir::Inst& inst);
void emitAccess(Emitter& e, const ir::Inst& inst);
void emitCollective(Emitter& e, const ir::Inst& inst);
void emitProbe(Emitter& e, const ir::Inst& inst);

}  // namespace rewarp::codegen::cpu
