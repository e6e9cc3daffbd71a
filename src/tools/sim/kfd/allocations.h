#pragma once

#include <map>

#include "tools/sim/machine/address_space.h"

namespace rewarp::sim {

/// The memory that the driver has handed out. It lies in one sparse file, which also plays the device nodes, so the
/// runtime's own mmap calls reach it.
class Allocations {
 public:
  /// Names memory for every process. It has the size of the driver's own handle for that.
  struct Share {
    uint32_t process = 0, file = 0, firstPage = 0, pages = 0;
  };

  struct Allocation {
    AddressSpace::Region region;
    uint64_t fileOffset = 0;     ///< Zero for the application's own memory.
    uint32_t videoMemoryOf = 0;  ///< A GPU's id, or zero for host memory.
    unsigned mappings = 0;       ///< One bit for each GPU.
    Share share;
    bool imported = false;
  };

  Allocations();
  int file() const { return file_; }

  /// Room in the file for pages that the GPU never reads.
  uint64_t reserve(uint64_t size);

  /// These return a handle. `allocate` throws OutOfMemory.
  uint64_t allocate(uint64_t address, uint64_t size, uint32_t videoMemoryOf);
  uint64_t pin(uint64_t address, uint64_t size, std::byte* host);

  uint64_t import(uint64_t address, Share share);

  /// A descriptor that stands for a dma-buf: a file as long as the memory, which holds only the Share.
  int newBuffer(uint64_t handle);
  static Share shareIn(int buffer);

  /// These throw InvalidHandle.
  Allocation& find(uint64_t handle);
  void free(uint64_t handle);

  uint64_t availableOn(uint32_t gpuId);

 private:
  int file_;
  uint64_t nextOffset_ = 4096;
  uint64_t nextHandle_ = 1;
  std::map<uint64_t, Allocation> allocations_;
  std::map<uint32_t, uint64_t> used_;
};

}  // namespace rewarp::sim
