#include "driver/device/nvidia/nvidia.h"

#include <mutex>

#include "driver/device/gpu/driver.h"
#include "support/environment.h"
#include "support/folder.h"
#include "support/library.h"

namespace rewarp::device {
namespace {

using gpu::Handle;

/// From CUdevice_attribute.
enum class Attribute : int {
  ClockRate = 13,
  MultiprocessorCount = 16,
  PciBus = 33,
  PciDevice = 34,
  L2CacheSize = 38,
  ThreadsPerProcessor = 39,
  PciDomain = 50,
  Major = 75,
  Minor = 76,
  SharedBytesPerProcessor = 81,
  SharedBytesPerBlock = 97,
  BlocksPerProcessor = 106,
  ReservedSharedBytes = 111,
};

/// One side of CUDA_MEMCPY2D.
struct Side {
  size_t x = 0, y = 0;
  int memoryType = 4;  // Unified: `address` may be any.
  void* host = nullptr;
  Address address = 0;
  void* array = nullptr;
  size_t pitch = 0;
};

struct Rectangle {
  Side source, destination;
  size_t bytes = 0, rows = 0;
};

/// The CUgraphEdgeData of a programmatic dependency.
struct EarlyEdge {
  uint8_t fromPort = 1, toPort = 0, type = 1;
  uint8_t reserved[5] = {};
};

class NvidiaDriver : public gpu::Driver {
 public:
  NvidiaDriver(const Library& library, int ordinal) : library_(library), ordinal_(ordinal) {
#define REWARP_BIND(name, cuda, hip, parameters) name = library.require<int parameters>(#cuda);
    REWARP_GPU_FUNCTIONS(REWARP_BIND)
#undef REWARP_BIND
    char name[256] = {};
    size_t bytes = 0;
    check(library.require<int(char*, int, int)>("cuDeviceGetName")(name, sizeof name, ordinal), "describe the GPU");
    check(library.require<int(size_t*, int)>("cuDeviceTotalMem_v2")(&bytes, ordinal), "describe the GPU");
    info = {.name = name,
            .architecture = format("sm_{}{}", attribute(Attribute::Major), attribute(Attribute::Minor)),
            .memoryBytes = bytes,
            .processors = attribute(Attribute::MultiprocessorCount),
            .clockKilohertz = attribute(Attribute::ClockRate),
            .cacheBytes = attribute(Attribute::L2CacheSize),
            .pciDomain = attribute(Attribute::PciDomain),
            .pciBus = attribute(Attribute::PciBus),
            .pciDevice = attribute(Attribute::PciDevice)};
    info.capacity = {.threads = attribute(Attribute::ThreadsPerProcessor),
                     .blocks = attribute(Attribute::BlocksPerProcessor),
                     .sharedBytes = attribute(Attribute::SharedBytesPerProcessor),
                     .sharedBytesPerBlock = attribute(Attribute::SharedBytesPerBlock),
                     .reservedSharedBytes = attribute(Attribute::ReservedSharedBytes)};
    info.vendorOrdinal = ordinal;
    info.alreadyFiltered = true;
    info.stackBytes = codegen::gpu::kDefaultStackBytes;
    target = codegen::gpu::findTarget(info.architecture);
    if (target == nullptr) return;
    ownTarget_ = *target;
    ownTarget_.sharedBytes = info.capacity.sharedBytesPerBlock;
    target = &ownTarget_;
  }

  int activate() const override {
    std::call_once(retained_, [&] {
      retainCode_ = library_.require<int(Handle*, int)>("cuDevicePrimaryCtxRetain")(&context_, ordinal_);
    });
    return retainCode_ != 0 ? retainCode_ : setContext_(context_);
  }

  int copy(const Copy& copy, Handle stream) const override {
    if (copy.rows == 1) return copyRow_(copy.destination, copy.source, copy.bytes, stream);
    const Rectangle rectangle{{.address = copy.source, .pitch = copy.sourcePitch},
                              {.address = copy.destination, .pitch = copy.destinationPitch},
                              copy.bytes,
                              copy.rows};
    return library_.require<int(const Rectangle*, Handle)>("cuMemcpy2DAsync_v2")(&rectangle, stream);
  }

  int appendToGraph(Handle graph, Handle& last, const gpu::Dispatch& dispatch) const override {
    const Handle before = last;
    const bool startsEarly = before != nullptr && dispatch.startsEarly && addEdges_ != nullptr;
    const int code = addKernelNode(&last, graph, &before, before != nullptr && !startsEarly ? 1 : 0, &dispatch);
    const EarlyEdge edge;
    return code == 0 && startsEarly ? addEdges_(graph, &before, &last, &edge, 1) : code;
  }

  int enablePeer(int ordinal) const override {
    Handle peer = nullptr;
    const int code = library_.require<int(Handle*, int)>("cuDevicePrimaryCtxRetain")(&peer, ordinal);
    return code != 0 ? code : library_.require<int(Handle, unsigned)>("cuCtxEnablePeerAccess")(peer, 0);
  }

  int allowAllSharedMemory(Handle function) const override {
    constexpr int kMaxDynamicSharedBytes = 8;
    return library_.require<int(Handle, int, int)>("cuFuncSetAttribute")(function, kMaxDynamicSharedBytes,
                                                                         static_cast<int>(target->sharedBytes));
  }

  Error explain(int code, std::string_view action) const override {
    const char* text = nullptr;
    library_.require<int(int, const char**)>("cuGetErrorString")(code, &text);
    return {gpu::statusFor(code, Status::Internal),
            format("NVIDIA's driver could not {}: {}", action, text != nullptr ? text : "unknown error")};
  }

 private:
  uint32_t attribute(Attribute which) const {
    int value = 0;
    check(library_.require<int(int*, Attribute, int)>("cuDeviceGetAttribute")(&value, which, ordinal_),
          "describe the GPU");
    return value;
  }

  const Library library_;
  const int ordinal_;
  codegen::gpu::Target ownTarget_;  ///< One target stands for all of these GPUs, but some have more shared memory.
  mutable std::once_flag retained_;
  mutable int retainCode_ = 0;
  mutable Handle context_ = nullptr;
  int (*setContext_)(Handle) = library_.require<int(Handle)>("cuCtxSetCurrent");
  using AddEdges = int(Handle, const Handle*, const Handle*, const EarlyEdge*, size_t);
  /// Null before CUDA 12.3.
  AddEdges* addEdges_ = reinterpret_cast<AddEdges*>(library_.find("cuGraphAddDependencies_v2"));
  int (*copyRow_)(Address, Address, size_t,
                  Handle) = library_.require<int(Address, Address, size_t, Handle)>("cuMemcpyAsync");
};

}  // namespace

// The bare name would find Rewarp's own library. NVIDIA's is told from it by the compiler that is installed beside it.
std::string findNvidiaDriver() {
  const std::string folders = environment("LD_LIBRARY_PATH").value_or("") +
                              ":/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib"
                              ":/usr/local/nvidia/lib64:/usr/local/nvidia/lib:";
  for (size_t start = 0, end; (end = folders.find(':', start)) != std::string::npos; start = end + 1) {
    const std::string folder = folders.substr(start, end - start);
    if (factsOf(folder + "/libcuda.so.1") && factsOf(folder + "/libnvidia-ptxjitcompiler.so.1")) {
      return realPath(folder + "/libcuda.so.1");
    }
  }
  fail(Status::NoDevice,
       "NVIDIA's driver is not installed: its libcuda.so.1 is in no standard folder or LD_LIBRARY_PATH");
}

std::vector<std::unique_ptr<Device>> openNvidia() {
  const Library library(findNvidiaDriver());
  int count = 0;
  if (const int code = library.require<int(unsigned)>("cuInit")(0); code != 0) {
    fail(Status::NoDevice, "NVIDIA's driver does not start: error {}", code);
  }
  library.require<int(int*)>("cuDeviceGetCount")(&count);
  std::vector<std::unique_ptr<Device>> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    auto driver = std::make_shared<NvidiaDriver>(library, ordinal);
    if (driver->target != nullptr) devices.push_back(gpu::open(std::move(driver)));
  }
  if (devices.empty()) fail(Status::NoDevice, "there is no NVIDIA GPU of compute capability 8.0 or later");
  return devices;
}

}  // namespace rewarp::device
