#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/library.h"

// When a kernel touches unmapped memory, AMD's driver stops every queue of the process for good. Up to version 6, HIP
// then ends the process; from version 7 on it returns an error. Neither names the kernel, so we do.
namespace rewarp::device::gpu {

/// One queue's part in that, for its own lifetime.
class Suspects {
 public:
  /// `list` names the kernels that may still be running. It is called on ROCm's thread, and must not wait for the GPU.
  explicit Suspects(std::function<std::vector<std::string>()> list);
  ~Suspects();
  Suspects(const Suspects&) = delete;
  Suspects& operator=(const Suspects&) = delete;

  const std::function<std::vector<std::string>()> list;
};

/// Asks the runtime beneath HIP, which must have started, to tell us of faults. Windows has no such runtime.
void watchForPageFaults(const Library& hip);

/// Throws IllegalAddress if there has been one.
void checkForPageFault();

}  // namespace rewarp::device::gpu
