// Loads, stores and atomics. Where the address has a shape, the warp is cut into runs of lanes that each cover a short
// span of memory, and a run is one vector access. Everything else goes lane by lane through a routine, which also
// stands in when lanes are inactive or an index has wrapped.

#include <algorithm>
#include <bit>
#include <optional>

#include "codegen/cpu/emitter.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Shape, ir::Space;
using llvm::Builder, llvm::Expect, llvm::kI32, llvm::kI64, llvm::Value;

/// Offsets below this cannot carry a valid 32-bit address round.
constexpr int64_t kNearby = 1 << 24;

bool isNearby(int64_t offset) { return offset > -kNearby && offset < kNearby; }

struct Run {
  unsigned firstLane, lanes;
  int64_t start;  ///< Relative to the group's base.
  unsigned elements;
};

/// base + index * scale, where only `index` varies.
struct Indexed {
  Value base, index;
  uint64_t scale = 1;
  bool isSigned = true;
};

class AccessEmitter {
 public:
  AccessEmitter(Emitter& e, const ir::Inst& inst)
      : e_(e),
        b_(e.b),
        inst_(inst),
        shape_(e.shape(inst.args[0])),
        access_(describeAccess(e.plan.function, inst)),
        element_(llvm::Type::integer(8 * access_.elementBytes)),
        bytes_(access_.elementBytes * access_.count),
        inWindow_(inst.space > Space::Global),
        // One thread runs the whole block, so only memory that other blocks can see needs ordering.
        strong_(inst.order != ir::Order::Weak && !inWindow_) {}

  void emit() {
    if (strong_) b_.fence(llvm::Ordering::AcquireRelease);
    const bool shaped =
        !shape_.isVarying() && (!inWindow_ || (isNearby(shape_.lowestOffset()) && isNearby(shape_.highestOffset())));
    if (shaped) findBases();
    if (shaped && (inst_.op == Op::Load || inst_.op == Op::Store) && findRuns()) {
      inst_.op == Op::Load ? loadRuns() : storeRuns();
    } else {
      goLaneByLane(shaped);
    }
    if (strong_)
      b_.fence(inst_.order == ir::Order::Sequential ? llvm::Ordering::Sequential : llvm::Ordering::AcquireRelease);
  }

 private:
  /// A constant that was added last becomes a displacement, which LLVM cannot find by itself behind an extension.
  void findBases() {
    ir::Value address = inst_.args[0];
    const ir::Inst* sum = e_.recentDefinition(address);
    if (sum != nullptr && sum->op == Op::Add && e_.plan.function.isConstant(sum->args[1]) &&
        e_.plan.warp.rule(address) == ir::Rule::OnBases) {
      const int64_t constant = signExtend(e_.plan.function.bitsOfConstant(sum->args[1]), e_.typeOf(address).width);
      if (isNearby(constant) && constant % bytes_ == 0) {
        displacement_ = constant;
        address = sum->args[0];
      }
    }
    parts_ = e_.parts(address);
  }

  Value pointer(unsigned group, int64_t offset) {
    const Value base = inWindow_ ? b_.offset(e_.window(inst_.space), b_.resize(parts_[group], 64, true))
                                 : b_.cast("inttoptr", parts_[group], llvm::kPointer);
    return b_.offset(base, static_cast<uint64_t>(displacement_ + offset));
  }

  bool findRuns() {
    const auto misaligned = [&](uint64_t offset) { return offset % bytes_ != 0; };
    if (std::any_of(shape_.offsets.begin(), shape_.offsets.end(), misaligned)) return false;
    flat_ = shape_.flatGroups() <= Shape::kMaxGroups;
    // The elements of a strong vector access must move together, which only the routine promises.
    if (strong_ && access_.count > 1 && !(flat_ && inst_.op == Op::Load)) return false;
    for (unsigned count = flat_ ? shape_.flatGroups() : shape_.groups; count <= Shape::kMaxGroups; count *= 2) {
      runs_.clear();
      for (unsigned lane = 0; lane < kWarpSize; lane += kWarpSize / count) {
        if (const auto run = measureRun(lane, kWarpSize / count)) runs_.push_back(*run);
      }
      if (runs_.size() == count) return true;
    }
    return false;
  }

  std::optional<Run> measureRun(unsigned firstLane, unsigned lanes) const {
    std::vector<int64_t> offsets(&shape_.offsets[firstLane], &shape_.offsets[firstLane] + lanes);
    std::sort(offsets.begin(), offsets.end());
    const uint64_t reach = static_cast<uint64_t>(offsets.back()) - static_cast<uint64_t>(offsets.front());
    // A load may skip up to three elements in four. A store must write every element of its span exactly once.
    const bool fits = inst_.op == Op::Load
                          ? reach / access_.elementBytes < lanes * std::max<unsigned>(4, access_.count)
                          : flat_ || (reach == (lanes - 1) * bytes_ &&
                                      std::adjacent_find(offsets.begin(), offsets.end()) == offsets.end());
    if (!fits) return std::nullopt;
    return Run{firstLane, lanes, offsets.front(), static_cast<unsigned>((reach + bytes_) / access_.elementBytes)};
  }

  unsigned elementOf(const Run& run, unsigned lane) const {
    return static_cast<unsigned>((static_cast<int64_t>(shape_.offsets[lane]) - run.start) / access_.elementBytes);
  }

  /// The condition under which the runs can be used; no value if they always can.
  Value runsAreValid() {
    Value valid;
    const auto require = [&](const Value& condition) {
      valid = valid ? b_.binary("and", valid, condition) : condition;
    };
    if (shape_.alignment < static_cast<unsigned>(std::countr_zero(bytes_))) {
      Value bits = parts_[0];
      for (unsigned group = 1; group < shape_.groups; ++group) bits = b_.binary("or", bits, parts_[group]);
      const Value aligned = b_.compare("eq", b_.binary("and", bits, bytes_ - 1), 0);
      shape_.groups == 1 || e_.maskIsFull() ? stopUnless(aligned) : require(aligned);
    }
    const bool nearValidLane = inWindow_ && inst_.op == Op::Load && shape_.groups == 1 &&
                               shape_.highestOffset() - shape_.lowestOffset() + bytes_ <= int64_t{kMaxSpan};
    if (!e_.maskIsFull() && !shape_.isUniform() && !nearValidLane) require(b_.compare("eq", e_.mask, ir::kFullMask));
    const ir::LaneValues distances = shape_.wrapDistances();
    for (unsigned group = 0; shape_.wrapFactor != 0 && group < shape_.groups; ++group) {
      require(b_.compare("uge", parts_[shape_.groups + group], *std::max_element(distances.begin(), distances.end())));
    }
    return strong_ && access_.count > 1 ? llvm::i1(false) : valid;
  }

  void stopUnless(const Value& aligned) {
    const llvm::Block stop = b_.addBlock(), next = b_.addBlock();
    b_.branch(aligned, next, stop, Expect::True);
    b_.moveTo(stop);
    b_.ret(llvm::i32(static_cast<uint32_t>(Stop::Misaligned)));
    b_.moveTo(next);
  }

  llvm::Access mode() const {
    return {.isVolatile = strong_, .invariant = inst_.space == Space::Param && flat_ && runs_.size() == 1};
  }

  /// The routine lays the lanes' data out in the scratch buffer as it would lie in memory, so the same loads serve
  /// both.
  void loadRuns() {
    Parts pointers;
    for (const Run& run : runs_) pointers.push_back(pointer(shape_.groupOf(run.firstLane), run.start));
    llvm::Access how = mode();
    if (const Value valid = runsAreValid()) {
      const llvm::Block direct = b_.block(), indirect = b_.addBlock(), next = b_.addBlock();
      b_.branch(valid, next, indirect, Expect::True);
      b_.moveTo(indirect);
      ShapedAccess access = passShape();
      access.elementStride = access_.elementBytes;
      Parts copies;
      unsigned place = 0;
      for (const Run& run : runs_) {
        copies.push_back(b_.offset(e_.scratch, place));
        for (unsigned lane = run.firstLane; lane < run.firstLane + run.lanes; ++lane) {
          access.places[lane] = static_cast<uint16_t>(place + elementOf(run, lane) * access_.elementBytes);
        }
        place += run.elements * access_.elementBytes;
      }
      e_.call(Routine::Load, e_.table(access), e_.mask);
      b_.jump(next);
      b_.moveTo(next);
      for (size_t i = 0; i < runs_.size(); ++i) pointers[i] = b_.phi({{pointers[i], direct}, {copies[i], indirect}});
      how.invariant = false;
    }
    std::vector<Parts> results(access_.count);
    for (size_t i = 0; i < runs_.size(); ++i) {
      const Run& run = runs_[i];
      const Value span = flat_ ? Value{} : b_.load(element_.vector(run.elements), pointers[i], how);
      for (unsigned element = 0; element < access_.count; ++element) {
        std::vector<int> picks;
        for (unsigned lane = 0; lane < run.lanes; ++lane)
          picks.push_back(elementOf(run, run.firstLane + lane) + element);
        results[element].push_back(flat_
                                       ? b_.load(element_, b_.offset(pointers[i], element * access_.elementBytes), how)
                                       : b_.shuffle(span, picks));
      }
    }
    for (unsigned element = 0; element < access_.count; ++element) {
      Parts& parts = results[element];
      const bool varying = e_.shape(inst_.results[element]).isVarying();
      for (size_t i = 0; flat_ && varying && i < parts.size(); ++i) parts[i] = b_.splat(parts[i], runs_[i].lanes);
      e_.define(inst_.results[element], varying ? Parts{e_.concatenate(parts)} : parts);
    }
  }

  void storeRuns() {
    const Value valid = runsAreValid();
    const llvm::Block next = valid ? b_.addBlock() : llvm::Block{};
    if (valid) {
      const llvm::Block direct = b_.addBlock(), indirect = b_.addBlock();
      b_.branch(valid, direct, indirect, Expect::True);
      b_.moveTo(indirect);
      goLaneByLane(true);
      b_.jump(next);
      b_.moveTo(direct);
    }
    for (const Run& run : runs_) flat_ ? storeOneLane(run) : storeSpan(run);
    if (!valid) return;
    b_.jump(next);
    b_.moveTo(next);
  }

  void storeOneLane(const Run& run) {
    for (unsigned element = 0; element < access_.count; ++element) {
      const ir::Value value = inst_.args[1 + element];
      const Value scalar = runs_.size() == 1 ? e_.any(value) : b_.extract(e_.vector(value), run.firstLane);
      b_.store(scalar, pointer(shape_.groupOf(run.firstLane), run.start + element * access_.elementBytes), mode());
    }
  }

  void storeSpan(const Run& run) {
    Parts elements;
    std::vector<int> picks(run.elements);
    for (unsigned element = 0; element < access_.count; ++element) {
      elements.push_back(e_.slice(e_.vector(inst_.args[1 + element]), run.firstLane, run.lanes));
      for (unsigned lane = 0; lane < run.lanes; ++lane) {
        picks[elementOf(run, run.firstLane + lane) + element] = static_cast<int>(element * run.lanes + lane);
      }
    }
    b_.store(b_.shuffle(e_.concatenate(elements), picks), pointer(shape_.groupOf(run.firstLane), run.start), mode());
  }

  void goLaneByLane(bool shaped) {
    const size_t stride = kWarpSize * access_.elementBytes;
    for (size_t i = 1; i < inst_.args.size(); ++i)
      e_.storeField(e_.vector(inst_.args[i]), e_.scratch, (i - 1) * stride);
    const bool transfers = inst_.op == Op::Load || inst_.op == Op::Store;
    // Whether a generic atomic flushes depends on where it lands, and the routine tells that from absolute addresses.
    const bool absolute = access_.flush && inst_.space == Space::Generic;
    Value description;
    if (shaped && !absolute) {
      ShapedAccess access = passShape();
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        access.places[lane] = lane * (transfers ? access_.elementBytes : 1);
      access.elementStride = stride;
      description = e_.table(access);
    } else {
      description = e_.table(passVector(absolute));
    }
    e_.call(!transfers ? Routine::Atomic : inst_.op == Op::Load ? Routine::Load : Routine::Store, description, e_.mask);
    for (size_t i = 0; i < inst_.results.size(); ++i) {
      defineFromLanes(inst_.results[i], e_.loadField(element_.vector(kWarpSize), e_.scratch, i * stride));
    }
  }

  /// A load from a flat address is flat, even if the address turned out too odd for a run.
  void defineFromLanes(ir::Value result, const Value& lanes) {
    const Shape& shape = e_.shape(result);
    if (shape.isVarying()) return e_.define(result, {lanes});
    Parts parts;
    const unsigned size = kWarpSize / shape.groups;
    for (unsigned first = 0; first < kWarpSize; first += size) {
      const Value active = b_.binary("or", b_.binary("and", e_.mask, lowBits(size) << first), 1U << (first + size - 1));
      parts.push_back(b_.extract(lanes, b_.intrinsic("cttz", {active, llvm::i1(true)})));
    }
    e_.define(result, parts);
  }

  ShapedAccess passShape() {
    ShapedAccess access{access_};
    access.addressing = Addressing::Shaped;
    access.groupShift = static_cast<uint8_t>(std::countr_zero(kWarpSize / shape_.groups));
    access.scale = static_cast<int64_t>(static_cast<uint64_t>(shape_.wrapFactor) << 32);
    std::ranges::copy(shape_.offsets, access.offsets);
    std::ranges::copy(shape_.wrapDistances(), access.wrapDistances);
    for (unsigned group = 0; group < shape_.groups; ++group) {
      e_.storeField(pointer(group, 0), e_.scratch, offsetof(Scratch, bases) + 8 * group);
      if (shape_.wrapFactor == 0) continue;
      e_.storeField(b_.resize(parts_[shape_.groups + group], 64), e_.scratch, offsetof(Scratch, rooms) + 8 * group);
    }
    return access;
  }

  Access passVector(bool absolute) {
    Access access = access_;
    std::optional<Indexed> indexed;
    if (inWindow_) {
      indexed = {b_.cast("ptrtoint", e_.window(inst_.space), kI64), e_.vector(inst_.args[0])};
    } else if (!absolute) {
      indexed = decompose(inst_.args[0]);
    }
    if (indexed) {
      access.addressing = indexed->isSigned ? Addressing::Signed : Addressing::Unsigned;
      access.scale = static_cast<int64_t>(indexed->scale);
      e_.storeField(indexed->base, e_.scratch, offsetof(Scratch, bases));
    } else if (access.flush) {
      e_.storeField(e_.window(Space::Shared), e_.scratch, offsetof(Scratch, bases) + 8);
    }
    e_.storeField(indexed ? indexed->index : e_.vector(inst_.args[0]), e_.scratch, offsetof(Scratch, absolute));
    return access;
  }

  /// Spares the 64-bit vector arithmetic, which is slow on most processors.
  std::optional<Indexed> decompose(ir::Value address) {
    const ir::Inst* inst = e_.recentDefinition(address);
    if (inst == nullptr) return std::nullopt;
    if ((inst->op == Op::ExtendS || inst->op == Op::ExtendU) && e_.typeOf(inst->args[0]).width <= 32) {
      const bool isSigned = inst->op == Op::ExtendS;
      return Indexed{llvm::i64(0), b_.resize(e_.vector(inst->args[0]), 32, isSigned), 1, isSigned};
    }
    if (inst->op != Op::Add && inst->op != Op::Mul && inst->op != Op::Shl) return std::nullopt;
    const size_t fixed = inst->op == Op::Add && e_.shape(inst->args[0]).isUniform() ? 0 : 1;
    const Shape& other = e_.shape(inst->args[fixed]);
    if (!other.isUniform() || (inst->op != Op::Add && !other.base)) return std::nullopt;
    std::optional<Indexed> indexed = decompose(inst->args[1 - fixed]);
    if (indexed && inst->op == Op::Add) {
      indexed->base = b_.binary("add", indexed->base, e_.any(inst->args[fixed]));
    } else if (indexed) {
      const uint64_t factor = inst->op == Op::Mul ? *other.base : uint64_t{1} << *other.base % 64;
      indexed->base = b_.binary("mul", indexed->base, factor);
      indexed->scale *= factor;
    }
    return indexed;
  }

  Emitter& e_;
  Builder& b_;
  const ir::Inst& inst_;
  const Shape& shape_;
  const Access access_;
  const llvm::Type element_;
  const unsigned bytes_;
  const bool inWindow_, strong_;
  Parts parts_;  ///< Of the address without `displacement_`.
  int64_t displacement_ = 0;
  std::vector<Run> runs_;
  bool flat_ = false;  ///< All lanes of a run have one address.
};

}  // namespace

void emitAccess(Emitter& e, const ir::Inst& inst) { AccessEmitter(e, inst).emit(); }

}  // namespace rewarp::codegen::cpu
