#pragma once

#include <stdint.h>

/// The buffer in which a kernel leaves work for the host to start, as both the device library and the host see it.
namespace rewarp::ptx {

/// The runtime API's numbers.
enum class DeviceError : uint32_t {
  None = 0,
  InvalidValue = 1,
  MemoryAllocation = 2,
  InvalidConfiguration = 9,
  InvalidMemcpyDirection = 21,
  PendingCountExceeded = 69,
  InvalidDeviceFunction = 98,
  InvalidDevice = 101,
  UnsupportedLimit = 215,
};

/// A kernel whose address the program takes.
struct ChildKernel {
  uint64_t pointer;
  uint32_t parameterBytes, maxThreads, sharedBytes, maxDynamicSharedBytes, localBytes, constantBytes, architecture;
};

/// Its parameters, or a Transfer, follow it.
struct alignas(64) ChildRecord {
  enum class Kind : uint32_t { Launch, Copy, Fill };

  uint64_t previous;  ///< The record that was submitted before it, or zero.
  Kind kind;
  uint32_t isTail;
  uint32_t kernel;  ///< An index into the list of kernels.
  uint32_t grid[3], block[3], sharedBytes;
};

struct Transfer {
  struct End {
    uint64_t address, pitch, height;
  };

  End destination, source;  ///< A fill has its byte as the source's address.
  uint64_t extent[3];
};

inline constexpr uint32_t kAttributes = 160, kLimits = 5, kErrorSlots = 4096, kErrorTexts = 10;

/// The list of kernels follows it, and then the records.
struct alignas(64) ChildBuffer {
  /// Reset after each grid.
  struct Activity {
    uint64_t next, last;  ///< Where the next record goes, and the one last submitted.
    uint32_t tails, anyErrors;
    DeviceError unlistedError;  ///< Of a thread that found no slot.
  } activity;

  uint64_t end;
  uint32_t kernelCount, ordinal, deviceCount;
  uint64_t limits[kLimits];  ///< These two by CUDA's numbers.
  int32_t attributes[kAttributes];
  /// The last stands for all that are not listed.
  struct ErrorText {
    DeviceError code;
    char name[40], description[60];
  } errorTexts[kErrorTexts];
  /// A hash table of each thread's last error.
  struct ErrorSlot {
    uint64_t thread;
    DeviceError code;
  } errors[kErrorSlots];
};

}  // namespace rewarp::ptx
