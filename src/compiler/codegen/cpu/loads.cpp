// Loads the span of each run, and deals its elements out to the lanes.

#include <algorithm>
#include <bit>
#include <set>

#include "compiler/codegen/cpu/records.h"
#include "compiler/codegen/cpu/runs.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using llvm::Value;

/// For each lane of a run, the element of the span that it wants.
using Picks = std::vector<int>;

bool areConsecutive(const Picks& picks) {
  return std::ranges::adjacent_find(picks, [](int pick, int next) { return next != pick + 1; }) == picks.end();
}

class RunLoader {
 public:
  explicit RunLoader(Runs& runs) : runs_(runs), a_(runs.access()), e_(a_.e), b_(e_.b), shape_(a_.shape()) {}

  /// A result may keep a shape too, so both alternatives end in the same loads.
  void loadKnown() {
    const Parts starts =
        e_.chooseOrGiveUp(runs_.emitValidity(), [&] { return runs_.emitPointers(); }, [&] { return copyToScratch(); });
    const auto results = loadRuns(starts);
    for (size_t i = 0; i < results.size(); ++i) define(a_.inst.results[i], results[i]);
  }

  void loadPredicted() {
    const Parts vectors =
        e_.chooseOrGiveUp(runs_.emitValidity(), [&] { return loadVectors(); }, [&] { return a_.goLaneByLane(); });
    for (size_t i = 0; i < vectors.size(); ++i) e_.define(a_.inst.results[i], {vectors[i]});
  }

 private:
  /// The routine lays the lanes' data out as it would lie in memory, so the same loads serve both.
  Parts copyToScratch() {
    ShapedAccess access = a_.passShape();
    access.elementStride = access.elementBytes;
    Parts copies;
    unsigned place = 0;
    for (const Run& run : runs_.all()) {
      copies.push_back(b_.offset(e_.scratch, place));
      for (unsigned lane = run.firstLane; lane < run.firstLane + run.lanes; ++lane) {
        access.places[lane] = static_cast<uint16_t>(place + runs_.elementOf(run, lane) * access.elementBytes);
      }
      place += run.elements * access.elementBytes;
    }
    e_.call(Routine::Load, e_.table(access), e_.mask);
    return copies;
  }

  /// For each element, one piece a run: a scalar if the runs are flat.
  std::vector<Parts> loadRuns(const Parts& starts) {
    std::vector<Parts> results(a_.access.count);
    for (size_t i = 0; i < runs_.all().size(); ++i) {
      const Run& run = runs_.all()[i];
      if (hasRecords(run) && !runs_.usesMasks()) {
        const Parts fields = loadRecords(run, starts[i]);
        for (size_t field = 0; field < fields.size(); ++field) results[field].push_back(fields[field]);
        continue;
      }
      const bool isLong = !runs_.areFlat() && !runs_.usesMasks() && run.elements > registerElements();
      const Value span = runs_.areFlat() || isLong ? Value{} : loadSpan(run, starts[i]);
      for (unsigned element = 0; element < results.size(); ++element) {
        Picks picks;
        for (unsigned lane = 0; lane < run.lanes; ++lane)
          picks.push_back(runs_.elementOf(run, run.firstLane + lane) + element);
        if (runs_.areFlat()) {
          results[element].push_back(
              b_.load(a_.element, b_.offset(starts[i], element * a_.access.elementBytes), runs_.mode()));
        } else {
          results[element].push_back(isLong ? pickFromLongSpan(run, starts[i], picks) : b_.shuffle(span, picks));
        }
      }
    }
    return results;
  }

  bool hasRecords(const Run& run) const {
    return runs_.isRowOfRecords(run) ||
           (a_.alignment < a_.bytes && hostProcessor().levelNumber >= 3 && hasDenseQuads(shape_, a_.bytes));
  }

  Parts loadRecords(const Run& run, const Value& start) {
    Parts pieces;
    for (unsigned lane = run.firstLane; lane < run.firstLane + run.lanes; lane += kPieceBytes / a_.bytes) {
      const Value at = b_.offset(start, runs_.elementOf(run, lane) * a_.access.elementBytes);
      pieces.push_back(b_.load(llvm::kI32.vector(4), at, runs_.mode()));
    }
    const Parts words = a_.bytes == 4 ? Parts{e_.concatenate(pieces)} : fieldsFromPieces(e_, pieces, a_.bytes / 4);
    Parts fields;
    for (unsigned at = 0; at < a_.bytes; at += a_.access.elementBytes)
      fields.push_back(b_.resize(b_.binary("lshr", words[at / 4], at % 4 * 8), a_.element.width));
    return fields;
  }

  /// Of the widest register within which the processor can move such elements freely.
  unsigned registerElements() const {
    const unsigned bytes = a_.access.elementBytes, level = hostProcessor().levelNumber;
    if ((bytes > 1 || hostProcessor().hasByteInstructions) && level >= 4) return 64 / bytes;
    if (bytes >= 4 && level == 3) return 32 / bytes;
    return 16 / bytes;
  }

  Value loadAt(llvm::Type type, const Value& start, int element) {
    return b_.load(type, b_.offset(start, element * a_.access.elementBytes), runs_.mode());
  }

  /// For a span that is wider than a register. LLVM would take one shuffle of it apart element by element.
  Value pickFromLongSpan(const Run& run, const Value& start, const Picks& picks) {
    constexpr size_t kFew = 8;
    if (areConsecutive(picks)) return loadAt(a_.element.vector(picks.size()), start, picks[0]);
    const std::set<int> distinct(picks.begin(), picks.end());
    if (std::has_single_bit(distinct.size()) && distinct.size() <= kFew) return pickFew(start, picks, distinct);
    return pickByRegister(run, start, picks);
  }

  /// Loads each element that is wanted on its own, and spreads them over the lanes.
  Value pickFew(const Value& start, const Picks& picks, const std::set<int>& distinct) {
    Parts elements;
    std::vector<int> lanes;
    for (int pick : distinct) elements.push_back(loadAt(a_.element, start, pick));
    for (int pick : picks) lanes.push_back(static_cast<int>(std::distance(distinct.begin(), distinct.find(pick))));
    Value few = b_.vectorOf(elements);
    // If their low halves are wanted, LLVM would otherwise go back to the scalars, and insert one for each lane.
    if (few.type == llvm::kI32.vector(8) && hostProcessor().levelNumber >= 3)
      few = b_.assembly(few.type, "", "=x,0", {few}, /*sideEffects=*/false, "willreturn memory(none)");
    return b_.shuffle(few, lanes);
  }

  /// Cuts the span into pieces of one register. Each register of the result then merges, one shuffle at a time, the
  /// pieces that hold its elements.
  Value pickByRegister(const Run& run, const Value& start, const Picks& picks) {
    const auto size = static_cast<int>(registerElements());
    // The last piece overlaps the one before, so as not to reach beyond the span.
    const auto firstOf = [&](int piece) { return std::min(piece * size, static_cast<int>(run.elements) - size); };
    const auto load = [&](int piece) { return loadAt(a_.element.vector(size), start, firstOf(piece)); };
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
    const auto all = [&] { return Parts{b_.load(type, start, runs_.mode())}; };
    const auto some = [&] {
      const Parts args{start, llvm::i32(1), runs_.emitMask(run), llvm::constant(type, 0)};
      return Parts{b_.intrinsic(type, "masked.load", {type, start.type}, args)};
    };
    return e_.choose(runs_.usesMasks() ? b_.compare("eq", e_.mask, ir::kFullMask) : Value{}, all, some)[0];
  }

  Parts loadVectors() {
    Parts vectors;
    for (const Parts& pieces : loadRuns(runs_.emitPointers())) vectors.push_back(e_.concatenate(pieces));
    return vectors;
  }

  void define(ir::Value result, Parts pieces) {
    if (!e_.shape(result).isVarying()) return e_.define(result, pieces);
    for (size_t i = 0; runs_.areFlat() && i < pieces.size(); ++i) pieces[i] = b_.splat(pieces[i], runs_.all()[i].lanes);
    e_.define(result, {e_.concatenate(pieces)});
  }

  Runs& runs_;
  const AddressedAccess& a_;
  Emitter& e_;
  llvm::Builder& b_;
  const ir::Shape& shape_;
};

}  // namespace

void loadInRuns(Runs& runs) {
  runs.access().shapeIsKnown() ? RunLoader(runs).loadKnown() : RunLoader(runs).loadPredicted();
}

}  // namespace rewarp::codegen::cpu
