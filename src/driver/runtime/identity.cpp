#include "driver/runtime/identity.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>

#include "driver/runtime/limits.h"
#include "support/environment.h"
#include "support/hash.h"
#include "support/log.h"

namespace rewarp::runtime {
namespace {

using Devices = std::vector<std::unique_ptr<device::Device>>;

std::string digestOf(const device::Info& info) {
  return hashOf(format("{} {} {}:{}:{}", info.name, info.architecture, info.pciDomain, info.pciBus, info.pciDevice));
}

/// `word` is an index, or the beginning of a UUID.
std::optional<size_t> findDevice(const Devices& all, std::string_view word) {
  size_t index = 0;
  if (std::from_chars(word.data(), word.data() + word.size(), index).ec == std::errc()) {
    return index < all.size() ? std::optional(index) : std::nullopt;
  }
  for (; word.starts_with("GPU-") && index < all.size(); ++index) {
    if (uuidTextOf(all[index]->info()).starts_with(word)) return index;
  }
  return std::nullopt;
}

/// As with NVIDIA's driver, the list ends at the first entry that names no device.
std::vector<size_t> listedIndices(const Devices& all, std::string_view list) {
  std::vector<size_t> indices;
  while (!list.empty()) {
    list.remove_prefix(std::min(list.find_first_not_of(' '), list.size()));
    const std::string_view word = list.substr(0, list.find(','));
    const auto index = findDevice(all, word);
    if (!index) break;
    if (std::ranges::count(indices, *index) != 0) {
      fail(Status::InvalidDevice, "CUDA_VISIBLE_DEVICES lists device {} twice", *index);
    }
    indices.push_back(*index);
    list.remove_prefix(std::min(word.size() + 1, list.size()));
  }
  return indices;
}

}  // namespace

std::array<uint8_t, 16> uuidOf(const device::Info& info) {
  const std::string digits = digestOf(info);
  std::array<uint8_t, 16> uuid{};
  for (size_t i = 0; i < uuid.size(); ++i) std::from_chars(&digits[2 * i], &digits[2 * i + 2], uuid[i], 16);
  return uuid;
}

std::string uuidTextOf(const device::Info& info) {
  std::string text = digestOf(info);
  for (const size_t position : {20, 16, 12, 8}) text.insert(position, "-");
  return "GPU-" + text;
}

Devices visibleDevices(Devices all) {
  // Unlike our own variables, this one means something when it is empty.
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr || (*list != '\0' && all.front()->info().alreadyFiltered)) return all;
  Devices visible;
  for (const size_t index : listedIndices(all, list)) visible.push_back(std::move(all[index]));
  if (visible.empty()) fail(Status::NoDevice, "CUDA_VISIBLE_DEVICES={} hides every device", list);
  return visible;
}

}  // namespace rewarp::runtime
