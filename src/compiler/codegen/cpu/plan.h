#pragma once

#include <map>

#include "compiler/codegen/cpu/abi.h"
#include "compiler/codegen/cpu/rows.h"
#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/analysis/liveness.h"
#include "compiler/ir/analysis/warp.h"

namespace rewarp::codegen::cpu {

/// What the vectoriser decides before it writes any code: where a warp can stop, and what it must keep meanwhile.
///
/// One thread of the processor runs all warps of a block, so a warp that comes to a barrier must stop and give the
/// others their turn. Its registers do not survive that. The words for this are:
///
/// - A *site* is an instruction at which lanes may leave the compiled code. It is *resumable* if a whole warp can also
/// come back there: a barrier, or the end of a loop that polls.
/// - Lanes are *parked* when they leave at a site and their partners are elsewhere. The interpreter then takes them
/// over.
/// - A *stretch* is code that runs with no resumable site in it.
/// - The *frame* is a warp's memory for values that are needed in a later stretch. Each has a *slot* there.
///
///     i = threadIdx.x        // first stretch
///     x = in[i]
///     tile[i] = 2 * x
///     __syncthreads()        // a resumable site
///     y = tile[255 - i]      // second stretch
///     out[i] = x + y
///
/// Here `x` and `i` live in the frame, `x` as 32 floats and `i` as one base, whereas `2 * x` and `y` stay in registers.
///
/// In a very long kernel, straight code is cut into *chapters*. Each is a stretch and an LLVM function of its own,
/// since LLVM's time for one function grows faster than its length.
///
/// A continuation (see Start) is compiled apart from the kernel's ordinary code, whose loops so pay nothing for it.
/// Values from before its loop live in the frame, where the interpreter puts them.
class Plan {
 public:
  Plan(const ir::Function& function, ir::Dim3 block, ir::WarpAnalysis::Lanes lanes, unsigned joinedBlocks = 1,
       Start start = {});

  const ir::Function& function;
  const ir::Dim3 blockSize;
  const ir::WarpAnalysis warp;
  const ir::Definitions definitions;
  const std::vector<ir::Shape> predicted;
  const ir::Graph graph;
  const ir::Loops loops;

  /// Each thread runs on its own, as lane 0.
  bool scalar() const { return warp.lanes() == ir::WarpAnalysis::Lanes::OneThread; }
  /// The block runs with every lane that has not exited.
  bool alone(ir::BlockId block) const { return warp.flow(block).converged() && !losses_[block].parked; }
  /// The block runs with all 32 lanes.
  bool whole(ir::BlockId block) const { return !scalar() && alone(block) && !losses_[block].exited; }
  /// The latch of the polling loop that starts at `header`, or kNone.
  ir::BlockId pollingLatch(ir::BlockId header) const { return pollingLatches_[header]; }

  /// The blocks during which lanes may wait for one. `first` runs before any is sent there; it is kNone if only the
  /// start of a warp's turn is certain to.
  struct Wait {
    ir::BlockId first = ir::kNone, last = ir::kNone;
  };
  Wait waitFor(ir::BlockId block) const { return waits_[block]; }

  /// The index of the site at an instruction, or kNone.
  uint32_t siteAt(ir::BlockId block, uint32_t index) const;
  /// The length of the chapter that starts with an instruction, or zero.
  uint32_t chapterAt(const ir::Inst& inst) const { return chapters_.contains(&inst) ? chapters_.at(&inst) : 0; }
  /// Some of the sites from which a warp can come to this one without stopping.
  std::vector<uint32_t> resumptionsBefore(uint32_t site) const;
  /// The value is needed after a stop, so it is stored where it is defined and loaded where it is used.
  bool livesInFrame(ir::Value value) const { return inFrame_[value]; }
  /// A loop's phi that shares its slot with its next value, so that going round copies nothing.
  bool staysInFrame(ir::Value phi) const { return staysInFrame_[phi]; }
  const Slot& slotOf(ir::Value value) const { return frame_.slots[slotIndex_[value]]; }
  /// Where in the frame an access keeps its address from the tile before, or kNone.
  uint32_t historyOf(const ir::Inst& access) const {
    return history_.contains(&access) ? history_.at(&access) : ir::kNone;
  }
  uint32_t countUses(ir::Value value) const { return uses_[value]; }
  /// Worked out when first asked for.
  const std::vector<RowAnalysis>& rows() const;
  const FrameLayout& frame() const { return frame_; }

 private:
  /// How lanes may have left the compiled code before a block.
  struct Losses {
    bool exited = false, parked = false;
  };

  /// A block's stretches are numbered from 0, so an instruction's number counts the resumable sites before it.
  struct Stretches {
    std::vector<uint32_t> last;        ///< By block.
    std::vector<uint32_t> definition;  ///< By value.
  };

  bool resumesAt(ir::BlockId block, const ir::Inst& inst) const;
  bool propagateLosses(ir::BlockId block);
  void findChapters();
  void shareSlots();
  bool leadsOnlyTo(ir::Value value, const ir::Inst& step) const;
  void placeSites(const ir::Liveness& liveness);
  void placeArrivals(const ir::Liveness& liveness);
  void findWaits();
  void findTileAccesses();
  Stretches findStretches() const;
  void findFrameValues();
  uint32_t assignSlot(ir::Value value);

  std::vector<Losses> losses_;
  std::vector<ir::BlockId> pollingLatches_;
  std::vector<Wait> waits_;
  std::map<std::pair<ir::BlockId, uint32_t>, uint32_t> siteIndex_;
  std::vector<bool> inFrame_, staysInFrame_;
  std::vector<uint32_t> slotIndex_, uses_;
  std::map<const ir::Inst*, uint32_t> history_;
  /// By the instructions that start a chapter or follow one.
  std::map<const ir::Inst*, uint32_t> chapters_;
  FrameLayout frame_;
  mutable std::vector<RowAnalysis> rows_;
};

}  // namespace rewarp::codegen::cpu
