#include "driver/device/hip/access.h"

#include "support/log.h"

// The numbers are from hsa.h and hsa_ext_amd.h.
namespace rewarp::device {
namespace {

using Agent = uint64_t;

struct MemoryAttribute {
  uint64_t attribute, value;
};

constexpr uint64_t kNoAccess = 0x202;
constexpr int kAgentKind = 17, kAgentBusAddress = 0xa006, kAgentBusDomain = 0xa00f;
constexpr uint32_t kGpu = 1;

}  // namespace

void withdrawOtherGpus(const Library& hip, const Info& kept, Address address, size_t bytes) {
  const auto forEachAgent = reinterpret_cast<int (*)(int (*)(Agent, void*), void*)>(hip.find("hsa_iterate_agents"));
  const auto describe = reinterpret_cast<int (*)(Agent, int, uint32_t*)>(hip.find("hsa_agent_get_info"));
  const auto setAttributes =
      reinterpret_cast<int (*)(Address, size_t, MemoryAttribute*, size_t)>(hip.find("hsa_amd_svm_attributes_set"));
  if (forEachAgent == nullptr || describe == nullptr || setAttributes == nullptr) return;

  std::vector<Agent> agents;
  forEachAgent([](Agent agent, void* list) { return static_cast<std::vector<Agent>*>(list)->push_back(agent), 0; },
               &agents);
  std::vector<MemoryAttribute> withdrawals;
  bool foundKept = false;
  for (const Agent agent : agents) {
    const auto fact = [&](int which) {
      uint32_t value = 0;
      describe(agent, which, &value);
      return value;
    };
    if (fact(kAgentKind) != kGpu) continue;
    // The low three bits are the function.
    const bool isKept =
        fact(kAgentBusDomain) == kept.pciDomain && fact(kAgentBusAddress) >> 3 == (kept.pciBus << 5 | kept.pciDevice);
    foundKept |= isKept;
    if (!isKept) withdrawals.push_back({kNoAccess, agent});
  }
  if (!foundKept || withdrawals.empty()) return;
  if (const int code = setAttributes(address, bytes, withdrawals.data(), withdrawals.size()); code != 0) {
    debug(format("managed memory stays with the host, since other GPUs keep their access: HSA gave {:#x}", code));
  }
}

}  // namespace rewarp::device
