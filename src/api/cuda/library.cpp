#include "api/cuda/library.h"

#include <cudaProfiler.h>

#include <algorithm>

#include "api/cuda/tables.h"
#include "driver/runtime/children.h"
#include "driver/runtime/limits.h"
#include "driver/runtime/module.h"
#include "support/platform.h"

namespace rewarp::api {

int codeOf(Status status) { return static_cast<int>(status); }

void admit() { runtime::requireInitialized(); }

std::shared_ptr<GreenContext> greenContextOf(CUcontext handle) {
  if (handle != nullptr) return findAs<GreenContext>(numberOf(handle));
  GreenContext* current = runtime::currentGreenContext();
  return current != nullptr ? share(*current) : nullptr;
}

std::shared_ptr<Context> findContext(CUcontext handle) {
  if (handle == nullptr) {
    Context* current = runtime::currentContextOrNull();
    return current != nullptr ? share(*current) : nullptr;
  }
  if (auto context = findAs<Context>(numberOf(handle))) return context;
  const auto green = greenContextOf(handle);
  return green ? share(green->primary()) : nullptr;
}

std::shared_ptr<Context> Resolver<Context>::resolve(uint64_t handle) {
  if (handle == 0) return share(currentContext());
  auto context = findContext(Opaque{handle});
  if (!context) fail(Status::InvalidContext, "{:#x} is not a valid context", handle);
  context->check();
  return context;
}

std::shared_ptr<Stream> Resolver<Stream>::resolve(uint64_t handle) {
  if (handle == 0) handle = numberOf(currentEntry().perThreadStream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY);
  if (handle == numberOf(CU_STREAM_LEGACY) || handle == numberOf(CU_STREAM_PER_THREAD)) {
    Context& context = currentContext();
    const GreenContext* green = runtime::currentGreenContext();
    if (handle == numberOf(CU_STREAM_LEGACY)) return green != nullptr ? green->defaultStream() : context.legacyStream();
    if (green != nullptr) fail(Status::InvalidHandle, "a green context has no stream for each thread");
    return runtime::perThreadStream(context);
  }
  auto stream = lookUp<Stream>(handle);
  if (stream->green && stream->green->ended()) {
    fail(statusOf(CUDA_ERROR_STREAM_DETACHED), "the stream's green context has been destroyed");
  }
  stream->context().check();
  return stream;
}

std::shared_ptr<Function> Resolver<Function>::resolve(uint64_t handle) {
  auto function = findAs<Function>(handle);
  return function ? function : lookUp<runtime::Kernel>(handle)->functionIn(currentContext());
}

std::shared_ptr<Function> functionIn(Context& context, uint64_t handle) {
  const std::shared_ptr<Object> object = findObject(handle);
  // Every launch comes here, and comparing types costs a fraction of dynamic_cast.
  const Object* const found = object.get();
  const std::type_info& type = found != nullptr ? typeid(*found) : typeid(void);
  if (type == typeid(runtime::Kernel)) return static_cast<runtime::Kernel&>(*object).functionIn(context);
  if (type != typeid(Function)) fail(Status::InvalidHandle, "{:#x} is not a valid function", handle);
  return std::static_pointer_cast<Function>(object);
}

Device& deviceOf(const CUmemLocation& location, Status ifMissing) {
  if (isDevice(location)) {
    const bool localized = location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN;
    require(!localized || location.localized.localityDomainId == 0, "the device's only locality domain, 0");
    const int ordinal = localized ? location.localized.deviceId : location.id;
    if (ordinal < 0 || ordinal >= runtime::deviceCount()) fail(ifMissing, "there is no device {}", ordinal);
    return runtime::deviceAt(ordinal);
  }
  require(location.type == CU_MEM_LOCATION_TYPE_HOST || location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT ||
              (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && location.id >= 0),
          "a device or the host as the location");
  return ambientDevice();
}

Access accessOf(CUmemAccess_flags flags) {
  if (flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) return Access::ReadWrite;
  requireFlags(flags, CU_MEM_ACCESS_FLAGS_PROT_READ);
  return flags == CU_MEM_ACCESS_FLAGS_PROT_READ ? Access::Read : Access::None;
}

CUmemAccess_flags flagsOf(Access access) {
  if (access == Access::ReadWrite) return CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return access == Access::Read ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

void requireDescriptorHandle(CUmemAllocationHandleType type) {
  require(kOnWindows || (type & (CU_MEM_HANDLE_TYPE_WIN32 | CU_MEM_HANDLE_TYPE_WIN32_KMT)) == 0,
          "a type of handle that this system has");
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    fail(Status::NotSupported, "memory can be shared only through file descriptors");
  }
}

Runs::Runs(const size_t* starts, size_t count, size_t items) : starts_(arrayOf(starts, count)) {
  require(count != 0 && starts_.front() == 0 && starts_.back() < items &&
              std::ranges::adjacent_find(starts_, std::greater_equal()) == starts_.end(),
          "attributes that start at the first item and go upwards");
}

size_t Runs::holding(size_t item) const { return std::ranges::upper_bound(starts_, item) - starts_.begin() - 1; }

void copyText(char* out, size_t capacity, std::string_view text) {
  if (capacity != 0) out[text.copy(out, capacity - 1)] = '\0';
}

namespace {

void cuInit(unsigned flags) {
  requireFlags(flags, 0);
  runtime::setAttributeSource(attributeOf);
  runtime::initialize();
}

static_assert(runtime::kDriverVersion == CUDA_VERSION, "we report the release whose headers give our exports");

void cuDriverGetVersion(int& version) { version = runtime::kDriverVersion; }

Status describeError(CUresult code, const char*& text, const char* ErrorName::* field) {
  const auto found = std::ranges::find(errorNames(), static_cast<int>(code), &ErrorName::code);
  text = found != errorNames().end() ? (*found).*field : nullptr;
  return text != nullptr ? Status::Ok : Status::InvalidValue;
}

Status cuGetErrorName(CUresult code, const char*& name) { return describeError(code, name, &ErrorName::name); }

Status cuGetErrorString(CUresult code, const char*& text) { return describeError(code, text, &ErrorName::description); }

CUdriverProcAddressQueryResult findFunction(std::string_view name, void*& out, int version, cuuint64_t flags) {
  requireFlags(flags, CU_GET_PROC_ADDRESS_LEGACY_STREAM | CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  const auto [variant, known] =
      findVariant(name, version, (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0);
  out = variant != nullptr ? reinterpret_cast<void*>(variant->address) : nullptr;
  if (variant != nullptr) return CU_GET_PROC_ADDRESS_SUCCESS;
  return !known ? CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
}

void cuGetProcAddress_v2(const char& name, void*& out, int version, cuuint64_t flags,
                         CUdriverProcAddressQueryResult* result) {
  storeIfWanted(result, findFunction(&name, out, version, flags));
}

Status cuGetProcAddress(const char& name, void*& out, int version, cuuint64_t flags) {
  return findFunction(&name, out, version, flags) == CU_GET_PROC_ADDRESS_SUCCESS ? Status::Ok : Status::NotFound;
}

// With no profiler attached, NVIDIA's do nothing either.
void cuProfilerStart() { currentContext(); }
constexpr auto cuProfilerStop = cuProfilerStart;

}  // namespace
}  // namespace rewarp::api

#include "library.exports"
