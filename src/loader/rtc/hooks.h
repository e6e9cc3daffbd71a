#pragma once

// What the library of this folder offers the one in loader/redirect. This header is C.

#ifdef __cplusplus
extern "C" {
#endif

/// The functions of NVRTC, nvJitLink and CUPTI that we stand in for. None takes more than five words or gives more than
/// an int.
#define REWARP_CUPTI_HOOKS(HOOK, library)               \
  HOOK(library, cuptiGetVersion)                        \
  HOOK(library, cuptiGetTimestamp)                      \
  HOOK(library, cuptiActivityRegisterTimestampCallback) \
  HOOK(library, cuptiActivityRegisterCallbacks)         \
  HOOK(library, cuptiActivityEnable)                    \
  HOOK(library, cuptiActivityDisable)                   \
  HOOK(library, cuptiActivityFlushAll)                  \
  HOOK(library, cuptiActivityGetNextRecord)             \
  HOOK(library, cuptiActivityGetNumDroppedRecords)      \
  HOOK(library, cuptiActivityPushExternalCorrelationId) \
  HOOK(library, cuptiActivityPopExternalCorrelationId)  \
  HOOK(library, cuptiActivitySetAttribute)              \
  HOOK(library, cuptiActivityEnableRuntimeApi)          \
  HOOK(library, cuptiActivityEnableDriverApi)           \
  HOOK(library, cuptiSubscribe)                         \
  HOOK(library, cuptiUnsubscribe)                       \
  HOOK(library, cuptiEnableDomain)                      \
  HOOK(library, cuptiEnableCallback)                    \
  HOOK(library, cuptiFinalize)
#define REWARP_HOOKS(HOOK, library)          \
  REWARP_CUPTI_HOOKS(HOOK, library)          \
  HOOK(library, nvrtcGetCUBINSize)           \
  HOOK(library, nvrtcGetCUBIN)               \
  HOOK(library, nvJitLinkCreate)             \
  HOOK(library, nvJitLinkDestroy)            \
  HOOK(library, nvJitLinkAddData)            \
  HOOK(library, nvJitLinkAddFile)            \
  HOOK(library, nvJitLinkComplete)           \
  HOOK(library, nvJitLinkGetLinkedCubinSize) \
  HOOK(library, nvJitLinkGetLinkedCubin)     \
  HOOK(library, nvJitLinkGetErrorLogSize)    \
  HOOK(library, nvJitLinkGetErrorLog)

/// A call that was meant for one copy of a library.
struct RewarpCall {
  void* (*findOriginal)(int copy, const char* name);
  int copy;
  void* arguments[5];
};

/// NVRTC's and nvJitLink's codes for a failure of their own.
enum { kRewarpNvrtcFailed = 11, kRewarpLinkFailed = 6 };

#ifdef _WIN32
#define REWARP_HOOK_EXPORT __declspec(dllexport)
#else
#define REWARP_HOOK_EXPORT __attribute__((visibility("default")))
#endif
#define REWARP_DECLARE_HOOK(library, name) REWARP_HOOK_EXPORT int rewarp_##name(const struct RewarpCall* call);
REWARP_HOOKS(REWARP_DECLARE_HOOK, )

/// Does the work of this process, which is ptxas, nvlink or fatbinary. Gives its exit status, or -1 to let the real
/// tool run.
REWARP_HOOK_EXPORT int rewarp_standInForTool(void);

#ifdef __cplusplus
}
#endif
