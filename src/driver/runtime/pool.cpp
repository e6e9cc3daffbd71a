#include "driver/runtime/pool.h"

#include <algorithm>

#include "driver/runtime/limits.h"
#include "support/bits.h"

namespace rewarp::runtime {
namespace {

/// How many unused blocks of a fitting size an allocation looks at before it takes new memory.
constexpr unsigned kMaxCandidates = 64;

struct Registry {
  std::mutex mutex;
  std::map<Pool::Place, std::shared_ptr<Pool>> defaults;
  std::map<Pool::Place, Handle> chosen;
  std::vector<std::shared_ptr<Pool>> pools;  // Destroyed ones too, while they hold memory.
};

Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

std::vector<std::shared_ptr<Pool>> poolsOf(const Device& device) {
  std::vector<std::shared_ptr<Pool>> found;
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().pools, [](const std::shared_ptr<Pool>& pool) {
    return pool.use_count() == 1 && pool->withState([](Pool::State& state) { return state.reserved.current == 0; });
  });
  for (const auto& pool : registry().pools) {
    if (pool->properties().device == &device) found.push_back(pool);
  }
  return found;
}

}  // namespace

struct Pool::PoolAllocation final : Allocation {
  PoolAllocation(const Placement& placement, std::shared_ptr<Storage> storage, std::shared_ptr<Pool> home)
      : Allocation(placement, std::move(storage)), home(std::move(home)) {
    pool = this->home->handle();
  }

  void free(Stream* stream) override {
    if (stream == nullptr) waitForUsers(*this);
    removeAllocation(*this);
    home->takeBack(std::static_pointer_cast<Storage>(owner), bytes, stream);
  }

  const std::shared_ptr<Pool> home;
};

std::shared_ptr<Pool> Pool::create(const Properties& properties) {
  auto pool = publish<Pool>(properties);
  const std::lock_guard lock(registry().mutex);
  registry().pools.push_back(pool);
  return pool;
}

Address Pool::allocate(Stream& stream, size_t bytes) {
  if (properties_.imported) fail(Status::InvalidValue, "an imported pool cannot allocate");
  if (bytes > SIZE_MAX / 4) fail(Status::OutOfMemory, "{} bytes are more than the address space holds", bytes);
  const size_t rounded = alignUp(bytes, kAllocationAlignment);
  std::shared_ptr<Storage> storage = reuse(stream, rounded);
  if (!storage) storage = grow(rounded);
  withState([&](State& state) { state.used.add(bytes); });
  const Placement placement{storage->address(), bytes, properties_.kind, Origin::Pool, properties_.device};
  addAllocation(std::make_shared<PoolAllocation>(placement, std::move(storage), share(*this)));
  return placement.address;
}

std::shared_ptr<Storage> Pool::reuse(const Stream& stream, size_t bytes) {
  const std::lock_guard lock(mutex_);
  auto block = unused_.lower_bound(bytes);
  for (unsigned n = 0; n < kMaxCandidates && block != unused_.end() && block->first <= 2 * bytes; ++n, ++block) {
    if (block->second.stream == stream.handle() || (state_.opportunistic && block->second.freed.reached())) {
      return std::move(unused_.extract(block).mapped().storage);
    }
  }
  return nullptr;
}

std::shared_ptr<Storage> Pool::grow(size_t bytes) {
  if (const uint64_t limit = properties_.maxBytes; limit != 0) {
    if (bytes <= limit) trim(limit - bytes, true);
    if (withState([](State& state) { return state.reserved.current; }) + bytes > limit) {
      fail(Status::OutOfMemory, "the pool may hold at most {} bytes", limit);
    }
  }
  auto storage = std::make_shared<Storage>(*properties_.device, bytes, properties_.kind);
  withState([&](State& state) { state.reserved.add(bytes); });
  return storage;
}

void Pool::takeBack(std::shared_ptr<Storage> storage, size_t bytes, Stream* stream) {
  const size_t capacity = storage->bytes();
  Block block{std::move(storage), stream != nullptr ? stream->handle() : 0,
              stream != nullptr ? stream->mark() : Marker{}};
  const std::lock_guard lock(mutex_);
  state_.used.current -= bytes;
  // Ahead of its equals: the newest block is the likeliest to be in the cache, and to be the asking stream's own.
  unused_.emplace_hint(unused_.lower_bound(capacity), capacity, std::move(block));
}

bool Pool::trim(uint64_t keep, bool wait) {
  std::vector<Block> released;
  std::unique_lock lock(mutex_);
  for (auto block = unused_.begin(); block != unused_.end() && state_.reserved.current > keep;) {
    const auto candidate = block++;
    if (!wait && !candidate->second.freed.reached()) continue;
    state_.reserved.current -= candidate->first;
    released.push_back(std::move(unused_.extract(candidate).mapped()));
  }
  lock.unlock();
  for (const Block& block : released) {
    if (wait && block.freed.event) block.freed.event->wait();
  }
  return !released.empty();
}

void Pool::destroy() {
  if (defaultPool(properties_).get() == this) {
    fail(Status::InvalidValue, "a default pool cannot be destroyed");
  }
  withdraw(handle());
  withState([](State& state) { state.releaseThreshold = 0; });
  trim(0);
}

std::shared_ptr<Pool> defaultPool(const Pool::Place& place) {
  const std::lock_guard lock(registry().mutex);
  std::shared_ptr<Pool>& pool = registry().defaults[place];
  if (!pool) pool = registry().pools.emplace_back(publish<Pool>(Pool::Properties{place}));
  return pool;
}

std::shared_ptr<Pool> currentPool(const Pool::Place& place) {
  std::unique_lock lock(registry().mutex);
  const Handle chosen = registry().chosen[place];
  lock.unlock();
  auto pool = findAs<Pool>(chosen);
  return pool ? pool : defaultPool(place);
}

void setCurrentPool(Pool& pool) {
  const std::lock_guard lock(registry().mutex);
  registry().chosen[pool.properties()] = pool.handle();
}

void trimPools(Device& device) {
  for (const auto& pool : poolsOf(device)) {
    pool->trim(pool->withState([](Pool::State& state) { return state.releaseThreshold; }));
  }
}

bool emptyPools(Device& device) {
  bool released = false;
  for (const auto& pool : poolsOf(device)) released |= pool->trim(0, true);
  return released;
}

}  // namespace rewarp::runtime
