// Puts the values of each run's lanes in the order of its span, and stores that.

#include "compiler/codegen/cpu/records.h"
#include "compiler/codegen/cpu/runs.h"

namespace rewarp::codegen::cpu {
namespace {

using llvm::Value;

class RunStorer {
 public:
  explicit RunStorer(const Runs& runs) : runs_(runs), a_(runs.access()), e_(a_.e), b_(e_.b), inst_(a_.inst) {}

  Parts storeRuns() {
    const Parts starts = runs_.emitPointers();
    for (size_t i = 0; i < runs_.all().size(); ++i)
      runs_.areFlat() ? storeOneLane(runs_.all()[i], starts[i]) : storeSpan(runs_.all()[i], starts[i]);
    return {};
  }

 private:
  /// Where all lanes of a run write one place, any of them may win.
  void storeOneLane(const Run& run, const Value& start) {
    for (unsigned element = 0; element < a_.access.count; ++element) {
      const ir::Value value = inst_.args[1 + element];
      const Value scalar = runs_.all().size() == 1 ? e_.any(value) : b_.extract(e_.vector(value), run.firstLane);
      b_.store(scalar, b_.offset(start, element * a_.access.elementBytes), runs_.mode());
    }
  }

  void storeSpan(const Run& run, const Value& start) {
    Parts elements;
    std::vector<int> picks(run.elements);
    for (unsigned element = 0; element < a_.access.count; ++element) {
      elements.push_back(e_.slice(e_.vector(inst_.args[1 + element]), run.firstLane, run.lanes));
      for (unsigned lane = 0; lane < run.lanes; ++lane) {
        picks[runs_.elementOf(run, run.firstLane + lane) + element] = static_cast<int>(element * run.lanes + lane);
      }
    }
    const Value span = b_.shuffle(e_.concatenate(elements), picks);
    const auto storeAll = [&] {
      const Parts pieces = runs_.isRowOfRecords(run) ? piecesFromFields(e_, elements) : Parts{span};
      for (size_t i = 0; i < pieces.size(); ++i) b_.store(pieces[i], b_.offset(start, i * kPieceBytes), runs_.mode());
      return Parts{};
    };
    const bool partial = runs_.usesMasks() || (!e_.maskIsFull() && runs_.mayTouchInactiveLanes());
    e_.choose(partial ? b_.compare("eq", e_.mask, ir::kFullMask) : Value{}, storeAll, [&] {
      if (runs_.usesMasks()) {
        b_.intrinsic(llvm::kVoid, "masked.store", {span.type, start.type},
                     {span, start, llvm::i32(1), runs_.emitMask(run)});
        return Parts{};
      }
      // Volatile, or LLVM makes this a masked store, which is several times slower on AMD's processors.
      const Value old = b_.load(span.type, start, {.isVolatile = true});
      b_.store(b_.select(runs_.emitMask(run), span, old), start, runs_.mode());
      return Parts{};
    });
  }

  const Runs& runs_;
  const AddressedAccess& a_;
  Emitter& e_;
  llvm::Builder& b_;
  const ir::Inst& inst_;
};

}  // namespace

void storeInRuns(Runs& runs) {
  const AddressedAccess& access = runs.access();
  access.e.chooseOrGiveUp(
      runs.emitValidity(), [&] { return RunStorer(runs).storeRuns(); }, [&] { return access.goLaneByLane(); });
}

}  // namespace rewarp::codegen::cpu
