#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "driver/device/cpu/routines.h"
#include "driver/device/cpu/script.h"
#include "support/faults.h"

namespace rewarp::device::cpu {

/// Runs some or all lanes of one warp, each at its own position, as PTX's independent thread scheduling allows.
class Interpreter {
 public:
  Interpreter(WarpState& warp, const BlockState& block) : warp_(warp), block_(block) {}

  /// Forgets all lanes.
  void reset(const Script& script) {
    script_ = &script;
    groups_.clear();
    risky_ = nullptr;
    rehearsalBranches_ = nullptr;
  }
  const Script& script() const { return *script_; }

  /// Takes over `lanes`, whose live values the caller then writes.
  void admit(uint32_t position, uint32_t lanes);
  ir::LaneValues& valuesOf(ir::Value value) { return registers_[script_->registerOf(value)]; }

  /// Runs until every lane has exited or waits. Throws if they wait for each other for ever.
  Stop run();
  /// After a stop: where all lanes are, or kNone if they are apart.
  uint32_t commonPosition() const { return groups_.size() == 1 ? groups_[0].position : ir::kNone; }

  /// From now on it writes nothing outside the block's own memory, and throws once it has used up `branches`.
  void rehearse(uint64_t* branches) { rehearsalBranches_ = branches; }
  /// The lane that failed, if it was in the middle of an access or has trapped. Asking forgets it.
  std::optional<unsigned> takeCulprit(const Fault& fault);

 private:
  enum class State : uint8_t { Ready, AtCollective, AtBarrier, Released, Yielded };
  struct Group {
    uint32_t position, lanes;
    State state = State::Ready;
  };

  void add(Group group);
  /// False after a trap.
  bool advance(Group group);
  void execute(const Script::Step& step, uint32_t lanes);
  void followEdge(ir::BlockId from, ir::BlockId to, uint32_t lanes);
  void access(const ir::Inst& inst, uint32_t lanes);
  /// Only reads for the lanes that would write outside the block, and gives the others.
  uint32_t rehearseWrite(const ir::Inst& inst, uint32_t lanes);
  uint64_t addressOf(const ir::Inst& inst, unsigned lane) const;
  uint64_t windowBase(ir::Space space) const;
  uint64_t invariant(const ir::Inst& inst, unsigned lane) const;
  /// Executes one collective for groups that may be at different instructions.
  void collect(const std::vector<Group>& groups);
  bool matchCollectives();
  Stop arriveAtBarrier();
  void wake();

  const ir::Inst& instAt(const Group& group) const { return *script_->step(group.position).inst; }
  const ir::LaneValues& read(ir::Value value) const { return script_->read(registers_.data(), value); }
  void write(ir::Value value, const ir::LaneValues& values, uint32_t lanes);
  uint32_t lanesWhere(ir::Value condition, uint32_t lanes) const;

  WarpState& warp_;
  const BlockState& block_;
  const Script* script_ = nullptr;
  std::vector<Group> groups_, meeting_;
  std::vector<ir::LaneValues> registers_;
  std::unique_ptr<Scratch> scratch_;
  uint32_t budget_ = kPollBudget;
  const ir::Inst* risky_ = nullptr;  ///< The access that is under way, or the trap.
  uint32_t riskyLanes_ = 0;
  uint64_t* rehearsalBranches_ = nullptr;
};

}  // namespace rewarp::device::cpu
