#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rewarp::api {

using Digest = std::array<uint8_t, 16>;

/// What NVIDIA's runtime expects before it will use a driver. `message` describes the process and its devices.
Digest answerHandshake(uint32_t request, std::string_view message);

}  // namespace rewarp::api
