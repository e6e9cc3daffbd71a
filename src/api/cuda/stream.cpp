#include <algorithm>

#include "api/cuda/work.h"
#include "driver/runtime/capture.h"
#include "driver/runtime/event.h"
#include "driver/runtime/limits.h"

// Streams, events and stream memory operations.
namespace rewarp::api {
namespace {

using runtime::WordAccess;

int clampPriority(int priority) { return std::clamp(priority, runtime::kGreatestPriority, runtime::kLeastPriority); }

void cuGreenCtxStreamCreate(CUstream& out, GreenContext& green, unsigned flags, int priority) {
  require(flags == CU_STREAM_NON_BLOCKING, "a non-blocking stream");
  green.check();
  const auto stream = green.createStream(clampPriority(priority));
  green.primary().adopt(stream);
  out = handleOf(*stream);
}

void cuStreamCreateWithPriority(CUstream& out, unsigned flags, int priority) {
  requireFlags(flags, CU_STREAM_NON_BLOCKING);
  Context& context = currentContext();
  if (GreenContext* green = runtime::currentGreenContext()) {
    return cuGreenCtxStreamCreate(out, *green, CU_STREAM_NON_BLOCKING, priority);
  }
  const auto kind = flags == CU_STREAM_NON_BLOCKING ? Stream::Kind::NonBlocking : Stream::Kind::Blocking;
  const auto stream = std::make_shared<Stream>(share(context), kind, clampPriority(priority));
  context.addStream(stream);
  context.adopt(stream);
  out = handleOf(*stream);
}

void cuStreamCreate(CUstream& out, unsigned flags) { cuStreamCreateWithPriority(out, flags, 0); }

void cuStreamDestroy_v2(CUstream handle) {
  const auto stream = lookUp<Stream>(numberOf(handle));
  runtime::abandonCapture(*stream);
  stream->retire();
  stream->context().disown(*stream);
  stream->context().reapStreams();
}

void cuStreamGetPriority(Stream& stream, int& priority) { priority = stream.priority; }

void cuStreamGetFlags(Stream& stream, unsigned& flags) {
  flags = stream.kind() == Stream::Kind::NonBlocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
}

void cuStreamGetId(Stream& stream, unsigned long long& id) { id = stream.handle(); }

void cuStreamGetDevice(Stream& stream, CUdevice& device) { device = stream.device().ordinal(); }

void cuStreamGetGreenCtx(Stream& stream, CUgreenCtx& green) { green = handleOf(greenContextFor(stream)); }

void cuStreamGetCtx(Stream& stream, CUcontext& context) {
  const GreenContext* green = greenContextFor(stream);
  context = green != nullptr ? handleOf(*green) : handleOf(stream.context());
}

void cuStreamGetCtx_v2(Stream& stream, CUcontext* context, CUgreenCtx* green) {
  storeIfWanted(context, handleOf(stream.context()));
  storeIfWanted(green, handleOf(greenContextFor(stream)));
}

/// A capture forbids looking at any stream or event, but the object's own errors come first.
Status progress(bool finished) {
  runtime::refuseUnsafeCall("querying or synchronising a stream or an event");
  return finished ? Status::Ok : Status::NotReady;
}

Status cuStreamQuery(Stream& stream) { return progress(stream.query()); }

Status cuStreamSynchronize(Stream& stream) {
  stream.synchronize();
  return progress(true);
}

void cuStreamWaitEvent(Stream& stream, Event& event, unsigned flags) {
  requireFlags(flags, CU_EVENT_WAIT_EXTERNAL);
  event.makeWait(stream, flags != 0);
}

void cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* data, unsigned flags) {
  const auto stream = resolve<Stream>(handle);
  requireFlags(flags, 0);
  require(callback != nullptr, "a function, not null");
  runtime::refuseWhileCapturing(*stream, "adding a callback");
  stream->call([=](Status status) { callback(handle, static_cast<CUresult>(status), data); });
}

void requireStreamAttribute(CUstreamAttrID id) {
  require(id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW || id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY ||
              id == CU_LAUNCH_ATTRIBUTE_PRIORITY || id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP ||
              id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
          "an attribute of streams");
}

void cuStreamGetAttribute(Stream& stream, CUstreamAttrID id, CUstreamAttrValue& value) {
  requireStreamAttribute(id);
  value = attributeOf(stream.hints.get(id));
  if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) value.priority = stream.priority;
  if (id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY && value.syncPolicy == 0) value.syncPolicy = CU_SYNC_POLICY_AUTO;
}

void cuStreamSetAttribute(Stream& stream, CUstreamAttrID id, const CUstreamAttrValue& value) {
  requireStreamAttribute(id);
  stream.hints.set(id, hintOf(id, value));
  if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) stream.priority = clampPriority(value.priority);
}

void cuStreamCopyAttributes(Stream& destination, Stream& source) {
  destination.hints.copyFrom(source.hints);
  destination.priority = source.priority.load();
}

void cuEventCreate(CUevent& out, unsigned flags) {
  requireFlags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
  const bool timed = (flags & CU_EVENT_DISABLE_TIMING) == 0, interprocess = (flags & CU_EVENT_INTERPROCESS) != 0;
  require(!timed || !interprocess, "no timing for an interprocess event");
  Context& context = currentContext();
  const auto event = std::make_shared<Event>(share(context), timed, interprocess);
  context.adopt(event);
  out = handleOf(*event);
}

void cuEventDestroy_v2(Event& event) { event.context().disown(event); }

void cuEventRecordWithFlags(Event& event, Stream& stream, unsigned flags) {
  requireFlags(flags, CU_EVENT_RECORD_EXTERNAL);
  event.record(stream, flags != 0);
}

void cuEventRecord(Event& event, Stream& stream) { event.record(stream); }

Status cuEventQuery(Event& event) { return progress(event.query()); }

Status cuEventSynchronize(Event& event) {
  event.synchronize();
  return progress(true);
}

Status cuEventElapsedTime_v2(float& milliseconds, Event& start, Event& end) {
  const std::optional<double> elapsed = end.millisecondsSince(start);
  if (elapsed) milliseconds = static_cast<float>(*elapsed);
  return elapsed ? Status::Ok : Status::NotReady;
}

WordAccess awaitWord(Address address, uint64_t value, uint32_t bytes, unsigned flags) {
  if ((flags & CU_STREAM_WAIT_VALUE_FLUSH) != 0) fail(Status::NotSupported, "remote writes cannot be flushed");
  require(flags <= CU_STREAM_WAIT_VALUE_NOR, "a known comparison");
  return {static_cast<WordAccess::Action>(flags), bytes, address, value};
}

WordAccess writeWord(Address address, uint64_t value, uint32_t bytes, unsigned flags) {
  requireFlags(flags, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
  return {WordAccess::Action::Write, bytes, address, value, flags};
}

constexpr std::pair<WordAccess::Action, CUstreamAtomicReductionOpType> kReductions[] = {
    {WordAccess::Action::Add, CU_STREAM_ATOMIC_REDUCTION_OP_ADD},
    {WordAccess::Action::And, CU_STREAM_ATOMIC_REDUCTION_OP_AND},
    {WordAccess::Action::Or, CU_STREAM_ATOMIC_REDUCTION_OP_OR}};

WordAccess reduceWord(const CUstreamBatchMemOpParams& description) {
  const auto& d = description.atomicReduction;
  requireFlags(d.flags, 0);
  const bool wide = d.dataType == CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_64;
  require(wide || d.dataType == CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_32, "a known type of word");
  for (const auto& [action, reduction] : kReductions) {
    if (reduction == d.reductionOp) return {action, wide ? 8U : 4U, d.address, d.value};
  }
  reject("a known reduction");
}

WordAccess accessOf(const CUstreamBatchMemOpParams& description) {
  const auto& wait = description.waitValue;
  const auto& write = description.writeValue;
  switch (description.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32: return awaitWord(wait.address, wait.value, 4, wait.flags);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64: return awaitWord(wait.address, wait.value64, 8, wait.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32: return writeWord(write.address, write.value, 4, write.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64: return writeWord(write.address, write.value64, 8, write.flags);
    case CU_STREAM_MEM_OP_BARRIER:
      requireFlags(description.memoryBarrier.flags, CU_STREAM_MEMORY_BARRIER_TYPE_GPU);
      return {.fenceFlags = description.memoryBarrier.flags};
    case CU_STREAM_MEM_OP_ATOMIC_REDUCTION: return reduceWord(description);
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES: fail(Status::NotSupported, "remote writes cannot be flushed");
  }
  reject("known memory operations");
}

template <class Word, auto make>
void submitWord(Stream& stream, CUdeviceptr address, Word value, unsigned flags) {
  runtime::WordOperation words{{make(address, value, sizeof value, flags)}};
  validate(words);
  stream.submit(std::move(words));
}

constexpr auto cuStreamWaitValue32_v2 = submitWord<cuuint32_t, awaitWord>;
constexpr auto cuStreamWaitValue64_v2 = submitWord<cuuint64_t, awaitWord>;
constexpr auto cuStreamWriteValue32_v2 = submitWord<cuuint32_t, writeWord>;
constexpr auto cuStreamWriteValue64_v2 = submitWord<cuuint64_t, writeWord>;

void cuStreamBatchMemOp_v2(Stream& stream, unsigned count, CUstreamBatchMemOpParams* descriptions, unsigned flags) {
  requireFlags(flags, 0);
  stream.submit(wordsOf(descriptions, count));
}

}  // namespace

runtime::WordOperation wordsOf(const CUstreamBatchMemOpParams* descriptions, unsigned count) {
  constexpr unsigned kMaxCount = 256;
  require(count <= kMaxCount, "at most 256 operations");
  runtime::WordOperation words;
  for (const auto& description : arrayOf(descriptions, count)) words.accesses.push_back(accessOf(description));
  validate(words);
  return words;
}

std::vector<CUstreamBatchMemOpParams> describe(const runtime::WordOperation& words) {
  std::vector<CUstreamBatchMemOpParams> descriptions;
  for (const auto& [action, bytes, address, value, fenceFlags] : words.accesses) {
    CUstreamBatchMemOpParams& description = descriptions.emplace_back();
    const auto* reduction = std::ranges::find(kReductions, action, [](const auto& row) { return row.first; });
    if (reduction != std::end(kReductions)) {
      description.atomicReduction = {
          .operation = CU_STREAM_MEM_OP_ATOMIC_REDUCTION,
          .reductionOp = reduction->second,
          .dataType = bytes == 8 ? CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_64 : CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_32,
          .address = address,
          .value = value};
    } else if (action == WordAccess::Action::Barrier) {
      description.memoryBarrier = {CU_STREAM_MEM_OP_BARRIER, fenceFlags};
    } else if (action == WordAccess::Action::Write) {
      description.writeValue = {bytes == 4 ? CU_STREAM_MEM_OP_WRITE_VALUE_32 : CU_STREAM_MEM_OP_WRITE_VALUE_64,
                                address};
      description.writeValue.value64 = value;
      description.writeValue.flags = fenceFlags;
    } else {
      description.waitValue = {bytes == 4 ? CU_STREAM_MEM_OP_WAIT_VALUE_32 : CU_STREAM_MEM_OP_WAIT_VALUE_64, address};
      description.waitValue.value64 = value;
      description.waitValue.flags = static_cast<unsigned>(action);
    }
  }
  return descriptions;
}

}  // namespace rewarp::api

#include "stream.exports"
