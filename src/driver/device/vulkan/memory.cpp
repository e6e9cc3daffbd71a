#include "driver/device/vulkan/memory.h"

#include <algorithm>
#include <optional>

#include "support/bits.h"
#include "support/log.h"
#include "support/pages.h"
#include "support/window.h"

namespace rewarp::device::vulkan {
namespace {

constexpr size_t kAlignment = 512, kBlockAlignment = 64 << 10;
/// Drivers allow as few as 4,096 allocations, and are slow to make one. So small ones share a block.
constexpr size_t kSharedBlockBytes = 16 << 20, kLargestShared = kSharedBlockBytes / 4;
constexpr uint64_t kGibibyte = 1 << 30;
/// With a bias that is a multiple of this, kernels change only the high word of an address.
constexpr uint64_t kBiasUnit = 4 * kGibibyte;

constexpr VkMemoryPropertyFlags kMappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkExternalMemoryHandleTypeFlagBits kHostPages = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;

/// The first of the best of the types in `allowed`. Drivers list the plainer ones first.
uint32_t chooseType(const Adapter& adapter, uint32_t allowed, Pool pool) {
  std::optional<uint32_t> best;
  int bestRank = -1;
  for (uint32_t index = 0; index < adapter.memory.memoryTypeCount; ++index) {
    const auto [flags, heap] = adapter.memory.memoryTypes[index];
    if ((allowed >> index & 1) == 0 || (pool != Pool::Device && (flags & kMappable) != kMappable)) continue;
    const bool isLocal = (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
    const bool isCached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
    const int rank = pool == Pool::Host     ? 2 * isCached + !isLocal
                     : pool == Pool::Device ? 2 * isLocal + (heap == adapter.heap)
                                            : isLocal;
    if (rank > bestRank) best = index, bestRank = rank;
  }
  if (!best) fail(Status::NotSupported, "the Vulkan driver has no type of memory that serves");
  return *best;
}

}  // namespace

/// One allocation of the driver's.
class Memory::Block {
 public:
  Block(VkDevice device, size_t size, Pool of) : bytes(size), pool(of), device_(device) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  ~Block() {
    const VkMemoryUnmapInfoKHR unmap{VK_STRUCTURE_TYPE_MEMORY_UNMAP_INFO_KHR, nullptr, VK_MEMORY_UNMAP_RESERVE_BIT_EXT,
                                     memory_};
    if (isPlaced_) vk().UnmapMemory2KHR(device_, &unmap);
    for (const VkBuffer buffer : buffers_) vk().DestroyBuffer(device_, buffer, nullptr);
    vk().FreeMemory(device_, memory_, nullptr);
  }

  /// Of the driver's own memory, or of the host's at `imported`.
  void allocate(const Adapter& adapter, void* imported = nullptr) {
    const std::string action = format("allocate {} bytes", bytes);
    // A buffer serves only to learn an address. Where one cannot be as large as the memory, several lie side by side.
    const uint64_t stride = bytes <= adapter.largestBuffer() ? bytes : kGibibyte;
    VkMemoryRequirements needs{};
    for (uint64_t offset = 0; offset < bytes; offset += stride) {
      const VkExternalMemoryBufferCreateInfo external{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr,
                                                      kHostPages};
      const VkBufferCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                      .pNext = imported != nullptr ? &external : nullptr,
                                      .size = std::min<uint64_t>(stride, bytes - offset),
                                      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                               VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
      check(vk().CreateBuffer(device_, &wanted, nullptr, &buffers_.emplace_back()), action);
      vk().GetBufferMemoryRequirements(device_, buffers_.back(), &needs);
    }
    if (imported != nullptr) {
      VkMemoryHostPointerPropertiesEXT pages{VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
      check(vk().GetMemoryHostPointerPropertiesEXT(device_, kHostPages, imported, &pages), "pin host memory");
      needs.memoryTypeBits &= pages.memoryTypeBits;
    }
    const VkImportMemoryHostPointerInfoEXT import{VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, nullptr,
                                                  kHostPages, imported};
    // In NVIDIA's driver, scattered accesses are up to twice as fast in memory that is dedicated to its buffer.
    const VkMemoryDedicatedAllocateInfo dedicated{.sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
                                                  .buffer = buffers_[0]};
    VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                    .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    if (imported != nullptr) {
      flags.pNext = &import;
    } else if (pool == Pool::Device && buffers_.size() == 1 && needs.size == bytes) {
      flags.pNext = &dedicated;
    }
    const VkMemoryAllocateInfo wanted{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .pNext = &flags,
                                      .allocationSize = bytes,
                                      .memoryTypeIndex = chooseType(adapter, needs.memoryTypeBits, pool)};
    check(vk().AllocateMemory(device_, &wanted, nullptr, &memory_), action);
    for (size_t i = 0; i < buffers_.size(); ++i) {
      check(vk().BindBufferMemory(device_, buffers_[i], memory_, i * stride), action);
      const VkBufferDeviceAddressInfo of{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffers_[i]};
      const uint64_t start = vk().GetBufferDeviceAddress(device_, &of) - i * stride;
      if (i == 0) address = start;
      if (start != address)
        fail(Status::OutOfMemory, "cannot {}: the Vulkan driver allows {}", action, adapter.largestBuffer());
    }
  }

  void map() {
    void* pointer = nullptr;
    check(vk().MapMemory(device_, memory_, 0, VK_WHOLE_SIZE, 0, &pointer), "map memory");
    host = static_cast<std::byte*>(pointer);
  }

  void mapAtAddress() {
    void* pointer = reinterpret_cast<void*>(address);
    const VkMemoryMapPlacedInfoEXT place{VK_STRUCTURE_TYPE_MEMORY_MAP_PLACED_INFO_EXT, nullptr, pointer};
    const VkMemoryMapInfoKHR wanted{.sType = VK_STRUCTURE_TYPE_MEMORY_MAP_INFO_KHR,
                                    .pNext = &place,
                                    .flags = VK_MEMORY_MAP_PLACED_BIT_EXT,
                                    .memory = memory_,
                                    .size = VK_WHOLE_SIZE};
    check(vk().MapMemory2KHR(device_, &wanted, &pointer), "map memory");
    isPlaced_ = true;
  }

  /// Zero if no gap is large enough.
  Address take(size_t size) {
    const auto gap = std::ranges::find_if(gaps, [&](const auto& each) { return each.second >= size; });
    if (gap == gaps.end()) return 0;
    const auto [start, length] = *gap;
    gaps.erase(gap);
    if (length > size) gaps[start + size] = length - size;
    return start;
  }

  void give(Address start, size_t size) {
    if (const auto after = gaps.extract(start + size)) size += after.mapped();
    const auto gap = gaps.emplace(start, size).first;
    if (gap == gaps.begin() || std::prev(gap)->first + std::prev(gap)->second != start) return;
    std::prev(gap)->second += size;
    gaps.erase(gap);
  }

  VkBuffer firstBuffer() const { return buffers_[0]; }
  bool isEmpty() const { return !gaps.empty() && gaps.begin()->second == bytes; }

  const size_t bytes;
  const Pool pool;
  Address address = 0;  ///< The driver's, until it is placed.
  std::byte* host = nullptr;
  std::unique_ptr<TwinPages> pages;
  std::map<Address, size_t> gaps;

 private:
  const VkDevice device_;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  std::vector<VkBuffer> buffers_;
  bool isPlaced_ = false;
};

Memory::Memory(const Adapter& adapter, VkDevice device) : adapter_(adapter), device_(device) {}

Memory::~Memory() = default;

// Drivers hand out addresses upward or downward from their first, so that goes in the middle of the window.
void Memory::place(Block& block) {
  if (adapter_.target.biased) {
    std::call_once(hasWindow_, [&] {
      const uint64_t needed = alignUp(2 * adapter_.info.memoryBytes, 2 * kBiasUnit);
      windowBytes_ = addressSpaceIsLimited() ? needed : std::max(needed, 2048 * kGibibyte);
      window_ = alignUp(reinterpret_cast<Address>(reserveWindow(windowBytes_ + kBiasUnit)), kBiasUnit);
      bias_ = window_ + windowBytes_ / 2 - block.address / kBiasUnit * kBiasUnit;
    });
    if (block.bytes > windowBytes_ || block.address + bias_ - window_ > windowBytes_ - block.bytes)
      fail(Status::OutOfMemory, "the Vulkan driver put memory at {:#x}, too far from the rest", block.address);
    block.address += bias_;
  }
  const std::lock_guard lock(mutex_);
  lowest_ = std::min<Address>(lowest_, block.address);
  highest_ = std::max<Address>(highest_, block.address + block.bytes);
}

std::unique_ptr<Memory::Block> Memory::createHostBlock(size_t bytes) {
  auto block = std::make_unique<Block>(device_, bytes, Pool::Host);
  if (!adapter_.canPlaceMappings()) block->pages = std::make_unique<TwinPages>(bytes);
  block->allocate(adapter_, block->pages ? block->pages->data() : nullptr);
  place(*block);
  block->pages ? block->pages->showAt(reinterpret_cast<void*>(block->address)) : block->mapAtAddress();
  return block;
}

std::unique_ptr<Memory::Block> Memory::createBlock(size_t bytes, Pool pool) {
  if (pool == Pool::Host && adapter_.target.biased) return createHostBlock(bytes);
  // A software driver's blocks are aligned no better than malloc's, so it is given pages.
  auto block = std::make_unique<Block>(device_, bytes, pool);
  if (!adapter_.target.biased) block->pages = std::make_unique<TwinPages>(bytes);
  block->host = block->pages ? block->pages->data() : nullptr;
  block->allocate(adapter_, block->host);
  place(*block);
  if (pool == Pool::Upload && block->host == nullptr) block->map();
  if (block->address % kAlignment != 0 || (block->pages && block->address != reinterpret_cast<Address>(block->host)))
    fail(Status::NotSupported, "the Vulkan driver put memory at {:#x}, where it cannot be used", block->address);
  return block;
}

Address Memory::allocate(size_t bytes, Pool pool) {
  const size_t size = alignUp(std::max<size_t>(bytes, 1), kAlignment);
  const bool shares = size <= kLargestShared;
  if (shares) {
    const std::lock_guard lock(mutex_);
    for (Block* block : shared_) {
      if (const Address address = block->pool == pool ? block->take(size) : 0) return address;
    }
  }
  std::unique_ptr<Block> block = createBlock(shares ? kSharedBlockBytes : alignUp(size, kBlockAlignment), pool);
  const Address address = block->address;
  const std::lock_guard lock(mutex_);
  if (shares) shared_.emplace_back(block.get())->give(address + size, block->bytes - size);
  blocks_[address] = std::move(block);
  return address;
}

Memory::Block* Memory::blockAt(Address address) {
  const auto next = blocks_.upper_bound(address);
  Block* block = next == blocks_.begin() ? nullptr : std::prev(next)->second.get();
  return block != nullptr && address - block->address < block->bytes ? block : nullptr;
}

void Memory::release(Address address, size_t bytes) {
  std::unique_ptr<Block> gone;  // Outlives the lock.
  const size_t size = alignUp(std::max<size_t>(bytes, 1), kAlignment);
  const std::lock_guard lock(mutex_);
  Block* block = blockAt(address);
  ensure(block != nullptr, "only allocated memory is released");
  if (size <= kLargestShared) {
    block->give(address, size);
    // One empty block of each pool stays for the next allocation.
    const auto isSpare = [&](Block* other) { return other->pool == block->pool && other->isEmpty(); };
    if (!block->isEmpty() || std::ranges::count_if(shared_, isSpare) == 1) return;
    std::erase(shared_, block);
  }
  gone = std::move(blocks_.extract(block->address).mapped());
}

std::shared_ptr<const Address> Memory::borrow(size_t bytes, Pool pool) {
  return {new Address(allocate(bytes, pool)), [this, bytes](const Address* address) {
            release(*address, bytes);
            delete address;
          }};
}

std::byte* Memory::hostPointer(Address address) {
  const std::lock_guard lock(mutex_);
  const Block& block = *blockAt(address);
  return block.host + (address - block.address);
}

std::pair<VkBuffer, uint64_t> Memory::bufferAt(Address address) {
  const std::lock_guard lock(mutex_);
  const Block& block = *blockAt(address);
  return {block.firstBuffer(), address - block.address};
}

Address Memory::pin(void* memory, size_t bytes) {
  const uint64_t alignment = adapter_.importAlignment();
  if (alignment == 0) fail(Status::NotSupported, "the Vulkan driver cannot use memory that the program has allocated");
  const auto start = reinterpret_cast<Address>(memory);
  const Address first = start / alignment * alignment;
  auto block = std::make_unique<Block>(device_, alignUp(start + bytes, alignment) - first, Pool::Host);
  block->allocate(adapter_, reinterpret_cast<void*>(first));
  place(*block);
  const Address address = block->address + (start - first);
  const std::lock_guard lock(mutex_);
  pins_[start] = {.block = std::move(block), .bytes = bytes, .address = address};
  return address;
}

void Memory::unpin(void* memory) {
  std::unique_lock lock(mutex_);
  const auto gone = pins_.extract(reinterpret_cast<Address>(memory));
  lock.unlock();
}

Address Memory::addressForKernels(Address start, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const Block* block = blockAt(start)) return start + bytes <= block->address + block->bytes ? start : 0;
  for (const auto& [host, pin] : pins_) {
    for (const Address alias : {host, pin.address}) {
      if (start >= alias && start + bytes <= alias + pin.bytes) return pin.address + (start - alias);
    }
  }
  return 0;
}

}  // namespace rewarp::device::vulkan
