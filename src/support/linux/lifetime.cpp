#include "support/lifetime.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "support/error.h"

namespace rewarp {

uint32_t processId() { return static_cast<uint32_t>(getpid()); }

uint64_t threadId() { return pthread_self(); }

uint32_t systemThreadId() { return static_cast<uint32_t>(syscall(SYS_gettid)); }

bool onlyThisThreadIsLeft() { return false; }

void afterFork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

ThreadCleanup::ThreadCleanup(void (*cleanUp)(void*)) : cleanUp_(cleanUp) {
  if (pthread_key_create(&key_, cleanUp_) != 0) fail(Status::OperatingSystem, "the process is out of thread keys");
}

void ThreadCleanup::arm(void* value) const { pthread_setspecific(key_, value); }

bool isMapped(const void* start, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (bytes > UINTPTR_MAX / 2 || address > UINTPTR_MAX / 2) return false;
  const uintptr_t offset = address % static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  return msync(reinterpret_cast<void*>(address - offset), bytes + offset, MS_ASYNC) == 0 || errno != ENOMEM;
}

}  // namespace rewarp
