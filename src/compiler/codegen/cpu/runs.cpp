#include "compiler/codegen/cpu/runs.h"

#include <algorithm>
#include <bit>

#include "support/bits.h"
#include "support/pages.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Shape;
using llvm::Value;

bool hasAvx512() { return hostProcessor().levelNumber >= 4; }

}  // namespace

Runs::Runs(AddressedAccess& access)
    : a_(access),
      e_(a_.e),
      b_(e_.b),
      inst_(a_.inst),
      shape_(a_.shape()),
      flat_(shape_.flatGroups() <= Shape::kMaxGroups) {
  if (!suitsRuns()) return;
  for (unsigned count = flat_ ? shape_.flatGroups() : shape_.groups; count <= Shape::kMaxGroups; count *= 2) {
    for (unsigned lane = 0; lane < kWarpSize; lane += kWarpSize / count) {
      if (const auto run = measure(lane, kWarpSize / count)) runs_.push_back(*run);
    }
    if (runs_.size() == count) return;
    runs_.clear();
  }
}

bool Runs::suitsRuns() const {
  const bool transfers = inst_.op == Op::Load || inst_.op == Op::Store;
  // Only the routine promises that the elements of a strong vector access move together.
  const bool movesAsOne = a_.strong && a_.access.count > 1;
  const auto isAligned = [&](uint64_t offset) { return offset % a_.alignment == 0; };
  return transfers && !movesAsOne && std::ranges::all_of(shape_.offsets, isAligned);
}

std::optional<Run> Runs::measure(unsigned firstLane, unsigned lanes) const {
  std::vector<int64_t> offsets(&shape_.offsets[firstLane], &shape_.offsets[firstLane] + lanes);
  std::sort(offsets.begin(), offsets.end());
  const uint64_t reach = static_cast<uint64_t>(offsets.back()) - static_cast<uint64_t>(offsets.front());
  // A load may skip most elements. A store must write every element of its span exactly once.
  const unsigned sparseness = hasAvx512() || a_.access.elementBytes < 4 ? 8 : 4;
  const bool distinct = std::adjacent_find(offsets.begin(), offsets.end()) == offsets.end();
  const bool fits = inst_.op == Op::Load
                        ? reach / a_.access.elementBytes < lanes * std::max<unsigned>(sparseness, a_.access.count)
                        : flat_ || (distinct && reach == (lanes - 1) * a_.bytes);
  if (!fits) return std::nullopt;
  return Run{.firstLane = firstLane,
             .lanes = lanes,
             .start = offsets.front(),
             .elements = static_cast<unsigned>((reach + a_.bytes) / a_.access.elementBytes)};
}

unsigned Runs::elementOf(const Run& run, unsigned lane) const {
  return static_cast<unsigned>((static_cast<int64_t>(shape_.offsets[lane]) - run.start) / a_.access.elementBytes);
}

bool Runs::isDense(const Run& run) const {
  for (unsigned lane = 0; lane < run.lanes; ++lane) {
    if (elementOf(run, run.firstLane + lane) != lane * a_.access.count) return false;
  }
  return true;
}

// Only for AVX2: AVX-512 has shuffles that do better.
bool Runs::isRowOfRecords(const Run& run) const {
  return hostProcessor().levelNumber == 3 && a_.access.elementBytes == 4 &&
         (a_.access.count == 2 || a_.access.count == 4) && isDense(run);
}

// In a window, all lanes of a short span are readable if one is, and nobody else writes between a load and a store.
bool Runs::mayTouchInactiveLanes() const {
  return a_.inWindow && a_.shapeIsKnown() && shape_.groups == 1 && (inst_.op == Op::Load || !flat_) &&
         shape_.highestOffset() - shape_.lowestOffset() + a_.bytes <= int64_t{kMaxSpan};
}

// AVX-512 can leave out inactive lanes, if each element of a span belongs to one lane. A full warp does without,
// because masked accesses stream through memory at less than half the speed on AMD's processors.
bool Runs::usesMasks() const {
  const auto dense = [&](const Run& run) { return isDense(run); };
  return hasAvx512() && !e_.maskIsFull() && !flat_ && !a_.strong && !mayTouchInactiveLanes() && a_.shapeIsKnown() &&
         (inst_.op == Op::Store || std::all_of(runs_.begin(), runs_.end(), dense));
}

Value Runs::emitMask(const Run& run) const {
  std::vector<int> owners(run.elements);
  for (unsigned lane = run.firstLane; lane < run.firstLane + run.lanes; ++lane)
    std::fill_n(owners.begin() + elementOf(run, lane), a_.access.count, lane);
  return b_.shuffle(e_.laneVector(e_.mask), owners);
}

// A load can take inactive lanes along if each group's lie on one page with an active one.
Value Runs::inactiveLanesAreReadable() const {
  const unsigned size = kWarpSize / shape_.groups;
  Value readable = llvm::i1(true);
  for (unsigned group = 0; group < shape_.groups; ++group) {
    const auto offsets = std::span(shape_.offsets).subspan(group * size, size);
    const auto [low, high] = std::ranges::minmax(offsets, {}, [](uint64_t bits) { return int64_t(bits); });
    if (high - low + a_.bytes > kPageBytes / 2) return llvm::i1(false);
    const Value start = b_.cast("ptrtoint", a_.pointer(group, static_cast<int64_t>(low)), llvm::kI64);
    const Value onPage =
        b_.compare("ule", b_.binary("and", start, kPageBytes - 1), kPageBytes - (high - low + a_.bytes));
    readable = b_.binary("and", readable, onPage);
    if (shape_.groups > 1)
      readable =
          b_.binary("and", readable, b_.compare("ne", b_.binary("and", e_.mask, lowBits(size) << group * size), 0));
  }
  return readable;
}

// They are not valid if the prediction fails, a base is misaligned, inactive lanes can be neither masked nor taken
// along, or an index has wrapped.
Value Runs::emitValidity() {
  Value valid = a_.shapeIsKnown() ? Value{} : a_.testPrediction();
  const auto require = [&](const Value& condition) { valid = valid ? b_.binary("and", valid, condition) : condition; };
  if (shape_.alignment < static_cast<unsigned>(std::countr_zero(a_.alignment))) {
    Value bits = a_.base(0);
    for (unsigned group = 1; group < shape_.groups; ++group) bits = b_.binary("or", bits, a_.base(group));
    // The base of a group with no active lane may be anything.
    const bool decides = a_.shapeIsKnown() && (shape_.groups == 1 || e_.maskIsFull());
    decides ? e_.requireAligned(bits, a_.alignment)
            : require(b_.compare("eq", b_.binary("and", bits, a_.alignment - 1), 0));
  }
  if (!e_.maskIsFull() && !shape_.isUniform() && !mayTouchInactiveLanes() && !usesMasks()) {
    const Value full = b_.compare("eq", e_.mask, ir::kFullMask);
    const auto yes = [] { return Parts{llvm::i1(true)}; };
    const auto readable = [&] { return Parts{inactiveLanesAreReadable()}; };
    require(inst_.op == Op::Load && a_.shapeIsKnown() ? e_.choose(full, yes, readable)[0] : full);
  }
  if (shape_.wrapFactor != 0) {
    // The bits that all rooms share make a number no greater than any of them.
    Value least = a_.room(0);
    for (unsigned group = 1; group < shape_.groups; ++group) least = b_.binary("and", least, a_.room(group));
    require(b_.compare("uge", least, std::ranges::max(shape_.wrapDistances())));
  }
  return valid;
}

llvm::Access Runs::mode() const {
  return {.isVolatile = a_.strong, .invariant = inst_.space == ir::Space::Param && shape_.isUniform()};
}

Parts Runs::emitPointers() const {
  Parts all;
  for (const Run& run : runs_) all.push_back(a_.pointer(shape_.groupOf(run.firstLane), run.start));
  return all;
}

}  // namespace rewarp::codegen::cpu
