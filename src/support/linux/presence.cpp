#include "support/presence.h"

#include <sys/mman.h>

#include <algorithm>

#include "support/descriptor.h"
#include "support/folder.h"
#include "support/lifetime.h"
#include "support/linux/system_files.h"
#include "support/pages.h"

// The sign is a mapping of an empty file in memory, whose name appears in /proc/PID/maps.
namespace rewarp {

std::shared_ptr<void> showPresence(const std::string& name) {
  const Descriptor file(memfd_create(("rewarp-" + name).c_str(), MFD_CLOEXEC));
  void* page = file ? mmap(nullptr, kPageBytes, PROT_NONE, MAP_PRIVATE, file.number(), 0) : MAP_FAILED;
  if (page == MAP_FAILED) return nullptr;
  madvise(page, kPageBytes, MADV_DONTFORK);
  // In a forked child, the address may have come to hold something else.
  return {page, [owner = processId()](void* start) {
            if (processId() == owner) munmap(start, kPageBytes);
          }};
}

std::vector<uint32_t> processesShowing(const std::string& name) {
  std::vector<uint32_t> processes;
  const std::string sign = format("/memfd:rewarp-{} ", name);
  for (const FileFacts& entry : listFolder("/proc")) {
    if (entry.name.find_first_not_of("0123456789") != std::string::npos) continue;
    if (contentOrNothing(format("/proc/{}/maps", entry.name)).find(sign) == std::string::npos) continue;
    processes.push_back(std::stoul(entry.name));
  }
  std::ranges::sort(processes);
  return processes;
}

}  // namespace rewarp
