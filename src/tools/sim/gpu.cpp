#include "tools/sim/gpu.h"

#include <algorithm>
#include <string>

#include "support/error.h"

namespace rewarp::sim {
namespace {

constexpr Gpu kGpus[] = {
    {"gfx1030", Generation::Gfx10, 100300, 0x73bf, 143},
    {"gfx1100", Generation::Gfx11, 110000, 0x744c, 145},
    {"gfx1200", Generation::Gfx12, 120000, 0x7590, 152},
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

}  // namespace

std::vector<const Gpu*> parseGpus(std::string_view names) {
  std::vector<const Gpu*> gpus;
  for (size_t start = 0; start <= names.size();) {
    const size_t end = std::min(names.find(',', start), names.size());
    gpus.push_back(findGpu(names.substr(start, end - start)));
    start = end + 1;
  }
  return gpus;
}

}  // namespace rewarp::sim
