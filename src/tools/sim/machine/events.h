#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

namespace rewarp::sim {

/// The kernel driver's events, on which the runtime's threads sleep. Safe on any thread.
class Events {
 public:
  /// The GPU signals event n by writing to slot n of this page and raising an interrupt.
  void setMailboxes(uint64_t* page);
  void interrupt();

  /// Nothing once all are taken.
  std::optional<uint32_t> create(bool resetsItself, bool forPageFaults);
  void destroy(uint32_t id);
  void set(uint32_t id, bool signalled);

  /// Sets the event for page faults. False if the runtime has made none.
  bool reportPageFault(uint64_t address);
  /// The address, if that is the event and it has been set.
  std::optional<uint64_t> pageFaultOf(uint32_t id);

  /// An event's age grows each time it is set, so that no waiter misses it. Zero stands for the present age.
  struct Watch {
    uint32_t id;
    uint64_t age;
  };
  /// Brings the ages up to date. False if the time ran out first.
  bool wait(std::span<Watch> watches, bool forAll, uint32_t milliseconds);

 private:
  struct Event {
    bool exists = false;
    bool resetsItself = false;
    bool signalled = false;
    uint64_t age = 1;

    void set() { signalled = true, ++age; }
  };
  static constexpr uint32_t kLimit = 4096;
  static constexpr uint64_t kEmptyMailbox = ~uint64_t{0};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Event> events_ = std::vector<Event>(kLimit);
  uint64_t* mailboxes_ = nullptr;
  uint32_t pageFaultEvent_ = 0;
  std::optional<uint64_t> pageFault_;
};

}  // namespace rewarp::sim
