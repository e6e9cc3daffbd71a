#include "tools/sim/machine/dispatch.h"

#include <algorithm>

#include "support/error.h"
#include "support/log.h"
#include "tools/sim/machine/events.h"

namespace rewarp::sim {
namespace {

// Registers, LDS and scratch start out with this, so that code which counts on zeros goes wrong.
constexpr uint32_t kGarbage = 0xdeadbeef;

// A wave that has run this long, without waiting at a barrier, makes way for others.
constexpr unsigned kInstructionsPerTurn = 2000;
constexpr unsigned kBarriersPerTurn = 64;

constexpr uint64_t kMostScratchBytesOfWave = 8191 << 10;

unsigned lanesOf(const Gpu& gpu, const KernelDescriptor& descriptor) {
  return !gpu.isInstinct() && bitField(descriptor.properties, 10, 1) ? 32 : 64;
}

Launch describeLaunch(const Hardware& hardware, const DispatchPacket& packet, const KernelDescriptor& descriptor) {
  Launch launch{.memory = hardware.memory, .copies = hardware.copies, .interrupt = [&events = hardware.events] {
                  events.interrupt();
                }};
  launch.lanes = lanesOf(hardware.gpu, descriptor);
  const unsigned granule = hardware.gpu.isInstinct() || launch.lanes == 32 ? 8 : 4;
  const unsigned registers = (bitField(descriptor.resources1, 0, 6) + 1) * granule;
  launch.vectorRegisters = hardware.gpu.isInstinct() ? (bitField(descriptor.resources3, 0, 6) + 1) * 4 : registers;
  launch.accumulators = registers - std::min(registers, launch.vectorRegisters);
  // Compilers widen an aligned load, so the last few bytes may be read with the padding after them.
  launch.scratchBytes = alignUp(packet.scratchBytes, 4);
  launch.ldsBytes = alignUp(packet.ldsBytes, 16);
  if (launch.ldsBytes > kLdsBytes) {
    fail(Status::LaunchOutOfResources, "a kernel asks for {} bytes of LDS, of {}", packet.ldsBytes, kLdsBytes);
  }
  if (uint64_t{launch.scratchBytes} * launch.lanes > kMostScratchBytesOfWave) {
    fail(Status::LaunchOutOfResources, "a kernel asks for {} bytes of scratch a lane, more than ROCm gives",
         launch.scratchBytes);
  }
  return launch;
}

uint32_t initialMode(const Gpu& gpu, const KernelDescriptor& descriptor) {
  const uint32_t mode = bitField(descriptor.resources1, 12, 8);
  if (gpu.generation == Generation::Gfx12) return mode;
  return mode | bitField(descriptor.resources1, 21, 1) << 8 | bitField(descriptor.resources1, 23, 1) << 9;
}

}  // namespace

Dispatch::Dispatch(const Hardware& hardware, const DispatchOrigin& origin)
    : hardware_(hardware),
      origin_(origin),
      packet_(hardware.memory.at<DispatchPacket>(origin.packet)),
      descriptor_(hardware.memory.at<KernelDescriptor>(packet_.descriptor)),
      kernel_(
          hardware.code.find(hardware.memory, hardware.gpu, lanesOf(hardware.gpu, descriptor_), packet_.descriptor)),
      launch_(describeLaunch(hardware, packet_, descriptor_)),
      userScalars_(userScalars()) {
  launch_.isRuntimes = kernel_.name.starts_with("__amd_");
  launch_.isCopy = launch_.isRuntimes && kernel_.name.find("_copy") != std::string::npos;
  launch_.report = [this](std::string_view problem) {
    if (launch_.isRuntimes || !kernel_.code->claimReport(runningAddress_)) return;
    warn(format("the virtual Radeon reports: {}\n  at {}", problem, place()));
  };
  uint64_t items = 1;
  for (int axis = 0; axis < 3; ++axis) {
    items *= packet_.groupSize[axis];
    if (items == 0 || items > 1024) fail(Status::InvalidValue, "{} has an invalid work-group size", kernel_.name);
    groupCounts_[axis] = divideRoundingUp(packet_.gridSize[axis], packet_.groupSize[axis]);
    groupCount_ *= groupCounts_[axis];
  }
  residentLimit_ = uint64_t{kComputeUnits} * kWavesPerComputeUnit / divideRoundingUp(items, launch_.lanes);
}

// LLVM's AMDGPUUsage, "Initial Kernel Execution State", gives the order of these and of those in `setScalars`.
std::vector<uint32_t> Dispatch::userScalars() const {
  std::vector<uint32_t> values;
  const auto add = [&](unsigned property, uint64_t value) {
    if (bitField(descriptor_.properties, property, 1))
      values.insert(values.end(), {uint32_t(value), uint32_t(value >> 32)});
  };
  add(0, kScratchBufferBase | uint64_t{kBufferSwizzled} << 32);
  add(0, lowBits(32) | uint64_t{kBufferAddsLane} << 32);
  add(1, origin_.packet);
  add(2, origin_.queue);
  add(3, packet_.arguments);
  add(4, origin_.index);
  add(5, kScratchBufferBase);
  if (bitField(descriptor_.properties, 6, 1)) values.push_back(packet_.scratchBytes);
  const uint64_t preloaded = packet_.arguments + uint64_t{4} * bitField(descriptor_.preload, 7, 9);
  for (uint64_t i = 0; i < bitField(descriptor_.preload, 0, 7); ++i) {
    values.push_back(hardware_.memory.at<uint32_t>(preloaded + 4 * i));
  }
  values.resize(bitField(descriptor_.resources2, 1, 5), kGarbage);
  return values;
}

void Dispatch::setScalars(Wave& wave, const Resident& resident, unsigned index) const {
  wave.scalars.fill(kGarbage);
  uint32_t* next = std::copy(userScalars_.begin(), userScalars_.end(), wave.scalars.data());
  const auto& position = resident.position;
  if (hardware_.gpu.generation == Generation::Gfx12) {
    wave.scalars[kTrapTemporaries + 7] = position[1] | position[2] << 16;
    wave.scalars[kTrapTemporaries + 8] = index << 25;
    wave.scalars[kTrapTemporaries + 9] = position[0];
    return;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (bitField(descriptor_.resources2, 7 + axis, 1)) *next++ = position[axis];
  }
  if (bitField(descriptor_.resources2, 10, 1)) *next++ = uint32_t{index == 0} << 31 | index << 6 | resident.group.live;
  // Each wave has scratch memory of its own, at offset zero.
  if (hardware_.gpu.generation == Generation::Gfx10 && bitField(descriptor_.resources2, 0, 1)) *next = 0;
}

void Dispatch::startWave(Resident& resident, unsigned index, const std::array<uint32_t, 3>& size) {
  Wave& wave = resident.waves[index];
  const unsigned lanes = launch_.lanes;
  wave.launch = &launch_;
  wave.group = &resident.group;
  wave.lanes = lanes;
  wave.number = resident.group.slot * resident.waves.size() + index;
  // Firmware that preloads arguments skips the 256 bytes that would load them.
  wave.pc = packet_.descriptor + descriptor_.entryOffset + (bitField(descriptor_.preload, 0, 7) ? 256 : 0);
  wave.mode = initialMode(hardware_.gpu, descriptor_);
  wave.state = WaveState::Ready;
  wave.indexing = 0;
  wave.barrierPhase = resident.group.phase;
  wave.waits.clear();
  wave.hazards = {};
  setScalars(wave, resident, index);
  wave.vectors.assign(size_t{lanes} * launch_.rows(), kGarbage);
  wave.scratch.assign(size_t{lanes} * launch_.scratchBytes / 4, kGarbage);

  const unsigned active = std::min(lanes, size[0] * size[1] * size[2] - index * lanes);
  wave.setScalarPair(kExec, lowBits(active));
  const unsigned lastAxis = bitField(descriptor_.resources2, 11, 2);
  for (unsigned lane = 0; lane < active; ++lane) {
    const unsigned item = index * lanes + lane;
    uint32_t id[3] = {item, 0, 0};
    if (item >= size[0]) id[0] = item % size[0], id[1] = item / size[0] % size[1], id[2] = item / size[0] / size[1];
    if (hardware_.gpu.generation == Generation::Gfx10) {
      for (unsigned axis = 0; axis <= std::min(lastAxis, 2U); ++axis) wave.row(axis)[lane] = id[axis];
    } else {
      wave.row(0)[lane] = id[0] | (lastAxis > 0 ? id[1] << 10 : 0) | (lastAxis > 1 ? id[2] << 20 : 0);
    }
  }
}

void Dispatch::admit() {
  if (spare_.empty()) spare_.emplace_back().group.slot = residents_.size();
  residents_.splice(residents_.end(), spare_, spare_.begin());
  Resident& resident = residents_.back();
  std::array<uint32_t, 3> size{};
  uint64_t rest = nextGroup_++;
  for (int axis = 0; axis < 3; ++axis) {
    resident.position[axis] = rest % groupCounts_[axis];
    rest /= groupCounts_[axis];
    const uint32_t full = packet_.groupSize[axis];
    size[axis] = std::min(full, packet_.gridSize[axis] - resident.position[axis] * full);
  }
  const unsigned waves = divideRoundingUp(uint64_t{size[0]} * size[1] * size[2], launch_.lanes);
  resident.group.lds.assign(launch_.ldsBytes / 4, kGarbage);
  resident.group.cache.invalidate();
  resident.group.live = waves;
  resident.group.arrived = 0;
  resident.waves.resize(waves);
  for (unsigned index = 0; index < waves; ++index) startWave(resident, index, size);
  statistics_.waves += waves;
}

std::string Dispatch::place() const {
  const auto [x, y, z] = runningGroup_->position;
  const auto offset = static_cast<int64_t>(runningAddress_ - packet_.descriptor) - descriptor_.entryOffset;
  return format("`{}`, {}{:+#x} on {}, work-group ({}, {}, {}), wave {}", kernel_.code->textAt(runningAddress_),
                kernel_.name, offset, hardware_.gpu.name, x, y, z, runningWave_ - runningGroup_->waves.data());
}

void Dispatch::runWave(Resident& resident, Wave& wave) {
  Code& code = *kernel_.code;
  runningGroup_ = &resident;
  runningWave_ = &wave;
  try {
    for (unsigned budget = kInstructionsPerTurn; budget > 0 && wave.state == WaveState::Ready; --budget) {
      runningAddress_ = wave.pc;
      const Instruction& instruction = code.at(runningAddress_);
      wave.pc += instruction.bytes;
      ++statistics_.instructions[static_cast<size_t>(instruction.unit)];
      execute(instruction, wave);
    }
  } catch (const Error& error) {
    fail(error.status(), "{}\n  at {}", error.what(), place());
  }
}

void Dispatch::runGroup(Resident& resident) {
  Group& group = resident.group;
  for (unsigned round = 0; round < kBarriersPerTurn && group.live > 0; ++round) {
    const uint64_t phase = group.phase;
    bool ran = false;
    for (Wave& wave : resident.waves) {
      if (!wave.resume()) continue;
      runWave(resident, wave);
      ran = true;
    }
    if (!ran) fail(Status::LaunchFailed, "in {}, every wave waits at a barrier that cannot complete", kernel_.name);
    if (group.phase == phase) break;
  }
}

bool Dispatch::advance() {
  while (nextGroup_ < groupCount_ && residents_.size() < residentTarget_) admit();
  const size_t before = residents_.size();
  for (auto next = residents_.begin(); next != residents_.end();) {
    const auto resident = next++;
    runGroup(*resident);
    if (resident->group.live == 0) spare_.splice(spare_.end(), residents_, resident);
  }
  if (residents_.size() == before) residentTarget_ = std::min(residentTarget_ + 1, residentLimit_);
  if (!residents_.empty() || nextGroup_ < groupCount_) return false;
  report(statistics_, kernel_.name, hardware_.gpu, launch_);
  return true;
}

}  // namespace rewarp::sim
