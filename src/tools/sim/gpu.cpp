#include "tools/sim/gpu.h"

#include <string>

#include "support/environment.h"
#include "support/error.h"

namespace rewarp::sim {
namespace {

constexpr Gpu kGpus[] = {
    {"gfx1030", Generation::Gfx10, 100300, 0x73bf, 143}, {"gfx1036", Generation::Gfx10, 100306, 0x164e, 149, true},
    {"gfx1100", Generation::Gfx11, 110000, 0x744c, 145}, {"gfx1200", Generation::Gfx12, 120000, 0x7590, 152},
    {"gfx942", Generation::Gfx9, 90402, 0x74a1, 141},
};

const Gpu* findGpu(std::string_view name) {
  std::string known;
  for (const Gpu& gpu : kGpus) {
    if (gpu.name == name) return &gpu;
    known += format("{}{}", known.empty() ? "" : ", ", gpu.name);
  }
  fail(Status::InvalidValue, "cannot simulate '{}': the virtual Radeon is one of {}", name, known);
}

std::vector<std::string_view> itemsOf(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t start = 0; start <= list.size(); start += items.back().size() + 1) {
    items.push_back(list.substr(start, list.find(',', start) - start));
  }
  return items;
}

Platform readPlatform() {
  Platform chosen;
  const auto list = environment("REWARP_SIM_LACKS");
  if (!list) return chosen;
  for (const std::string_view item : itemsOf(*list)) {
    if (item != "pcie-atomics" && item != "hmm") {
      fail(Status::InvalidValue, "REWARP_SIM_LACKS names '{}': the machine can lack pcie-atomics and hmm", item);
    }
    (item == "hmm" ? chosen.hasHmm : chosen.hasBusAtomics) = false;
  }
  return chosen;
}

}  // namespace

const Platform& platform() {
  static const Platform chosen = readPlatform();
  return chosen;
}

std::vector<const Gpu*> parseGpus(std::string_view names) {
  std::vector<const Gpu*> gpus;
  for (const std::string_view name : itemsOf(names)) gpus.push_back(findGpu(name));
  return gpus;
}

}  // namespace rewarp::sim
