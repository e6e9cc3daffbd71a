// What changes while a device works. A value that the system does not know is "not supported", without a warning, as
// it is on those of NVIDIA's GPUs that lack the sensor.

#include <chrono>
#include <utility>

#include "api/nvml/gpu.h"

namespace rewarp::api {
namespace {

nvmlReturn_t give(Reading reading, unsigned& out) {
  if (!reading) return NVML_ERROR_NOT_SUPPORTED;
  out = static_cast<unsigned>(*reading);
  return NVML_SUCCESS;
}

template <Sensor sensor>
nvmlReturn_t read(Gpu& gpu, unsigned& out) {
  return give(gpu.read(sensor), out);
}

void nvmlDeviceGetMemoryInfo(Gpu& gpu, nvmlMemory_t& out) {
  const monitor::Memory memory = gpu.memory();
  out = {.total = memory.total, .free = memory.free, .used = memory.used};
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(Gpu& gpu, nvmlMemory_v2_t& out) {
  if (out.version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  const monitor::Memory memory = gpu.memory();
  out = {.version = out.version, .total = memory.total, .reserved = 0, .free = memory.free, .used = memory.used};
  return NVML_SUCCESS;
}

template <Sensor ofProcessors, Sensor ofMemory>
nvmlReturn_t readClock(Gpu& gpu, nvmlClockType_t clock, unsigned& megahertz) {
  require(static_cast<unsigned>(clock) < NVML_CLOCK_COUNT, "a kind of clock");
  if (clock == NVML_CLOCK_VIDEO) return NVML_ERROR_NOT_SUPPORTED;
  return give(gpu.read(clock == NVML_CLOCK_MEM ? ofMemory : ofProcessors), megahertz);
}

constexpr auto nvmlDeviceGetClockInfo = readClock<Sensor::Megahertz, Sensor::MemoryMegahertz>;
constexpr auto nvmlDeviceGetMaxClockInfo = readClock<Sensor::MostMegahertz, Sensor::MostMemoryMegahertz>;
// Nothing holds an application below the highest rate.
constexpr auto nvmlDeviceGetApplicationsClock = nvmlDeviceGetMaxClockInfo;
constexpr auto nvmlDeviceGetDefaultApplicationsClock = nvmlDeviceGetMaxClockInfo;

nvmlReturn_t nvmlDeviceGetClock(Gpu& gpu, nvmlClockType_t clock, nvmlClockId_t which, unsigned& megahertz) {
  require(static_cast<unsigned>(which) < NVML_CLOCK_ID_COUNT, "the current rate of a clock, or one of its limits");
  return (which == NVML_CLOCK_ID_CURRENT ? nvmlDeviceGetClockInfo : nvmlDeviceGetMaxClockInfo)(gpu, clock, megahertz);
}

void nvmlDeviceGetPerformanceState(Gpu&, nvmlPstates_t& state) { state = NVML_PSTATE_0; }

constexpr auto nvmlDeviceGetPowerState = nvmlDeviceGetPerformanceState;

nvmlReturn_t nvmlDeviceGetUtilizationRates(Gpu& gpu, nvmlUtilization_t& out) {
  // NVML cannot say that only this one is unknown.
  out.memory = static_cast<unsigned>(gpu.read(Sensor::MemoryBusyPercent).value_or(0));
  return give(gpu.read(Sensor::BusyPercent), out.gpu);
}

nvmlReturn_t nvmlDeviceGetTemperature(Gpu& gpu, nvmlTemperatureSensors_t sensor, unsigned& celsius) {
  require(sensor == NVML_TEMPERATURE_GPU, "the GPU's thermometer");
  return give(gpu.read(Sensor::Celsius), celsius);
}

nvmlReturn_t nvmlDeviceGetTemperatureV(Gpu& gpu, nvmlTemperature_t& out) {
  if (out.version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  unsigned celsius = 0;
  const nvmlReturn_t code = nvmlDeviceGetTemperature(gpu, out.sensorType, celsius);
  out.temperature = static_cast<int>(celsius);
  return code;
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(Gpu& gpu, nvmlTemperatureThresholds_t which, unsigned& celsius) {
  return give(which == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? gpu.read(Sensor::CriticalCelsius) : std::nullopt, celsius);
}

constexpr auto nvmlDeviceGetPowerUsage = read<Sensor::Milliwatts>;
constexpr auto nvmlDeviceGetPowerManagementLimit = read<Sensor::MostMilliwatts>;
constexpr auto nvmlDeviceGetEnforcedPowerLimit = read<Sensor::MostMilliwatts>;
constexpr auto nvmlDeviceGetFanSpeed = read<Sensor::FanPercent>;
constexpr auto nvmlDeviceGetCurrPcieLinkGeneration = read<Sensor::LinkGeneration>;
constexpr auto nvmlDeviceGetMaxPcieLinkGeneration = read<Sensor::MostLinkGeneration>;
constexpr auto nvmlDeviceGetCurrPcieLinkWidth = read<Sensor::LinkWidth>;
constexpr auto nvmlDeviceGetMaxPcieLinkWidth = read<Sensor::MostLinkWidth>;

void nvmlDeviceGetNumFans(Gpu& gpu, unsigned& count) { count = gpu.read(Sensor::FanPercent) ? 1 : 0; }

nvmlReturn_t nvmlDeviceGetFanSpeed_v2(Gpu& gpu, unsigned fan, unsigned& percent) {
  require(fan == 0, "the index of a fan");
  return nvmlDeviceGetFanSpeed(gpu, percent);
}

Reading fieldOf(Gpu& gpu, unsigned field) {
  switch (field) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT: return 0;
    case NVML_FI_DEV_POWER_AVERAGE:
    case NVML_FI_DEV_POWER_INSTANT: return gpu.read(Sensor::Milliwatts);
    case NVML_FI_DEV_POWER_CURRENT_LIMIT: return gpu.read(Sensor::MostMilliwatts);
    default: return std::nullopt;
  }
}

/// Each field has a status of its own.
void nvmlDeviceGetFieldValues(Gpu& gpu, int count, nvmlFieldValue_t* fields) {
  require(count > 0, "at least one field");
  for (nvmlFieldValue_t& field : arrayOf(fields, count)) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    field = {.fieldId = field.fieldId,
             .scopeId = field.scopeId,
             .timestamp = std::chrono::duration_cast<std::chrono::microseconds>(now).count(),
             .valueType = NVML_VALUE_TYPE_UNSIGNED_INT};
    field.nvmlReturn = give(fieldOf(gpu, field.fieldId), field.value.uiVal);
  }
}

/// `count` comes in as the room in `out`.
template <class Record>
nvmlReturn_t listProcesses(Gpu& gpu, unsigned& count, Record* out) {
  const std::vector<monitor::Process> processes = gpu.processes();
  const unsigned room = std::exchange(count, processes.size());
  if (count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::ranges::transform(processes, arrayOf(out, count).begin(), [](const monitor::Process& process) {
    Record record{.pid = process.id, .usedGpuMemory = process.bytes.value_or(NVML_VALUE_NOT_AVAILABLE)};
    if constexpr (requires { record.gpuInstanceId; }) record.gpuInstanceId = record.computeInstanceId = UINT32_MAX;
    return record;
  });
  return NVML_SUCCESS;
}

constexpr auto nvmlDeviceGetComputeRunningProcesses = listProcesses<nvmlProcessInfo_v1_t>;
constexpr auto nvmlDeviceGetComputeRunningProcesses_v2 = listProcesses<nvmlProcessInfo_v2_t>;
constexpr auto nvmlDeviceGetComputeRunningProcesses_v3 = listProcesses<nvmlProcessInfo_t>;

/// No process draws through Rewarp, or shares a server.
void listNone(Gpu&, unsigned& count, void* /*out*/) { count = 0; }

constexpr auto nvmlDeviceGetGraphicsRunningProcesses = listNone;
constexpr auto nvmlDeviceGetGraphicsRunningProcesses_v2 = listNone;
constexpr auto nvmlDeviceGetGraphicsRunningProcesses_v3 = listNone;
constexpr auto nvmlDeviceGetMPSComputeRunningProcesses = listNone;
constexpr auto nvmlDeviceGetMPSComputeRunningProcesses_v2 = listNone;
constexpr auto nvmlDeviceGetMPSComputeRunningProcesses_v3 = listNone;

/// Unlike other texts, a name that is too long is cut.
nvmlReturn_t nvmlSystemGetProcessName(unsigned process, char& out, unsigned capacity) {
  require(capacity != 0, "room for a name");
  const std::string name = programOf(process);
  return name.empty() ? NVML_ERROR_NOT_FOUND : giveText(out, capacity, name.substr(0, capacity - 1));
}

}  // namespace
}  // namespace rewarp::api

#include "readings.exports"
