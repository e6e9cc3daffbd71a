#include "support/threads.h"

namespace rewarp {

void Doorbell::ring() {
  uint32_t seen = rings_.load();
  // Adding one clears the flag and changes the count in one step. If that fails, another thread has rung.
  if ((seen & kSleeping) != 0 && rings_.compare_exchange_strong(seen, seen + 1)) wakeAll();
}

}  // namespace rewarp
