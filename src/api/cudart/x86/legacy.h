// The functions that NVIDIA's runtimes for 32-bit programs have, and CUDA 13 lacks. This header is C, for the
// generator.
#pragma once

#include "api/cudart/registration.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The fields with which it starts in every version.
struct textureReference {
  int normalized;
  enum cudaTextureFilterMode filterMode;
  enum cudaTextureAddressMode addressMode[3];
};

void __cudaRegisterShared(void** binary, void** variable);
void __cudaRegisterSharedVar(void** binary, void** variable, size_t bytes, size_t alignment, int storage);
void __cudaRegisterTexture(void** binary, const struct textureReference* texture, const void** unused, const char* name,
                           int dimensions, int normalizes, int isExtern);
void __cudaRegisterSurface(void** binary, const void* surface, const void** unused, const char* name, int dimensions,
                           int isExtern);

cudaError_t cudaConfigureCall(dim3 grid, dim3 block, size_t sharedBytes, cudaStream_t stream);
cudaError_t cudaSetupArgument(const void* value, size_t bytes, size_t offset);
cudaError_t cudaLaunch(const void* kernel);

cudaError_t cudaThreadExit(void);
cudaError_t cudaThreadSynchronize(void);
cudaError_t cudaThreadGetLimit(size_t* value, enum cudaLimit limit);
cudaError_t cudaThreadSetLimit(enum cudaLimit limit, size_t value);
cudaError_t cudaThreadGetCacheConfig(enum cudaFuncCache* preference);
cudaError_t cudaThreadSetCacheConfig(enum cudaFuncCache preference);

/// cudaMallocArray as CUDA 3.0 has it.
cudaError_t cudaMallocArrayOf30(cudaArray_t* array, const struct cudaChannelFormatDesc* element, size_t width,
                                size_t height);

cudaError_t cudaBindTexture(size_t* offset, const struct textureReference* texture, const void* start,
                            const struct cudaChannelFormatDesc* element, size_t bytes);
cudaError_t cudaBindTexture2D(size_t* offset, const struct textureReference* texture, const void* start,
                              const struct cudaChannelFormatDesc* element, size_t width, size_t height, size_t pitch);
cudaError_t cudaBindTextureToArray(const struct textureReference* texture, cudaArray_const_t array,
                                   const struct cudaChannelFormatDesc* element);
cudaError_t cudaUnbindTexture(const struct textureReference* texture);
cudaError_t cudaBindSurfaceToArray(const void* surface, cudaArray_const_t array,
                                   const struct cudaChannelFormatDesc* element);

#ifdef __cplusplus
}
#endif
