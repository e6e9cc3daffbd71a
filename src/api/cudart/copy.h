#pragma once

#include "api/cudart/call.h"

// Every copy can be written as the driver's copy in three dimensions, which is how graphs hold them.
namespace rewarp::cudart {

struct LinearCopy {
  void* target;
  const void* source;
  size_t bytes;
  cudaMemcpyKind kind;
};

LinearCopy copyToSymbol(const void* symbol, const void* source, size_t bytes, size_t offset, cudaMemcpyKind kind);
LinearCopy copyFromSymbol(void* target, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind);

CUDA_MEMCPY3D driverFormOf(const LinearCopy& copy);
CUDA_MEMCPY3D driverFormOf(const cudaMemcpy3DParms& copy);
cudaMemcpy3DParms runtimeFormOf(const CUDA_MEMCPY3D& copy);

}  // namespace rewarp::cudart
