#pragma once

#include <array>
#include <functional>
#include <map>
#include <unordered_map>

#include "compiler/ir/ir.h"
#include "driver/device/sanitizer/block_order.h"
#include "driver/device/sanitizer/state.h"

namespace rewarp::device::sanitizer {

/// What all blocks of a launch share.
struct CheckedLaunch {
  State& state;
  std::shared_ptr<Operation> operation;
  uint32_t dynamicSharedBytes = 0;
  /// For each block, its clock at its latest release to the device. Empty if the kernel has none.
  Pages releases;
};

/// Checks the blocks that run at one seat. checker.cpp follows their synchronisation, accesses.cpp judges what they
/// read and write, and races.cpp and unwritten.cpp look closely at the few accesses that may be wrong.
class Checker final : public cpu::Watcher {
 public:
  Checker(CheckedLaunch& launch, const cpu::Seat& seat);
  ~Checker() override;

  void see(const cpu::Sighting& sighting, uint32_t lanes) noexcept override;
  std::optional<cpu::Culprit> culprit() const override { return culprit_; }
  void failed(const Fault& fault, const std::string& cause, std::optional<cpu::Culprit> culprit) override;

 private:
  /// Memory that an access may use, in the terms of that access's own addresses.
  struct Target {
    uint64_t start = 0, bytes = 0;
    uint64_t origin = 0;  ///< The address at which the history starts.
    History* history = nullptr;
    Stamp *writes = nullptr, *reads = nullptr;  ///< These and `written` are null where there is nothing to check.
    uint8_t* written = nullptr;
    ir::Space space = ir::Space::Global;
    uint64_t toHost = 0;             ///< Added to an address, it gives where the byte is.
    const char* variable = nullptr;  ///< If it is one of shared memory's.

    bool holds(uint64_t address, uint64_t length) const {
      return address - start < bytes && length <= bytes - (address - start);
    }
  };

  /// One of the kernel's accesses, as one warp makes it.
  struct Visit {
    const cpu::Sighting& sighting;
    const ir::ProbedAccess& access;
    uint32_t number;
    ir::Space space;

    uint32_t thread(unsigned lane) const { return sighting.firstThread + lane; }
    bool writes() const { return access.kind != ir::ProbedAccess::Kind::Read; }
  };

  /// Findings of one kind at one place, since the first.
  struct Tally {
    Findings::Entry entry;
    uint64_t repeats = 0;
  };
  enum class Subject : uint8_t { Bounds, Variable, Unwritten, Race, Barrier, Mask };

  // checker.cpp
  void startBlock();
  void synchronize(const ir::Probe& probe, const cpu::Sighting& sighting, uint32_t lanes);
  void passBarrier(const cpu::Sighting& sighting, uint32_t lanes);
  void checkMasks(const cpu::Sighting& sighting, uint32_t lanes);
  Place placeOf(uint32_t thread, ir::PositionId position, std::string role = "") const;
  /// `make` is called only for the first of its subject and numbers. Gives whether the finding is suppressed.
  bool report(Subject subject, uint32_t number, uint32_t otherNumber, const std::function<Finding()>& make);
  Finding findingAt(const ir::ProbedAccess& access, uint32_t thread, uint64_t address, ir::Space space) const;
  static std::string nameOfShared(const Target& variable);
  std::string describeShared(uint64_t offset) const;

  // accesses.cpp
  void checkAccesses(const ir::Probe& probe, const cpu::Sighting& sighting, uint32_t lanes);
  bool passesAsCalmReads(const ir::Probe& probe, const cpu::Sighting& sighting, uint32_t lanes);
  bool isCalm(const Target& target) const;
  Stamp unorderedIn(const Target& target) const;
  uint64_t globalTimeOf(uint64_t time) const;
  Stamp stampOf(const Target& target, uint32_t access, uint32_t thread) const;
  void checkLaneByLane(const Visit& visit, const cpu::LaneRun& run, uint32_t lanes);
  void checkInside(const Visit& visit, const Target& target, const cpu::LaneRun& run);
  void checkWritten(const Visit& visit, const Target& target, const cpu::LaneRun& run);
  void checkRaces(const Visit& visit, const Target& target, const cpu::LaneRun& run);
  Target sharedTarget(uint64_t window) const;
  std::optional<Target> variableAt(uint64_t offset) const;
  std::optional<Target> findTarget(const Visit& visit, unsigned lane, uint64_t address);
  std::optional<Target> findGlobal(uint64_t address);
  void reportStray(const Visit& visit, unsigned lane, uint64_t address);
  void reportOtherVariable(const Visit& visit, unsigned lane, uint64_t address);
  void widenQuietRange(const ir::Probe& probe, uint32_t number);

  // unwritten.cpp
  struct UnwrittenRead {
    const ir::ProbedAccess* access = nullptr;
    uint32_t number = 0, thread = 0;
    uint64_t address = 0;
  };
  void judgeUnwritten(const Visit& visit, const Target& target, unsigned lane, uint64_t address);
  void checkUse(const ir::Probe& probe, const cpu::Sighting& sighting, uint32_t lanes);
  void spoil(const ir::Probe& probe, const cpu::Sighting& sighting, uint32_t lanes);
  Finding findingOf(const UnwrittenRead& read, ir::Space space, uint64_t offset) const;
  uint32_t* answers() const { return reinterpret_cast<uint32_t*>(seat_.shared + ir::kAnswerOffset); }

  // races.cpp
  /// How an earlier access relates to the present one.
  enum class Rivalry : uint8_t { None, InBlock, BetweenBlocks, BetweenStreams };
  struct Word {
    const Visit& visit;
    const Target& target;
    unsigned lane;
    uint64_t address;  ///< Of the word.
    Stamp own;
  };
  void lookClosely(const Visit& visit, const Target& target, unsigned lane, uint64_t address, Stamp own);
  Rivalry rivalryWith(Stamp old, bool oldWrites, const Word& word);
  void reportRace(Rivalry rivalry, Stamp old, bool oldWrites, const Word& word);

  CheckedLaunch& launch_;
  Operation& operation_;
  const ProbedKernel& kernel_;
  const Tools tools_;
  const cpu::Seat seat_;
  const uint32_t sharedBytes_;
  const std::unique_ptr<History> shared_;
  std::vector<Target> targets_;  ///< By access: where it went last.
  std::map<Address, std::shared_ptr<Region>> regions_;
  std::unordered_map<uint64_t, Tally> tallies_;
  std::optional<cpu::Culprit> culprit_;
  Fault fault_;
  uint64_t visits_ = 0;      ///< Of probes of memory.
  bool hasAnswers_ = false;  ///< That are not zero.

  // Of the block that runs now.
  Dim3 block_{UINT32_MAX};
  uint64_t blockNumber_ = 0, blockTime_ = 0;
  BlockOrder order_;
  bool hasAcquired_ = false;                          ///< From global memory.
  std::map<uint32_t, uint32_t> tails_;                ///< The first thread to have come to each of these probes.
  std::map<uint32_t, UnwrittenRead> unwrittenReads_;  ///< Each thread's latest of shared memory.
  uint32_t lastTail_ = ir::kNone;
  std::array<uint32_t, 32> barrierOfWarp_{};  ///< The probe at which its first lanes passed the latest barrier.
  std::shared_ptr<const Operation> rival_;    ///< The latest from another stream.
};

}  // namespace rewarp::device::sanitizer
