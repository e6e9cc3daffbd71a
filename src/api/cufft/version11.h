#pragma once

#include <cufftXt.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTNEXTLINE(bugprone-reserved-identifier): the name under which CUDA 12's headers call cufftXtSetJITCallback.
cufftResult __cufftXtSetJITCallback_12_7(cufftHandle plan, const char* name, const void* code, size_t bytes,
                                         cufftXtCallbackType type, void** callerInfo);

#ifdef __cplusplus
}
#endif
