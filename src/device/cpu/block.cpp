#include "device/cpu/block.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "device/cpu/handover.h"
#include "support/bits.h"
#include "support/faults.h"

namespace rewarp::device::cpu {
namespace {

using ir::Special;

/// Shared and Local addresses are signed 32-bit offsets, so no wrong one reaches other memory.
constexpr size_t kWindowGuard = size_t{1} << 31;

std::byte* reserveWindow(Pages& pages, size_t bytes) {
  if (pages.size() < bytes + 2 * kMaxSpan) pages = Pages(bytes + 2 * kMaxSpan, kWindowGuard);
  return pages.data() + kMaxSpan;
}

}  // namespace

void park(Warp& warp, Scratch& scratch, uint32_t mask) try {
  const FrameLayout& layout = warp.code->frame;
  moveToInterpreter(layout, layout.sites[scratch.bases[0]], warp.frame, mask, warp.interpreter);
} catch (const std::bad_alloc&) {
  abandon({Status::OutOfMemory});
}

Block::Block(unsigned processors) {
  state_.shared = reserveWindow(shared_, kSharedBytes);
  special(Special::ProcessorCount) = processors;
}

void Block::configure(const Grid& grid, unsigned processor) {
  special(Special::Processor) = processor;
  variant_ = grid.variant.get();
  const Dim3 size = variant_->geometry().block;
  threads_ = static_cast<uint32_t>(size.count());
  warpCount_ = static_cast<uint32_t>(divideRoundingUp(threads_, kWarpSize));
  std::byte* parameters = reserveWindow(parameters_, kParameterBytes);
  std::copy(grid.parameters.begin(), grid.parameters.end(), parameters);
  state_.parameters = parameters;
  state_.variables = grid.variables.data();
  std::ranges::copy(std::array{size.x, size.y, size.z}, &special(Special::BlockSizeX));
  std::ranges::copy(std::array{grid.size.x, grid.size.y, grid.size.z}, &special(Special::GridSizeX));
  special(Special::DynamicSharedBytes) = grid.dynamicSharedBytes;

  const size_t localBytes = windowBytes(variant_->script().function(), ir::Space::Local);
  const size_t frameBytes = grid.code != nullptr ? grid.code->frame.bytes : 0;
  std::byte* local = reserveWindow(local_, warpCount_ * localBytes);
  std::byte* frames = reserveWindow(frames_, warpCount_ * frameBytes);
  while (warps_.size() < warpCount_) warps_.push_back(std::make_unique<Warp>(state_));
  for (uint32_t index = 0; index < warpCount_; ++index) {
    Warp& warp = *warps_[index];
    warp.index = index;
    warp.local = local + index * localBytes;
    warp.frame = frames + index * frameBytes;
    warp.code = grid.code;
    warp.interpreter.reset(variant_->script());
  }
}

void Block::start(Dim3 position) {
  std::ranges::copy(std::array{position.x, position.y, position.z}, &special(Special::BlockX));
  for (; usedBarriers_ != 0; usedBarriers_ &= usedBarriers_ - 1) barriers_[std::countr_zero(usedBarriers_)] = {};
  runnable_ = unfinished_ = static_cast<uint32_t>(lowBits(warpCount_));
  for (uint32_t index = 0; index < warpCount_; ++index) {
    Warp& warp = *warps_[index];
    warp.live = static_cast<uint32_t>(lowBits(std::min(threads_ - index * kWarpSize, kWarpSize)));
    warp.resume = 0;
    warp.compiled = warp.code != nullptr;
    if (!warp.compiled) warp.interpreter.admit(0, warp.live);
  }
}

Dim3 Block::position() const {
  const uint32_t* index = state_.special + static_cast<size_t>(Special::BlockX);
  return {index[0], index[1], index[2]};
}

inline Stop Block::runWarp(Warp& warp) {
  if (warp.compiled) [[likely]] {
    const Stop stop = warp.code->entry(&warp, &state_, warp.frame);
    if (stop != Stop::Finished || warp.live == 0) return stop;
    warp.compiled = false;
  }
  return interpret(warp);
}

[[gnu::noinline]] Stop Block::interpret(Warp& warp) {
  const Stop stop = warp.interpreter.run();
  if (warp.code == nullptr) return stop;
  const auto site = warp.code->siteAt.find(warp.interpreter.commonPosition());
  if (stop != Stop::Trap && site != warp.code->siteAt.end() &&
      moveToFrame(warp.code->frame, warp.code->frame.sites[site->second], warp.interpreter, warp.live, warp.frame)) {
    warp.interpreter.reset(variant_->script());
    warp.resume = site->second + 1;
    warp.compiled = true;
  }
  return stop;
}

bool Block::run() {
  bool polling = false;
  while (unfinished_ != 0 && !polling) {
    if (runnable_ == 0) fail(Status::LaunchFailed, "all warps wait at barriers that none can complete");
    // The common stops are only collected here, and settled once a round.
    uint32_t finished = 0, synced = 0;
    for (uint32_t round = runnable_; round != 0; round &= round - 1) {
      Warp& warp = *warps_[std::countr_zero(round)];
      const Stop stop = runWarp(warp);
      if (stop == Stop::Sync) {
        synced |= round & -round;
      } else if (stop == Stop::Finished) {
        finished |= round & -round;
      } else if (stop == Stop::Yield) {
        polling = true;
      } else if (stop == Stop::Misaligned) {
        fail(Status::MisalignedAddress, "misaligned address");
      } else if (stop == Stop::Trap) {
        const ir::Trap& trap = variant_->kernel().traps[warp.number];
        throw Error(trap.status, trap.message);
      } else {
        arrive(warp.number % std::size(barriers_), 1U << warp.index, stop == Stop::Barrier, warp.threads,
               std::exchange(warp.votes, 0));
      }
    }
    unfinished_ &= ~finished;
    runnable_ &= unfinished_;
    if (synced != 0 && synced != unfinished_) arrive(0, synced, true, 0, 0);
    for (uint32_t used = usedBarriers_; finished != 0 && used != 0; used &= used - 1) {
      releaseIfComplete(barriers_[std::countr_zero(used)]);
    }
  }
  return unfinished_ == 0;
}

void Block::arrive(uint32_t number, uint32_t warps, bool waits, uint32_t threads, uint32_t votes) {
  Barrier& barrier = barriers_[number];
  usedBarriers_ |= 1U << number;
  barrier.arrivals += std::popcount(warps);
  barrier.threads = threads;
  barrier.votes += votes;
  if (waits) barrier.waiting |= warps;
  runnable_ &= ~barrier.waiting;
  releaseIfComplete(barrier);
}

// Warps that have exited are not waited for.
inline void Block::releaseIfComplete(Barrier& barrier) {
  const bool counted = barrier.threads != 0 && barrier.arrivals * kWarpSize >= barrier.threads;
  if (!counted && barrier.waiting != unfinished_) return;
  if (barrier.votes != 0) forEachLane(barrier.waiting, [&](unsigned index) { warps_[index]->votes = barrier.votes; });
  runnable_ |= barrier.waiting;
  barrier = {};
}

}  // namespace rewarp::device::cpu
