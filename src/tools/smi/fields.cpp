#include "tools/smi/fields.h"

#include <algorithm>
#include <chrono>
#include <ctime>

#include "driver/runtime/identity.h"
#include "driver/runtime/limits.h"

namespace rewarp::smi {
namespace {

Value mebibytes(Reading bytes) { return bytes ? Value(std::to_string(*bytes >> 20)) : std::nullopt; }

template <Sensor sensor>
Value whole(const Subject& subject) {
  const Reading reading = subject.gpu.read(sensor);
  return reading ? Value(std::to_string(*reading)) : std::nullopt;
}

template <Sensor sensor>
Value watts(const Subject& subject) {
  const Reading milliwatts = subject.gpu.read(sensor);
  return milliwatts ? Value(format("{:.2f}", static_cast<double>(*milliwatts) / 1000)) : std::nullopt;
}

Value absent(const Subject& /*subject*/) { return std::nullopt; }
Value disabled(const Subject& /*subject*/) { return "Disabled"; }
Value gpuName(const Subject& subject) { return subject.gpu.info().name; }
Value uuid(const Subject& subject) { return runtime::uuidTextOf(subject.gpu.info()); }
Value busId(const Subject& subject) { return subject.gpu.busId(); }

Value timestamp(const Subject& /*subject*/) {
  using namespace std::chrono;
  const auto now = duration_cast<milliseconds>(system_clock::now().time_since_epoch());
  return format("{}.{:03}", timeNow("%Y/%m/%d %H:%M:%S"), now.count() % 1000);
}

Value capability(const Subject& /*subject*/) {
  return format("{}.{}", runtime::configuredCapability() / 10, runtime::configuredCapability() % 10);
}

#define VALUE(expression) []([[maybe_unused]] const Subject& subject) { return Value(expression); }

constexpr Field kGpuFields[] = {
    {"timestamp", "", "", timestamp},
    {"driver_version", "", "", VALUE(monitor::kDriverRelease)},
    {"count", "", "", VALUE(std::to_string(subject.gpuCount))},
    {"index", "", "", VALUE(std::to_string(subject.gpu.index()))},
    {"name", "gpu_name", "", gpuName},
    {"serial", "gpu_serial", "", absent},
    {"uuid", "gpu_uuid", "", uuid},
    {"architecture", "", "", VALUE(monitor::reportedArchitecture().name)},
    {"compute_cap", "", "", capability},
    {"compute_mode", "", "", VALUE("Default")},
    {"persistence_mode", "", "", disabled},
    {"display_active", "", "", disabled},
    {"pstate", "", "", VALUE("P0")},
    {"pci.bus_id", "gpu_bus_id", "", busId},
    {"pci.domain", "", "", VALUE(format("0x{:04X}", subject.gpu.info().pciDomain))},
    {"pci.bus", "", "", VALUE(format("0x{:02X}", subject.gpu.info().pciBus))},
    {"pci.device", "", "", VALUE(format("0x{:02X}", subject.gpu.info().pciDevice))},
    {"pcie.link.gen.current", "pcie.link.gen.gpucurrent", "", whole<Sensor::LinkGeneration>},
    {"pcie.link.gen.max", "pcie.link.gen.gpumax", "", whole<Sensor::MostLinkGeneration>},
    {"pcie.link.width.current", "", "", whole<Sensor::LinkWidth>},
    {"pcie.link.width.max", "", "", whole<Sensor::MostLinkWidth>},
    {"memory.total", "", "MiB", VALUE(mebibytes(subject.memory.total))},
    {"memory.reserved", "", "MiB", VALUE("0")},
    {"memory.used", "", "MiB", VALUE(mebibytes(subject.memory.used))},
    {"memory.free", "", "MiB", VALUE(mebibytes(subject.memory.free))},
    {"utilization.gpu", "", "%", whole<Sensor::BusyPercent>},
    {"utilization.memory", "", "%", whole<Sensor::MemoryBusyPercent>},
    {"utilization.encoder", "", "%", absent},
    {"utilization.decoder", "", "%", absent},
    {"fan.speed", "", "%", whole<Sensor::FanPercent>},
    {"temperature.gpu", "", "", whole<Sensor::Celsius>},
    {"power.draw", "", "W", watts<Sensor::Milliwatts>},
    {"power.draw.average", "gpu.power.draw.average", "W", watts<Sensor::Milliwatts>},
    {"power.draw.instant", "gpu.power.draw.instant", "W", watts<Sensor::Milliwatts>},
    {"power.limit", "gpu.power.requested_limit", "W", watts<Sensor::MostMilliwatts>},
    {"enforced.power.limit", "gpu.power.current_limit", "W", watts<Sensor::MostMilliwatts>},
    {"power.default_limit", "gpu.power.default_limit", "W", absent},
    {"power.min_limit", "gpu.power.min_limit", "W", absent},
    {"power.max_limit", "gpu.power.max_limit", "W", absent},
    {"clocks.current.graphics", "clocks.gr", "MHz", whole<Sensor::Megahertz>},
    {"clocks.current.sm", "clocks.sm", "MHz", whole<Sensor::Megahertz>},
    {"clocks.current.memory", "clocks.mem", "MHz", whole<Sensor::MemoryMegahertz>},
    {"clocks.current.video", "clocks.video", "MHz", absent},
    {"clocks.max.graphics", "clocks.max.gr", "MHz", whole<Sensor::MostMegahertz>},
    {"clocks.max.sm", "", "MHz", whole<Sensor::MostMegahertz>},
    {"clocks.max.memory", "clocks.max.mem", "MHz", whole<Sensor::MostMemoryMegahertz>},
};

constexpr Field kProcessFields[] = {
    {"timestamp", "", "", timestamp},
    {"gpu_name", "", "", gpuName},
    {"gpu_bus_id", "", "", busId},
    {"gpu_serial", "", "", absent},
    {"gpu_uuid", "", "", uuid},
    {"pid", "", "", VALUE(std::to_string(subject.process.id))},
    {"process_name", "name", "", VALUE(programOf(subject.process.id))},
    {"used_gpu_memory", "used_memory", "MiB", VALUE(mebibytes(subject.process.bytes))},
};

#undef VALUE

/// The other fields of NVIDIA's program, each by the beginning of its name.
constexpr std::string_view kAbsentFields[] = {
    "accounting.",
    "addressing_mode",
    "c2c.",
    "clocks.applications.",
    "clocks.default_applications.",
    "clocks_event_reasons",
    "clocks_throttle_reasons.",
    "display_attached",
    "display_mode",
    "dramEncryption.",
    "driver_model.",
    "ecc.",
    "encoder.stats.",
    "fabric.",
    "gom.",
    "gpu_operation_mode.",
    "gpu_recovery_action",
    "gsp.",
    "hostname",
    "inforom.",
    "mig.mode.",
    "module.",
    "pci.baseClass",
    "pci.device_id",
    "pci.subClass",
    "pci.sub_device_id",
    "pcie.link.gen.hostmax",
    "platform.",
    "power.management",
    "power_smoothing.",
    "protected_memory.",
    "remapped_rows.",
    "retired_pages.",
    "temperature.gpu.tlimit",
    "temperature.memory",
    "utilization.jpeg",
    "utilization.ofa",
    "vbios_version",
    "vgpu_",
};

Field knownField(std::string_view name) {
  const std::optional<Field> field = findField(kGpuFields, name);
  return field ? *field : findField(kProcessFields, name).value();
}

}  // namespace

std::span<const Field> gpuFields() { return kGpuFields; }
std::span<const Field> processFields() { return kProcessFields; }

std::optional<Field> findField(std::span<const Field> fields, std::string_view name) {
  for (const Field& field : fields) {
    if (!name.empty() && (field.name == name || field.alias == name)) return field;
  }
  const auto covers = [&](std::string_view beginning) { return name.starts_with(beginning); };
  if (fields.data() != kGpuFields || std::ranges::none_of(kAbsentFields, covers)) return std::nullopt;
  return Field{.name = name, .read = absent};
}

std::string valueOf(const Subject& subject, std::string_view name) {
  return knownField(name).read(subject).value_or("N/A");
}

std::string textOf(const Subject& subject, std::string_view name) {
  const Field field = knownField(name);
  const Value value = field.read(subject);
  return value && !field.unit.empty() ? format("{} {}", *value, field.unit) : value.value_or("N/A");
}

std::vector<Subject> processesOf(const Subject& subject) {
  std::vector<Subject> subjects;
  for (const monitor::Process& process : subject.gpu.processes()) subjects.emplace_back(subject).process = process;
  return subjects;
}

std::string cudaVersion() {
  return format("{}.{}", runtime::kDriverVersion / 1000, runtime::kDriverVersion % 1000 / 10);
}

std::string timeNow(const char* pattern) {
  const std::time_t now = std::time(nullptr);
  char text[64];
  return {text, std::strftime(text, sizeof text, pattern, std::localtime(&now))};
}

}  // namespace rewarp::smi
