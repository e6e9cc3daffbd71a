#include "driver/runtime/graph_memory.h"

#include <unordered_set>
#include <utility>

namespace rewarp::runtime {
namespace {

/// How far back a new node looks for freed memory, which bounds the cost of building a large graph.
constexpr size_t kMaxAncestorsSearched = 1024;

std::recursive_mutex mutex;
auto& usages = *new std::map<const Device*, GraphMemory::Usage>;

}  // namespace

/// Storage that a succession of allocations use, each after the one before is freed.
struct GraphMemory::Block {
  struct Listing final : Allocation {
    using Allocation::Allocation;
    void free(Stream* stream) override;

    std::weak_ptr<Block> block;
  };

  Block(Device& device, size_t bytes) : storage(device, bytes, MemoryKind::Device) {
    listing =
        std::make_shared<Listing>(Placement{storage.address(), bytes, MemoryKind::Device, Origin::Graph, &device});
    const std::lock_guard lock(mutex);
    usages[&device].reserved.add(bytes);
  }

  ~Block() {
    removeAllocation(*listing);
    const std::lock_guard lock(mutex);
    usages[listing->device].reserved.current -= storage.bytes();
  }

  static std::shared_ptr<Block> at(Address address) {
    const auto listing = std::dynamic_pointer_cast<Listing>(findAllocation(address));
    auto block = listing && listing->address == address ? listing->block.lock() : nullptr;
    if (!block) fail(Status::InvalidValue, "no graph allocates {:#x}", address);
    return block;
  }

  Storage storage;
  std::shared_ptr<Listing> listing;
  std::weak_ptr<GraphMemory> newest;
  std::shared_ptr<GraphMemory> live;  // Keeps itself.
};

void GraphMemory::Block::Listing::free(Stream* stream) {
  std::unique_lock lock(mutex);
  const auto memory = at(address)->live;
  lock.unlock();
  if (!memory) fail(Status::InvalidValue, "{:#x} is not allocated at present", address);
  if (stream != nullptr) return run(*stream, ReleaseOperation{memory});
  waitForUsers(*this);
  memory->end();
}

std::shared_ptr<GraphMemory> GraphMemory::create(Device& device, size_t bytes, std::span<const Edge> dependencies) {
  std::vector<const Node*> ancestors;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](std::span<const Edge> edges) {
    for (const Edge& edge : edges) {
      if (seen.insert(edge.node).second) ancestors.push_back(edge.node);
    }
  };
  visit(dependencies);

  const std::lock_guard lock(mutex);
  std::shared_ptr<Block> block;
  for (size_t i = 0; !block && i < ancestors.size() && i < kMaxAncestorsSearched; ++i) {
    visit(ancestors[i]->dependencies);
    const auto* release = std::get_if<ReleaseOperation>(&ancestors[i]->operation);
    if (release == nullptr || &release->memory->device() != &device) continue;
    const auto& candidate = release->memory->block_;
    const size_t capacity = candidate->storage.bytes();
    if (candidate->newest.lock() == release->memory && !candidate->live && bytes <= capacity && bytes >= capacity / 2) {
      block = candidate;
    }
  }
  if (!block) {
    block = std::make_shared<Block>(device, bytes);
    block->listing->block = block;
    addAllocation(block->listing);
  }
  auto memory = std::make_shared<GraphMemory>(block, bytes);
  block->newest = memory;
  return memory;
}

std::shared_ptr<GraphMemory> GraphMemory::claim(Address address) {
  const std::lock_guard lock(mutex);
  auto memory = Block::at(address)->newest.lock();
  if (!memory || std::exchange(memory->claimed_, true)) {
    fail(Status::InvalidValue, "a graph frees {:#x} already", address);
  }
  return memory;
}

GraphMemory::Usage GraphMemory::usage(Device& device) {
  const std::lock_guard lock(mutex);
  return usages[&device];
}

void GraphMemory::resetHighWaterMark(Device& device, Gauge Usage::* gauge) {
  const std::lock_guard lock(mutex);
  Gauge& chosen = usages[&device].*gauge;
  chosen.high = chosen.current;
}

Address GraphMemory::address() const { return block_->storage.address(); }

Device& GraphMemory::device() const { return *block_->listing->device; }

bool GraphMemory::live() const {
  const std::lock_guard lock(mutex);
  return block_->live != nullptr;
}

void GraphMemory::begin() {
  const std::lock_guard lock(mutex);
  if (!block_->live) usages[&device()].used.add(block_->storage.bytes());
  block_->live = shared_from_this();
}

void GraphMemory::end() {
  const std::lock_guard lock(mutex);
  if (!block_->live) fail(Status::InvalidValue, "{:#x} is not allocated at present", address());
  usages[&device()].used.current -= block_->storage.bytes();
  block_->live.reset();
}

void run(Stream&, const AllocateOperation& allocate) { allocate.memory->begin(); }

void run(Stream& stream, const ReleaseOperation& release) {
  release.memory->end();
  stream.enqueue([](device::Queue&) {});
  stream.keepUntilDone(release.memory);
}

}  // namespace rewarp::runtime
