#include "driver/monitor/gpu.h"

#include <algorithm>
#include <utility>

#include "driver/runtime/identity.h"
#include "support/presence.h"
#include "support/threads.h"

namespace rewarp::monitor {
namespace {

constexpr Architecture kArchitectures[] = {
    {.firstCapability = 0, .name = "Kepler", .nvmlNumber = 2, .coresPerProcessor = 192},
    {.firstCapability = 50, .name = "Maxwell", .nvmlNumber = 3, .coresPerProcessor = 128},
    {.firstCapability = 60, .name = "Pascal", .nvmlNumber = 4, .coresPerProcessor = 128},
    {.firstCapability = 70, .name = "Volta", .nvmlNumber = 5, .coresPerProcessor = 64},
    {.firstCapability = 75, .name = "Turing", .nvmlNumber = 6, .coresPerProcessor = 64},
    {.firstCapability = 80, .name = "Ampere", .nvmlNumber = 7, .coresPerProcessor = 64},
    {.firstCapability = 86, .name = "Ampere", .nvmlNumber = 7, .coresPerProcessor = 128},
    {.firstCapability = 89, .name = "Ada Lovelace", .nvmlNumber = 8, .coresPerProcessor = 128},
    {.firstCapability = 90, .name = "Hopper", .nvmlNumber = 9, .coresPerProcessor = 128},
    {.firstCapability = 100, .name = "Blackwell", .nvmlNumber = 10, .coresPerProcessor = 128},
};

}  // namespace

const Architecture& reportedArchitecture() {
  const Architecture* next =
      std::ranges::upper_bound(kArchitectures, runtime::configuredCapability(), {}, &Architecture::firstCapability);
  return next[-1];
}

std::string Gpu::busId() const {
  return format("{:08X}:{:02X}:{:02X}.0", info_.pciDomain, info_.pciBus, info_.pciDevice);
}

std::string Gpu::pciAddress() const {
  return format("{:04x}:{:02x}:{:02x}.0", info_.pciDomain, info_.pciBus, info_.pciDevice);
}

Reading Gpu::measure(Sensor sensor) const {
  return isHost() ? readHostSensor(sensor) : readRadeonSensor(sensor, pciAddress());
}

// Over the time since the last sample, if that is neither too short to measure nor too long to describe the present.
Reading Gpu::hostBusyPercent() {
  constexpr uint64_t kShortestNanoseconds = 100'000'000, kLongestNanoseconds = 10'000'000'000;
  const std::lock_guard lock(mutex_);
  const uint64_t age = nanosecondsNow() - sampledAt_;
  if (age < kShortestNanoseconds) return busyPercent_;
  if (sampledAt_ == 0 || age > kLongestNanoseconds) {
    sample_ = processorTime();
    std::this_thread::sleep_for(std::chrono::nanoseconds(kShortestNanoseconds));
  }
  const ProcessorTime before = std::exchange(sample_, processorTime());
  sampledAt_ = nanosecondsNow();
  const uint64_t total = sample_.total - before.total, idle = std::min(total, sample_.idle - before.idle);
  return busyPercent_ = total != 0 ? Reading(100 * (total - idle) / total) : std::nullopt;
}

Reading Gpu::read(Sensor sensor) {
  if (sensor == Sensor::BusyPercent && isHost()) return hostBusyPercent();
  if (const Reading reading = measure(sensor)) return reading;
  switch (sensor) {
    case Sensor::Megahertz: return info_.clockKilohertz / 1000;
    case Sensor::MemoryMegahertz: return runtime::kMemoryClockKilohertz / 1000;
    case Sensor::MostMegahertz: return std::max(measure(Sensor::Megahertz), Reading(info_.clockKilohertz / 1000));
    case Sensor::MostMemoryMegahertz:
      return std::max(measure(Sensor::MemoryMegahertz), Reading(runtime::kMemoryClockKilohertz / 1000));
    default: return std::nullopt;
  }
}

Memory Gpu::memory() {
  const uint64_t total = info_.memoryBytes;
  const Reading measured = measure(Sensor::UsedBytes);
  const uint64_t used = measured ? std::min(total, *measured) : total - std::min(total, list_().at(index_).freeBytes);
  return {.total = total, .used = used, .free = total - used};
}

std::vector<Process> Gpu::processes() const {
  std::vector<Process> found;
  for (const uint32_t id : processesShowing(runtime::uuidTextOf(info_))) {
    found.push_back({.id = id, .bytes = isHost() ? hostBytesOf(id) : radeonBytesOf(id, pciAddress())});
  }
  return found;
}

}  // namespace rewarp::monitor
