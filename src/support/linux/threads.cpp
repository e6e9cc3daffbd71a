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

#include "support/bits.h"
#include "support/environment.h"
#include "support/error.h"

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

}  // namespace

std::thread startThread(const char* name, std::function<void()> body) {
  struct BlockedSignals {
    sigset_t previous;
    BlockedSignals() {
      sigset_t signals;
      sigfillset(&signals);
      for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) sigdelset(&signals, fault);
      pthread_sigmask(SIG_SETMASK, &signals, &previous);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }
  } const blocked;
  try {
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      std::fesetenv(FE_DFL_ENV);
      body();
    });
  } catch (const std::system_error& error) {
    fail(Status::OperatingSystem, "cannot start a thread: {}", error.what());
  }
}

unsigned usableCores() {
  cpu_set_t allowed;
  const uint64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? static_cast<uint64_t>(CPU_COUNT(&allowed))
                             : std::thread::hardware_concurrency();
  const uint64_t wanted = environmentNumber("REWARP_THREADS").value_or(std::min(cores, quotaCores()));
  return static_cast<unsigned>(std::clamp<uint64_t>(wanted, 1, 1024));
}

int currentCore() { return sched_getcpu(); }

void keepOffCore(std::thread& thread, int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  CPU_CLR(core, &allowed);
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
}

void Doorbell::wakeAll() { syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX); }

void Doorbell::sleepWhile(uint32_t seen) { syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, nullptr); }

}  // namespace rewarp
