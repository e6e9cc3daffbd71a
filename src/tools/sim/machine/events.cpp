#include "tools/sim/machine/events.h"

#include <algorithm>
#include <utility>

namespace rewarp::sim {

void Events::setMailboxes(uint64_t* page) {
  const std::lock_guard lock(mutex_);
  mailboxes_ = page;
  std::fill_n(page, kLimit, kEmptyMailbox);
}

void Events::interrupt() {
  const std::lock_guard lock(mutex_);
  for (uint32_t id = 0; mailboxes_ && id < kLimit; ++id) {
    if (events_[id].exists && std::exchange(mailboxes_[id], kEmptyMailbox) != kEmptyMailbox) {
      events_[id].set();
    }
  }
  changed_.notify_all();
}

std::optional<uint32_t> Events::create(bool resetsItself, bool forPageFaults) {
  const std::lock_guard lock(mutex_);
  // The runtime takes event 0 for none.
  for (uint32_t id = 1; id < kLimit; ++id) {
    if (events_[id].exists) continue;
    events_[id] = {.exists = true, .resetsItself = resetsItself};
    if (forPageFaults) pageFaultEvent_ = id;
    return id;
  }
  return std::nullopt;
}

void Events::destroy(uint32_t id) {
  const std::lock_guard lock(mutex_);
  events_.at(id) = {.signalled = true};
  changed_.notify_all();
}

void Events::set(uint32_t id, bool signalled) {
  const std::lock_guard lock(mutex_);
  if (signalled) events_.at(id).set();
  events_.at(id).signalled = signalled;
  changed_.notify_all();
}

bool Events::reportPageFault(uint64_t address) {
  const std::lock_guard lock(mutex_);
  if (!events_[pageFaultEvent_].exists) return false;
  pageFault_ = address;
  events_[pageFaultEvent_].set();
  changed_.notify_all();
  return true;
}

std::optional<uint64_t> Events::pageFaultOf(uint32_t id) {
  const std::lock_guard lock(mutex_);
  return id == pageFaultEvent_ ? pageFault_ : std::nullopt;
}

bool Events::wait(std::span<Watch> watches, bool forAll, uint32_t milliseconds) {
  std::unique_lock lock(mutex_);
  for (Watch& watch : watches) watch.age = watch.age ? watch.age : events_.at(watch.id).age;
  const auto isSet = [&](const Watch& watch) {
    const Event& event = events_.at(watch.id);
    return event.signalled || event.age != watch.age;
  };
  const auto isOver = [&] {
    return forAll ? std::all_of(watches.begin(), watches.end(), isSet)
                  : std::any_of(watches.begin(), watches.end(), isSet);
  };
  if (!changed_.wait_for(lock, std::chrono::milliseconds(milliseconds), isOver)) return false;
  for (Watch& watch : watches) {
    Event& event = events_[watch.id];
    watch.age = event.age;
    if (event.resetsItself) event.signalled = false;
  }
  return true;
}

}  // namespace rewarp::sim
