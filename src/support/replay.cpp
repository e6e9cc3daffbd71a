#include "support/replay.h"

#include <optional>

#include "support/descriptor.h"
#include "support/threads.h"

namespace rewarp {

void InputReplay::feed(int descriptor) {
  startThread("rewarp-input", [self = shared_from_this(), descriptor] {
    const Descriptor pipe(descriptor);
    for (size_t index = 0;; ++index) {
      const std::string next = self->piece(index);
      if (next.empty() || !pipe.writeAll(next)) return;
    }
  }).detach();
}

std::string InputReplay::piece(size_t index) {
  const auto kept = [&] {
    const std::lock_guard lock(keeping_);
    return index < pieces_.size() ? std::optional(pieces_[index]) : std::nullopt;
  };
  if (const auto found = kept()) return *found;
  const std::lock_guard readingLock(reading_);
  if (const auto found = kept()) return *found;
  std::string fresh = readSomeInput();
  const std::lock_guard lock(keeping_);
  return pieces_.emplace_back(std::move(fresh));
}

}  // namespace rewarp
