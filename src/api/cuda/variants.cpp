#include <algorithm>

#include "api/cuda/tables.h"

namespace rewarp::api {
namespace {

/// The newest variant that is not newer than `version`, of the wanted flavour if it has one.
const Variant* chooseVariant(std::span<const Variant> candidates, int version, bool perThreadStream) {
  const Variant* chosen = nullptr;
  for (const Variant& variant : candidates) {
    const bool fallback = !variant.perThreadStream && (chosen == nullptr || !chosen->perThreadStream);
    if (variant.version <= version && (variant.perThreadStream == perThreadStream || fallback)) chosen = &variant;
  }
  return chosen;
}

}  // namespace

VariantChoice findVariant(std::string_view name, int version, bool perThreadStream) {
  // Version 12.0 of NVIDIA's runtime asks for one function by its suffixed name.
  const bool suffixed = name.ends_with("_ptsz") || name.ends_with("_ptds");
  if (suffixed) name.remove_suffix(5);
  const auto candidates = std::ranges::equal_range(variants(), name, {}, &Variant::name);
  return {chooseVariant(candidates, version, perThreadStream || suffixed), !candidates.empty()};
}

}  // namespace rewarp::api
