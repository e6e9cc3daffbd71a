#pragma once

#include <array>
#include <bit>
#include <functional>
#include <string_view>
#include <vector>

#include "support/bits.h"
#include "tools/sim/isa/hazards.h"
#include "tools/sim/isa/visibility.h"
#include "tools/sim/isa/waits.h"
#include "tools/sim/machine/address_space.h"

namespace rewarp::sim {

constexpr unsigned kMaxLanes = 64;

// Scalar registers with names. Vector registers from kFirstAccumulator on are the Instinct's a0, a1 and so on.
constexpr unsigned kVcc = 106;
constexpr unsigned kTrapTemporaries = 108;
constexpr unsigned kM0 = 124;
constexpr unsigned kExec = 126;
constexpr unsigned kFirstAccumulator = 256;

// gfx10 reaches scratch through a buffer descriptor: these are its base, and flags in its second and fourth words.
constexpr uint32_t kScratchBufferBase = 0x10000000;
constexpr uint32_t kBufferSwizzled = 1U << 31;
constexpr uint32_t kBufferAddsLane = 1U << 23;

constexpr uint8_t kIndexSource = 1, kIndexResult = 8;

constexpr uint32_t bitField(uint64_t bits, unsigned offset, unsigned width) { return bits >> offset & lowBits(width); }

template <class Function>
void forEachLane(uint64_t mask, Function&& function) {
  for (; mask; mask &= mask - 1) function(static_cast<unsigned>(std::countr_zero(mask)));
}

/// What the waves of one kernel launch share.
struct Launch {
  AddressSpace& memory;
  CopyLog& copies;
  std::function<void()> interrupt;
  /// Tells the user of something that the running instruction may get wrong on hardware.
  std::function<void(std::string_view)> report;
  bool isRuntimes = false;  ///< The kernel is one of HIP's own, which are not ours to judge.
  bool isCopy = false;
  PolledWords polled;
  uint64_t globalAtomics = 0, globalExchanges = 0;  ///< Instructions; the second are the compare-and-swaps among them.
  uint64_t hostBytes = 0;                           ///< How much its vector instructions have moved across the bus.
  unsigned lanes = 0;
  unsigned vectorRegisters = 0;
  unsigned accumulators = 0;
  uint32_t scratchBytes = 0;  ///< For each lane.
  uint32_t ldsBytes = 0;
  // The global wave sync barrier, with which gfx10 synchronises a cooperative grid.
  uint32_t gridArrivals = 0;
  uint64_t gridPhase = 0;

  unsigned rows() const { return vectorRegisters + accumulators; }
};

struct Group {
  std::vector<uint32_t> lds;
  UnitCache cache;
  unsigned slot = 0;  ///< Unique among resident groups.
  unsigned live = 0;
  unsigned arrived = 0;
  uint64_t phase = 0;  ///< How many times the barrier has opened.

  void openBarrierIfFull() {
    if (arrived == 0 || arrived < live) return;
    arrived = 0;
    ++phase;
  }
};

enum class WaveState : uint8_t { Ready, Sleeping, AtBarrier, AtGridBarrier, Ended };

struct Wave {
  Launch* launch = nullptr;
  Group* group = nullptr;
  unsigned lanes = 0;
  unsigned number = 0;  ///< Unique among resident waves.
  WaveState state = WaveState::Ended;
  uint64_t barrierPhase = 0;  ///< The group's phase when this wave last arrived.
  uint64_t gridPhase = 0;

  uint64_t pc = 0;  ///< While an instruction runs, the address of the next.
  uint32_t mode = 0;
  bool scc = false;
  uint8_t indexing = 0;  ///< On gfx9, the operands to which M0 is added: kIndexSource and kIndexResult.
  std::array<uint32_t, 128> scalars{};
  std::vector<uint32_t> vectors;
  std::vector<uint32_t> scratch;
  Waits waits;
  ScalarHazards hazards;

  /// One vector register, for all lanes.
  uint32_t* row(unsigned index) {
    if (index >= kFirstAccumulator) index += launch->vectorRegisters - kFirstAccumulator;
    return &vectors[size_t{index} * lanes];
  }

  uint64_t scalarPair(unsigned index) const { return scalars[index] | uint64_t{scalars[index + 1]} << 32; }
  void setScalarPair(unsigned index, uint64_t value) {
    scalars[index] = value;
    scalars[index + 1] = value >> 32;
  }
  uint64_t laneMask(unsigned index) const { return lanes == 32 ? scalars[index] : scalarPair(index); }
  uint64_t exec() const { return laneMask(kExec); }

  /// Whether the wave can use a turn.
  bool resume() {
    if (state == WaveState::Ended || (state == WaveState::AtBarrier && barrierPhase == group->phase)) return false;
    if (state != WaveState::AtGridBarrier || gridPhase != launch->gridPhase) state = WaveState::Ready;
    return true;
  }
};

}  // namespace rewarp::sim
