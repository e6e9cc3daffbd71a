#include "driver/device/gpu/memory.h"

#include <algorithm>
#include <utility>

#include "compiler/codegen/gpu/host_atomics.h"

namespace rewarp::device::gpu {

int Memory::allocateAfresh(Address& address, size_t bytes, MemoryKind kind) {
  constexpr unsigned kAttachGlobal = 1;
  driver_.current();
  if (kind == MemoryKind::Device) return driver_.allocate(&address, bytes);
  if (kind == MemoryKind::Pinned) return driver_.allocateHost(&address, bytes, driver_.hostFlags);
  return driver_.allocateManaged(&address, bytes, kAttachGlobal);
}

Address Memory::allocate(size_t bytes, MemoryKind kind) {
  // Managed memory would bring its advice with it.
  if (kind != MemoryKind::Managed) {
    const std::lock_guard lock(mutex_);
    if (const auto spare = spares_.extract({kind, bytes})) return spare.mapped();
  }
  tidy();
  Address address = 0;
  int code = allocateAfresh(address, bytes, kind);
  if (code == static_cast<int>(Status::OutOfMemory) && releaseSpares()) code = allocateAfresh(address, bytes, kind);
  if (code != 0) throw driver_.explain(code, format("allocate {} bytes", bytes));
  try {
    if (kind == MemoryKind::Managed) driver_.prepareManaged(address, bytes);
    const bool fineGrained =
        kind == MemoryKind::Pinned || (kind == MemoryKind::Managed && driver_.info.concurrentManagedAccess);
    fineGrained ? addHostRange(address, bytes) : driver_.nativeRanges.add(address, bytes);
  } catch (const Error&) {
    releaseNow(address, kind);
    throw;
  }
  return address;
}

void Memory::release(Address address, size_t bytes, MemoryKind kind) {
  std::unique_lock lock(mutex_);
  spares_.emplace(std::pair(kind, bytes), address);
  lock.unlock();
  tidy();
}

// After a fault NVIDIA's driver refuses this too, and there is nothing that a caller could do about it.
void Memory::releaseNow(Address address, MemoryKind kind) {
  driver_.nativeRanges.remove(address);
  removeHostRange(address);
  if (driver_.activate() == 0) (kind == MemoryKind::Pinned ? driver_.releaseHost : driver_.release)(address);
}

bool Memory::releaseSpares() {
  std::unique_lock lock(mutex_);
  const Spares spares = std::exchange(spares_, {});
  lock.unlock();
  for (const auto& [key, address] : spares) releaseNow(address, key.first);
  return !spares.empty();
}

void Memory::tidy() {
  const auto isBusy = [&](Handle stream) { return driver_.queryStream(stream) == static_cast<int>(Status::NotReady); };
  std::unique_lock lock(mutex_);
  if (spares_.empty() || driver_.activate() != 0 || std::ranges::any_of(streams_, isBusy)) return;
  lock.unlock();
  releaseSpares();
}

uint64_t Memory::freeBytes() {
  tidy();
  size_t free = 0, total = 0;
  driver_.check(driver_.current().memoryInfo(&free, &total), "ask for the GPU's free memory");
  const std::lock_guard lock(mutex_);
  for (const auto& [key, address] : spares_) free += key.first == MemoryKind::Device ? key.second : 0;
  return std::min(free, total);
}

Address Memory::pin(void* memory, size_t bytes) {
  driver_.check(driver_.current().registerHost(memory, bytes, kPortableAndMapped), "pin host memory");
  Address address = 0;
  try {
    driver_.check(driver_.deviceAddress(&address, memory, 0), "map host memory");
    addHostRange(address, bytes);
  } catch (const Error&) {
    driver_.unregisterHost(memory);
    throw;
  }
  const std::lock_guard lock(mutex_);
  return pinned_[memory] = address;
}

void Memory::unpin(void* memory) {
  std::unique_lock lock(mutex_);
  if (const auto entry = pinned_.extract(memory)) removeHostRange(entry.mapped());
  lock.unlock();
  if (driver_.activate() == 0) driver_.unregisterHost(memory);
}

void Memory::addStream(Handle stream) {
  const std::lock_guard lock(mutex_);
  streams_.insert(stream);
}

void Memory::removeStream(Handle stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(stream);
}

Address Memory::atomicLocks() {
  const std::lock_guard lock(mutex_);
  if (atomicLocks_ == 0) atomicLocks_ = driver_.allocateZeros(codegen::gpu::kAtomicLockCount * sizeof(uint32_t));
  return atomicLocks_;
}

}  // namespace rewarp::device::gpu
