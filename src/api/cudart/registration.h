// The functions of the runtime that only the code which nvcc writes calls. This header is C, for the generator.
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

void** __cudaRegisterFatBinary(void* image);
void __cudaRegisterFatBinaryEnd(void** binary);
void __cudaUnregisterFatBinary(void** binary);
void __cudaRegisterFunction(void** binary, const char* stub, char* unused, const char* name, int threadLimit,
                            uint3* thread, uint3* block, dim3* blockSize, dim3* gridSize, int* warpSize);
void __cudaRegisterVar(void** binary, char* shadow, char* unused, const char* name, int isExtern, size_t bytes,
                       int isConstant, int isGlobal);
void __cudaRegisterManagedVar(void** binary, void** pointer, char* unused, const char* name, int isExtern, size_t bytes,
                              int isConstant, int isGlobal);
void __cudaRegisterHostVar(void);
void __cudaRegisterUnifiedTable(void);
char __cudaInitModule(void** binary);

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, struct CUstream_st* stream);
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedBytes, void* stream);
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub);
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t sharedBytes,
                               cudaStream_t stream);

#ifdef __cplusplus
}
#endif
