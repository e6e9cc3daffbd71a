#include "support/presence.h"

#include <algorithm>

#include "support/format.h"
#include "support/windows/system.h"
// After windows.h.
#include <tlhelp32.h>

// The sign is an event whose name holds the process's id.
namespace rewarp {
namespace {

std::wstring signOf(const std::string& name, DWORD process) {
  return windows::widen(format(R"(Local\rewarp-{}-{})", name, process));
}

}  // namespace

std::shared_ptr<void> showPresence(const std::string& name) {
  HANDLE event = CreateEventW(nullptr, TRUE, FALSE, signOf(name, GetCurrentProcessId()).c_str());
  if (event == nullptr) return nullptr;
  return {event, [](HANDLE handle) { CloseHandle(handle); }};
}

std::vector<uint32_t> processesShowing(const std::string& name) {
  std::vector<uint32_t> processes;
  const Descriptor snapshot = windows::own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  PROCESSENTRY32W entry{.dwSize = sizeof entry};
  for (BOOL more = snapshot && Process32FirstW(windows::handleOf(snapshot), &entry); more;
       more = Process32NextW(windows::handleOf(snapshot), &entry)) {
    if (windows::own(OpenEventW(SYNCHRONIZE, FALSE, signOf(name, entry.th32ProcessID).c_str()))) {
      processes.push_back(entry.th32ProcessID);
    }
  }
  std::ranges::sort(processes);
  return processes;
}

}  // namespace rewarp
