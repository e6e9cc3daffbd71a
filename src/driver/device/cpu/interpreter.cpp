// Which lanes run next, and how they meet. execute.cpp holds what one instruction does.

#include "driver/device/cpu/interpreter.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/passes/edit.h"
#include "support/error.h"

namespace rewarp::device::cpu {

using namespace ir;

void Interpreter::admit(uint32_t position, uint32_t lanes) {
  if (registers_.size() < script_->registerCount()) registers_.resize(script_->registerCount());
  if (!scratch_) scratch_ = std::make_unique<Scratch>();
  add({position, lanes});
}

void Interpreter::add(Group group) {
  if (group.lanes == 0) return;
  for (Group& other : groups_) {
    if (other.position != group.position || other.state != group.state) continue;
    other.lanes |= group.lanes;
    return;
  }
  groups_.push_back(group);
}

// Blocks are numbered so that running the earliest ready lanes first lets them catch up with the others.
Stop Interpreter::run() {
  wake();
  for (;;) {
    const auto earliest = std::min_element(groups_.begin(), groups_.end(), [](const Group& a, const Group& b) {
      return std::pair(a.state, a.position) < std::pair(b.state, b.position);
    });
    if (earliest == groups_.end()) return Stop::Finished;
    if (const Group group = *earliest; group.state == State::Ready) {
      groups_.erase(earliest);
      if (!advance(group)) return Stop::Trap;
    } else if (!matchCollectives()) {
      const auto yielded = [](const Group& other) { return other.state == State::Yielded; };
      return std::any_of(groups_.begin(), groups_.end(), yielded) ? Stop::Yield : arriveAtBarrier();
    }
  }
}

void Interpreter::wake() {
  meeting_.swap(groups_);
  groups_.clear();
  for (Group group : meeting_) {
    if (group.state == State::Released) {
      LaneValues votes;
      votes.fill(warp_.votes);
      if (instAt(group).op == Op::BarrierCount) write(instAt(group).results[0], votes, group.lanes);
      ++group.position;
    }
    if (group.state == State::Released || group.state == State::Yielded) group.state = State::Ready;
    add(group);
  }
}

bool Interpreter::advance(Group group) {
  for (;; ++group.position) {
    const Script::Step& step = script_->step(group.position);
    const Inst& inst = *step.inst;
    if ((step.traits & (kTerminator | kBarrier | kCollective)) == 0) {
      execute(step, group.lanes);
    } else if ((step.traits & kCollective) != 0) {
      uint64_t members = 0;
      forEachLane(group.lanes, [&, &masks = read(inst.args[0])](unsigned lane) { members |= masks[lane]; });
      if ((members & warp_.live & ~group.lanes) != 0) {
        group.state = State::AtCollective;
        break;
      }
      meeting_.assign(1, group);
      collect(meeting_);
    } else if ((step.traits & kBarrier) != 0) {
      group.state = State::AtBarrier;
      break;
    } else if (step.polls && --budget_ == 0) {
      budget_ = kPollBudget;
      group.state = State::Yielded;
      break;
    } else {
      const uint32_t taken = inst.op == Op::Branch ? lanesWhere(inst.args[0], group.lanes) : group.lanes;
      if (!inst.blocks.empty()) followEdge(step.block, inst.blocks[0], taken);
      if (inst.op == Op::Branch) followEdge(step.block, inst.blocks[1], group.lanes & ~taken);
      if (inst.op == Op::Exit) warp_.live &= ~group.lanes;
      if (rehearsalBranches_ != nullptr && --*rehearsalBranches_ == 0) fail(Status::LaunchFailed, "it takes too long");
      if (inst.op != Op::Trap) return true;
      warp_.number = inst.immAs<uint32_t>();
      risky_ = &inst;
      riskyLanes_ = group.lanes;
      return false;
    }
  }
  add(group);
  return true;
}

void Interpreter::followEdge(BlockId from, BlockId to, uint32_t lanes) {
  if (lanes == 0) return;
  // One phi may read another's old value, so all are read before any is written.
  const std::vector<Inst>& insts = script_->function().blocks[to].insts;
  const uint32_t phis = script_->phiCount(to);
  LaneValues* spare = registers_.data() + script_->spareRegisters();
  for (uint32_t i = 0; i < phis; ++i) spare[i] = read(incoming(insts[i], from));
  for (uint32_t i = 0; i < phis; ++i) write(insts[i].results[0], spare[i], lanes);
  add({script_->position(to, phis), lanes});
}

// Lanes meet when they wait at the same kind of collective with the same member mask.
bool Interpreter::matchCollectives() {
  for (const Group& first : groups_) {
    if (first.state != State::AtCollective) continue;
    const Inst& model = instAt(first);
    for (uint32_t untried = first.lanes; untried != 0;) {
      const uint64_t members = read(model.args[0])[std::countr_zero(untried)];
      uint32_t arrived = 0;
      meeting_.clear();
      for (const Group& group : groups_) {
        const Inst& inst = instAt(group);
        if (group.state != State::AtCollective || inst.op != model.op || inst.imm != model.imm) continue;
        uint32_t lanes = 0;
        forEachLane(group.lanes,
                    [&](unsigned lane) { lanes |= uint32_t{read(inst.args[0])[lane] == members} << lane; });
        meeting_.push_back({group.position, lanes});
        arrived |= lanes;
      }
      untried &= ~arrived;
      if ((members & warp_.live & ~arrived) != 0) continue;
      collect(meeting_);
      for (Group& group : groups_) group.lanes &= ~arrived;
      std::erase_if(groups_, [](const Group& group) { return group.lanes == 0; });
      for (const Group& group : meeting_) add({group.position + 1, group.lanes});
      return true;
    }
  }
  return false;
}

Stop Interpreter::arriveAtBarrier() {
  Stop stop = Stop::Arrive;
  warp_.votes = 0;
  for (Group& group : groups_) {
    const Inst& inst = instAt(group);
    const auto operand = [&](size_t i) {
      return static_cast<uint32_t>(read(inst.args[i])[std::countr_zero(group.lanes)]);
    };
    if (group.state != State::AtBarrier || (&group != groups_.data() && operand(0) != warp_.number)) {
      fail(Status::LaunchFailed, "the threads of warp {} wait for each other at different barriers or collectives",
           warp_.index);
    }
    warp_.number = operand(0);
    warp_.threads = operand(1);
    if (inst.op == Op::BarrierCount) warp_.votes += std::popcount(lanesWhere(inst.args[2], group.lanes));
    if (inst.op != Op::BarrierArrive) stop = Stop::Barrier;
    group.state = State::Released;  // The scheduler runs this warp again only when that is true.
  }
  return stop;
}

}  // namespace rewarp::device::cpu
