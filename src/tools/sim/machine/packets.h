#pragma once

#include <cstdint>

// The structures that the runtime and the compiler share with the GPU: HSA's Platform System Architecture
// Specification, section 2.9, and LLVM's AMDGPUUsage, "Kernel Descriptor" and "HSA Signals".
namespace rewarp::sim {

enum class PacketType : uint8_t { Vendor = 0, Invalid = 1, Dispatch = 2, BarrierAnd = 3, BarrierOr = 5 };

struct DispatchPacket {
  uint16_t header;
  uint16_t dimensions;
  uint16_t groupSize[3];
  uint16_t reserved0;
  uint32_t gridSize[3];  ///< In work-items.
  uint32_t scratchBytes;
  uint32_t ldsBytes;
  uint64_t descriptor;
  uint64_t arguments;
  uint64_t reserved1;
  uint64_t completion;
};

struct BarrierPacket {
  uint16_t header;
  uint16_t reserved0[3];
  uint64_t signals[5];
  uint64_t reserved1;
  uint64_t completion;
};

struct VendorPacket {
  enum Format : uint8_t { Commands = 1, BarrierValue = 2 };
  enum Condition : uint32_t { Equal, NotEqual, Less, AtLeast };

  uint16_t header;
  Format format;
  uint8_t reserved0[5];
  uint64_t signal;
  int64_t value;
  int64_t mask;
  Condition condition;
  uint32_t reserved1[5];
  uint64_t completion;
};

struct Signal {
  int64_t kind;
  int64_t value;
  uint64_t mailbox;
  uint32_t event;
  uint32_t reserved;
  uint64_t startTime;
  uint64_t endTime;
};

struct KernelDescriptor {
  uint32_t ldsBytes;
  uint32_t scratchBytes;
  uint32_t argumentBytes;
  uint32_t reserved0;
  int64_t entryOffset;
  uint32_t reserved1[5];
  uint32_t resources3;
  uint32_t resources1;
  uint32_t resources2;
  uint16_t properties;
  uint16_t preload;
  uint32_t reserved2;
};

constexpr uint64_t kPacketBytes = 64;
static_assert(sizeof(DispatchPacket) == kPacketBytes && sizeof(BarrierPacket) == kPacketBytes &&
              sizeof(VendorPacket) == kPacketBytes && sizeof(KernelDescriptor) == 64);

}  // namespace rewarp::sim
