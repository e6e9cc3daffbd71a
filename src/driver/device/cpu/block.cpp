#include "driver/device/cpu/block.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "driver/device/cpu/handover.h"
#include "support/bits.h"
#include "support/faults.h"

namespace rewarp::device::cpu {
namespace {

using ir::Special;

/// Shared and Local addresses are signed 32-bit offsets, so no wrong one reaches other memory.
constexpr size_t kWindowGuard = size_t{1} << 31;

/// Gives the window's start. A masked access is a hundred times slower if its inactive lanes lie on a page that has
/// never been touched, so the pages around the `used` bytes are.
std::byte* reserveWindow(Pages& pages, size_t bytes, size_t used) {
  if (pages.size() < bytes + 2 * kMaxSpan) pages = Pages(bytes + 2 * kMaxSpan, kWindowGuard);
  pages.data()[0] = pages.data()[std::min(used, bytes) + 2 * kMaxSpan - 1] = {};
  return pages.data() + kMaxSpan;
}

std::byte* reserveWindow(Pages& pages, size_t bytes) { return reserveWindow(pages, bytes, bytes); }

}  // namespace

void showProbe(Watcher& watcher, const Sighting& sighting, uint32_t mask) { watcher.see(sighting, mask); }

Block::Block(unsigned processors) { special(Special::ProcessorCount) = processors; }

void Block::configure(const Grid& grid, unsigned processor) {
  special(Special::Processor) = processor;
  variant_ = grid.variant.get();
  trap_ = ir::kNone;
  blocks_ = grid.size.count();
  depth_ = started_ = cost_ = 0;
  rehearsalBranches_ = nullptr;
  const Dim3 size = variant_->geometry().block;
  threads_ = static_cast<uint32_t>(size.count());
  warpCount_ = static_cast<uint32_t>(divideRoundingUp(threads_, kWarpSize));
  state_.shared = reserveWindow(shared_, kSharedBytes, variant_->kernel().sharedBytes + grid.dynamicSharedBytes);
  std::byte* parameters = reserveWindow(parameters_, kParameterBytes, grid.parameters.size());
  std::copy(grid.parameters.begin(), grid.parameters.end(), parameters);
  state_.parameters = parameters;
  state_.variables = grid.variables.data();
  std::ranges::copy(std::array{size.x, size.y, size.z}, &special(Special::BlockSizeX));
  std::ranges::copy(std::array{grid.size.x, grid.size.y, grid.size.z}, &special(Special::GridSizeX));
  special(Special::DynamicSharedBytes) = grid.dynamicSharedBytes;
  if (grid.watch) {
    watcher_ = grid.watch->watcherAt({.blockIndex = &special(Special::BlockX),
                                      .shared = reinterpret_cast<uint64_t>(state_.shared),
                                      .parameters = reinterpret_cast<uint64_t>(parameters)});
    state_.quietRanges = watcher_->quietRanges.data();
  }
  state_.watcher = watcher_.get();

  const size_t localBytes = size_t{kWarpSize} * variant_->localBytes();
  std::byte* local = reserveWindow(local_, warpCount_ * localBytes);
  while (warps_.size() < warpCount_) warps_.push_back(std::make_unique<Warp>(*this, state_));
  for (uint32_t index = 0; index < warpCount_; ++index) {
    Warp& warp = *warps_[index];
    round_.warps[index] = &warp;
    warp.index = index;
    warp.local = local + index * localBytes;
    warp.interpreter.reset(variant_->body());
  }
  useCode(variant_->body().code());
}

void Block::useCode(const CompiledCode* code) {
  code_ = code;
  const size_t frameBytes = code != nullptr ? code->frame.bytes : 0;
  std::byte* frames = reserveWindow(frames_, warpCount_ * frameBytes);
  for (uint32_t index = 0; index < warpCount_; ++index) {
    warps_[index]->frame = frames + index * frameBytes;
    warps_[index]->code = code;
  }
}

uint32_t Block::start(Dim3 position, uint32_t blocks) {
  if (code_ == nullptr) lookForCode(true);
  ++started_;
  costBeforeBlock_ = cost_;
  std::ranges::copy(std::array{position.x, position.y, position.z}, &special(Special::BlockX));
  if (runsInStrips()) return round_.strip = blocks;
  for (; usedBarriers_ != 0; usedBarriers_ &= usedBarriers_ - 1) barriers_[std::countr_zero(usedBarriers_)] = {};
  const uint32_t warps = code_ != nullptr ? warpCount_ / code_->frame.interleavedWarps : warpCount_;
  runnable_ = round_.unfinished = static_cast<uint32_t>(lowBits(warps));
  compiled_ = code_ != nullptr ? runnable_ : 0;
  for (uint32_t index = 0; index < warps; ++index) {
    round_.warps[index]->live = ir::kFullMask;
    round_.warps[index]->resume = 0;
  }
  if (threads_ % kWarpSize != 0) warps_[warpCount_ - 1]->live = static_cast<uint32_t>(lowBits(threads_ % kWarpSize));
  for (uint32_t index = 0; code_ == nullptr && index < warpCount_; ++index) {
    warps_[index]->interpreter.admit(0, warps_[index]->live);
  }
  return 1;
}

Dim3 Block::position() const {
  const uint32_t* index = state_.special + static_cast<size_t>(Special::BlockX);
  return {index[0], index[1], index[2]};
}

Stop Block::interpret(Warp& warp) {
  const Stop stop = runInterpreter(warp, stuck_);
  const uint32_t position = warp.interpreter.commonPosition();
  if (warp.code == nullptr || position == ir::kNone) return stop;
  const Script& script = warp.interpreter.script();
  const ir::BlockId block = script.step(position).block;
  const auto site = warp.code->siteAt.find({block, position - script.position(block, 0)});
  if (stop != Stop::Trap && stop != Stop::Misaligned && site != warp.code->siteAt.end() &&
      moveToFrame(warp.code->frame, warp.code->frame.sites[site->second], warp.interpreter, warp.live, warp.frame)) {
    warp.interpreter.reset(variant_->body());
    warp.resume = site->second + 1;
    compiled_ |= 1U << warp.index;
  }
  return stop;
}

bool Block::run() {
  if (runsInStrips()) {
    settle(*warps_[0], code_->entry(&round_, &state_, warps_[0]->frame));
    return true;
  }
  polling_ = false;
  while (round_.unfinished != 0 && !polling_) {
    if (runnable_ == 0) fail(Status::LaunchFailed, "all warps wait at barriers that none can complete");
    if (code_ == nullptr) lookForCode(false);
    stuck_ = 0;
    // The common stops are settled once a round. A warp counts as having synced unless it does something else.
    synced_ = runnable_;
    for (uint32_t rest = runCompiled(); rest != 0; rest &= rest - 1) {
      Warp& warp = *warps_[std::countr_zero(rest)];
      settle(warp, interpret(warp));
    }
    synced_ &= round_.unfinished;
    runnable_ &= round_.unfinished;
    if (synced_ != 0 && synced_ != round_.unfinished) arrive(0, synced_, true, 0, 0);
    for (uint32_t used = usedBarriers_; used != 0; used &= used - 1) {
      releaseIfComplete(barriers_[std::countr_zero(used)]);
    }
  }
  return round_.unfinished == 0;
}

inline uint32_t Block::runCompiled() {
  uint32_t interpreted = runnable_ & ~compiled_;
  round_.pending = runnable_ & compiled_;
  round_.repeats = round_.pending == round_.unfinished ? 1 : 0;
  while (round_.pending != 0) {
    const Stop stop = code_->entry(&round_, &state_, warps_[0]->frame);
    if (round_.pending == 0) break;
    Warp& warp = *warps_[std::countr_zero(round_.pending)];
    round_.pending &= round_.pending - 1;
    round_.repeats = 0;
    if (stop == Stop::Finished) {
      compiled_ &= ~(1U << warp.index);
      interpreted |= 1U << warp.index;
    } else {
      settle(warp, stop);
    }
  }
  return interpreted;
}

void Block::settle(Warp& warp, Stop stop) {
  const uint32_t bit = 1U << warp.index;
  if (stop != Stop::Sync) synced_ &= ~bit;
  switch (stop) {
    case Stop::Sync: return;
    case Stop::Finished: round_.unfinished &= ~bit; return;
    case Stop::Yield: polling_ = true; return;
    case Stop::Misaligned: fail(Status::MisalignedAddress, "misaligned address");
    case Stop::Trap: {
      const ir::Trap& trap = variant_->kernel().traps[trap_ = warp.number];
      throw Error(trap.status, trap.message);
    }
    default:
      arrive(warp.number % std::size(barriers_), bit, stop == Stop::Barrier, warp.threads,
             std::exchange(warp.votes, 0));
  }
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
  if (!counted && barrier.waiting != round_.unfinished) return;
  if (barrier.votes != 0) forEachLane(barrier.waiting, [&](unsigned index) { warps_[index]->votes = barrier.votes; });
  runnable_ |= barrier.waiting;
  barrier = {};
}

}  // namespace rewarp::device::cpu
