#include "driver/runtime/host_failure.h"

#include <atomic>
#include <map>
#include <mutex>

#include "driver/runtime/context.h"

namespace rewarp::runtime {
namespace {

struct Failures {
  std::mutex mutex;
  std::map<uint64_t, Error> byContext;
};

Failures& failures() {
  static Failures& all = *new Failures;
  return all;
}

std::atomic<bool> anyFailed = false;
thread_local const Context* served = nullptr;

}  // namespace

HostFunctionScope::HostFunctionScope(const Context& context) { served = &context; }
HostFunctionScope::~HostFunctionScope() { served = nullptr; }

void failHostFunction(const Error& error) {
  ensure(served != nullptr, "only a host function reports its failure");
  const std::lock_guard lock(failures().mutex);
  failures().byContext.emplace(served->id(), error);
  anyFailed = true;
}

void reportHostFailure(const Context& context) {
  if (!anyFailed) return;
  const std::lock_guard lock(failures().mutex);
  if (const auto failure = failures().byContext.extract(context.id())) throw Error(failure.mapped());
}

}  // namespace rewarp::runtime
