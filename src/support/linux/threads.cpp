#include "support/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cinttypes>
#include <climits>
#include <csignal>
#include <cstdio>
#include <memory>
#include <system_error>

#include "support/bits.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/linux/signals.h"

namespace rewarp {
namespace {

uint64_t quotaCores() {
  uint64_t quota = 0, period = 0;
  if (std::FILE* file = std::fopen("/sys/fs/cgroup/cpu.max", "re")) {
    if (std::fscanf(file, "%" SCNu64 " %" SCNu64, &quota, &period) != 2) period = 0;
    std::fclose(file);
  }
  return period == 0 ? UINT64_MAX : divideRoundingUp(quota, period);
}

struct Start {
  const char* name;
  std::function<void()> body;
};

void* runThread(void* argument) noexcept {
  const std::unique_ptr<Start> start(static_cast<Start*>(argument));
  // The thread that started this one may have had them blocked, and a blocked fault ends the process.
  const sigset_t faults = signalSet({SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP});
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  pthread_setname_np(pthread_self(), start->name);
  std::fesetenv(FE_DFL_ENV);
  start->body();
  return nullptr;
}

}  // namespace

Thread startThread(const char* name, std::function<void()> body, size_t stackBytes) {
  auto start = std::make_unique<Start>(name, std::move(body));
  sigset_t all;
  sigfillset(&all);
  const BlockedSignals blocked(all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, runThread, start.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    fail(Status::OperatingSystem, "cannot start a thread: {} (see ulimit -u and -v)",
         std::generic_category().message(error));
  }
  static_cast<void>(start.release());
  return Thread(thread);
}

void Thread::join() { pthread_join(std::exchange(handle_, 0), nullptr); }

void Thread::detach() { pthread_detach(std::exchange(handle_, 0)); }

unsigned usableCores() {
  cpu_set_t allowed;
  const uint64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? static_cast<uint64_t>(CPU_COUNT(&allowed))
                             : std::thread::hardware_concurrency();
  const uint64_t wanted = environmentNumber("REWARP_THREADS").value_or(std::min(cores, quotaCores()));
  return static_cast<unsigned>(std::clamp<uint64_t>(wanted, 1, 1024));
}

int currentCore() { return sched_getcpu(); }

void Thread::keepOffCore(int core) const {
  cpu_set_t allowed;
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  CPU_CLR(core, &allowed);
  pthread_setaffinity_np(handle_, sizeof allowed, &allowed);
}

void Doorbell::wakeAll() { syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX); }

void Doorbell::sleepWhile(uint32_t seen) { syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, nullptr); }

}  // namespace rewarp
