#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driver/monitor/gpu.h"

/// The facts that nvidia-smi prints, under the names that --query-gpu and --query-compute-apps know them by.
namespace rewarp::smi {

/// A device and, in a list of processes, one of them.
struct Subject {
  monitor::Gpu& gpu;
  size_t gpuCount;
  /// Read once, so that its parts add up.
  monitor::Memory memory;
  monitor::Process process{};
};

using Value = std::optional<std::string>;

struct Field {
  std::string_view name, alias, unit;
  Value (*read)(const Subject&);
};

std::span<const Field> gpuFields();
std::span<const Field> processFields();

/// Nothing if NVIDIA's program has no such field either. One about hardware that we lack reads as absent.
std::optional<Field> findField(std::span<const Field> fields, std::string_view name);

/// The bare value of a field in either list, or "N/A".
std::string valueOf(const Subject& subject, std::string_view name);
/// With the unit, if there is a value.
std::string textOf(const Subject& subject, std::string_view name);

/// The same device with each of its processes.
std::vector<Subject> processesOf(const Subject& subject);

std::string cudaVersion();
/// The local time, in a pattern of strftime's.
std::string timeNow(const char* pattern = "%a %b %e %H:%M:%S %Y");

}  // namespace rewarp::smi
