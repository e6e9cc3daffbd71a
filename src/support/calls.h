#pragma once

#include <atomic>

// While a process exits, its other threads run on. A vendor's runtime tears itself down then, and must not find one of
// them inside it.
namespace rewarp {

/// Marks a call into this library for its own lifetime. It costs nothing before `startCounting`.
class CallInProgress {
 public:
  CallInProgress() {
    if (counted_) ++count;
  }
  ~CallInProgress() {
    if (counted_) --count;
  }
  CallInProgress(const CallInProgress&) = delete;
  CallInProgress& operator=(const CallInProgress&) = delete;

  static void startCounting() { counting = true; }
  static bool any() { return count != 0; }

 private:
  static inline std::atomic<bool> counting = false;
  static inline std::atomic<int> count = 0;

  const bool counted_ = counting.load(std::memory_order_relaxed);
};

}  // namespace rewarp
