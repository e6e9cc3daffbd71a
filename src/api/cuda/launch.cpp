#include <algorithm>
#include <bit>
#include <cstring>

#include "api/cuda/work.h"
#include "driver/runtime/event.h"
#include "driver/runtime/limits.h"
#include "driver/runtime/module.h"

namespace rewarp::api {

std::vector<std::byte> packParameters(const Function& function, void** pointers, void** extra) {
  const ptx::KernelSignature& kernel = function.signature();
  std::vector<std::byte> packed(kernel.parameterBytes);
  require(pointers == nullptr || extra == nullptr, "arguments in one form only");
  if (pointers != nullptr) {
    for (const ptx::Parameter& parameter : kernel.parameters) {
      require(*pointers != nullptr, "a pointer to each argument");
      std::memcpy(packed.data() + parameter.offset, *pointers++, parameter.bytes);
    }
    return packed;
  }
  const void* buffer = nullptr;
  const size_t* bytes = nullptr;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    require(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE, "known extras");
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = static_cast<const size_t*>(extra[1]);
  }
  if (packed.empty()) return packed;
  require(buffer != nullptr && bytes != nullptr && *bytes != 0, "the kernel's arguments");
  std::memcpy(packed.data(), buffer, std::min(*bytes, packed.size()));
  return packed;
}

runtime::SharedMode sharedModeOf(unsigned mode) {
  require(mode <= CU_SHARED_MEMORY_MODE_PREFER_OVERSIZED_SHARED_MEMORY, "a known mode for shared memory");
  return static_cast<runtime::SharedMode>(mode);
}

void applyAttribute(runtime::LaunchOperation& launch, CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) launch.cooperative = value.cooperative != 0;
  if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    const runtime::Dim3 cluster{value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    launch.cluster = cluster == runtime::Dim3{0, 0, 0} ? std::nullopt : std::optional(cluster);
  }
  if (id == CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE) {
    const CUlaunchAttributePortableClusterMode mode = value.portableClusterSizeMode;
    require(numberOf(mode) <= CU_LAUNCH_PORTABLE_CLUSTER_MODE_ALLOW_NON_PORTABLE, "a known mode for clusters");
    launch.allowsLargeClusters = mode == CU_LAUNCH_PORTABLE_CLUSTER_MODE_ALLOW_NON_PORTABLE;
    if (mode == CU_LAUNCH_PORTABLE_CLUSTER_MODE_DEFAULT) launch.allowsLargeClusters.reset();
  }
  if (id == CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE) launch.sharedMode = sharedModeOf(value.sharedMemoryMode);
  if (id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && value.deviceUpdatableKernelNode.deviceUpdatable != 0) {
    fail(Status::NotSupported, "kernels cannot update graph nodes");
  }
}

bool isLaunchAttribute(CUlaunchAttributeID id) {
  constexpr unsigned kUnassigned = 15;
  return id < CU_LAUNCH_ATTRIBUTE_MAX && id != kUnassigned;
}

runtime::Hints::Value hintOf(CUlaunchAttributeID id, CUlaunchAttributeValue value) {
  constexpr unsigned kMostDomains = 4;  // Of any of NVIDIA's GPUs.
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      value.priority = std::clamp(value.priority, runtime::kGreatestPriority, runtime::kLeastPriority);
      break;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      require(numberOf(value.memSyncDomain) <= CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE, "a known domain");
      break;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
      require(std::max(value.memSyncDomainMap.default_, value.memSyncDomainMap.remote) < kMostDomains,
              "domains that exist");
      break;
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      require(value.sharedMemCarveout <= CU_SHAREDMEM_CARVEOUT_MAX_SHARED, "a percentage");
      break;
    default: break;
  }
  return std::bit_cast<runtime::Hints::Value>(value);
}

CUlaunchAttributeValue attributeOf(const runtime::Hints::Value& hint) {
  return std::bit_cast<CUlaunchAttributeValue>(hint);
}

namespace {

using runtime::LaunchOperation;

void submitLaunch(Stream& stream, CUfunction handle, LaunchOperation launch, void** pointers, void** extra) {
  launch.function = functionIn(stream.context(), numberOf(handle));
  if (&launch.function->module().context() != &stream.context()) {
    fail(Status::InvalidHandle, "the function and the stream belong to different contexts");
  }
  launch.parameters = packParameters(*launch.function, pointers, extra);
  if (const GreenContext* green = greenContextFor(stream)) launch.processors = green->processors();
  validate(launch);
  stream.submit(std::move(launch));
}

void cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                    unsigned blockY, unsigned blockZ, unsigned sharedBytes, Stream& stream, void** pointers,
                    void** extra) {
  submitLaunch(stream, function, {{}, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes}, pointers, extra);
}

void cuLaunchCooperativeKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                               unsigned blockY, unsigned blockZ, unsigned sharedBytes, Stream& stream,
                               void** pointers) {
  submitLaunch(stream, function, {{}, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, true}, pointers,
               nullptr);
}

void cuLaunchKernelEx(const CUlaunchConfig& config, CUfunction function, void** pointers, void** extra) {
  const auto stream = resolve<Stream>(config.hStream);
  LaunchOperation launch{.grid = {config.gridDimX, config.gridDimY, config.gridDimZ},
                         .block = {config.blockDimX, config.blockDimY, config.blockDimZ},
                         .dynamicSharedBytes = config.sharedMemBytes};
  // These events may fire before the kernel ends, but need not.
  std::vector<std::shared_ptr<Event>> events;
  for (const auto& [id, padding, value] : arrayOf(config.attrs, config.numAttrs)) {
    applyAttribute(launch, id, value);
    switch (id) {
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
        events.push_back(resolve<Event>(value.programmaticEvent.event));
        break;
      case CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT:
        events.push_back(resolve<Event>(value.launchCompletionEvent.event));
        break;
      default: require(isLaunchAttribute(id), "known launch attributes");
    }
  }
  submitLaunch(*stream, function, std::move(launch), pointers, extra);
  for (const auto& event : events) event->record(*stream);
}

// The mode only says how the thread that calls the function waits.
void cuLaunchHostFunc_v2(Stream& stream, CUhostFn function, void* data, unsigned mode) {
  require(mode <= CU_HOST_TASK_SPINWAIT, "a known way to wait");
  require(function != nullptr, "a function, not null");
  stream.submit(runtime::HostOperation{function, data, mode});
}

void cuLaunchHostFunc(Stream& stream, CUhostFn function, void* data) {
  cuLaunchHostFunc_v2(stream, function, data, CU_HOST_TASK_BLOCKING);
}

/// The launch interface of CUDA 3 and older sets a launch up piece by piece, in the function itself.
struct PendingLaunches : Context::Extension {
  explicit PendingLaunches(Context&) {}

  std::mutex mutex;
  std::map<Handle, LaunchOperation> launches;
};

template <class Use>
void withPendingLaunch(Function& function, const Use& use) {
  const auto pending = function.module().context().extension<PendingLaunches>();
  const std::lock_guard lock(pending->mutex);
  LaunchOperation& launch = pending->launches[function.handle()];
  launch.parameters.resize(function.signature().parameterBytes);
  use(launch);
}

void cuFuncSetBlockShape(Function& function, int x, int y, int z) {
  require(x > 0 && y > 0 && z > 0, "a block with threads");
  withPendingLaunch(function, [&](LaunchOperation& launch) { launch.block = {unsigned(x), unsigned(y), unsigned(z)}; });
}

void cuFuncSetSharedSize(Function& function, unsigned bytes) {
  withPendingLaunch(function, [&](LaunchOperation& launch) { launch.dynamicSharedBytes = bytes; });
}

void cuParamSetSize(Function& function, unsigned bytes) {
  require(bytes >= function.signature().parameterBytes, "room for the kernel's parameters");
}

void cuParamSetv(Function& function, int offset, void* value, unsigned bytes) {
  require(value != nullptr && offset >= 0 && offset + uint64_t{bytes} <= function.signature().parameterBytes,
          "a value within the kernel's parameters");
  withPendingLaunch(function, [&](LaunchOperation& launch) { std::memcpy(&launch.parameters[offset], value, bytes); });
}

template <class Value>
void setParameter(Function& function, int offset, Value value) {
  cuParamSetv(function, offset, &value, sizeof value);
}

constexpr auto cuParamSeti = setParameter<unsigned>;
constexpr auto cuParamSetf = setParameter<float>;

void cuLaunchGridAsync(Function& function, int width, int height, Stream& stream) {
  LaunchOperation launch;
  withPendingLaunch(function, [&](const LaunchOperation& pending) { launch = pending; });
  launch.function = share(function);
  launch.grid = {unsigned(width), unsigned(height)};
  validate(launch);
  stream.submit(std::move(launch));
}

void cuLaunchGrid(Function& function, int width, int height) {
  cuLaunchGridAsync(function, width, height, *implicitStream());
}

void cuLaunch(Function& function) { cuLaunchGrid(function, 1, 1); }

}  // namespace
}  // namespace rewarp::api

#include "launch.exports"
