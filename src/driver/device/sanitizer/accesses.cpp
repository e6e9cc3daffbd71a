// The checks of one warp's accesses. Nearly all are fine, so each check first asks that of a whole run of lanes, and
// looks at single ones only if the answer is no.
//
// Most reads are of *calm* memory, to which no write that they could race with has come so far. They need only be
// remembered, in case one comes later. Once a launch has proved long, that is done for one lane of each, in turn: the
// stamps of all would take most of the time, and a race that a sample misses seldom has only one reader.

#include <bit>
#include <cstring>

#include "driver/device/sanitizer/checker.h"
#include "support/bits.h"

namespace rewarp::device::sanitizer {
namespace {

using cpu::LaneRun;
using ir::Space;
using AccessKind = ir::ProbedAccess::Kind;

/// A generic address this near to a window was meant for it.
constexpr uint64_t kNearWindow = 1 << 24;

/// After so many probes at one seat, a launch is long.
constexpr uint64_t kExactVisits = 1024;

template <class T>
T loadAs(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

[[gnu::always_inline]] inline bool isAllWritten(const uint8_t* written, size_t bytes) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  if (bytes == 4) return loadAs<uint32_t>(written) == static_cast<uint32_t>(kOnes);
  uint64_t all = kOnes;
  for (; bytes >= 8; bytes -= 8, written += 8) all &= loadAs<uint64_t>(written);
  for (; bytes != 0; --bytes, ++written) all &= *written * kOnes;
  return all == kOnes;
}

template <class T>
void storeEach(uint64_t address, const LaneRun& run, const uint64_t* values) {
  for (uint32_t i = 0; i < run.count; ++i)
    std::memcpy(reinterpret_cast<void*>(address + i * run.stride), values + i, sizeof(T));
}

/// Stores the first element of each lane's write, which the kernel is about to store anyway. Another core, or a later
/// lane of this warp, that finds this write's stamp then finds its value too, and can tell whether it writes the same.
void storeEarly(uint64_t address, const LaneRun& run, const uint64_t* values, uint32_t elementBytes) {
  (elementBytes == 4   ? storeEach<uint32_t>
   : elementBytes == 8 ? storeEach<uint64_t>
   : elementBytes == 2 ? storeEach<uint16_t>
                       : storeEach<uint8_t>)(address, run, values + run.lane);
}

/// For a stamp.
Stamp bytesAt(uint64_t offset, uint32_t bytes) { return bytes < 4 ? lowBits(bytes) << offset % 4 : stamp::kBytes; }

/// The subjects of `lanes` lie between these two.
[[gnu::always_inline]] inline std::pair<int64_t, int64_t> extremesOf(const cpu::Sighting& sighting, uint32_t lanes) {
  int64_t lowest = INT64_MAX, highest = INT64_MIN;
  const auto include = [&](int64_t subject) {
    lowest = std::min(lowest, subject);
    highest = std::max(highest, subject);
  };
  if (sighting.length == 1) {
    for (; lanes != 0; lanes &= lanes - 1) include(sighting.subjects[std::countr_zero(lanes)]);
    return {lowest, highest};
  }
  for (unsigned piece = 0; piece * sighting.length < ir::kWarpSize; ++piece) include(sighting.subjects[piece]);
  const int64_t reach = sighting.stride * (sighting.length - 1);
  return {lowest + std::min<int64_t>(reach, 0), highest + std::max<int64_t>(reach, 0)};
}

}  // namespace

inline Stamp Checker::unorderedIn(const Target& target) const {
  return target.space == Space::Shared ? stamp::at(order_.lastBarrier()) : operation_.unordered;
}

inline bool Checker::isCalm(const Target& target) const {
  return visits_ > kExactVisits && target.history->latestWrite.load(std::memory_order_relaxed) < unorderedIn(target);
}

/// For a time of the block's own clock.
inline uint64_t Checker::globalTimeOf(uint64_t time) const {
  return blockTime_ + std::min(time - order_.blockStart(), (uint64_t{1} << operation_.clockBits) - 1);
}

/// Without its bytes.
inline Stamp Checker::stampOf(const Target& target, uint32_t access, uint32_t thread) const {
  return stamp::at(target.space == Space::Shared ? order_.now() : globalTimeOf(order_.now())) | kernel_.marks[access] |
         Stamp{thread} << stamp::kThreadShift;
}

[[gnu::always_inline]] inline bool Checker::passesAsCalmReads(const ir::Probe& probe, const cpu::Sighting& sighting,
                                                              uint32_t lanes) {
  const ProbedKernel::Reach& reach = kernel_.reaches[sighting.probe];
  const uint32_t firstAccess = kernel_.firstAccess[sighting.probe];
  const Target& target = targets_[firstAccess];
  const bool hasChecks = target.writes != nullptr || tools_.initcheck;
  if (!reach.onlyReads || !hasChecks || (target.writes != nullptr && !isCalm(target))) return false;
  const auto [lowest, highest] = extremesOf(sighting, lanes);
  const uint64_t start = lowest + reach.start, bytes = highest - lowest + reach.end - reach.start;
  if (highest - static_cast<uint64_t>(lowest) > INT64_MAX / 2 || !target.holds(start, bytes)) return false;
  if (target.written != nullptr && !target.history->isWrittenUpTo(start + bytes - target.origin)) return false;
  if (target.reads == nullptr) return true;
  const uint32_t turn = static_cast<uint32_t>(visits_) * 2654435761U;
  const unsigned lane = (lanes >> (turn >> 27) & 1) != 0 ? turn >> 27 : std::countr_zero(lanes);
  const uint32_t member = (turn >> 8 & 0xffff) * probe.accesses.size() >> 16;
  const ir::ProbedAccess& access = probe.accesses[member];
  const uint64_t at = sighting.subjectOf(lane) + access.offset - target.origin;
  Stamp& read = target.reads[at / 4];
  if (read < unorderedIn(target) && at % access.elementBytes == 0) {
    read = stampOf(target, firstAccess + member, sighting.firstThread + lane) | bytesAt(at, access.elementBytes);
  }
  return true;
}

void Checker::checkAccesses(const ir::Probe& probe, const cpu::Sighting& sighting, uint32_t lanes) {
  const uint32_t firstAccess = kernel_.firstAccess[sighting.probe];
  if (hasAnswers_) std::fill_n(answers(), ir::kWarpSize, 0), hasAnswers_ = false;
  ++visits_;
  if (passesAsCalmReads(probe, sighting, lanes)) return;
  cpu::forEachRun(sighting, lanes, [&](const LaneRun& subjects) {
    const int64_t reach = subjects.stride * (subjects.count - 1);
    uint32_t number = firstAccess;
    for (const ir::ProbedAccess& access : probe.accesses) {
      const Visit visit{.sighting = sighting, .access = access, .number = number++, .space = probe.space};
      LaneRun run = subjects;
      run.subject += access.offset;
      const Target& target = targets_[visit.number];
      if (target.holds(run.subject + std::min<int64_t>(reach, 0), std::abs(reach) + access.bytes)) [[likely]] {
        checkInside(visit, target, run);
      } else {
        checkLaneByLane(visit, run, lanes);
      }
    }
  });
  const bool maySkip = probe.space > Space::Shared || !(tools_.racecheck || tools_.initcheck);
  if (maySkip) widenQuietRange(probe, sighting.probe);
}

void Checker::widenQuietRange(const ir::Probe& probe, uint32_t number) {
  int64_t start = INT64_MIN, end = INT64_MAX;
  const Target* target = &targets_[kernel_.firstAccess[number]];
  for (const ir::ProbedAccess& access : probe.accesses) {
    const int64_t first = static_cast<int64_t>(target->start) - access.offset;
    start = std::max(start, first);
    end = std::min(end, first + static_cast<int64_t>(target->bytes) - access.bytes + 1);
    ++target;
  }
  quietRanges[number] = {.start = static_cast<uint64_t>(start),
                         .room = static_cast<uint64_t>(std::max<int64_t>(end - start, 0))};
}

[[gnu::noinline]] void Checker::checkLaneByLane(const Visit& visit, const LaneRun& run, uint32_t lanes) {
  Target& latest = targets_[visit.number];
  if (visit.access.staysInVariable && tools_.memcheck && latest.bytes == 0) {
    // An index that is off by a little is so at one end of the warp.
    for (int skipped = std::popcount(lanes) / 2; skipped > 0; --skipped) lanes &= lanes - 1;
    latest = variableAt(visit.sighting.subjectOf(std::countr_zero(lanes)) + visit.access.offset).value_or(latest);
  }
  for (uint32_t i = 0; i < run.count; ++i) {
    const LaneRun one{.subject = run.subject + i * run.stride, .stride = 0, .lane = run.lane + i, .count = 1};
    if (latest.holds(one.subject, visit.access.bytes)) {
      checkInside(visit, latest, one);
      continue;
    }
    const std::optional<Target> target = findTarget(visit, one.lane, one.subject);
    if (!target || !target->holds(one.subject, visit.access.bytes)) {
      if (tools_.memcheck) reportStray(visit, one.lane, one.subject);
      continue;
    }
    const bool isOneLanes = visit.space == Space::Generic && target->space == Space::Local;
    if (latest.variable != nullptr) {
      reportOtherVariable(visit, one.lane, one.subject);
    } else if (!isOneLanes) {
      latest = *target;
    }
    checkInside(visit, *target, one);
  }
}

[[gnu::always_inline]] inline void Checker::checkInside(const Visit& visit, const Target& target, const LaneRun& run) {
  if (visit.access.acquires) {
    order_.acquire(visit.sighting.firstThread / ir::kWarpSize);
    hasAcquired_ |= target.space == Space::Global;
  }
  // The kernel is about to fault.
  if (((run.subject | run.stride) & (visit.access.bytes - 1)) != 0) return;
  if (target.written != nullptr) checkWritten(visit, target, run);
  if (target.writes != nullptr) checkRaces(visit, target, run);
}

[[gnu::always_inline]] inline void Checker::checkWritten(const Visit& visit, const Target& target, const LaneRun& run) {
  const uint32_t bytes = visit.access.bytes;
  uint8_t* written = target.written + (run.subject - target.origin);
  if (run.stride == bytes || run.stride == 0) {
    const size_t length = run.stride * (run.count - 1) + bytes;
    if (isAllWritten(written, length)) return;
    if (visit.access.usedElements == 0 && visit.writes()) return static_cast<void>(std::memset(written, 1, length));
  }
  for (uint32_t i = 0; i < run.count; ++i, written += run.stride) {
    if (isAllWritten(written, bytes)) continue;
    if (visit.access.usedElements != 0) judgeUnwritten(visit, target, run.lane + i, run.subject + i * run.stride);
    if (visit.writes()) std::memset(written, 1, bytes);
  }
}

[[gnu::always_inline]] inline void Checker::checkRaces(const Visit& visit, const Target& target, const LaneRun& run) {
  const bool isShared = target.space == Space::Shared, writes = visit.writes();
  const Stamp unordered = unorderedIn(target), first = stampOf(target, visit.number, visit.thread(run.lane));
  const uint32_t bytes = visit.access.bytes;
  const uint64_t offset = run.subject - target.origin;
  if (writes) {
    target.history->noteWrite(isShared ? first : stamp::at(operation_.start - operation_.epoch));
  } else if (isCalm(target)) {
    if (target.reads[offset / 4] < unordered) target.reads[offset / 4] = first | bytesAt(offset, bytes);
    return;
  }
  const bool storesEarly = visit.access.kind == AccessKind::Write && !visit.access.isStrong;
  if (run.stride == bytes && run.count >= 4 && (offset | run.count * bytes) % 4 == 0) {
    const DenseAccess dense{.writes = target.writes + offset / 4,
                            .reads = target.reads + offset / 4,
                            .words = run.count * bytes / 4,
                            .bytesPerThread = bytes,
                            .first = first,
                            .unordered = unordered,
                            .settledStart = isShared ? 0 : stamp::at(blockTime_),
                            .settledEnd = isShared ? 0 : stamp::at(globalTimeOf(order_.lastBarrier()))};
    if (!writes && !mayRaceAsRead(dense)) return stampAsRead(dense);
    if (writes && !mayRaceAsWrite(dense)) {
      if (storesEarly && (!isShared || run.count < ir::kWarpSize)) {
        storeEarly(run.subject + target.toHost, run, visit.sighting.values, visit.access.elementBytes);
      }
      return stampAsWrite(dense);
    }
  }
  const uint32_t words = (bytes + 3) / 4;
  // Of lanes that read one address, the last is recorded, since the first is the likeliest to write there next.
  const bool isBroadcast = run.stride == 0 && !writes;
  for (uint32_t i = isBroadcast ? run.count - 1 : 0; i < run.count; ++i) {
    const uint64_t at = offset + i * run.stride;
    const Stamp own = (first + (Stamp{i} << stamp::kThreadShift)) | bytesAt(at, bytes);
    Stamp *written = target.writes + at / 4, *read = target.reads + at / 4;
    uint64_t signs = 0;
    for (uint32_t word = 0; word < words; ++word) {
      signs |= isBroadcast ? unordered - 1 - written[word] : stamp::mayRace(written[word], own, unordered);
      if (writes) signs |= stamp::mayRace(read[word], own, unordered);
    }
    if (signs >> 63 != 0) [[unlikely]] {
      if (isBroadcast && i != 0)
        lookClosely(visit, target, run.lane, run.subject, own - (Stamp{i} << stamp::kThreadShift));
      lookClosely(visit, target, run.lane + i, target.origin + at, own);
      continue;
    }
    if (storesEarly) {
      storeEarly(target.origin + at + target.toHost, {.lane = run.lane + i, .count = 1}, visit.sighting.values,
                 visit.access.elementBytes);
    }
    // The stamp of an earlier atomic serves as well as a new one would, and other cores can keep their copy of it.
    Stamp* cells = writes ? written : read;
    for (uint32_t word = 0; word < words; ++word) {
      if (cells[word] < unordered || (writes && !visit.access.isStrong)) cells[word] = own;
    }
  }
}

Checker::Target Checker::sharedTarget(uint64_t window) const {
  return {.start = window,
          .bytes = sharedBytes_,
          .origin = window,
          .history = shared_.get(),
          .writes = shared_->writes,
          .reads = shared_->reads,
          .written = shared_->written,
          .space = Space::Shared,
          .toHost = seat_.shared - window};
}

std::optional<Checker::Target> Checker::variableAt(uint64_t offset) const {
  Target target = sharedTarget(0);
  const auto holds = [&](uint64_t start, uint64_t bytes, const char* name) {
    target.start = start;
    target.bytes = bytes;
    target.variable = name;
    return target.holds(offset, 1);
  };
  for (const ir::SharedVariable& variable : kernel_.outside.sharedVariables) {
    if (holds(variable.offset, variable.bytes, variable.name.c_str())) return target;
  }
  return holds(kernel_.outside.sharedBytes, launch_.dynamicSharedBytes, "") ? std::optional(target) : std::nullopt;
}

// For a window, it gives the window even if the address has strayed from it.
std::optional<Checker::Target> Checker::findTarget(const Visit& visit, unsigned lane, uint64_t address) {
  const bool isGeneric = visit.space == Space::Generic;
  const uint64_t frame = reinterpret_cast<uint64_t>(visit.sighting.local) + uint64_t{lane} * kernel_.frameBytes;
  const Target windows[] = {
      sharedTarget(isGeneric ? seat_.shared : 0),
      {.start = isGeneric ? frame : 0, .bytes = kernel_.frameBytes, .space = Space::Local},
      {.start = isGeneric ? seat_.parameters : 0, .bytes = kernel_.outside.parameterBytes, .space = Space::Param}};
  for (const Target& window : windows) {
    if (window.space == visit.space || (isGeneric && window.holds(address, 1))) return window;
  }
  if (const std::optional<Target> global = findGlobal(address)) return global;
  for (const Target& window : windows) {
    if (isGeneric && address - window.start + kNearWindow < 2 * kNearWindow) return window;
  }
  return std::nullopt;
}

std::optional<Checker::Target> Checker::findGlobal(uint64_t address) {
  auto known = regions_.upper_bound(address);
  if (known == regions_.begin() || !(--known)->second->contains(address)) {
    const std::shared_ptr<Region> region = launch_.state.regions.find(address, operation_.moment);
    if (!region) return std::nullopt;
    known = regions_.insert_or_assign(region->address, region).first;
  }
  const Region& region = *known->second;
  Target target{.start = region.address, .bytes = region.bytes, .origin = region.origin()};
  if (History* history = target.history = region.history.get()) {
    if (operation_.times != 0) target.writes = history->writes, target.reads = history->reads;
    if (history->written != nullptr && !history->isWrittenUpTo(region.bytes)) target.written = history->written;
  }
  return target;
}

void Checker::reportStray(const Visit& visit, unsigned lane, uint64_t address) {
  const bool isSuppressed = report(Subject::Bounds, visit.number, 0, [&] {
    const std::optional<Target> near = findTarget(visit, lane, address);
    const Space space = near ? near->space : Space::Global;
    Finding finding = findingAt(visit.access, visit.thread(lane), address, space);
    finding.tool = "memcheck";
    finding.kind = "out-of-bounds";
    if (space == Space::Global) {
      finding.message += near ? " that ends " : ", ";
      const uint64_t stray = near ? address + visit.access.bytes : address;
      if (launch_.state.regions.describe(stray, finding)) finding.kind = "use-after-free";
      return finding;
    }
    const char* whose = space == Space::Shared  ? "the block's shared memory"
                        : space == Space::Local ? "the thread's local memory"
                                                : "the parameters";
    finding.message += format(" at offset {} of {}, which has {} bytes", static_cast<int64_t>(address - near->start),
                              whose, near->bytes);
    return finding;
  });
  if (isSuppressed || culprit_) return;
  culprit_ = {.thread = visit.thread(lane), .position = visit.access.position};
  fault_ = {Status::IllegalAddress, address};
}

void Checker::reportOtherVariable(const Visit& visit, unsigned lane, uint64_t address) {
  report(Subject::Variable, visit.number, 0, [&] {
    const Target& meant = targets_[visit.number];
    Finding finding = findingAt(visit.access, visit.thread(lane), address, Space::Shared);
    finding.tool = "memcheck";
    finding.kind = "out-of-bounds";
    finding.message +=
        format(" at offset {} of {}, which has {} bytes; that is {}", static_cast<int64_t>(address - meant.start),
               nameOfShared(meant), meant.bytes, describeShared(address));
    return finding;
  });
}

}  // namespace rewarp::device::sanitizer
