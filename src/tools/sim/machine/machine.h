#pragma once

#include <atomic>

#include "tools/sim/machine/address_space.h"
#include "tools/sim/machine/code.h"
#include "tools/sim/machine/events.h"
#include "tools/sim/machine/queue.h"

namespace rewarp::sim {

/// Ends the process with a message.
[[noreturn]] void stopProcess(std::string_view reason);

/// All simulated GPUs. One thread gives each queue a short turn, over and over.
class Machine {
 public:
  /// Nothing is simulated while the lock is held.
  std::unique_lock<std::mutex> pause();

  /// These need a pause.
  AddressSpace& memory() { return memory_; }
  uint32_t addQueue(const Gpu& gpu, const Ring& ring);
  void removeQueue(uint32_t id);

  Events& events() { return events_; }

  /// Doorbells are plain memory, so queues are polled. This asks for a look at once.
  void wake();

 private:
  void run();
  bool giveTurns();

  std::mutex mutex_;
  std::atomic<int> waitingToPause_ = 0;
  std::mutex sleepMutex_;
  std::condition_variable woken_;
  bool wakeRequested_ = false;

  AddressSpace memory_;
  Events events_;
  CodeCache code_;
  CopyLog copies_;
  std::map<uint32_t, Queue> queues_;
  uint32_t nextQueue_ = 0;
};

}  // namespace rewarp::sim
