#include "driver/device/hip/hip.h"

#include <algorithm>
#include <cstring>

#include "driver/device/gpu/driver.h"
#include "driver/device/gpu/occupancy.h"
#include "driver/device/gpu/page_faults.h"
#include "driver/device/hip/access.h"
#include "driver/device/hip/memory.h"
#include "support/draws.h"
#include "support/environment.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/library.h"
#include "support/log.h"
#include "support/platform.h"
#include "support/rocm.h"
#include "support/self.h"

// HIP's interface is declared here, from hip_runtime_api.h of version 6, so that Rewarp builds without it.
namespace rewarp::device {
namespace {

using gpu::Handle;

constexpr int kOldestMajor = 6, kNewestKnownMajor = 7;

enum class Attribute : int {
  ClockRate = 5,
  ConcurrentManagedAccess = 9,
  CooperativeLaunch = 10,
  HostNativeAtomics = 15,
  Integrated = 16,
  L2CacheSize = 19,
  MultiprocessorCount = 63,
  PciBus = 67,
  PciDevice = 68,
  PciDomain = 69,
  WallClockRate = 10017,
};

/// What hipGetDevicePropertiesR0600 fills. The suffix fixes its layout.
struct Properties {
  char name[256];
  char beforeMemory[32];
  uint64_t totalMemory;
  char beforeArchitecture[864];
  char architecture[256];
  char rest[56];
};
static_assert(offsetof(Properties, architecture) == 1160 && sizeof(Properties) == 1472);

/// hipKernelNodeParams. A module's function may stand for the host's.
struct KernelNode {
  Dim3 block;
  void** extra;
  Handle function;
  Dim3 grid;
  void** arguments;
  uint32_t sharedBytes;
};

class HipDriver : public gpu::Driver {
 public:
  HipDriver(const Library& library, int ordinal) : library_(library), ordinal_(ordinal) {
#define REWARP_BIND(name, cuda, hip, parameters) name = library.require<int parameters>(#hip);
    REWARP_GPU_FUNCTIONS(REWARP_BIND)
#undef REWARP_BIND
    Properties properties{};
    check(library.require<int(Properties*, int)>("hipGetDevicePropertiesR0600")(&properties, ordinal),
          "describe the GPU");
    const std::string architecture = properties.architecture;
    info = {.name = properties.name,
            .architecture = architecture.substr(0, architecture.find(':')),
            .memoryBytes = properties.totalMemory,
            .processors = std::max(attribute(Attribute::MultiprocessorCount), 1U),
            .clockKilohertz = attribute(Attribute::ClockRate),
            .cacheBytes = attribute(Attribute::L2CacheSize),
            .pciDomain = attribute(Attribute::PciDomain),
            .pciBus = attribute(Attribute::PciBus),
            .pciDevice = attribute(Attribute::PciDevice)};
    info.vendorOrdinal = ordinal;
    hipPath = library.path();
    target = codegen::gpu::findTarget(info.architecture);
    if (target != nullptr) describeMemory();
    launchesCooperatively = attribute(Attribute::CooperativeLaunch) != 0;
    if (const uint32_t rate = attribute(Attribute::WallClockRate)) tickKilohertz = rate;
    // CUDA's pinned memory is coherent while kernels run.
    constexpr unsigned kCoherent = 0x40000000;
    hostFlags |= kCoherent;
    if (!kOnWindows) virtualMemory = hipVirtualMemory(library, *this, ordinal);
  }

  /// Zero if HIP does not know it.
  uint32_t attribute(Attribute which) const {
    int value = 0;
    return library_.require<int(int*, Attribute, int)>("hipDeviceGetAttribute")(&value, which, ordinal_) == 0 ? value
                                                                                                              : 0;
  }

  int activate() const override { return setDevice_(ordinal_); }

  int copy(const Copy& copy, Handle stream) const override {
    constexpr int kAnyDirection = 4;
    if (copy.rows == 1) return copyRow_(copy.destination, copy.source, copy.bytes, kAnyDirection, stream);
    return copyRows_(copy.destination, copy.destinationPitch, copy.source, copy.sourcePitch, copy.bytes, copy.rows,
                     kAnyDirection, stream);
  }

  int appendToGraph(Handle graph, Handle& last, const gpu::Dispatch& dispatch) const override {
    const KernelNode node{.block = dispatch.block,
                          .function = dispatch.function,
                          .grid = dispatch.grid,
                          .arguments = dispatch.arguments,
                          .sharedBytes = dispatch.sharedBytes};
    const Handle before = last;
    return addKernelNode(&last, graph, &before, before != nullptr ? 1 : 0, &node);
  }

  int enablePeer(int ordinal) const override {
    return library_.require<int(int, unsigned)>("hipDeviceEnablePeerAccess")(ordinal, 0);
  }

  int allowAllSharedMemory(Handle /*function*/) const override { return 0; }

  void forgetLastError() const override { takeLastError_(); }

  void prepareManaged(Address address, size_t bytes) const override {
    // Without HMM, managed memory is pinned and coarse-grained from the start.
    if (!hasHmm_) return;
    constexpr int kCoarseGrained = 100;
    // The GPU's cache then does the atomics for which the bus has no means.
    if (!info.concurrentManagedAccess)
      check(advise_(address, bytes, kCoarseGrained, ordinal_), "set up managed memory");
    if (info.migratesManagedMemory && gpu::openGpuCount() == 1) withdrawOtherGpus(library_, info, address, bytes);
  }

  void migrate(Address address, size_t bytes, Place to) const override {
    if (!info.migratesManagedMemory) return;
    // HIP's prefetch returns only when all earlier work of its stream is done, so it has a stream to itself.
    std::call_once(migrationStarted_, [this] { migrations_ = newStream(true); });
    current();
    noteRefusal(prefetch_(address, bytes, ordinalOf(to), migrations_), "move managed memory");
  }

  void advise(Address address, size_t bytes, Advice advice, Place about) const override {
    // Every GPU that the application sees has access already, and HIP would take this as a wish never to migrate.
    if (!info.migratesManagedMemory || advice == Advice::AccessedBy || advice == Advice::NotAccessedBy) return;
    current();
    noteRefusal(advise_(address, bytes, static_cast<int>(advice), ordinalOf(about)), "take advice");
  }

  Error explain(int code, std::string_view action) const override {
    // Below this, HIP has the codes of CUDA's runtime for bad configurations, pitches, pointers and directions.
    constexpr int kInsufficientDriver = 35;
    const Status status = gpu::statusFor(code, code < kInsufficientDriver ? Status::InvalidValue : Status::Internal);
    return {status,
            format("HIP could not {}: {}", action, library_.require<const char*(int)>("hipGetErrorString")(code))};
  }

 private:
  void describeMemory() {
    hasHmm_ = attribute(Attribute::ConcurrentManagedAccess) != 0;
    info.integrated = attribute(Attribute::Integrated) != 0 || target->isIntegrated();
    info.hostAtomics = attribute(Attribute::HostNativeAtomics) != 0;
    info.concurrentManagedAccess = hasHmm_ && info.hostAtomics;
    info.migratesManagedMemory = hasHmm_ && !info.integrated;
    info.stackBytes = codegen::gpu::kDefaultStackBytes;
    info.localBytes = target->localBytes;
    info.capacity = gpu::capacityOf(*target);
  }

  int ordinalOf(Place place) const { return place == kHost ? -1 : ordinal_; }

  void noteRefusal(int code, std::string_view action) const {
    if (code != 0) debug(explain(code, action).what());
  }

  const Library library_;
  const int ordinal_;
  bool hasHmm_ = false;
  mutable std::once_flag migrationStarted_;
  mutable Handle migrations_ = nullptr;
  int (*prefetch_)(Address, size_t, int,
                   Handle) = library_.require<int(Address, size_t, int, Handle)>("hipMemPrefetchAsync");
  int (*advise_)(Address, size_t, int, int) = library_.require<int(Address, size_t, int, int)>("hipMemAdvise");
  int (*takeLastError_)() = library_.require<int()>("hipGetLastError");
  int (*setDevice_)(int) = library_.require<int(int)>("hipSetDevice");
  int (*copyRow_)(Address, Address, size_t, int,
                  Handle) = library_.require<int(Address, Address, size_t, int, Handle)>("hipMemcpyAsync");
  int (*copyRows_)(Address, size_t, Address, size_t, size_t, size_t, int, Handle) =
      library_.require<int(Address, size_t, Address, size_t, size_t, size_t, int, Handle)>("hipMemcpy2DAsync");
};

std::vector<std::string> candidatePaths() {
  std::vector<std::string> names;
  for (int major = kNewestKnownMajor; major >= kOldestMajor; --major)
    names.push_back(kOnWindows ? format("amdhip64_{}.dll", major) : format("libamdhip64.so.{}", major));
  names.emplace_back(kOnWindows ? "amdhip64.dll" : "libamdhip64.so");
  std::vector<std::string> paths;
  for (const std::string& folder : rocmFolders()) {
    for (const char* place : {kOnWindows ? "/bin/" : "/lib/", "/lib64/"}) {
      for (const std::string& name : names) {
        if (factsOf(folder + place + name)) paths.push_back(folder + place + name);
      }
    }
  }
  paths.insert(paths.end(), names.begin(), names.end());
  return paths;
}

/// HIP asks for this library by its name alone, and Windows would not look for that beside HIP.
void loadCodeManagerBeside(const std::string& hip) {
  for (const FileFacts& file : listFolder(folderOf(hip))) {
    if (file.name.starts_with("amd_comgr") && file.name.ends_with(".dll"))
      debug(format("using {}", Library(folderOf(hip) + "/" + file.name).path()));
  }
}

Library loadHip() {
  std::string reason;
  for (const std::string& path : candidatePaths()) {
    try {
      if (kOnWindows) loadCodeManagerBeside(path);
      Library library(path);
      if (library.find("hipGetDevicePropertiesR0600") != nullptr) return library;
      if (reason.empty()) reason = format("{} is older than HIP {}", path, kOldestMajor);
    } catch (const Error& error) {
      const bool absent = std::string_view(error.what()).starts_with(path + ": cannot open");
      if (reason.empty() && !absent) reason = format("HIP cannot be loaded: {}", error.what());
    }
  }
  fail(Status::NoDevice, "{}",
       reason.empty() ? "AMD's HIP runtime is not installed (see HIP_PATH and ROCM_PATH)" : reason);
}

// HIP would apply CUDA_VISIBLE_DEVICES to its own order, in which an integrated GPU may come first. It is for our
// order, so HIP sees a list of all devices while it starts. Replacing a variable does not move the environment.
int startHip(const Library& library) {
  constexpr const char* kVisible = "CUDA_VISIBLE_DEVICES";
  const auto visible = environment(kVisible);
  std::string all = "0";
  for (int i = 1; i < 64; ++i) all += format(",{}", i);
  if (visible) setEnvironment(kVisible, all);
  int count = 0, code = 0;
  startVendor([&] { code = library.require<int(int*)>("hipGetDeviceCount")(&count); });
  if (visible) setEnvironment(kVisible, *visible);
  return code == 0 ? count : 0;
}

}  // namespace

HipInstallation findHip() {
  const Library library = loadHip();
  startHip(library);
  int version = 0;
  library.require<int(int*)>("hipRuntimeGetVersion")(&version);
  return {library.path(), version / 10000000, version / 100000 % 100};
}

std::vector<std::unique_ptr<Device>> openHip() {
  const Library library = loadHip();
  const int count = startHip(library);
  if (count == 0) {
    fail(Status::NoDevice, "HIP finds no AMD GPU (it needs {})",
         kOnWindows ? "AMD's Adrenalin driver" : "the amdgpu driver, and access to /dev/kfd");
  }
  gpu::watchForPageFaults(library);
  std::vector<std::shared_ptr<HipDriver>> drivers;
  std::string unsupported;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    auto driver = std::make_shared<HipDriver>(library, ordinal);
    if (driver->target != nullptr) {
      drivers.push_back(std::move(driver));
    } else {
      unsupported = format("{} ({}) is not a supported GPU", driver->info.name, driver->info.architecture);
      debug(unsupported);
    }
  }
  if (drivers.empty()) fail(Status::NoDevice, "{}", unsupported);
  std::stable_partition(drivers.begin(), drivers.end(), [](const auto& driver) { return !driver->info.integrated; });
  std::vector<std::unique_ptr<Device>> devices;
  for (auto& driver : drivers) devices.push_back(gpu::open(std::move(driver)));
  return devices;
}

}  // namespace rewarp::device
