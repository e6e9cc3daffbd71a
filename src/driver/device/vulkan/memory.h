#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "driver/device/vulkan/adapter.h"

// CUDA has one address for a byte, on the host and on every device, and Vulkan picks a device's addresses by itself. So
// each device gets a *window*: a large range of the process's addresses, with nothing in it. A program sees the
// driver's addresses plus a *bias* that moves them into the window, and kernels subtract it again. Host memory is
// mapped at its place in the window. No address can then be taken for the host's own, or for another device's.
//
// A software driver's addresses are the process's already, and its bias is zero.
namespace rewarp::device::vulkan {

enum class Pool : uint8_t {
  Device,
  Host,    ///< The host reaches it at the same address.
  Upload,  ///< For the host to write and kernels to read. See `hostPointer`.
};

/// Safe on any thread.
class Memory {
 public:
  Memory(const Adapter& adapter, VkDevice device);
  ~Memory();

  Address allocate(size_t bytes, Pool pool);
  void release(Address address, size_t bytes);
  /// Released with the last copy of the pointer.
  std::shared_ptr<const Address> borrow(size_t bytes, Pool pool);
  std::byte* hostPointer(Address address);
  /// Of a small allocation, with the offset.
  std::pair<VkBuffer, uint64_t> bufferAt(Address address);

  Address pin(void* memory, size_t bytes);
  void unpin(void* memory);
  /// Zero if the bytes are not all in one allocation or pinned range.
  Address addressForKernels(Address start, size_t bytes);

  /// Fixed by the first allocation.
  uint64_t bias() const { return bias_; }
  /// The lowest and highest address that there has been.
  Address lowest() const { return lowest_; }
  Address highest() const { return highest_; }

 private:
  class Block;
  struct Pin {
    std::unique_ptr<Block> block;
    size_t bytes = 0;
    Address address = 0;
  };

  std::unique_ptr<Block> createBlock(size_t bytes, Pool pool);
  std::unique_ptr<Block> createHostBlock(size_t bytes);
  /// Gives a block its address for programs.
  void place(Block& block);
  Block* blockAt(Address address);

  const Adapter& adapter_;
  const VkDevice device_;
  std::atomic<uint64_t> bias_ = 0, lowest_ = UINT64_MAX, highest_ = 0;
  std::once_flag hasWindow_;
  Address window_ = 0;
  uint64_t windowBytes_ = 0;
  std::mutex mutex_;  ///< For all that follows.
  std::map<Address, std::unique_ptr<Block>> blocks_;
  std::vector<Block*> shared_;   ///< The blocks that hold small allocations.
  std::map<Address, Pin> pins_;  ///< By the host's address.
};

}  // namespace rewarp::device::vulkan
