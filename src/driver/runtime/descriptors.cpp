#include "driver/runtime/descriptors.h"

#include <algorithm>
#include <utility>

#include "driver/runtime/stream.h"

namespace rewarp::runtime {
namespace {

constexpr size_t kSlotBytes = sizeof(ptx::ImageDescriptor), kSlotsPerChunk = 256;
/// A program that never lets the device rest is made to wait once this many descriptors await reuse.
constexpr size_t kMaxRetired = 16384;

}  // namespace

Address Descriptors::add(ptx::ImageDescriptor descriptor, std::any origin) {
  reclaim();
  const std::lock_guard lock(mutex_);
  if (descriptor.encoding == ptx::Encoding::Srgb) descriptor.srgbTable = srgbAddress();
  if (free_.empty()) {
    chunks_.push_back(std::make_unique<Storage>(context_.device(), kSlotsPerChunk * kSlotBytes, MemoryKind::Device));
    for (size_t i = 0; i < kSlotsPerChunk; ++i) free_.push_back(chunks_.back()->address() + i * kSlotBytes);
  }
  const Address handle = free_.back();
  context_.copyNow({handle, addressOf(&descriptor), kSlotBytes});
  free_.pop_back();
  live_.emplace(handle, std::move(origin));
  return handle;
}

void Descriptors::remove(Address handle) {
  const std::lock_guard lock(mutex_);
  if (live_.erase(handle) != 0) retired_.push_back(handle);
}

std::any Descriptors::originOf(Address handle) {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(handle);
  return found != live_.end() ? found->second : std::any();
}

void Descriptors::reclaim() {
  std::unique_lock lock(mutex_);
  if (!free_.empty() || retired_.empty()) return;
  const std::vector<Address> candidates = std::exchange(retired_, {});
  lock.unlock();
  const bool pressing = candidates.size() >= kMaxRetired;
  if (pressing) context_.wait();
  const auto streams = context_.streams();
  const bool unused = pressing || std::ranges::all_of(*streams, [](const auto& stream) { return stream->idle(); });
  lock.lock();
  std::vector<Address>& list = unused ? free_ : retired_;
  list.insert(list.end(), candidates.begin(), candidates.end());
}

Address Descriptors::srgbAddress() {
  if (!srgb_) {
    const auto table = srgbTable();
    auto storage = std::make_unique<Storage>(context_.device(), sizeof table, MemoryKind::Device);
    context_.copyNow({storage->address(), addressOf(table.data()), sizeof table});
    srgb_ = std::move(storage);
  }
  return srgb_->address();
}

Binding Reference::binding() {
  const std::lock_guard lock(mutex_);
  return binding_;
}

void Reference::rebind(const std::function<void(Binding&)>& change) {
  const std::lock_guard lock(mutex_);
  Binding changed = binding_;
  change(changed);
  binding_ = std::move(changed);
  dropDescriptor();
}

Address Reference::descriptor() {
  const std::lock_guard lock(mutex_);
  if (descriptor_ != 0) return descriptor_;
  ptx::ImageDescriptor descriptor{.isSurface = isSurface_};
  if (std::optional<Image> image = binding_.image) {
    if (image->isBuffer) image = Image::ofBuffer(binding_.address, binding_.bytes, binding_.format);
    if (image->format.bytes() == binding_.format.bytes()) image->reinterpret(binding_.format);
    descriptor = describeImage(*image, isSurface_ ? std::nullopt : std::optional(binding_.sampling));
  }
  return descriptor_ = context_->extension<Descriptors>()->add(descriptor);
}

void Reference::destroy() {
  const std::lock_guard lock(mutex_);
  dropDescriptor();
  context_->disown(*this);
}

void Reference::dropDescriptor() {
  if (descriptor_ != 0 && !context_->ended()) context_->extension<Descriptors>()->remove(std::exchange(descriptor_, 0));
}

}  // namespace rewarp::runtime
