#include "api/boundary.h"

#include <atomic>
#include <new>
#include <utility>

#include "api/trace.h"
#include "support/calls.h"
#include "support/log.h"
#include "support/told_error.h"
#include "support/trace.h"

namespace rewarp::api {
namespace {

thread_local const Entry* innermostEntry = nullptr;
std::atomic<void (*)(const Entry&, Status, const char*)> failureListener = nullptr;

/// Programs probe with calls that they expect to fail, and report their own mistakes. We speak only where the code
/// alone would leave the user guessing.
void announce(const Entry& entry, Status status, const char* message) {
  switch (status) {
    case Status::NoDevice:
    case Status::InvalidImage:
    case Status::NoBinaryForGpu:
    case Status::InvalidPtx:
    case Status::CompilerNotFound:
    case Status::UnsupportedPtxVersion: return warnOnce(message);
    case Status::OperatingSystem:
    case Status::NotSupported:
    case Status::Internal: {
      // A kernel's fault is the same whichever call reports it, and the context has printed it when it happened.
      const bool isKernelsFault = std::string_view(message).starts_with("kernel ");
      return warnOnce(isKernelsFault ? message : format("{}: {}", entry.name, message));
    }
    default:
      if (debugging()) debug(format("{}: {} (error {})", entry.name, message, codeOf(status)));
  }
}

Status report(const Entry& entry, Status status, const char* message, bool isTold = false) noexcept {
  if (tracing()) traceFailure(message);
  try {
    if (!isTold) announce(entry, status, message);
    if (const auto listener = failureListener.load()) listener(entry, status, message);
  } catch (const std::bad_alloc&) {
    // The status matters more than the message.
  }
  return status;
}

Status guard(const Entry& entry, Status (*body)(const void*), const void* closure) noexcept {
  bool admitted = entry.early;
  try {
    const CallInProgress call;
    if (!admitted) admit();
    admitted = true;
    return body(closure);
  } catch (const ToldError& error) {
    return report(entry, error.status(), error.what(), true);
  } catch (const Error& error) {
    // A forked child is refused, and must not touch the locks that reporting takes.
    return admitted ? report(entry, error.status(), error.what()) : error.status();
  } catch (const std::bad_alloc&) {
    return report(entry, Status::OutOfMemory, "out of host memory");
  } catch (const std::length_error&) {
    return report(entry, Status::OutOfMemory, "out of host memory");
  } catch (const std::exception& error) {
    return report(entry, Status::Internal, error.what());
  } catch (...) {
    return report(entry, Status::Internal, "unexpected exception");
  }
}

[[gnu::noinline]] Status guardAndTrace(const Call& call, Status (*body)(const void*), const void* closure) noexcept {
  CallTrace trace(call);
  const Status status = guard(call.entry, body, closure);
  trace.finish(codeOf(status));
  return status;
}

}  // namespace

Status cross(const Call& call, Status (*body)(const void*), const void* closure) noexcept {
  const Entry*& innermost = innermostEntry;
  const Entry* outer = std::exchange(innermost, &call.entry);
  const Status status = tracing() ? guardAndTrace(call, body, closure) : guard(call.entry, body, closure);
  innermost = outer;
  return status;
}

const Entry& currentEntry() { return *innermostEntry; }

void listenToFailures(void (*listener)(const Entry&, Status, const char*)) { failureListener = listener; }

int unsupported(const char* name, const char* reason) noexcept {
  const Entry entry{.name = name, .early = true};
  return codeOf(cross({entry}, [&]() -> Status { fail(Status::NotSupported, "not supported ({})", reason); }));
}

void reject(const char* expectation) { fail(Status::InvalidValue, "expected {}", expectation); }

}  // namespace rewarp::api
