#include "tools/sim/machine/machine.h"

#include <algorithm>
#include <cfenv>
#include <csignal>
#include <cstdio>
#include <thread>
#include <utility>

#include "support/bits.h"
#include "support/error.h"

namespace rewarp::sim {

static void announceStop(std::string_view reason) {
  std::fputs(format("rewarp: the virtual Radeon stopped: {}\n", reason).c_str(), stderr);
}

void stopProcess(std::string_view reason) {
  announceStop(reason);
  std::abort();
}

std::unique_lock<std::mutex> Machine::pause() {
  ++waitingToPause_;
  std::unique_lock lock(mutex_);
  if (--waitingToPause_ == 0) waitingToPause_.notify_one();
  return lock;
}

uint32_t Machine::addQueue(const Gpu& gpu, const Ring& ring) {
  if (nextQueue_ == 0) std::thread(&Machine::run, this).detach();
  queues_.try_emplace(nextQueue_, Hardware{gpu, memory_, events_, code_, copies_}, ring);
  return nextQueue_++;
}

void Machine::removeQueue(uint32_t id) { queues_.erase(id); }

void Machine::wake() {
  const std::lock_guard lock(sleepMutex_);
  wakeRequested_ = true;
  woken_.notify_one();
}

bool Machine::giveTurns() {
  // A mutex is not fair, and this thread would otherwise take it back at once.
  while (const int waiting = waitingToPause_) waitingToPause_.wait(waiting);
  const std::lock_guard lock(mutex_);
  bool progressed = false;
  if (memory_.missed()) return false;
  try {
    for (auto& [id, queue] : queues_) progressed |= queue.advance();
  } catch (const std::exception& error) {
    // As on hardware, no queue runs again after a page fault, and the runtime decides what becomes of the process.
    announceStop(error.what());
    if (!memory_.missed() || !events_.reportPageFault(*memory_.missed() & ~lowBits(12))) std::abort();
  }
  return progressed;
}

void Machine::run() {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // The application may have chosen another rounding mode, or to flush denormals.
  std::fesetenv(FE_DFL_ENV);

  constexpr std::chrono::microseconds kShortestSleep{20}, kLongestSleep{2000};
  for (auto sleep = kShortestSleep;;) {
    if (giveTurns()) {
      sleep = kShortestSleep;
      continue;
    }
    std::unique_lock lock(sleepMutex_);
    woken_.wait_for(lock, sleep, [&] { return std::exchange(wakeRequested_, false); });
    sleep = std::min(sleep * 2, kLongestSleep);
  }
}

}  // namespace rewarp::sim
