#include "compiler/codegen/cpu/turns.h"

#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/cpu/tally.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {
namespace {

using llvm::Builder, llvm::i32, llvm::kI32, llvm::Value;

Value ofRound(Emitter& e, size_t field) { return e.loadField(kI32, e.b.function().parameter(0), field); }

Value warpAt(Builder& b, const Value& index) {
  const Value warps = b.offset(b.function().parameter(0), offsetof(Round, warps));
  return b.load(llvm::kPointer, b.index(llvm::kPointer, warps, index), {.alignment = 8, .invariant = true});
}

void stop(Builder& b, Stop reason) { b.ret(i32(static_cast<uint32_t>(reason))); }

class Rounds : public Turns {
 public:
  explicit Rounds(Emitter& e)
      : e_(e),
        b_(e.b),
        top_(b_.addBlock()),
        roundOver_(b_.addBlock()),
        pendingVariable_(b_.allocate(kI32, 8)),
        indexVariable_(b_.allocate(kI32, 8)),
        warpVariable_(b_.allocate(llvm::kPointer, 8)),
        frameVariable_(b_.allocate(llvm::kPointer, 8)) {}

  Value begin() override {
    b_.jump(top_);
    b_.moveTo(top_);
    take(e_.plan.blockSize.count() <= kWarpSize ? i32(1) : ofRound(e_, offsetof(Round, pending)));
    return e_.liveLanes();
  }

  void recall() override {
    pending_ = b_.load(kI32, pendingVariable_, {.alignment = 8});
    e_.warpIndex = b_.load(kI32, indexVariable_, {.alignment = 8});
    e_.warp = b_.load(llvm::kPointer, warpVariable_, {.alignment = 8});
    e_.frame = b_.load(llvm::kPointer, frameVariable_, {.alignment = 8});
    e_.firstThread = b_.binary("shl", e_.warpIndex, 5);
  }

  void sync(const Resumptions& likely) override {
    syncs_ = true;
    recall();
    const llvm::Block next = b_.addBlock();
    const Value rest = others();
    goOnWith(rest, next, roundOver_);
    b_.moveTo(next);
    take(rest);
    b_.switchOn(e_.loadField(kI32, e_.warp, offsetof(WarpState, resume)), top_, likely);
  }

  void end() override {
    const llvm::Block parked = b_.addBlock(), done = b_.addBlock(), over = b_.addBlock();
    recall();
    b_.branch(b_.compare("eq", e_.liveLanes(), 0), done, parked, llvm::Expect::True);
    b_.moveTo(parked);
    stop(b_, Stop::Finished);
    b_.moveTo(done);
    const Value own = b_.binary("shl", i32(1), e_.warpIndex);
    set(b_.binary("and", ofRound(e_, offsetof(Round, unfinished)), b_.invert(own)), offsetof(Round, unfinished));
    goOnWith(others(), top_, roundOver_);
    b_.moveTo(roundOver_);
    const Value repeats = syncs_ ? b_.compare("ne", ofRound(e_, offsetof(Round, repeats)), 0) : llvm::i1(false);
    goOnWith(b_.select(repeats, ofRound(e_, offsetof(Round, unfinished)), i32(0)), top_, over);
    b_.moveTo(over);
    stop(b_, Stop::Sync);
  }

 private:
  void set(const Value& value, size_t field) { e_.storeField(value, b_.function().parameter(0), field); }
  /// The pending warps but the one whose turn it is.
  Value others() { return b_.binary("and", pending_, b_.binary("sub", pending_, 1)); }

  /// Gives the turn to the lowest of the `pending` warps.
  void take(const Value& pending) {
    const Value number = b_.intrinsic("cttz", {pending, llvm::i1(true)}), index = b_.resize(number, 64);
    const Value frame = b_.offset(b_.function().parameter(2), b_.binary("mul", index, e_.plan.frame().bytes));
    const Value warp = warpAt(b_, index);
    b_.store(pending, pendingVariable_, {.alignment = 8});
    b_.store(number, indexVariable_, {.alignment = 8});
    b_.store(warp, warpVariable_, {.alignment = 8});
    b_.store(frame, frameVariable_, {.alignment = 8});
    recall();
  }

  void goOnWith(const Value& pending, llvm::Block some, llvm::Block none) {
    set(pending, offsetof(Round, pending));
    b_.branch(b_.compare("ne", pending, 0), some, none);
  }

  Emitter& e_;
  Builder& b_;
  const llvm::Block top_, roundOver_;
  const Value pendingVariable_, indexVariable_, warpVariable_, frameVariable_;
  Value pending_;
  bool syncs_ = false;
};

class OneTurn : public Turns {
 public:
  explicit OneTurn(Emitter& e) : e_(e) {}

  Value begin() override {
    e_.warp = warpAt(e_.b, llvm::i64(0));
    e_.warpIndex = e_.loadField(kI32, e_.warp, offsetof(WarpState, index));
    e_.frame = e_.b.function().parameter(2);
    e_.firstThread = e_.b.binary("shl", e_.warpIndex, 5);
    return e_.liveLanes();
  }

  void end() override { stop(e_.b, Stop::Finished); }

 private:
  Emitter& e_;
};

/// Two nested loops, over blocks and over their warps or threads. All use the first WarpState.
class Strips : public Turns {
 public:
  explicit Strips(Emitter& e) : e_(e), b_(e.b) {}

  Value begin() override {
    const uint64_t threads = e_.plan.blockSize.count(), step = e_.plan.scalar() ? 1 : kWarpSize;
    const Value place =
        b_.offset(e_.block, offsetof(BlockState, special) + 4 * static_cast<size_t>(ir::Special::BlockX));
    const Value first = b_.load(kI32, place, {.alignment = 4});
    const Value last = b_.binary("add", first, ofRound(e_, offsetof(Round, strip)));
    e_.warp = warpAt(b_, llvm::i64(0));
    e_.frame = b_.function().parameter(2);
    openTallies(e_);
    const unsigned joined = e_.plan.frame().joinedBlocks;
    const auto openBlocks = [&] {
      e_.blockX = open(b_.binary("udiv", first, joined), b_.binary("udiv", b_.binary("add", last, joined - 1), joined));
    };
    const bool byRows = prefersRows(e_.plan);
    if (!byRows) openBlocks();
    const Value turn = open(i32(0), i32(divideRoundingUp(threads, step)));
    if (byRows) openBlocks();
    // A fault is reported with its block. A volatile store would keep the loads of arguments inside the loops.
    const Value realBlock = b_.binary("mul", e_.blockX, joined);
    b_.store(realBlock, place, {.alignment = 4, .ordering = llvm::Ordering::Monotonic});
    e_.firstThread = b_.binary("mul", turn, step);
    e_.warpIndex = b_.binary("lshr", e_.firstThread, 5);
    if (joined > 1) return lanesInStrip(b_.binary("sub", first, realBlock), b_.binary("sub", last, realBlock));
    const Value isPartial = b_.compare("eq", turn, threads / step);
    return b_.select(isPartial, i32(lowBits(threads % step)), i32(lowBits(step)));
  }

  void end() override {
    for (; !loops_.empty(); loops_.pop_back()) {
      const auto& [counter, end] = loops_.back();
      const llvm::Block after = b_.addBlock();
      const Value next = b_.binary("add", counter.value, 1);
      b_.addIncoming(counter, next, b_.block());
      b_.branch(b_.compare("ult", next, end), counter.block, after);
      b_.moveTo(after);
    }
    settleTallies(e_);
    stop(b_, Stop::Finished);
  }

 private:
  /// The lanes of those joined blocks that lie from `first` on and before `last`.
  Value lanesInStrip(const Value& first, const Value& last) {
    const unsigned joined = e_.plan.frame().joinedBlocks;
    const auto before = [&](const Value& block) {
      const Value clamped = b_.intrinsic("smin", {b_.intrinsic("smax", {block, i32(0)}), i32(joined)});
      const Value lanes = b_.resize(b_.binary("mul", clamped, kWarpSize / joined), 64);
      return b_.resize(b_.binary("sub", b_.binary("shl", llvm::i64(1), lanes), 1), 32);
    };
    const Value all = b_.binary("and", b_.compare("sle", first, 0), b_.compare("sge", last, joined));
    return e_.choose(
        all, [] { return Parts{i32(ir::kFullMask)}; },
        [&] { return Parts{b_.binary("xor", before(first), before(last))}; })[0];
  }

  Value open(const Value& start, const Value& end) {
    const llvm::Block before = b_.block(), top = b_.addBlock();
    b_.jump(top);
    b_.moveTo(top);
    const llvm::Phi counter = loops_.emplace_back(b_.phi(kI32), end).first;
    b_.addIncoming(counter, start, before);
    return counter.value;
  }

  Emitter& e_;
  Builder& b_;
  std::vector<std::pair<llvm::Phi, Value>> loops_;
};

}  // namespace

std::unique_ptr<Turns> makeTurns(Emitter& e) {
  if (e.plan.frame().runsInStrips()) return std::make_unique<Strips>(e);
  if (e.plan.frame().start.takesOneTurn()) return std::make_unique<OneTurn>(e);
  return std::make_unique<Rounds>(e);
}

}  // namespace rewarp::codegen::cpu
