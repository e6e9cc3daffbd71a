#pragma once

#include <cstddef>
#include <cstdint>

// Identity, beginning and end of the process and of its threads.
namespace rewarp {

uint32_t processId();
uint64_t threadId();
/// The number by which debuggers and profilers know this thread.
uint32_t systemThreadId();

/// Whether the system has already stopped all other threads, as Windows does before it unloads libraries at exit.
bool onlyThisThreadIsLeft();

/// Runs `handler` in the child of every later fork.
void afterFork(void (*handler)());

/// Cleans up after a thread. Unlike the destructor of a thread_local, it does not run for the thread that calls exit,
/// whose exit handlers still need their state.
class ThreadCleanup {
 public:
  explicit ThreadCleanup(void (*cleanUp)(void* value));

  /// Passes `value` to `cleanUp` when the calling thread ends.
  void arm(void* value) const;

 private:
  unsigned key_ = 0;
  void (*cleanUp_)(void*);
};

/// Whether the whole range is part of the process's address space. It touches none of it.
bool isMapped(const void* start, size_t bytes);

}  // namespace rewarp
