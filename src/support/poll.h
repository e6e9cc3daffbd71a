#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace rewarp {

/// For a condition that nobody signals, such as a word that another process writes. It answers quickly after a short
/// wait, and costs little during a long one.
template <class Condition>
void pollUntil(const Condition& condition) {
  using std::chrono::microseconds;
  for (microseconds pause(1); !condition(); pause = std::min(2 * pause, microseconds(500))) {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace rewarp
