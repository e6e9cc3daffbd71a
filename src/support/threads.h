#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>
#include <utility>

namespace rewarp {

/// As std::thread, which cannot be given a size of stack. It is joined when it is destroyed.
class Thread {
 public:
  Thread() = default;
  explicit Thread(uintptr_t handle) : handle_(handle) {}
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, 0)) {}
  Thread& operator=(Thread other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Thread() {
    if (joinable()) join();
  }

  bool joinable() const { return handle_ != 0; }
  void join();
  void detach();
  /// Lets it run wherever the calling thread may, except on `core`. Does nothing where that cannot be done.
  void keepOffCore(int core) const;

 private:
  uintptr_t handle_ = 0;  ///< The system's.
};

inline constexpr size_t kStackBytes = 16 << 20;

/// A thread that takes none of the host's asynchronous signals, and has the default floating-point environment and a
/// stack that does not depend on the host's limits. `name` is at most 15 characters. Throws OperatingSystem.
Thread startThread(const char* name, std::function<void()> body, size_t stackBytes = kStackBytes);

/// The cores that the affinity mask and the container's quota allow, or REWARP_THREADS.
unsigned usableCores();

/// The core that runs this thread just now.
int currentCore();

inline uint64_t nanosecondsNow() {
  return static_cast<uint64_t>(std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

/// Lets threads wait for a condition that others make true without a lock. A waiter polls briefly before it sleeps,
/// because most waits in a stream of short kernels end sooner than a sleeping thread can wake.
class Doorbell {
 public:
  /// Call after making the condition true, with a sequentially consistent write or under a lock.
  void ring();

  template <class Condition>
  void waitUntil(Condition condition) {
    for (const uint64_t start = nanosecondsNow(); nanosecondsNow() - start < kPollNanoseconds;) {
      if (condition()) return;
      std::this_thread::yield();
    }
    for (;;) {
      const uint32_t seen = rings_.fetch_or(kSleeping) | kSleeping;
      if (condition()) return;
      sleepWhile(seen);
    }
  }

 private:
  static constexpr uint64_t kPollNanoseconds = 40000;
  static constexpr uint32_t kSleeping = 1;

  void wakeAll();
  void sleepWhile(uint32_t seen);

  std::atomic<uint32_t> rings_{0};
};

}  // namespace rewarp
