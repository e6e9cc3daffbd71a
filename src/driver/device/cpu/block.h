#pragma once

#include "driver/device/cpu/interpreter.h"
#include "driver/device/cpu/variant.h"
#include "driver/device/cpu/watcher.h"
#include "driver/device/device.h"
#include "support/pages.h"

namespace rewarp::device::cpu {

/// One launch, as the threads that run it see it.
struct Grid {
  std::shared_ptr<Variant> variant;
  Dim3 size;
  uint32_t dynamicSharedBytes = 0;
  bool cooperative = false;
  std::vector<std::byte> parameters;
  std::vector<Address> variables;
  uint32_t cores = 0;            ///< The most that it may use, or zero for all.
  std::shared_ptr<Watch> watch;  ///< If the kernel has probes.
};

class Block;

/// One of a block's warps, or those of its lanes that are in a call.
struct Warp : WarpState {
  Warp(Block& owner, const BlockState& state) : block(owner), interpreter(*this, state) {}

  Block& block;
  Interpreter interpreter;
  const CompiledCode* code = nullptr;  ///< That it runs, or is to move to.
  std::byte* frame = nullptr;
  std::vector<Register> ownFrame;  ///< For code that takes one turn.
};

/// Routine::Park and Routine::Call.
void park(Warp& warp, Scratch& scratch, uint32_t mask);
void call(Warp& caller, Scratch& scratch, uint32_t mask);
/// Routine::Probe.
void showProbe(Watcher& watcher, const Sighting& sighting, uint32_t mask);

/// The memory and warps of one resident block. A single thread runs all of them in turn, so barriers are counters and
/// shared memory needs no locks.
class Block {
 public:
  explicit Block(unsigned processors);
  Block(const Block&) = delete;

  /// Prepares for blocks of this launch.
  void configure(const Grid& grid, unsigned processor);
  /// Gives how many of `blocks` along x it takes on: one, unless the code runs in strips.
  uint32_t start(Dim3 position, uint32_t blocks);
  /// True when the block has finished; false when it is polling, perhaps for another block. Throws after a trap.
  bool run();

  /// Runs a callee to its end, compiled or not, for some lanes of warp number `index`.
  void call(const Warp& caller, uint32_t index, uint32_t callee, uint32_t lanes);

  /// Its part in the launch is over.
  void leave() { watcher_.reset(); }

  /// After `run` has failed: what follows `cause` in the message, which names the line and the thread if they can be
  /// found. Among joined blocks, the position becomes that thread's. `fault` has the address, if there is one.
  std::string explain(const Fault& fault, const std::string& cause);

  Dim3 position() const;
  uint32_t joinedBlocks() const { return code_ != nullptr ? code_->frame.joinedBlocks : 1; }

 private:
  /// Each mask has one bit a warp.
  struct Barrier {
    uint32_t arrivals = 0, threads = 0, votes = 0, waiting = 0;
  };

  std::optional<Culprit> findCulprit(const Fault& fault);
  std::optional<Culprit> takeCulprit(const Fault& fault);
  std::optional<Culprit> rehearse(const Fault& fault);
  /// A thread that waits at a barrier, once none can go on.
  Culprit firstWaiter() const;
  void useCode(const CompiledCode* code);
  bool mayCompile() const { return variant_->tier() == Tier::Auto && rehearsalBranches_ == nullptr; }
  /// What interpreting the blocks that have not started would cost.
  uint64_t costAhead() const;
  void lookForCode(bool betweenBlocks);
  /// Interprets a warp up to its next stop, through continuations where there are any. `stuck` counts the cost since
  /// it last had a chance to move to ordinary compiled code.
  Stop runInterpreter(Warp& warp, uint64_t& stuck);
  Stop takeOneTurn(Warp& warp, const CompiledCode& code);
  bool runsInStrips() const { return code_ != nullptr && code_->frame.runsInStrips(); }
  /// Gives the warps of this round that are left for the interpreter.
  uint32_t runCompiled();
  void settle(Warp& warp, Stop stop);
  Stop interpret(Warp& warp);
  void arrive(uint32_t number, uint32_t warps, bool waits, uint32_t threads, uint32_t votes);
  void releaseIfComplete(Barrier& barrier);
  uint32_t& special(ir::Special which) { return state_.special[static_cast<size_t>(which)]; }

  BlockState state_;
  Pages shared_, local_, frames_, parameters_;
  Variant* variant_ = nullptr;
  std::unique_ptr<Watcher> watcher_;
  std::vector<std::unique_ptr<Warp>> warps_;
  const CompiledCode* code_ = nullptr;
  std::vector<std::unique_ptr<Warp>> calls_;  ///< The first `depth_` are under way.
  size_t depth_ = 0;
  /// In this launch: all its blocks, those that were started here, and what interpreting their body has cost.
  uint64_t blocks_ = 0, started_ = 0, cost_ = 0;
  uint64_t costBeforeBlock_ = 0, stuck_ = 0;
  uint64_t* rehearsalBranches_ = nullptr;
  Round round_;
  uint32_t threads_ = 0, warpCount_ = 0, runnable_ = 0, synced_ = 0;
  uint32_t compiled_ = 0;  ///< The warps whose lanes are in their frames, not in the interpreter.
  bool polling_ = false;
  uint32_t trap_ = ir::kNone;  ///< The latest.
  uint32_t usedBarriers_ = 0;
  Barrier barriers_[16];
};

}  // namespace rewarp::device::cpu
