#include "support/sensors.h"

#include <algorithm>
#include <sstream>

#include "support/folder.h"
#include "support/linux/system_files.h"

// The files and their units are those of the kernel's Documentation/gpu/amdgpu/thermal.rst and
// Documentation/hwmon/sysfs-interface.rst.
namespace rewarp {
namespace {

constexpr uint64_t kThousand = 1000, kMillion = 1000000, kKibibyte = 1024;

Reading numberIn(const std::string& path, uint64_t divisor = 1) {
  const Reading number = numberAfter("", contentOrNothing(path));
  return number ? Reading((*number + divisor / 2) / divisor) : std::nullopt;
}

/// The highest of a GPU's levels, which are lines such as "1: 1249Mhz *".
Reading highestLevel(const std::string& path) {
  Reading highest;
  std::istringstream lines(contentOrNothing(path));
  for (std::string line; std::getline(lines, line);) {
    highest = std::max(highest, numberAfter("", line.substr(line.find(':') + 1)));
  }
  return highest;
}

/// From a speed such as "16.0 GT/s PCIe".
Reading linkGeneration(const std::string& path) {
  constexpr uint64_t kWholeGigatransfers[] = {2, 5, 8, 16, 32, 64};
  const auto* found = std::ranges::find(kWholeGigatransfers, numberIn(path).value_or(0));
  return found != std::end(kWholeGigatransfers) ? Reading(found - kWholeGigatransfers + 1) : std::nullopt;
}

Reading processorThermometer(const std::string& root, const char* file) {
  const std::string monitors = root + "/sys/class/hwmon/";
  for (const FileFacts& monitor : listFolder(monitors)) {
    const std::string driver = contentOrNothing(monitors + monitor.name + "/name");
    if (driver == "k10temp\n" || driver == "coretemp\n") return numberIn(monitors + monitor.name + file, kThousand);
  }
  return std::nullopt;
}

/// The number by which the kernel's compute driver knows a GPU.
Reading computeIdOf(const std::string& pciAddress, const std::string& root) {
  const std::string nodes = root + "/sys/class/kfd/kfd/topology/nodes/";
  for (const FileFacts& node : listFolder(nodes)) {
    const std::string properties = contentOrNothing(nodes + node.name + "/properties");
    const uint64_t location = numberAfter("location_id ", properties).value_or(0);
    const uint64_t domain = numberAfter("domain ", properties).value_or(0);
    const Reading id = numberIn(nodes + node.name + "/gpu_id");
    // A processor is a node too, with the id zero.
    if (id > 0U && pciAddress.starts_with(format("{:04x}:{:02x}:{:02x}.", domain, location >> 8, location >> 3 & 31))) {
      return id;
    }
  }
  return std::nullopt;
}

}  // namespace

Reading readHostSensor(Sensor sensor, const std::string& root) {
  const std::string frequencies = root + "/sys/devices/system/cpu/cpu0/cpufreq/";
  switch (sensor) {
    case Sensor::UsedBytes: {
      const std::string memory = contentOrNothing(root + "/proc/meminfo");
      const Reading total = numberAfter("MemTotal:", memory), available = numberAfter("MemAvailable:", memory);
      return total && available ? Reading((*total - std::min(*total, *available)) * kKibibyte) : std::nullopt;
    }
    case Sensor::Celsius: return processorThermometer(root, "/temp1_input");
    case Sensor::CriticalCelsius: return processorThermometer(root, "/temp1_crit");
    case Sensor::Megahertz:
      if (const Reading megahertz = numberIn(frequencies + "scaling_cur_freq", kThousand)) return megahertz;
      return numberAfter("cpu MHz", contentOrNothing(root + "/proc/cpuinfo"));
    case Sensor::MostMegahertz: return numberIn(frequencies + "cpuinfo_max_freq", kThousand);
    default: return std::nullopt;
  }
}

Reading readRadeonSensor(Sensor sensor, const std::string& pciAddress, const std::string& root) {
  const std::string card = format("{}/sys/bus/pci/devices/{}/", root, pciAddress);
  if (!contentOrNothing(card + "vendor").starts_with("0x1002")) return std::nullopt;
  const std::vector<FileFacts> monitors = listFolder(card + "hwmon");
  const std::string monitor = format("{}hwmon/{}/", card, monitors.empty() ? "" : monitors[0].name);
  switch (sensor) {
    case Sensor::BusyPercent: return numberIn(card + "gpu_busy_percent");
    case Sensor::MemoryBusyPercent: return numberIn(card + "mem_busy_percent");
    case Sensor::UsedBytes: return numberIn(card + "mem_info_vram_used");
    case Sensor::Celsius: return numberIn(monitor + "temp1_input", kThousand);
    case Sensor::CriticalCelsius: return numberIn(monitor + "temp1_crit", kThousand);
    case Sensor::FanPercent: {
      constexpr uint64_t kFullSpeed = 255;
      const Reading level = numberIn(monitor + "pwm1");
      return level ? Reading((*level * 100 + kFullSpeed / 2) / kFullSpeed) : std::nullopt;
    }
    case Sensor::Milliwatts:
      if (const Reading average = numberIn(monitor + "power1_average", kThousand)) return average;
      return numberIn(monitor + "power1_input", kThousand);
    case Sensor::MostMilliwatts: return numberIn(monitor + "power1_cap", kThousand);
    case Sensor::Megahertz: return numberIn(monitor + "freq1_input", kMillion);
    case Sensor::MostMegahertz: return highestLevel(card + "pp_dpm_sclk");
    case Sensor::MemoryMegahertz: return numberIn(monitor + "freq2_input", kMillion);
    case Sensor::MostMemoryMegahertz: return highestLevel(card + "pp_dpm_mclk");
    case Sensor::LinkGeneration: return linkGeneration(card + "current_link_speed");
    case Sensor::MostLinkGeneration: return linkGeneration(card + "max_link_speed");
    case Sensor::LinkWidth: return numberIn(card + "current_link_width");
    case Sensor::MostLinkWidth: return numberIn(card + "max_link_width");
  }
  return std::nullopt;
}

ProcessorTime processorTime(const std::string& root) {
  std::istringstream line(contentOrNothing(root + "/proc/stat"));
  std::string name;
  uint64_t user = 0, niced = 0, system = 0, idle = 0, waiting = 0, interrupts = 0, softInterrupts = 0, stolen = 0;
  line >> name >> user >> niced >> system >> idle >> waiting >> interrupts >> softInterrupts >> stolen;
  return {.idle = idle + waiting,
          .total = user + niced + system + idle + waiting + interrupts + softInterrupts + stolen};
}

Reading hostBytesOf(uint32_t process, const std::string& root) {
  const Reading kibibytes = numberAfter("RssAnon:", contentOrNothing(format("{}/proc/{}/status", root, process)));
  return kibibytes ? Reading(*kibibytes * kKibibyte) : std::nullopt;
}

Reading radeonBytesOf(uint32_t process, const std::string& pciAddress, const std::string& root) {
  const Reading id = computeIdOf(pciAddress, root);
  return id ? numberIn(format("{}/sys/class/kfd/kfd/proc/{}/vram_{}", root, process, *id)) : std::nullopt;
}

std::string programOf(uint32_t process) {
  const std::string words = contentOrNothing(format("/proc/{}/cmdline", process));
  return words.substr(0, words.find('\0'));
}

}  // namespace rewarp
