#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What the operating system measures, with no help from a vendor's runtime. A value that it does not know is absent.
// `root` goes before /sys and /proc.
namespace rewarp {

enum class Sensor : uint8_t {
  BusyPercent,
  MemoryBusyPercent,
  UsedBytes,
  Celsius,
  CriticalCelsius,
  FanPercent,
  Milliwatts,
  MostMilliwatts,
  Megahertz,
  MostMegahertz,
  MemoryMegahertz,
  MostMemoryMegahertz,
  LinkGeneration,
  MostLinkGeneration,
  LinkWidth,
  MostLinkWidth,
};

using Reading = std::optional<uint64_t>;

/// Of the host's processors and memory. For BusyPercent see `processorTime`.
Reading readHostSensor(Sensor sensor, const std::string& root = "");

/// Of the AMD GPU at `pciAddress`, such as "0000:03:00.0".
Reading readRadeonSensor(Sensor sensor, const std::string& pciAddress, const std::string& root = "");

/// Summed over all cores since the system started, in a unit of the system's.
struct ProcessorTime {
  uint64_t idle = 0, total = 0;
};

ProcessorTime processorTime(const std::string& root = "");

/// The memory that a process has to itself, in the host or on that GPU.
Reading hostBytesOf(uint32_t process, const std::string& root = "");
Reading radeonBytesOf(uint32_t process, const std::string& pciAddress, const std::string& root = "");

/// Empty if there is no such process, or it is hidden from us.
std::string programOf(uint32_t process);

}  // namespace rewarp
