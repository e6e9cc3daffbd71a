#pragma once

#include <string>
#include <vector>

#include "tools/check/oracle/suite.h"

namespace rewarp::oracle {

inline constexpr unsigned kDynamicSharedBytes = 1024;

/// A batch as PTX. The kernel is named "batch", and its one argument is a buffer that starts as `memory`.
struct Kernel {
  std::string ptx;
  std::string memory;
  std::vector<size_t> outputsAt;  ///< For each case. Its outputs follow each other, each with a value for every thread.
};

Kernel assemble(const Batch& batch);

size_t outputBytes(const Case& one);

}  // namespace rewarp::oracle
