#pragma once

#include "compiler/codegen/cpu/addresses.h"

/// A warp's access has 32 addresses, and the processor is quickest with one. So where the address has a shape, known or
/// predicted, the warp is cut into *runs*: equal groups of lanes that each cover a short *span* of memory. A run then
/// needs one vector access, and a shuffle between the span's elements and the lanes.
///
/// For `image[y * width + x]` in a block 16 threads wide, lanes 0 to 15 are one run and lanes 16 to 31 another, each
/// over 16 elements. For `points[i].x` with records of three floats, one run spans 94 elements and picks every third.
namespace rewarp::codegen::cpu {

struct Run {
  unsigned firstLane, lanes;
  int64_t start;      ///< Of the span, in bytes from the group's base.
  unsigned elements;  ///< In the span.
};

class Runs {
 public:
  /// The fewest runs that serve an access. There are none if it is no plain load or store, or its lanes lie far apart.
  explicit Runs(AddressedAccess& access);

  const AddressedAccess& access() const { return a_; }
  const std::vector<Run>& all() const { return runs_; }
  /// All lanes of a run have one address.
  bool areFlat() const { return flat_; }
  /// Which element of the span a lane starts at.
  unsigned elementOf(const Run& run, unsigned lane) const;
  /// The lanes fill the span in their own order, each with two or four words, which records.h can transpose.
  bool isRowOfRecords(const Run& run) const;
  /// Whether the access may act as if inactive lanes were active, a store by writing back what was there.
  bool mayTouchInactiveLanes() const;
  /// Whether inactive lanes are left out by the processor's masks.
  bool usesMasks() const;
  llvm::Access mode() const;

  /// Emits the test of whether the runs can be used this time. Gives no value if they always can.
  llvm::Value emitValidity();
  /// Emits the start of each span.
  Parts emitPointers() const;
  /// Emits a mask of the span's elements that belong to active lanes.
  llvm::Value emitMask(const Run& run) const;

 private:
  bool suitsRuns() const;
  std::optional<Run> measure(unsigned firstLane, unsigned lanes) const;
  bool isDense(const Run& run) const;
  llvm::Value inactiveLanesAreReadable() const;

  AddressedAccess& a_;
  Emitter& e_;
  llvm::Builder& b_;
  const ir::Inst& inst_;
  const ir::Shape& shape_;
  const bool flat_;
  std::vector<Run> runs_;
};

/// Each carries out an access that has runs, and goes lane by lane whenever they turn out not to be valid.
void loadInRuns(Runs& runs);
void storeInRuns(Runs& runs);

}  // namespace rewarp::codegen::cpu
