#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>

#include "api/nvml/gpu.h"
#include "driver/runtime/identity.h"
#include "driver/runtime/limits.h"

// What frameworks and monitors ask of NVML. Like NVIDIA's, it lists devices whatever CUDA_VISIBLE_DEVICES says.
namespace rewarp::api {
namespace {

std::mutex mutex;
std::atomic<unsigned> users = 0;
/// Filled by the first user and then kept, so that it can be read without the lock.
auto& gpus = *new std::vector<std::shared_ptr<Gpu>>;

template <class Predicate>
nvmlDevice_t findGpu(const Predicate& matches) {
  const auto found = std::ranges::find_if(gpus, [&](const auto& gpu) { return matches(gpu->info()); });
  if (found == gpus.end()) fail(Status::NotFound, "there is no such device");
  return handleOf(**found);
}

void nvmlInit_v2() {
  const std::lock_guard lock(mutex);
  if (gpus.empty()) {
    for (const monitor::Listing& listing : monitor::listThroughChild()) {
      gpus.push_back(publish<Gpu>(listing, gpus.size(), monitor::listThroughChild));
    }
  }
  ++users;
}

void nvmlInitWithFlags(unsigned) { nvmlInit_v2(); }

void nvmlShutdown() {
  const std::lock_guard lock(mutex);
  admit();
  --users;
}

const char* nvmlErrorString(nvmlReturn_t code) {
  switch (code) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE: return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_MEMORY: return "Insufficient Memory";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH: return "Argument Version Mismatch";
    default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char& out, unsigned capacity) {
  return giveText(out, capacity, monitor::kDriverRelease);
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char& out, unsigned capacity) {
  return giveText(out, capacity, format("{}.{}", runtime::kDriverVersion / 1000, monitor::kDriverRelease));
}

void nvmlSystemGetCudaDriverVersion(int& version) { version = runtime::kDriverVersion; }

void nvmlDeviceGetCount_v2(unsigned& count) { count = gpus.size(); }

void nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t& out) {
  require(index < gpus.size(), "the index of a device");
  out = handleOf(*gpus[index]);
}

void nvmlDeviceGetHandleByUUID(const char& uuid, nvmlDevice_t& out) {
  out = findGpu([&](const device::Info& info) { return runtime::uuidTextOf(info) == &uuid; });
}

void nvmlDeviceGetHandleByPciBusId_v2(const char& id, nvmlDevice_t& out) {
  unsigned domain = 0, bus = 0, slot = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): a number that overflows matches no device.
  require(std::sscanf(&id, "%x:%x:%x", &domain, &bus, &slot) == 3, "a PCI address such as 0000:03:00.0");
  out = findGpu([&](const device::Info& info) {
    return info.pciDomain == domain && info.pciBus == bus && info.pciDevice == slot;
  });
}

void nvmlDeviceGetIndex(Gpu& gpu, unsigned& index) { index = gpu.index(); }

constexpr auto nvmlDeviceGetMinorNumber = nvmlDeviceGetIndex;

nvmlReturn_t nvmlDeviceGetName(Gpu& gpu, char& out, unsigned capacity) {
  return giveText(out, capacity, gpu.info().name);
}

nvmlReturn_t nvmlDeviceGetUUID(Gpu& gpu, char& out, unsigned capacity) {
  return giveText(out, capacity, runtime::uuidTextOf(gpu.info()));
}

void nvmlDeviceGetPciInfo_v2(Gpu& gpu, nvmlPciInfo_t& out) {
  const device::Info& info = gpu.info();
  out.domain = info.pciDomain;
  out.bus = info.pciBus;
  out.device = info.pciDevice;
  out.pciDeviceId = out.pciSubSystemId = 0;
  giveText(*out.busIdLegacy, sizeof out.busIdLegacy, format("{:04X}:{:02X}:{:02X}.0", out.domain, out.bus, out.device));
}

// The older versions end before this field.
void nvmlDeviceGetPciInfo_v3(Gpu& gpu, nvmlPciInfo_t& out) {
  nvmlDeviceGetPciInfo_v2(gpu, out);
  giveText(*out.busId, sizeof out.busId, gpu.busId());
}

constexpr auto nvmlDeviceGetPciInfo = nvmlDeviceGetPciInfo_v2;

void nvmlDeviceGetCudaComputeCapability(Gpu&, int& major, int& minor) {
  const auto capability = static_cast<int>(runtime::configuredCapability());
  major = capability / 10;
  minor = capability % 10;
}

void nvmlDeviceGetBrand(Gpu&, nvmlBrandType_t& brand) { brand = NVML_BRAND_UNKNOWN; }

void nvmlDeviceGetComputeMode(Gpu&, nvmlComputeMode_t& mode) { mode = NVML_COMPUTEMODE_DEFAULT; }

void nvmlDeviceGetArchitecture(Gpu&, unsigned& number) { number = monitor::reportedArchitecture().nvmlNumber; }

void nvmlDeviceGetNumGpuCores(Gpu& gpu, unsigned& cores) {
  cores = gpu.info().processors * monitor::reportedArchitecture().coresPerProcessor;
}

void nvmlDeviceGetMemoryBusWidth(Gpu&, unsigned& bits) { bits = runtime::kMemoryBusBits; }

void nvmlDeviceGetMultiGpuBoard(Gpu&, unsigned& hasSeveral) { hasSeveral = 0; }

void nvmlDeviceGetPersistenceMode(Gpu&, nvmlEnableState_t& mode) { mode = NVML_FEATURE_DISABLED; }

constexpr auto nvmlDeviceGetDisplayActive = nvmlDeviceGetPersistenceMode;

/// Some of NVIDIA's GPUs give this answer as well, so programs expect it and it needs no warning.
template <class... Ignored>
nvmlReturn_t lacking(Gpu&, Ignored...) {
  return NVML_ERROR_NOT_SUPPORTED;
}

constexpr auto nvmlDeviceGetMigMode = lacking<unsigned*, unsigned*>;
constexpr auto nvmlDeviceGetNvLinkState = lacking<unsigned, nvmlEnableState_t*>;
constexpr auto nvmlDeviceGetGpuFabricInfoV = lacking<nvmlGpuFabricInfoV_t*>;
constexpr auto nvmlDeviceGetSerial = lacking<char*, unsigned>;
constexpr auto nvmlDeviceGetEccMode = lacking<nvmlEnableState_t*, nvmlEnableState_t*>;
constexpr auto nvmlDeviceGetTotalEccErrors = lacking<nvmlMemoryErrorType_t, nvmlEccCounterType_t, unsigned long long*>;
constexpr auto nvmlDeviceGetEncoderUtilization = lacking<unsigned*, unsigned*>;
constexpr auto nvmlDeviceGetDecoderUtilization = lacking<unsigned*, unsigned*>;
constexpr auto nvmlDeviceGetPcieThroughput = lacking<nvmlPcieUtilCounter_t, unsigned*>;
constexpr auto nvmlDeviceGetTotalEnergyConsumption = lacking<unsigned long long*>;
constexpr auto nvmlDeviceGetDriverModel = lacking<nvmlDriverModel_t*, nvmlDriverModel_t*>;
constexpr auto nvmlDeviceGetDriverModel_v2 = nvmlDeviceGetDriverModel;

void nvmlSystemGetConfComputeState(nvmlConfComputeSystemState_t& out) {
  out = {.environment = NVML_CC_SYSTEM_ENVIRONMENT_UNAVAILABLE,
         .ccFeature = NVML_CC_SYSTEM_FEATURE_DISABLED,
         .devToolsMode = NVML_CC_SYSTEM_DEVTOOLS_MODE_OFF};
}

}  // namespace

int codeOf(Status status) {
  switch (status) {
    case Status::Ok: return NVML_SUCCESS;
    case Status::NotInitialized: return NVML_ERROR_UNINITIALIZED;
    case Status::InvalidValue:
    case Status::InvalidHandle: return NVML_ERROR_INVALID_ARGUMENT;
    case Status::NotSupported: return NVML_ERROR_NOT_SUPPORTED;
    case Status::NotFound: return NVML_ERROR_NOT_FOUND;
    case Status::NoDevice: return NVML_ERROR_DRIVER_NOT_LOADED;
    case Status::OutOfMemory: return NVML_ERROR_MEMORY;
    default: return NVML_ERROR_UNKNOWN;
  }
}

void admit() {
  if (users == 0) fail(Status::NotInitialized, "nvmlInit has not been called");
}

}  // namespace rewarp::api

#include "nvml.exports"
