#include <algorithm>
#include <cstring>

#include "api/cuda/handshake.h"
#include "api/cuda/library.h"
#include "api/trace.h"
#include "driver/device/cpu/host_work.h"
#include "driver/device/sanitizer/sanitizer.h"
#include "driver/runtime/capability.h"
#include "driver/runtime/host_failure.h"
#include "driver/runtime/limits.h"
#include "driver/runtime/loading.h"
#include "driver/runtime/module.h"
#include "driver/runtime/submission.h"
#include "driver/runtime/timing.h"
#include "support/file.h"
#include "support/library.h"
#include "support/lifetime.h"
#include "support/log.h"

// The undocumented tables of functions through which NVIDIA's runtime also reaches the driver. The ZLUDA project first
// published them; the names here are our own.
namespace rewarp::api {
namespace {

using Table = std::vector<const void*>;

constexpr Entry kTableEntry{"cuGetExportTable slot"};

/// Gives a body the boundary that the generator gives to exports. `Given` are its C parameters.
template <auto body, class... Given>
CUresult crossing(Given... given) {
  return enter<CUresult, CUresult>(kTableEntry, body, given...);
}

template <auto body, class... Given>
const void* slot() {
  return reinterpret_cast<const void*>(crossing<body, Given...>);
}

int unknownSlot() { return unsupported(kTableEntry.name, "a private function of NVIDIA's driver"); }

/// Slot 0 holds the table's length in bytes, unless `slots` says otherwise. It is never destroyed.
const Table& makeTable(size_t length, std::initializer_list<std::pair<size_t, const void*>> slots) {
  auto& table = *new Table(length, reinterpret_cast<const void*>(unknownSlot));
  table[0] = runtime::pointerTo(length * sizeof(void*));
  for (const auto& [index, function] : slots) table[index] = function;
  return table;
}

void doNothing() {}

void loadModule(CUmodule& out, const char& image) {
  Context& context = currentContext();
  auto [sources, terms] = runtime::ptxForImageAt(&image);
  auto code = std::make_shared<runtime::Code>(std::move(sources), std::move(terms));
  runtime::requireCapabilityFor(&image, code->program());
  out = handleOf(*runtime::loadModule(context, std::move(code)));
}

void loadModuleSwapped(const char& image, CUmodule& out) { loadModule(out, image); }

void getPrimaryContext(CUcontext& out, Device& device) { out = handleOf(*device.primary()); }

const Table& runtimeServices() {
  static const Table& table = makeTable(13, {{1, slot<loadModule, CUmodule*, const char*>()},
                                             {2, slot<getPrimaryContext, CUcontext*, CUdevice>()},
                                             {6, slot<loadModule, CUmodule*, const char*>()},
                                             {7, slot<doNothing>()},  // A fat binary is unregistered.
                                             {8, slot<loadModuleSwapped, const char*, CUmodule*>()},
                                             {12, slot<doNothing>()}});  // Preload the compilers.
  return table;
}

/// Switches that a profiler would turn on.
template <size_t count>
void getToolSwitches(void** switches, size_t* length) {
  static uint32_t zeros[count];
  *switches = zeros;
  *length = count;
}

const Table& toolHooks() {
  static const Table& table = makeTable(7, {{2, reinterpret_cast<const void*>(getToolSwitches<1024>)},
                                            {6, reinterpret_cast<const void*>(getToolSwitches<14>)}});
  return table;
}

const Table& toolThreadState() {
  static const Table& table = makeTable(4, {});
  return table;
}

/// Calls `use` with a context in any state. Null stands for the current one.
template <class Use>
Status withContext(CUcontext handle, const Use& use) {
  const auto named = handle != nullptr ? findContext(handle) : nullptr;
  Context* context = handle != nullptr ? named.get() : runtime::currentContextOrNull();
  return context != nullptr ? use(*context) : Status::InvalidContext;
}

using Destructor = decltype(Context::Stored::destroy);

Status storeValue(CUcontext handle, void* key, void* value, Destructor destroy) {
  return withContext(handle, [&](Context& context) {
    context.store(key, {value, destroy});
    return Status::Ok;
  });
}

Status forgetValue(CUcontext handle, void* key) {
  return withContext(handle, [&](Context& context) {
    context.forget(key);
    return Status::Ok;
  });
}

Status recallValue(void*& value, CUcontext handle, void* key) {
  return withContext(handle, [&](const Context& context) {
    const auto found = context.recall(key);
    if (found) value = *found;
    return found ? Status::Ok : Status::InvalidHandle;
  });
}

const Table& contextStorage() {
  static const Table& table = makeTable(4, {{0, slot<storeValue, CUcontext, void*, void*, Destructor>()},
                                            {1, slot<forgetValue, CUcontext, void*>()},
                                            {2, slot<recallValue, void**, CUcontext, void*>()}});
  return table;
}

void isGreenContext(CUcontext handle, uint32_t& isGreen, CUcontext* primary) {
  const auto green = greenContextOf(handle);
  isGreen = green != nullptr;
  if (green) storeIfWanted(primary, handleOf(green->primary()));
}

const Table& contextQuery() {
  static const Table& table =
      makeTable(4, {{2, slot<isGreenContext, CUcontext, uint32_t*, CUcontext*>()}, {3, slot<doNothing>()}});
  return table;
}

void getContextId(Context& context, uint64_t& id) { id = context.id(); }

/// Runtimes from 13.4 do not start without it. It is as long as NVIDIA's, so that no caller reads past its end.
const Table& contextTools() {
  static const Table& table = makeTable(92, {{4, slot<getContextId, CUcontext, uint64_t*>()}});
  return table;
}

const Table& handshake();

template <class... Fields>
void appendBytes(std::string& message, const Fields&... fields) {
  (message.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
}

void shakeHands(uint32_t request, uint64_t time, Digest& answer) {
  std::string message;
  appendBytes(message, runtime::kDriverVersion, request, processId(), static_cast<uint32_t>(threadId()),
              runtimeServices().data(), handshake().data(), handshake()[1], time);
  for (int ordinal = 0; ordinal < runtime::deviceCount(); ++ordinal) {
    const Device& device = runtime::deviceAt(ordinal);
    appendBytes(message, device.uuid(), device.info().pciDomain, device.info().pciBus, device.info().pciDevice);
  }
  answer = answerHandshake(request, message);
}

const Table& handshake() {
  static const Table& table = makeTable(3, {{1, slot<shakeHands, uint32_t, uint64_t, Digest*>()}});
  return table;
}

/// NVIDIA's runtime for Windows is, from CUDA 13 on, a stub that passes each call to a library of the driver's. Ours is
/// built from src/api/cudart, and is never unloaded.
void loadHybridRuntime(const char* /*file*/, void*& findFunction, size_t& token) {
  const Library runtime(folderOf(ownBinaryPath()) + "/nvcudart_hybrid64.dll");
  findFunction = runtime.require<void>("__cudaGetProcAddress");
  token = 1;
}

// The stub calls both before cuInit.
CUresult loadHybridRuntimeEarly(const char* file, void** findFunction, size_t* token) {
  static constexpr Entry kEntry{.name = "cuGetExportTable slot", .early = true};
  return enter<CUresult, CUresult>(kEntry, loadHybridRuntime, file, findFunction, token);
}

CUresult releaseHybridRuntime(size_t /*token*/) { return CUDA_SUCCESS; }

const Table& hybridRuntime() {
  static const Table& table = makeTable(3, {{1, reinterpret_cast<const void*>(loadHybridRuntimeEarly)},
                                            {2, reinterpret_cast<const void*>(releaseHybridRuntime)}});
  return table;
}

void lendQueue(Stream& stream, device::Loan& loan) {
  loan = {};
  if (!stream.capturing()) stream.enqueue([&](device::Queue& queue) { loan = queue.lend(); });
}

void describeArchitecture(const char*& name) { name = runtime::currentContext().device().info().architecture.c_str(); }

/// Rewarp's own, for its maths libraries.
const Table& loans() {
  static const Table& table = makeTable(4, {{1, slot<lendQueue, CUstream, device::Loan*>()},
                                            {2, slot<describeArchitecture, const char**>()},
                                            {3, reinterpret_cast<const void*>(runtime::markSubmission)}});
  return table;
}

void checkHostWork(const device::Span& span) {
  device::sanitizer::noteHostWork(span);
  const auto allocation = runtime::findAllocation(span.address);
  const uint64_t lastRun = span.address + (span.runs - 1) * span.pitch;
  // A mapping may be protected, and on the CPU kernels may use any memory of the host's. Only touching those tells.
  const bool known = allocation && allocation->origin != runtime::Origin::Mapping &&
                     allocation->contains(span.address, span.bytes) && allocation->contains(lastRun, span.bytes);
  if (!known) device::cpu::probe(span);
}

void failHostWork(int isOutOfMemory, const char* message) {
  runtime::failHostFunction({isOutOfMemory != 0 ? Status::OutOfMemory : Status::LaunchFailed, message});
}

/// Rewarp's own too.
const Table& hostWork() {
  static const Table& table =
      makeTable(3, {{1, slot<checkHostWork, const device::Span*>()}, {2, slot<failHostWork, int, const char*>()}});
  return table;
}

/// Rewarp's own, for its stand-in for CUPTI. A profiler may start before the driver does.
const Table& timings() {
  static const Table& table = makeTable(3, {{1, reinterpret_cast<const void*>(runtime::listenToTimings)},
                                            {2, reinterpret_cast<const void*>(runtime::flushTimings)}});
  return table;
}

constexpr std::pair<const char*, const Table& (*)()> kTables[] = {
    {"\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9", runtimeServices},
    {"\xa0\x94\x79\x8c\x2e\x74\x2e\x74\x93\xf2\x08\x00\x20\x0c\x0a\x66", toolHooks},
    {"\x42\xd8\x5a\x81\x23\xf6\xcb\x47\x82\x98\xf6\xe7\x8a\x3a\xec\xdc", toolThreadState},
    {"\xc6\x93\x33\x6e\x11\x21\xdf\x11\xa8\xc3\x68\xf3\x55\xd8\x95\x93", contextStorage},
    {"\x26\x3e\x88\x60\x7c\xd2\x61\x43\x92\xf6\xbb\xd5\x00\x6d\xfa\x7e", contextQuery},
    {"\x21\x31\x8c\x60\x97\x14\x32\x48\x8c\xa6\x41\xff\x73\x24\xc8\xf2", contextTools},
    {"\xd4\x08\x20\x55\xbd\xe6\x70\x4b\x8d\x34\xba\x12\x3c\x66\xe1\xf2", handshake},
    {"\xdd\x9e\x98\xa4\xf4\x10\x48\x44\x99\xb0\xe2\xae\xb7\xb4\x32\xb5", hybridRuntime},
    {device::kLoanTable, loans},
    {device::kHostWorkTable, hostWork},
    {runtime::kTimingTable, timings},
};

/// Those who ask for these go on without them.
constexpr const char* kOptionalTables[] = {
    "\xf8\xcf\xf9\x51\x21\x46\x8b\x4e\xb9\xe2\xfb\x46\x9e\x7c\x0d\xd9",  // Runtimes from 13.0.
    "\xda\x91\x51\xd3\x3a\xe6\xcc\x41\xa5\xc0\x4f\x26\xd5\x33\xe3\x28",  // NVRTC.
};

void warnOfUnknownTable(const CUuuid& id) {
  std::string digits;
  for (const char byte : id.bytes) digits += format("{:02x}", static_cast<unsigned>(static_cast<uint8_t>(byte)));
  const std::string message = format(
      "the program asks for a private table of NVIDIA's driver that Rewarp does not know ({}): it may use a "
      "CUDA runtime newer than {}.{}, or one of NVIDIA's libraries that Rewarp does not replace",
      digits, runtime::kDriverVersion / 1000, runtime::kDriverVersion % 1000 / 10);
  warnOnce(message);
  traceFailure(message.c_str());
}

Status cuGetExportTable(const void*& out, const CUuuid& id) {
  out = nullptr;
  for (const auto& [known, table] : kTables) {
    if (std::memcmp(known, id.bytes, sizeof id.bytes) == 0) out = table().data();
  }
  if (out != nullptr) return Status::Ok;
  const auto isAsked = [&](const char* table) { return std::memcmp(table, id.bytes, sizeof id.bytes) == 0; };
  if (std::ranges::none_of(kOptionalTables, isAsked)) warnOfUnknownTable(id);
  return Status::InvalidValue;
}

}  // namespace
}  // namespace rewarp::api

#include "export_tables.exports"
