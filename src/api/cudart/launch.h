#pragma once

#include "api/cudart/call.h"

namespace rewarp::cudart {

struct Configuration {
  dim3 grid, block;
  size_t sharedBytes;
  cudaStream_t stream;
};

/// The arguments are in either of the driver's two forms.
void launch(const void* kernel, const Configuration& configuration, void** arguments, void** extra);

int attributeOf(CUfunction function, CUfunction_attribute attribute);

}  // namespace rewarp::cudart
