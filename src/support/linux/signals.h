#pragma once

#include <csignal>
#include <initializer_list>

// For use inside `support` only.
namespace rewarp {

sigset_t signalSet(std::initializer_list<int> signals);

/// Blocks more signals on this thread for its own lifetime.
class BlockedSignals {
 public:
  explicit BlockedSignals(const sigset_t& signals);
  ~BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t previous_;
};

/// A write to a closed pipe, or past `ulimit -f`, raises a signal that would end the host. While this lives, such a
/// write only fails.
class QuietWrites {
 public:
  /// Call after a write has failed. Keeps errno.
  void takeBackSignal() const;

 private:
  BlockedSignals blocked_{signalSet({SIGPIPE, SIGXFSZ})};
};

}  // namespace rewarp
