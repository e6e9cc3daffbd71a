#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tools/sim/gpu.h"
#include "tools/sim/isa/waits.h"
#include "tools/sim/isa/wave.h"

namespace rewarp::sim {

/// For statistics. `Wait` covers wait counts and scheduling hints.
enum class Unit : uint8_t { Scalar, Vector, Memory, Wait };
constexpr size_t kUnitCount = 4;

using Action = std::function<void(Wave&)>;

struct Instruction {
  Action action;
  /// Registers that must not be waiting for a load.
  std::vector<RegisterSpan> uses;
  /// Null unless the GPU has the hazard, and the instruction bears on it.
  std::unique_ptr<const ScalarTraffic> traffic;
  /// How many registers of each kind the kernel must have been given.
  uint16_t vectorRegisters = 0;
  uint16_t accumulators = 0;
  uint8_t bytes = 0;
  Unit unit = Unit::Scalar;
};

/// Builds an instruction from LLVM's text for it and from its encoding. Throws IllegalInstruction unless the mnemonic,
/// every operand and every modifier is understood.
Instruction decode(const Gpu& gpu, unsigned lanes, std::string_view text, std::span<const uint32_t> words);

[[noreturn]] void failTooFewRegisters(const Launch& launch);

inline void execute(const Instruction& instruction, Wave& wave) {
  const Launch& launch = *wave.launch;
  if (instruction.vectorRegisters > launch.vectorRegisters || instruction.accumulators > launch.accumulators) {
    failTooFewRegisters(launch);
  }
  if (wave.waits.anyPending()) {
    for (const RegisterSpan span : instruction.uses) wave.waits.check(span);
  }
  if (instruction.traffic && !launch.isRuntimes) wave.hazards.step(*instruction.traffic);
  instruction.action(wave);
}

}  // namespace rewarp::sim
