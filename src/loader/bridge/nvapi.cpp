// nvapi.dll, with only the functions by which PhysX finds a GPU. The numbers and layouts are those of NVIDIA's nvapi.h.
#include <cstdint>
#include <cstdio>

// The 32-bit driver's.
extern "C" {
__declspec(dllimport) unsigned __stdcall cuInit(unsigned flags);
__declspec(dllimport) unsigned __stdcall cuDeviceGetName(char* name, int bytes, int device);
}

namespace {

enum Result : int { kOk = 0, kInvalidArgument = -5, kNoDevice = -6, kWrongVersion = -9, kNotAGpu = -101 };

constexpr int kStringBytes = 64;
/// The host serves one device.
constexpr uintptr_t kGpu = 0x100;

Result initialize() { return cuInit(0) == 0 ? kOk : kNoDevice; }

// Nothing was acquired.
Result unload() { return kOk; }

Result getErrorMessage(int result, char* text) {
  if (text == nullptr) return kInvalidArgument;
  std::snprintf(text, kStringBytes, "NVAPI status %d", result);
  return kOk;
}

Result listGpus(uintptr_t* gpus, uint32_t* count) {
  if (gpus == nullptr || count == nullptr) return kInvalidArgument;
  *count = initialize() == kOk;
  gpus[0] = kGpu;
  return *count != 0 ? kOk : kNoDevice;
}

Result getName(uintptr_t gpu, char* name) {
  if (name == nullptr) return kInvalidArgument;
  return gpu == kGpu && cuDeviceGetName(name, kStringBytes, 0) == 0 ? kOk : kNotAGpu;
}

/// A GPU's number is its handle.
Result convertIdentity(uintptr_t given, uintptr_t* other) {
  if (other == nullptr) return kInvalidArgument;
  *other = kGpu;
  return given == kGpu ? kOk : kNotAGpu;
}

struct DriverVersion {
  uint32_t version, driver, changeList;
  char branch[kStringBytes], adapter[kStringBytes];
};

Result getDriverVersion(uintptr_t /*display*/, DriverVersion* out) {
  // The release that brought the version of CUDA that we report.
  constexpr uint32_t kRelease = 58000;
  if (out == nullptr) return kInvalidArgument;
  if (out->version != (sizeof(DriverVersion) | 1 << 16)) return kWrongVersion;
  *out = {out->version, kRelease, 0, "Rewarp"};
  return initialize() == kOk ? getName(kGpu, out->adapter) : kNoDevice;
}

struct Topology {
  uint32_t version, count;
  struct {
    uintptr_t gpu;
    uint32_t flags;
  } gpus[8];
};

Result listComputingGpus(Topology* topology) {
  constexpr uint32_t kFirstVersion = sizeof(Topology) | 1 << 16, kPhysicsCapable = 1, kPhysicsEnabled = 2,
                     kPhysicsRecommended = 8;
  if (topology == nullptr) return kInvalidArgument;
  if (topology->version != kFirstVersion) return kWrongVersion;
  topology->gpus[0].flags = kPhysicsCapable | kPhysicsEnabled | kPhysicsRecommended;
  return listGpus(&topology->gpus[0].gpu, &topology->count);
}

}  // namespace

/// Null for any other function, which NVIDIA's stubs in the program report as not implemented.
extern "C" __declspec(dllexport) void* nvapi_QueryInterface(uint32_t id) {
  switch (id) {
    case 0x0150e828: return reinterpret_cast<void*>(initialize);
    case 0xd22bdd7e: return reinterpret_cast<void*>(unload);
    case 0x6c2d048c: return reinterpret_cast<void*>(getErrorMessage);
    case 0xe5ac921f: return reinterpret_cast<void*>(listGpus);
    case 0xceee8e9f: return reinterpret_cast<void*>(getName);
    case 0x5786cc6e: return reinterpret_cast<void*>(listComputingGpus);
    case 0xf951a4d1: return reinterpret_cast<void*>(getDriverVersion);
    case 0x6533ea3e:
    case 0x5380ad1a: return reinterpret_cast<void*>(convertIdentity);
    default: return nullptr;
  }
}
