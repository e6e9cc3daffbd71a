// NVIDIA's profiling library needs private parts of its driver, and without them fails even to give its version. We
// answer for that, and for the activity records from which a framework's profiler learns when kernels, copies and fills
// ran. Every other call still fails by itself.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "driver/runtime/limits.h"
#include "driver/runtime/timed_work.h"
#include "loader/rtc/call.h"
#include "loader/rtc/cupti_records.h"
#include "support/error.h"
#include "support/library.h"
#include "support/lifetime.h"
#include "support/threads.h"

namespace rewarp::rtc::cupti {
namespace {

using runtime::TimedWork;

constexpr int kInvalidParameter = 1, kNoMoreRecords = 12, kNotCompatible = 14, kQueueEmpty = 18, kUnknownError = 999;

using RequestBuffer = void (*)(uint8_t** buffer, size_t* bytes, size_t* mostRecords);
using CompleteBuffer = void (*)(void* context, uint32_t stream, uint8_t* buffer, size_t bytes, size_t validBytes);
using Clock = uint64_t (*)();

/// The profiler's own names for what a thread is doing, by their kind.
using ExternalIds = std::map<uint32_t, uint64_t>;

uint64_t nanosecondsSince1970() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// One moment on our clock and on the profiler's, which may count the processor's cycles.
struct Reading {
  uint64_t ours, theirs;
};

struct Buffer {
  uint8_t* data = nullptr;
  size_t bytes = 0, mostRecords = 0;
};

struct State {
  std::mutex mutex;
  RequestBuffer request = nullptr;
  CompleteBuffer complete = nullptr;
  Clock clock = nanosecondsSince1970;
  Reading first{};
  std::set<Kind> wanted;                                                 ///< Now.
  std::set<Kind> enabled;                                                ///< At any time since `wanted` was last empty.
  std::map<uint32_t, std::map<uint32_t, std::vector<uint64_t>>> stacks;  ///< By thread and kind.
  std::map<uint64_t, ExternalIds> externalIds;                           ///< By tag.
  std::set<uint32_t> mutedCalls;
  uint32_t lastTag = 0;
  std::set<std::string> names;  ///< Records point to them for good.
  std::vector<TimedWork> finished;
  std::vector<Buffer> buffers;  ///< Requested, and still empty.
  size_t dropped = 0;

  Reading read() const { return {.ours = nanosecondsNow(), .theirs = clock()}; }
};

State& state() {
  static State& instance = *new State;
  return instance;
}

/// Its data is null if the profiler gives none.
Buffer takeBuffer() {
  std::unique_lock lock(state().mutex);
  Buffer buffer;
  if (!state().buffers.empty()) {
    buffer = state().buffers.back();
    state().buffers.pop_back();
  } else if (const RequestBuffer request = state().request) {
    lock.unlock();
    request(&buffer.data, &buffer.bytes, &buffer.mostRecords);
  }
  return buffer;
}

uint64_t tagWork() {
  // PyTorch flushes only if it has been asked for a buffer.
  const Buffer buffer = takeBuffer();
  const std::lock_guard lock(state().mutex);
  if (buffer.data != nullptr) state().buffers.push_back(buffer);
  ExternalIds& ids = state().externalIds[++state().lastTag];
  for (const auto& [kind, stack] : state().stacks[systemThreadId()]) {
    if (!stack.empty()) ids[kind] = stack.back();
  }
  return state().lastTag;
}

void take(const TimedWork& work) {
  if (work.tag == 0) return;
  const std::lock_guard lock(state().mutex);
  state().finished.push_back(work);
  state().finished.back().name = state().names.insert(work.name).first->c_str();
}

constexpr runtime::TimingListener kListener{.tagWork = tagWork, .take = take};

template <class... Arguments>
void callDriver(size_t slot, Arguments... arguments) {
  const auto getTable = Library("libcuda.so.1").require<int(void* const**, const void*)>("cuGetExportTable");
  void* const* table = nullptr;
  if (getTable(&table, runtime::kTimingTable) != 0) fail(Status::NotSupported, "CUPTI: the driver is not Rewarp's");
  reinterpret_cast<void (*)(Arguments...)>(table[slot])(arguments...);
}

void listen(const runtime::TimingListener* listener) { callDriver(1, listener); }

/// Turns finished work into records.
class Records {
 public:
  explicit Records(State& all) : all_(all), last_(all.read()) {
    for (const TimedWork& work : std::exchange(all.finished, {})) add(work);
  }

  std::vector<uint8_t> bytes;

 private:
  uint64_t timeOf(uint64_t ours) const {
    const Reading& first = all_.first;
    const double rate =
        static_cast<double>(last_.theirs - first.theirs) / static_cast<double>(last_.ours - first.ours + 1);
    return first.theirs + static_cast<int64_t>(static_cast<double>(static_cast<int64_t>(ours - first.ours)) * rate);
  }

  template <class Record>
  void put(const Record& record) {
    if (!all_.enabled.contains(record.kind)) return;
    if constexpr (std::is_same_v<Record, CallRecord>) {
      if (all_.mutedCalls.contains(record.function)) return;
    }
    bytes.resize(bytes.size() + kRecordBytes);
    std::memcpy(&bytes[bytes.size() - kRecordBytes], &record, sizeof record);
  }

  void add(const TimedWork& work) {
    const auto correlation = static_cast<uint32_t>(work.tag);
    for (const auto& [kind, id] : all_.externalIds[work.tag]) {
      put(CorrelationRecord{
          .kind = Kind::ExternalCorrelation, .externalKind = kind, .externalId = id, .correlation = correlation});
    }
    all_.externalIds.erase(work.tag);
    put(CallRecord{.kind = Kind::Runtime,
                   .function = work.kind == TimedWork::Kind::Kernel ? CallRecord::kLaunchKernel
                               : work.kind == TimedWork::Kind::Copy ? CallRecord::kMemcpyAsync
                                                                    : CallRecord::kMemsetAsync,
                   .start = timeOf(work.called),
                   .end = timeOf(work.returned),
                   .process = processId(),
                   .thread = work.thread,
                   .correlation = correlation});
    const Execution execution{.device = work.device, .context = work.context, .stream = work.stream};
    const uint64_t start = timeOf(work.start), end = timeOf(work.end);
    if (work.kind == TimedWork::Kind::Fill) {
      return put(FillRecord{.kind = Kind::Fill,
                            .bytes = work.bytes,
                            .start = start,
                            .end = end,
                            .execution = execution,
                            .correlation = correlation});
    }
    if (work.kind == TimedWork::Kind::Copy) {
      return put(CopyRecord{.kind = Kind::Copy,
                            .direction = work.fromHost
                                             ? (work.toHost ? CopyRecord::kWithinHost : CopyRecord::kToDevice)
                                             : (work.toHost ? CopyRecord::kToHost : CopyRecord::kWithinDevice),
                            .bytes = work.bytes,
                            .start = start,
                            .end = end,
                            .execution = execution,
                            .correlation = correlation,
                            .runtimeCorrelation = correlation});
    }
    put(KernelRecord{.kind = all_.enabled.contains(Kind::Kernel) ? Kind::Kernel : Kind::SerialKernel,
                     .start = start,
                     .end = end,
                     .completed = end,
                     .execution = execution,
                     .grid = {work.grid[0], work.grid[1], work.grid[2]},
                     .block = {work.block[0], work.block[1], work.block[2]},
                     .staticSharedBytes = work.staticSharedBytes,
                     .dynamicSharedBytes = work.dynamicSharedBytes,
                     .correlation = correlation,
                     .gridId = correlation,
                     .name = work.name});
  }

  State& all_;
  const Reading last_;
};

/// The profiler's callbacks call us again, so no lock is held meanwhile.
void flush() {
  callDriver(2);
  std::unique_lock lock(state().mutex);
  const CompleteBuffer complete = state().complete;
  const std::vector<uint8_t> records = Records(state()).bytes;
  lock.unlock();
  size_t done = 0;
  while (done < records.size()) {
    const auto [buffer, bytes, mostRecords] = takeBuffer();
    if (buffer == nullptr) break;
    const size_t fitting = std::min(bytes / kRecordBytes, mostRecords != 0 ? mostRecords : SIZE_MAX);
    const size_t length = std::min(fitting * kRecordBytes, records.size() - done);
    std::copy_n(records.data() + done, length, buffer);
    complete(nullptr, 0, buffer, bytes, length);
    if (length == 0) break;
    done += length;
  }
  lock.lock();
  state().dropped += (records.size() - done) / kRecordBytes;
}

int enable(Kind kind) {
  // Launches are all reported as the runtime's calls, and we have no overhead of the kinds that CUPTI means.
  constexpr Kind kKnown[] = {Kind::Copy,    Kind::Fill,   Kind::SerialKernel, Kind::Driver,
                             Kind::Runtime, Kind::Kernel, Kind::Overhead,     Kind::ExternalCorrelation};
  if (std::ranges::count(kKnown, kind) == 0) return kNotCompatible;
  listen(&kListener);
  const std::lock_guard lock(state().mutex);
  if (state().wanted.empty()) {
    state().enabled.clear();
    state().first = state().read();
  }
  state().enabled.insert(kind);
  state().wanted.insert(kind);
  return 0;
}

/// Work that was submitted before is still reported.
int disable(Kind kind) {
  callDriver(2);
  std::unique_lock lock(state().mutex);
  const bool wasLast = state().wanted.erase(kind) != 0 && state().wanted.empty();
  lock.unlock();
  if (wasLast) listen(nullptr);
  return 0;
}

template <class Body>
int locked(const Body& body) {
  return guarded(kUnknownError, [&] {
    const std::lock_guard lock(state().mutex);
    return body(state());
  });
}

}  // namespace
}  // namespace rewarp::rtc::cupti

using namespace rewarp::rtc;
using namespace rewarp::rtc::cupti;

// JAX takes a failure here for a broken installation, and falls back to its CPU back end.
int rewarp_cuptiGetVersion(const RewarpCall* call) {
  auto* version = argument<uint32_t*>(*call, 0);
  if (version == nullptr) return kInvalidParameter;
  // CUPTI writes 13.5 as 130500, where the driver writes 13050.
  *version = rewarp::runtime::kDriverVersion * 10;
  return 0;
}

int rewarp_cuptiGetTimestamp(const RewarpCall* call) {
  auto* time = argument<uint64_t*>(*call, 0);
  return time == nullptr ? kInvalidParameter : locked([&](State& all) { return *time = all.clock(), 0; });
}

int rewarp_cuptiActivityRegisterTimestampCallback(const RewarpCall* call) {
  if (call->arguments[0] == nullptr) return kInvalidParameter;
  return locked([&](State& all) {
    all.clock = reinterpret_cast<Clock>(call->arguments[0]);
    all.first = all.read();
    return 0;
  });
}

int rewarp_cuptiActivityRegisterCallbacks(const RewarpCall* call) {
  if (call->arguments[0] == nullptr || call->arguments[1] == nullptr) return kInvalidParameter;
  return locked([&](State& all) {
    all.request = reinterpret_cast<RequestBuffer>(call->arguments[0]);
    all.complete = reinterpret_cast<CompleteBuffer>(call->arguments[1]);
    return 0;
  });
}

int rewarp_cuptiActivityEnable(const RewarpCall* call) {
  return guarded(kUnknownError, [&] { return enable(argument<Kind>(*call, 0)); });
}

int rewarp_cuptiActivityDisable(const RewarpCall* call) {
  return guarded(kUnknownError, [&] { return disable(argument<Kind>(*call, 0)); });
}

int rewarp_cuptiActivityFlushAll(const RewarpCall* /*call*/) {
  return guarded(kUnknownError, [] { return flush(), 0; });
}

int rewarp_cuptiActivityGetNextRecord(const RewarpCall* call) {
  auto* buffer = argument<uint8_t*>(*call, 0);
  auto* record = argument<uint8_t**>(*call, 2);
  if (buffer == nullptr || record == nullptr) return kInvalidParameter;
  const size_t next = *record == nullptr ? 0 : *record - buffer + kRecordBytes;
  if (next + kRecordBytes > argument<size_t>(*call, 1)) return kNoMoreRecords;
  *record = buffer + next;
  return 0;
}

int rewarp_cuptiActivityGetNumDroppedRecords(const RewarpCall* call) {
  auto* dropped = argument<size_t*>(*call, 2);
  return dropped == nullptr ? kInvalidParameter
                            : locked([&](State& all) { return *dropped = std::exchange(all.dropped, 0), 0; });
}

int rewarp_cuptiActivityPushExternalCorrelationId(const RewarpCall* call) {
  return locked([&](State& all) {
    all.stacks[rewarp::systemThreadId()][argument<uint32_t>(*call, 0)].push_back(argument<uint64_t>(*call, 1));
    return 0;
  });
}

int rewarp_cuptiActivityPopExternalCorrelationId(const RewarpCall* call) {
  return locked([&](State& all) {
    std::vector<uint64_t>& stack = all.stacks[rewarp::systemThreadId()][argument<uint32_t>(*call, 0)];
    if (stack.empty()) return kQueueEmpty;
    if (auto* last = argument<uint64_t*>(*call, 1)) *last = stack.back();
    stack.pop_back();
    return 0;
  });
}

// The buffers' sizes and the like, of which we have none.
int rewarp_cuptiActivitySetAttribute(const RewarpCall* call) {
  return call->arguments[1] == nullptr || call->arguments[2] == nullptr ? kInvalidParameter : 0;
}

int rewarp_cuptiActivityEnableRuntimeApi(const RewarpCall* call) {
  return locked([&](State& all) {
    const auto function = argument<uint32_t>(*call, 0);
    argument<uint8_t>(*call, 1) != 0 ? all.mutedCalls.erase(function) : all.mutedCalls.insert(function).second;
    return 0;
  });
}

int rewarp_cuptiActivityEnableDriverApi(const RewarpCall* /*call*/) { return 0; }

int rewarp_cuptiSubscribe(const RewarpCall* call) {
  auto* subscriber = argument<void**>(*call, 0);
  if (subscriber == nullptr) return kInvalidParameter;
  *subscriber = &state();
  return 0;
}

int rewarp_cuptiUnsubscribe(const RewarpCall* call) { return call->arguments[0] == &state() ? 0 : kInvalidParameter; }

// PyTorch records nothing of the device unless it may ask to be told of new contexts. It needs that only for a profiler
// that another process starts, and we never call back.
int rewarp_cuptiEnableDomain(const RewarpCall* call) {
  constexpr uint32_t kResources = 3;
  if (call->arguments[1] != &state()) return kInvalidParameter;
  return argument<uint32_t>(*call, 0) == 0 || argument<uint32_t>(*call, 2) == kResources ? 0 : kNotCompatible;
}

int rewarp_cuptiEnableCallback(const RewarpCall* call) { return rewarp_cuptiEnableDomain(call); }

int rewarp_cuptiFinalize(const RewarpCall* /*call*/) {
  return guarded(kUnknownError, [] {
    listen(nullptr);
    return locked([](State& all) { return all.wanted.clear(), 0; });
  });
}
