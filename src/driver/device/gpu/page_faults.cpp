#include "driver/device/gpu/page_faults.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "support/error.h"
#include "support/log.h"

namespace rewarp::device::gpu {
namespace {

/// The start of hsa_amd_event_t, from ROCm's hsa_ext_amd.h.
struct SystemEvent {
  enum : int { kMemoryFault } type;
  uint64_t agent, address;
};

struct Registry {
  std::mutex mutex;
  std::set<const Suspects*> queues;
};

Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

std::atomic<const std::string*> faultMessage = nullptr;

std::string nameSuspects() {
  constexpr size_t kMostNames = 8;
  std::vector<std::string> names;
  const std::lock_guard lock(registry().mutex);
  for (const Suspects* queue : registry().queues) {
    for (std::string& name : queue->list()) {
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
  }
  if (names.empty()) return "a copy or one of ROCm's libraries";
  if (names.size() == 1) return "kernel " + names[0];
  std::string text = "one of the kernels " + names[0];
  for (size_t i = 1; i < std::min(names.size(), kMostNames); ++i) text += ", " + names[i];
  if (names.size() > kMostNames) text += format(" and {} more", names.size() - kMostNames);
  return text + " (CUDA_LAUNCH_BLOCKING=1 tells which)";
}

int onSystemEvent(const SystemEvent* event, void* /*data*/) noexcept {
  // To claim the event would leave HIP 6 waiting for the stopped queues for ever.
  constexpr int kNotHandled = 0x1000;
  if (event->type != SystemEvent::kMemoryFault) return kNotHandled;
  faultMessage = new std::string(format("{}: illegal address near {:#x}", nameSuspects(), event->address));
  warnOnce(*faultMessage);
  return kNotHandled;
}

}  // namespace

Suspects::Suspects(std::function<std::vector<std::string>()> list) : list(std::move(list)) {
  const std::lock_guard lock(registry().mutex);
  registry().queues.insert(this);
}

Suspects::~Suspects() {
  const std::lock_guard lock(registry().mutex);
  registry().queues.erase(this);
}

void watchForPageFaults(const Library& hip) {
  using Register = int(decltype(onSystemEvent)*, void*);
  if (void* function = hip.find("hsa_amd_register_system_event_handler")) {
    reinterpret_cast<Register*>(function)(onSystemEvent, nullptr);
  }
}

void checkForPageFault() {
  if (const std::string* message = faultMessage) throw Error(Status::IllegalAddress, *message);
}

}  // namespace rewarp::device::gpu
