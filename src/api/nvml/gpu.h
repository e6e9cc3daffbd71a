#pragma once

#include <nvml.h>

#include <algorithm>
#include <string_view>

#include "api/boundary.h"
#include "driver/monitor/gpu.h"

namespace rewarp::api {

struct Gpu final : Object, monitor::Gpu {
  static constexpr const char* kNoun = "device";

  Gpu(const monitor::Listing& listing, unsigned index, List list) : monitor::Gpu(listing, index, list) {}
};

inline nvmlReturn_t giveText(char& out, unsigned capacity, std::string_view text) {
  if (text.size() >= capacity) return NVML_ERROR_INSUFFICIENT_SIZE;
  *std::ranges::copy(text, &out).out = '\0';
  return NVML_SUCCESS;
}

}  // namespace rewarp::api
