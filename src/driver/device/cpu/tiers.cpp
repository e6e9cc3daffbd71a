// How a block moves between the interpreter and compiled code: between blocks, at barriers, inside loops and at calls.

#include <utility>

#include "driver/device/cpu/block.h"
#include "driver/device/cpu/handover.h"
#include "support/bits.h"
#include "support/log.h"

namespace rewarp::device::cpu {
namespace {

constexpr uint64_t kCostBetweenPauses = 200000, kCostBetweenForcedPauses = 1000;

/// No exception can pass through generated code.
template <class Work>
void withoutExceptions(Work work) {
  Status status = Status::OutOfMemory;
  try {
    return work();
  } catch (const Error& error) {
    warnOnce(error.what());
    status = error.status();
  } catch (const std::bad_alloc&) {
    status = Status::OutOfMemory;
  }
  abandon({status});
}

std::byte* ownFrameFor(Warp& warp, const CompiledCode& code) {
  const size_t count = divideRoundingUp(code.frame.bytes + 1, sizeof(Register));
  if (warp.ownFrame.size() < count) warp.ownFrame.resize(count);
  return reinterpret_cast<std::byte*>(warp.ownFrame.data());
}

}  // namespace

void park(Warp& warp, Scratch& scratch, uint32_t mask) {
  const FrameLayout& layout = warp.code->frame;
  const auto* frame = reinterpret_cast<const std::byte*>(scratch.bases[1]);
  withoutExceptions([&] { moveToInterpreter(layout, layout.sites[scratch.bases[0]], frame, mask, warp.interpreter); });
}

void call(Warp& caller, Scratch& scratch, uint32_t mask) {
  withoutExceptions([&] { caller.block.call(caller, scratch.bases[1], scratch.bases[0], mask); });
}

void Block::call(const Warp& caller, uint32_t index, uint32_t callee, uint32_t lanes) {
  if (depth_ == calls_.size()) calls_.push_back(std::make_unique<Warp>(*this, state_));
  Warp& warp = *calls_[depth_];
  Part& part = variant_->callee(callee);
  static_cast<WarpState&>(warp) = {.local = caller.local, .index = index, .live = lanes};
  warp.interpreter.reset(part);
  ++depth_;
  Stop stop = Stop::Finished;
  if (const CompiledCode* code = part.code(); code != nullptr && rehearsalBranches_ == nullptr) {
    stop = takeOneTurn(warp, *code);
  } else {
    uint64_t stuck = 0;
    warp.interpreter.rehearse(rehearsalBranches_);
    warp.interpreter.admit(0, lanes);
    stop = runInterpreter(warp, stuck);
  }
  if (stop == Stop::Misaligned) abandon({Status::MisalignedAddress});
  ensure(stop == Stop::Finished, "a callee never waits");
  --depth_;
}

Stop Block::takeOneTurn(Warp& warp, const CompiledCode& code) {
  Round round;
  round.warps[0] = &warp;
  const CompiledCode* ordinary = std::exchange(warp.code, &code);
  const Stop stop = code.entry(&round, &state_, ownFrameFor(warp, code));
  warp.code = ordinary;
  return stop;
}

uint64_t Block::costAhead() const {
  const uint64_t cores = state_.special[static_cast<size_t>(ir::Special::ProcessorCount)];
  const uint64_t left = blocks_ - std::min(blocks_, started_ * cores);
  return started_ == 0 ? 0 : std::min<uint64_t>(cost_ / started_, UINT32_MAX) * std::min<uint64_t>(left, INT32_MAX);
}

// Interpreted warps then move to the code at their next barrier.
void Block::lookForCode(bool betweenBlocks) {
  if (!mayCompile()) return;
  Part& body = variant_->body();
  const uint64_t ahead = costAhead();
  body.charge(0, ahead);
  // Where interpreting would hardly shorten the launch, the compiler can make better use of the core.
  if (ahead > 4 * body.compileCost()) body.awaitBriefly();
  const CompiledCode* code = body.code();
  if (code != nullptr && !betweenBlocks && !code->frame.takesWarpsOver()) {
    // Without barriers, continuations serve a long block.
    const bool isLong = !code->frame.runsInStrips() && cost_ - costBeforeBlock_ > body.patience();
    code = isLong ? body.codeWithinBlock() : nullptr;
  }
  if (code != nullptr) useCode(code);
}

Stop Block::runInterpreter(Warp& warp, uint64_t& stuck) {
  Interpreter& interpreter = warp.interpreter;
  Part& part = interpreter.part();
  const bool isForced = variant_->tier() == Tier::Continuations && rehearsalBranches_ == nullptr;
  for (;;) {
    const std::optional<Stop> stop = interpreter.run(isForced ? kCostBetweenForcedPauses : kCostBetweenPauses);
    const uint64_t cost = interpreter.takeCost();
    if (depth_ == 0) cost_ += cost;
    stuck += cost;
    if (mayCompile() && !stop && stuck > part.patience()) {
      part.startContinuation(interpreter.lappedLoop(), interpreter.pausedLoop());
      stuck = 0;
    }
    if (mayCompile()) part.charge(cost);
    if (stop) return *stop;
    if (isForced) part.forceContinuation(interpreter.pausedLoop());
    const CompiledCode* code = mayCompile() || isForced ? part.continuation(interpreter.pausedLoop()) : nullptr;
    if (code == nullptr) continue;
    if (!moveToContinuation(code->frame, interpreter, warp.live, ownFrameFor(warp, *code))) {
      interpreter.decline();
      continue;
    }
    interpreter.release();
    stuck = 0;
    if (const Stop end = takeOneTurn(warp, *code); end != Stop::Finished) return end;
  }
}

}  // namespace rewarp::device::cpu
