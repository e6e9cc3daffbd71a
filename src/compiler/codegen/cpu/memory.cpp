// Loads, stores and atomics. Where the address has a shape, known or predicted, the warp is cut into runs of lanes that
// each cover a short span of memory, and a run is one vector access. Everything else goes lane by lane, which is also
// what happens when an index has wrapped, the prediction fails, or inactive lanes can be neither masked nor taken
// along.

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "compiler/codegen/cpu/pieces.h"
#include "compiler/codegen/cpu/records.h"
#include "support/bits.h"
#include "support/pages.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Shape;
using llvm::Value;

struct Run {
  unsigned firstLane, lanes;
  int64_t start;  ///< Relative to the group's base.
  unsigned elements;
};

bool hasAvx512() { return hostProcessor().levelNumber >= 4; }

class AccessEmitter {
 public:
  AccessEmitter(Emitter& e, const ir::Inst& inst)
      : e_(e), b_(e.b), inst_(inst), a_(e, inst), shape_(a_.shape()), flat_(shape_.flatGroups() <= Shape::kMaxGroups) {}

  void emit() {
    if (a_.strong) b_.fence(llvm::Ordering::AcquireRelease);
    const bool hasRuns = findRuns();
    if (hasRuns && a_.shapeIsKnown()) fetchForNextBlock();
    if (!hasRuns) {
      const Parts vectors = accessInPieces(a_, [&] { return a_.goLaneByLane(); });
      for (size_t i = 0; i < vectors.size(); ++i) defineFromLanes(inst_.results[i], vectors[i]);
    } else if (inst_.op == Op::Store) {
      e_.choose(runsAreValid(), [&] { return storeRuns(); }, [&] { return a_.goLaneByLane(); });
    } else if (a_.shapeIsKnown()) {
      const Parts starts = e_.choose(runsAreValid(), [&] { return pointers(); }, [&] { return copyToScratch(); });
      const auto results = loadRuns(starts);
      for (size_t i = 0; i < results.size(); ++i) define(inst_.results[i], results[i]);
    } else {
      const Parts vectors = e_.choose(runsAreValid(), [&] { return loadVectors(); }, [&] { return a_.goLaneByLane(); });
      for (size_t i = 0; i < vectors.size(); ++i) e_.define(inst_.results[i], {vectors[i]});
    }
    if (a_.strong)
      b_.fence(inst_.order == ir::Order::Sequential ? llvm::Ordering::Sequential : llvm::Ordering::AcquireRelease);
  }

 private:
  /// Guesses that the next block's address lies as far on as this one's lies from the last.
  void fetchForNextBlock() {
    constexpr unsigned kLineBytes = 64;
    const uint32_t place = e_.plan.historyOf(inst_);
    if (place == ir::kNone) return;
    const Value step = b_.binary("sub", a_.base(0), e_.loadField(llvm::kI64, e_.frame, place));
    e_.storeField(a_.base(0), e_.frame, place);
    const Parts starts = pointers();
    for (size_t i = 0; i < runs_.size(); ++i) {
      for (unsigned at = 0; at < runs_[i].elements * a_.access.elementBytes; at += kLineBytes) {
        const Value next = b_.offset(b_.offset(starts[i], step), at);
        b_.intrinsic(llvm::kVoid, "prefetch", {next.type}, {next, llvm::i32(0), llvm::i32(2), llvm::i32(1)});
      }
    }
  }

  bool findRuns() {
    const auto misaligned = [&](uint64_t offset) { return offset % a_.alignment != 0; };
    // The elements of a strong vector access must move together, which only the routine promises.
    if ((inst_.op != Op::Load && inst_.op != Op::Store) || (a_.strong && a_.access.count > 1) ||
        std::any_of(shape_.offsets.begin(), shape_.offsets.end(), misaligned)) {
      return false;
    }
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
    // A load may skip most elements. A store must write every element of its span exactly once.
    const unsigned sparseness = hasAvx512() || a_.access.elementBytes < 4 ? 8 : 4;
    const bool distinct = std::adjacent_find(offsets.begin(), offsets.end()) == offsets.end();
    const bool fits = inst_.op == Op::Load
                          ? reach / a_.access.elementBytes < lanes * std::max<unsigned>(sparseness, a_.access.count)
                          : flat_ || (distinct && reach == (lanes - 1) * a_.bytes);
    if (!fits) return std::nullopt;
    return Run{firstLane, lanes, offsets.front(), static_cast<unsigned>((reach + a_.bytes) / a_.access.elementBytes)};
  }

  unsigned elementOf(const Run& run, unsigned lane) const {
    return static_cast<unsigned>((static_cast<int64_t>(shape_.offsets[lane]) - run.start) / a_.access.elementBytes);
  }

  bool isDense(const Run& run) const {
    for (unsigned lane = 0; lane < run.lanes; ++lane) {
      if (elementOf(run, run.firstLane + lane) != lane * a_.access.count) return false;
    }
    return true;
  }

  /// AVX-512 has shuffles that do better.
  bool isRowOfRecords(const Run& run) const {
    return hostProcessor().levelNumber == 3 && a_.access.elementBytes == 4 &&
           (a_.access.count == 2 || a_.access.count == 4) && isDense(run);
  }

  /// In a window, all lanes of a short span are readable if one is, and nobody else writes between a load and a store.
  bool mayTouchInactiveLanes() const {
    return a_.inWindow && a_.shapeIsKnown() && shape_.groups == 1 && (inst_.op == Op::Load || !flat_) &&
           shape_.highestOffset() - shape_.lowestOffset() + a_.bytes <= int64_t{kMaxSpan};
  }

  /// AVX-512 can leave out inactive lanes, if each element of a span belongs to one lane. A full warp does without,
  /// because masked accesses stream through memory at less than half the speed on AMD's processors.
  bool usesMasks() const {
    const auto dense = [&](const Run& run) { return isDense(run); };
    return hasAvx512() && !e_.maskIsFull() && !flat_ && !a_.strong && !mayTouchInactiveLanes() && a_.shapeIsKnown() &&
           (inst_.op == Op::Store || std::all_of(runs_.begin(), runs_.end(), dense));
  }

  Value maskOf(const Run& run) const {
    std::vector<int> owners(run.elements);
    for (unsigned lane = run.firstLane; lane < run.firstLane + run.lanes; ++lane)
      std::fill_n(owners.begin() + elementOf(run, lane), a_.access.count, lane);
    return b_.shuffle(e_.laneVector(e_.mask), owners);
  }

  /// A load can take inactive lanes along if each group's lie on one page with an active one.
  Value inactiveLanesAreReadable() const {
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

  /// The condition under which the runs can be used; no value if they always can.
  Value runsAreValid() {
    Value valid = a_.shapeIsKnown() ? Value{} : a_.testPrediction();
    const auto require = [&](const Value& condition) {
      valid = valid ? b_.binary("and", valid, condition) : condition;
    };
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

  llvm::Access mode() const {
    return {.isVolatile = a_.strong, .invariant = inst_.space == ir::Space::Param && shape_.isUniform()};
  }

  Parts pointers() const {
    Parts all;
    for (const Run& run : runs_) all.push_back(a_.pointer(shape_.groupOf(run.firstLane), run.start));
    return all;
  }

  /// The routine lays the lanes' data out as it would lie in memory, so the same loads serve both.
  Parts copyToScratch() {
    ShapedAccess access = a_.passShape();
    access.elementStride = access.elementBytes;
    Parts copies;
    unsigned place = 0;
    for (const Run& run : runs_) {
      copies.push_back(b_.offset(e_.scratch, place));
      for (unsigned lane = run.firstLane; lane < run.firstLane + run.lanes; ++lane) {
        access.places[lane] = static_cast<uint16_t>(place + elementOf(run, lane) * access.elementBytes);
      }
      place += run.elements * access.elementBytes;
    }
    e_.call(Routine::Load, e_.table(access), e_.mask);
    return copies;
  }

  /// For each element, one piece a run: a scalar if the runs are flat.
  std::vector<Parts> loadRuns(const Parts& starts) {
    std::vector<Parts> results(a_.access.count);
    for (size_t i = 0; i < runs_.size(); ++i) {
      const Run& run = runs_[i];
      if (hasRecords(run) && !usesMasks()) {
        const Parts fields = loadRecords(run, starts[i]);
        for (size_t field = 0; field < fields.size(); ++field) results[field].push_back(fields[field]);
        continue;
      }
      const bool inPieces = !flat_ && !usesMasks() && run.elements > registerElements();
      const Value span = flat_ || inPieces ? Value{} : loadSpan(run, starts[i]);
      for (unsigned element = 0; element < results.size(); ++element) {
        std::vector<int> picks;
        for (unsigned lane = 0; lane < run.lanes; ++lane)
          picks.push_back(elementOf(run, run.firstLane + lane) + element);
        if (flat_) {
          results[element].push_back(
              b_.load(a_.element, b_.offset(starts[i], element * a_.access.elementBytes), mode()));
        } else {
          results[element].push_back(inPieces ? pickFromPieces(run, starts[i], picks) : b_.shuffle(span, picks));
        }
      }
    }
    return results;
  }

  bool hasRecords(const Run& run) const {
    return isRowOfRecords(run) ||
           (a_.alignment < a_.bytes && hostProcessor().levelNumber >= 3 && hasDenseQuads(shape_, a_.bytes));
  }

  Parts loadRecords(const Run& run, const Value& start) {
    Parts pieces;
    for (unsigned lane = run.firstLane; lane < run.firstLane + run.lanes; lane += kPieceBytes / a_.bytes) {
      const Value at = b_.offset(start, elementOf(run, lane) * a_.access.elementBytes);
      pieces.push_back(b_.load(llvm::kI32.vector(4), at, mode()));
    }
    const Parts words = a_.bytes == 4 ? Parts{e_.concatenate(pieces)} : fieldsFromPieces(e_, pieces, a_.bytes / 4);
    Parts fields;
    for (unsigned at = 0; at < a_.bytes; at += a_.access.elementBytes)
      fields.push_back(b_.resize(b_.binary("lshr", words[at / 4], at % 4 * 8), a_.element.width));
    return fields;
  }

  /// Of the widest register within which the processor can move such elements freely.
  unsigned registerElements() const {
    const unsigned bytes = a_.access.elementBytes;
    return (bytes == 1 ? 16 : hasAvx512() ? 64 : bytes >= 4 && hostProcessor().levelNumber == 3 ? 32 : 16) / bytes;
  }

  /// Loads a long span a register at a time, since LLVM would take one wide shuffle apart element by element.
  Value pickFromPieces(const Run& run, const Value& start, const std::vector<int>& picks) {
    const auto size = static_cast<int>(registerElements());
    if (picks.back() - picks.front() + 1 == std::ssize(picks) && std::ranges::is_sorted(picks) &&
        std::ranges::adjacent_find(picks) == picks.end()) {
      return b_.load(a_.element.vector(picks.size()), b_.offset(start, picks[0] * a_.access.elementBytes), mode());
    }
    if (const std::set<int> distinct(picks.begin(), picks.end());
        std::has_single_bit(distinct.size()) && distinct.size() <= 8) {
      Parts elements;
      std::vector<int> lanes;
      for (int pick : distinct)
        elements.push_back(b_.load(a_.element, b_.offset(start, pick * a_.access.elementBytes), mode()));
      for (int pick : picks) lanes.push_back(static_cast<int>(std::distance(distinct.begin(), distinct.find(pick))));
      return b_.shuffle(b_.vectorOf(elements), lanes);
    }
    const auto firstOf = [&](int piece) { return std::min(piece * size, static_cast<int>(run.elements) - size); };
    const auto load = [&](int piece) {
      return b_.load(a_.element.vector(size), b_.offset(start, firstOf(piece) * a_.access.elementBytes), mode());
    };
    Parts outputs;
    for (size_t first = 0; first < picks.size(); first += size) {
      const auto wanted = std::span(picks).subspan(first, std::min<size_t>(size, picks.size()));
      std::set<int> pieces;
      for (int pick : wanted) pieces.insert(pick / size);
      Value output = load(*pieces.begin());
      std::vector<int> lanes(size, -1);
      const auto place = [&](int piece, int from) {
        for (size_t i = 0; i < wanted.size(); ++i) {
          if (wanted[i] / size == piece) lanes[i] = from + wanted[i] - firstOf(piece);
        }
      };
      place(pieces.extract(pieces.begin()).value(), 0);
      for (int piece : pieces) {
        place(piece, size);
        output = b_.shuffle(output, load(piece), lanes);
        for (int i = 0; i < size; ++i) lanes[i] = lanes[i] < 0 ? -1 : i;
      }
      outputs.push_back(b_.shuffle(output, std::span(lanes).first(wanted.size())));
    }
    return e_.concatenate(outputs);
  }

  Value loadSpan(const Run& run, const Value& start) {
    const llvm::Type type = a_.element.vector(run.elements);
    const auto all = [&] { return Parts{b_.load(type, start, mode())}; };
    const auto some = [&] {
      const Parts args{start, llvm::i32(1), maskOf(run), llvm::constant(type, 0)};
      return Parts{b_.intrinsic(type, "masked.load", {type, start.type}, args)};
    };
    return e_.choose(usesMasks() ? b_.compare("eq", e_.mask, ir::kFullMask) : Value{}, all, some)[0];
  }

  Parts loadVectors() {
    Parts vectors;
    for (const Parts& pieces : loadRuns(pointers())) vectors.push_back(e_.concatenate(pieces));
    return vectors;
  }

  void define(ir::Value result, Parts pieces) {
    if (!e_.shape(result).isVarying()) return e_.define(result, pieces);
    for (size_t i = 0; flat_ && i < pieces.size(); ++i) pieces[i] = b_.splat(pieces[i], runs_[i].lanes);
    e_.define(result, {e_.concatenate(pieces)});
  }

  /// A load from a flat address is flat however it was done.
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

  Parts storeRuns() {
    const Parts starts = pointers();
    for (size_t i = 0; i < runs_.size(); ++i)
      flat_ ? storeOneLane(runs_[i], starts[i]) : storeSpan(runs_[i], starts[i]);
    return {};
  }

  void storeOneLane(const Run& run, const Value& start) {
    for (unsigned element = 0; element < a_.access.count; ++element) {
      const ir::Value value = inst_.args[1 + element];
      const Value scalar = runs_.size() == 1 ? e_.any(value) : b_.extract(e_.vector(value), run.firstLane);
      b_.store(scalar, b_.offset(start, element * a_.access.elementBytes), mode());
    }
  }

  void storeSpan(const Run& run, const Value& start) {
    Parts elements;
    std::vector<int> picks(run.elements);
    for (unsigned element = 0; element < a_.access.count; ++element) {
      elements.push_back(e_.slice(e_.vector(inst_.args[1 + element]), run.firstLane, run.lanes));
      for (unsigned lane = 0; lane < run.lanes; ++lane) {
        picks[elementOf(run, run.firstLane + lane) + element] = static_cast<int>(element * run.lanes + lane);
      }
    }
    const Value span = b_.shuffle(e_.concatenate(elements), picks);
    const auto storeAll = [&] {
      const Parts pieces = isRowOfRecords(run) ? piecesFromFields(e_, elements) : Parts{span};
      for (size_t i = 0; i < pieces.size(); ++i) b_.store(pieces[i], b_.offset(start, i * kPieceBytes), mode());
      return Parts{};
    };
    const bool partial = usesMasks() || (!e_.maskIsFull() && mayTouchInactiveLanes());
    e_.choose(partial ? b_.compare("eq", e_.mask, ir::kFullMask) : Value{}, storeAll, [&] {
      if (usesMasks()) {
        b_.intrinsic(llvm::kVoid, "masked.store", {span.type, start.type}, {span, start, llvm::i32(1), maskOf(run)});
        return Parts{};
      }
      // Volatile, or LLVM makes this a masked store, which is several times slower on AMD's processors.
      const Value old = b_.load(span.type, start, {.isVolatile = true});
      b_.store(b_.select(maskOf(run), span, old), start, mode());
      return Parts{};
    });
  }

  Emitter& e_;
  llvm::Builder& b_;
  const ir::Inst& inst_;
  AddressedAccess a_;
  const Shape& shape_;
  const bool flat_;  ///< All lanes of a run have one address.
  std::vector<Run> runs_;
};

}  // namespace

void emitAccess(Emitter& e, const ir::Inst& inst) {
  // LLVM's passes take time in the square of the loads in a block.
  constexpr unsigned kLoadsInBlock = 96;
  if (inst.op == Op::Load && ++e.loadsEmitted % kLoadsInBlock == 0) e.b.cut('r');
  AccessEmitter(e, inst).emit();
}

}  // namespace rewarp::codegen::cpu
