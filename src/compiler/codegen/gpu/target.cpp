#include "compiler/codegen/gpu/target.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace rewarp::codegen::gpu {
namespace {

using enum Family;
using enum ir::MatrixKind;
using Share = ir::MatrixUnit::Share;

constexpr unsigned kindsOf(std::initializer_list<ir::MatrixKind> kinds) {
  unsigned bits = 0;
  for (const ir::MatrixKind kind : kinds) bits |= ir::MatrixUnit::bitOf(kind);
  return bits;
}

constexpr unsigned kWmma = kindsOf({F16, Bf16, S8S8, S8U8, U8S8, U8U8});
constexpr unsigned kMfma = kindsOf({F16, Bf16, Tf32, S8S8});

/// What sets one of AMD's GPUs apart from its family.
struct Traits {
  unsigned oldestCompiler = 19;
  bool hasDots = true;
  bool flushesHalvesInDots = false;  ///< And in its matrix unit, whatever the mode. Neither is used for them then.
  unsigned mfmaKinds = 0;
  bool isCdna3 = false;  ///< Or later.
};

constexpr ir::MatrixUnit unitOf(Family family, const Traits& traits) {
  if (family == Gfx9) return {.share = Share::Quarter, .kinds = traits.mfmaKinds};
  if (family == Gfx10) return {};
  return {.share = family == Gfx11 ? Share::Whole : Share::Half, .kinds = kWmma};
}

constexpr Target amd(std::string_view name, Family family, const Traits& traits = {}) {
  const unsigned waveSize = family == Gfx9 ? 64 : 32;
  return {.name = name,
          .family = family,
          .oldestCompiler = traits.oldestCompiler,
          .waveSize = waveSize,
          .sharedBytes = 64 << 10,
          .localBytes = (8191 << 10) / waveSize,  // ROCm gives a wave just under 8 MB.
          .mostThreadsInGrid = UINT32_MAX,
          .atomics = traits.isCdna3 || family == Gfx12 ? Atomics::WithinDevice : Atomics::ThroughBus,
          .capabilities = {.halfPairs = true,
                           .halfDots = traits.hasDots && !traits.flushesHalvesInDots,
                           .copies = ir::Copies::Overlapped,
                           .floatAtomics = true},
          .matrixUnit = unitOf(family, traits),
          .hasDot4 = traits.hasDots,
          .hasDeepByteProducts = traits.isCdna3};
}

// It has more than this. What it leaves to the expansions tests those on real hardware.
constexpr Target nvidia(std::string_view name, bool startsEarly) {
  return {.name = name,
          .sharedBytes = 99 << 10,
          .localBytes = 512 << 10,
          .capabilities = {.halfPairs = true,
                           .bfloatPairs = true,
                           .products = ir::Products::All,
                           .matrixLoads = true,
                           .copies = ir::Copies::Native,
                           .floatAtomics = true},
          .startsEarly = startsEarly};
}

constexpr Target kTargets[] = {
    amd("gfx900", Gfx9, {.hasDots = false}),
    amd("gfx902", Gfx9, {.hasDots = false}),
    amd("gfx904", Gfx9, {.hasDots = false}),
    amd("gfx906", Gfx9),
    amd("gfx908", Gfx9, {.mfmaKinds = kindsOf({F16, Tf32, S8S8})}),
    amd("gfx909", Gfx9, {.hasDots = false}),
    amd("gfx90a", Gfx9, {.flushesHalvesInDots = true, .mfmaKinds = kindsOf({Tf32, S8S8})}),
    amd("gfx90c", Gfx9, {.hasDots = false}),
    amd("gfx942", Gfx9, {.mfmaKinds = kMfma, .isCdna3 = true}),
    amd("gfx950", Gfx9, {.oldestCompiler = 20, .mfmaKinds = kMfma, .isCdna3 = true}),
    amd("gfx1010", Gfx10, {.hasDots = false}),
    amd("gfx1011", Gfx10),
    amd("gfx1012", Gfx10),
    amd("gfx1013", Gfx10, {.hasDots = false}),
    amd("gfx1030", Gfx10),
    amd("gfx1031", Gfx10),
    amd("gfx1032", Gfx10),
    amd("gfx1033", Gfx10),
    amd("gfx1034", Gfx10),
    amd("gfx1035", Gfx10),
    amd("gfx1036", Gfx10),
    amd("gfx1100", Gfx11),
    amd("gfx1101", Gfx11),
    amd("gfx1102", Gfx11),
    amd("gfx1103", Gfx11),
    amd("gfx1150", Gfx11),
    amd("gfx1151", Gfx11),
    amd("gfx1152", Gfx11),
    amd("gfx1153", Gfx11, {.oldestCompiler = 20}),
    amd("gfx1200", Gfx12, {.oldestCompiler = 20}),
    amd("gfx1201", Gfx12, {.oldestCompiler = 20}),
    nvidia("sm_80", false),
    nvidia("sm_90", true),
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
    if (capability >= 80) name = capability >= 90 ? "sm_90" : "sm_80";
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
