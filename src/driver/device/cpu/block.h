#pragma once

#include "driver/device/cpu/interpreter.h"
#include "driver/device/cpu/variant.h"
#include "driver/device/device.h"
#include "support/pages.h"

namespace rewarp::device::cpu {

/// One launch, as the threads that run it see it.
struct Grid {
  std::shared_ptr<Variant> variant;
  const CompiledCode* code = nullptr;
  bool mayCompile = false;  ///< While it runs, if it has no code.
  Dim3 size;
  uint32_t dynamicSharedBytes = 0;
  bool cooperative = false;
  std::vector<std::byte> parameters;
  std::vector<Address> variables;
  uint32_t cores = 0;  ///< The most that it may use, or zero for all.
};

struct Warp : WarpState {
  explicit Warp(const BlockState& block) : interpreter(*this, block) {}

  Interpreter interpreter;
  const CompiledCode* code = nullptr;
  std::byte* frame = nullptr;
};

/// Routine::Park.
void park(Warp& warp, Scratch& scratch, uint32_t mask);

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

  /// After `run` has failed: the rest of the message, which names the thread if it can be found. Among joined blocks,
  /// the position becomes that thread's. `fault` has the address, if there is one.
  std::string explain(const Fault& fault);

  Dim3 position() const;
  uint32_t joinedBlocks() const { return code_ != nullptr ? code_->frame.joinedBlocks : 1; }

 private:
  /// Each mask has one bit a warp.
  struct Barrier {
    uint32_t arrivals = 0, threads = 0, votes = 0, waiting = 0;
  };

  /// Both give the number of the thread that failed.
  std::optional<uint32_t> takeCulprit(const Fault& fault);
  std::optional<uint32_t> rehearse(const Fault& fault);
  void useCode(const CompiledCode* code);
  void compileIfLong(bool betweenBlocks);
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
  std::vector<std::unique_ptr<Warp>> warps_;
  const CompiledCode* code_ = nullptr;
  uint64_t compileAt_ = UINT64_MAX;  ///< A time.
  Round round_;
  uint32_t threads_ = 0, warpCount_ = 0, runnable_ = 0, synced_ = 0;
  uint32_t compiled_ = 0;  ///< The warps whose lanes are in their frames, not in the interpreter.
  bool polling_ = false;
  uint32_t trap_ = ir::kNone;  ///< The latest.
  uint32_t usedBarriers_ = 0;
  Barrier barriers_[16];
};

}  // namespace rewarp::device::cpu
