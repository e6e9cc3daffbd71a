#include "support/handles.h"

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

namespace rewarp {
namespace {

// Handles look like aligned pointers into a part of the address space that systems leave empty, because applications
// keep them in the same tables as real pointers.
constexpr Handle kFirstHandle = 0x3000'0000'0000;
constexpr Handle kSpacing = 16;

struct alignas(64) Shard {
  std::mutex mutex;
  std::unordered_map<Handle, std::shared_ptr<Object>> objects;
};

Shard& shardOf(Handle handle) {
  // Never destroyed: exit handlers still pass handles after static destructors have run.
  static auto& shards = *new std::array<Shard, 16>;
  return shards[handle / kSpacing % shards.size()];
}

std::atomic<Handle> nextHandle = kFirstHandle;

}  // namespace

Object::Object() : handle_(nextHandle.fetch_add(kSpacing, std::memory_order_relaxed)) {}

void publish(std::shared_ptr<Object> object) {
  Shard& shard = shardOf(object->handle());
  const std::lock_guard lock(shard.mutex);
  shard.objects[object->handle()].swap(object);
}

void withdraw(Handle handle) {
  Shard& shard = shardOf(handle);
  std::unique_lock lock(shard.mutex);
  const auto removed = shard.objects.extract(handle);
  // The object's destructor may withdraw others.
  lock.unlock();
}

std::shared_ptr<Object> findObject(Handle handle) {
  Shard& shard = shardOf(handle);
  const std::lock_guard lock(shard.mutex);
  const auto found = shard.objects.find(handle);
  return found == shard.objects.end() ? nullptr : found->second;
}

}  // namespace rewarp
