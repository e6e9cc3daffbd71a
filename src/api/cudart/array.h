#pragma once

#include "api/cudart/call.h"

// The runtime describes an element by the bits of each channel, and the driver by a format and a number of channels.
namespace rewarp::cudart {

struct Element {
  CUarray_format format;
  unsigned channels;
};

/// Throws InvalidChannelDescriptor.
Element elementOf(const cudaChannelFormatDesc& description);
cudaChannelFormatDesc describe(const Element& element);

inline CUarray driverFormOf(cudaArray_const_t array) {
  return reinterpret_cast<CUarray>(const_cast<cudaArray*>(array));
}
CUDA_ARRAY3D_DESCRIPTOR shapeOf(CUarray array);
size_t elementBytesOf(CUarray array);

/// Whether a texture gives the elements as integers. Throws if they cannot be read in that way.
bool readsIntegers(const Element& element, cudaTextureReadMode mode, cudaTextureFilterMode filter);

}  // namespace rewarp::cudart
