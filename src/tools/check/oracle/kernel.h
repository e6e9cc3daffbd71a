#pragma once

#include <string>
#include <vector>

#include "tools/check/oracle/suite.h"

namespace rewarp::oracle {

inline constexpr unsigned kDynamicSharedBytes = 1024;

/// Each block has a map of its own, of its own `mem`.
struct TensorPlace {
  Tensor tensor;
  size_t mapAt = 0, memoryAt = 0;
};

/// A batch as PTX. The kernel is named "batch", and its one argument is a buffer that starts as `memory`.
struct Kernel {
  std::string ptx;
  std::string memory;
  std::vector<size_t> outputsAt;  ///< For each case. Its outputs follow each other, each with a value for every thread.
  std::vector<TensorPlace> tensors;  ///< The runner encodes them into the buffer.
};

Kernel assemble(const Batch& batch);

size_t outputBytes(const Case& one);

}  // namespace rewarp::oracle
