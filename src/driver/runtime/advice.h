#pragma once

#include <functional>
#include <set>
#include <vector>

#include "driver/runtime/driver.h"

namespace rewarp::runtime {

struct Allocation;

/// What the application has said about pages of managed memory. We keep it to be read back.
struct Advice {
  /// As CUDA describes one. Type 0 is none.
  struct Location {
    int type = 0, id = 0;

    auto operator<=>(const Location&) const = default;
  };

  bool readMostly = false;
  Location preferred, lastPrefetch;
  std::set<Location> accessedBy;
};

/// Both take in every page that the range touches, and throw InvalidValue unless it is managed memory.
void changeAdvice(Address address, size_t bytes, const std::function<void(Advice&)>& change);
/// What holds for all of the pages.
Advice commonAdvice(Address address, size_t bytes);

/// Whether the application has said so of any page.
bool isPreferredOnHost(const Allocation& allocation);

}  // namespace rewarp::runtime
