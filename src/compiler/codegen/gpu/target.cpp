#include "compiler/codegen/gpu/target.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace rewarp::codegen::gpu {
namespace {

using enum Family;

constexpr Target kTargets[] = {
    {"gfx900", Gfx9, false},
    {"gfx902", Gfx9, false},
    {"gfx904", Gfx9, false},
    {"gfx906", Gfx9},
    {"gfx908", Gfx9},
    {"gfx909", Gfx9, false},
    {"gfx90a", Gfx9},
    {"gfx90c", Gfx9, false},
    {"gfx942", Gfx9},
    {"gfx950", Gfx9, true, 20},
    {"gfx1010", Gfx10, false},
    {"gfx1011", Gfx10},
    {"gfx1012", Gfx10},
    {"gfx1013", Gfx10, false},
    {"gfx1030", Gfx10},
    {"gfx1031", Gfx10},
    {"gfx1032", Gfx10},
    {"gfx1033", Gfx10},
    {"gfx1034", Gfx10},
    {"gfx1035", Gfx10},
    {"gfx1036", Gfx10},
    {"gfx1100", Gfx11},
    {"gfx1101", Gfx11},
    {"gfx1102", Gfx11},
    {"gfx1103", Gfx11},
    {"gfx1150", Gfx11},
    {"gfx1151", Gfx11},
    {"gfx1152", Gfx11},
    {"gfx1153", Gfx11, true, 20},
    {"gfx1200", Gfx12, true, 20},
    {"gfx1201", Gfx12, true, 20},
    {"sm_80", Nvidia},
};

constexpr std::string_view kIntegrated[] = {"gfx902",  "gfx909",  "gfx90c",  "gfx1013", "gfx1033", "gfx1035",
                                            "gfx1036", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"};

}  // namespace

bool Target::isIntegrated() const { return std::ranges::count(kIntegrated, name) != 0; }

std::span<const Target> allTargets() { return kTargets; }

const Target* findTarget(std::string_view architecture) {
  std::string_view name = architecture.substr(0, architecture.find(':'));
  if (name.starts_with("sm_")) {
    // NVIDIA's driver compiles PTX for any later GPU.
    unsigned capability = 0;
    std::from_chars(name.data() + 3, name.data() + name.size(), capability);
    if (capability >= 80) name = "sm_80";
  }
  for (const Target& target : kTargets) {
    if (target.name == name) return &target;
  }
  return nullptr;
}

const Target& requireTarget(std::string_view architecture) {
  if (const Target* target = findTarget(architecture)) return *target;
  std::string names;
  for (const Target& target : kTargets) names.append(" ").append(target.name);
  fail(Status::NoBinaryForGpu, "{} is not a supported GPU; these are:{}", architecture, names);
}

}  // namespace rewarp::codegen::gpu
