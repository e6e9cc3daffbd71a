#include "support/sensors.h"

#include "support/windows/system.h"
// After windows.h.
#include <psapi.h>

namespace rewarp {
namespace {

Descriptor openProcess(uint32_t process) {
  return windows::own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, process));
}

uint64_t ticksOf(const FILETIME& time) { return uint64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime; }

}  // namespace

Reading readHostSensor(Sensor sensor, const std::string& /*root*/) {
  if (MEMORYSTATUSEX memory{sizeof memory}; sensor == Sensor::UsedBytes && GlobalMemoryStatusEx(&memory)) {
    return memory.ullTotalPhys - memory.ullAvailPhys;
  }
  DWORD megahertz = 0, bytes = sizeof megahertz;
  const bool knowsClock = sensor == Sensor::Megahertz &&
                          RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                                       L"~MHz", RRF_RT_REG_DWORD, nullptr, &megahertz, &bytes) == ERROR_SUCCESS;
  return knowsClock ? Reading(megahertz) : std::nullopt;
}

// On Windows only AMD's own libraries read a GPU's sensors.
Reading readRadeonSensor(Sensor /*sensor*/, const std::string& /*pciAddress*/, const std::string& /*root*/) {
  return std::nullopt;
}

Reading radeonBytesOf(uint32_t /*process*/, const std::string& /*pciAddress*/, const std::string& /*root*/) {
  return std::nullopt;
}

ProcessorTime processorTime(const std::string& /*root*/) {
  FILETIME idle{}, kernel{}, user{};
  GetSystemTimes(&idle, &kernel, &user);
  // The kernel's time includes the idle time.
  return {.idle = ticksOf(idle), .total = ticksOf(kernel) + ticksOf(user)};
}

Reading hostBytesOf(uint32_t process, const std::string& /*root*/) {
  const Descriptor handle = openProcess(process);
  PROCESS_MEMORY_COUNTERS counters{};
  if (!handle || !K32GetProcessMemoryInfo(windows::handleOf(handle), &counters, sizeof counters)) return std::nullopt;
  return counters.PagefileUsage;
}

std::string programOf(uint32_t process) {
  constexpr DWORD kLongestPath = 32768;
  const Descriptor handle = openProcess(process);
  std::wstring path(kLongestPath, L'\0');
  DWORD length = kLongestPath;
  if (!handle || !QueryFullProcessImageNameW(windows::handleOf(handle), 0, path.data(), &length)) return "";
  return windows::narrow(path.substr(0, length));
}

}  // namespace rewarp
