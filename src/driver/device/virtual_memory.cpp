#include "driver/device/virtual_memory.h"

#include <cstring>
#include <optional>

#include "support/bits.h"
#include "support/lifetime.h"
#include "support/log.h"
#include "support/pages.h"

namespace rewarp::device {
namespace {

void* at(Address address) { return reinterpret_cast<void*>(address); }

class HostBacking final : public Backing {
 public:
  /// Frameworks create thousands, so only those that may be exported keep a descriptor.
  HostBacking(SharedFile file, bool shareable) : bytes_(file.bytes()), view_(file.map(0, bytes_)) {
    if (shareable) file_.emplace(std::move(file));
  }

  size_t bytes() const override { return bytes_; }
  int newDescriptor() const override { return file_.value().newDescriptor(); }
  void* view(size_t offset) const { return static_cast<char*>(view_.get()) + offset; }

 private:
  size_t bytes_;
  std::shared_ptr<void> view_;
  std::optional<SharedFile> file_;
};

struct Ticket {
  SharedFile::Reference file;
  Address address;
  uint64_t bytes;
};

struct Pages {
  Address start;
  size_t bytes;
};

Pages pagesAround(Address address, size_t bytes) {
  const Address start = address - address % kPageBytes;
  return {start, alignUp(address + bytes, kPageBytes) - start};
}

/// Shared pages lie in this sparse file at their own addresses, so two allocations in one page agree on where it is.
const SharedFile& sharedPages() {
  static const auto& file = *new SharedFile(uint64_t{1} << 48);
  return file;
}

/// Pages that it has in common with its neighbours stay shared.
void unshare(Address address, size_t bytes) {
  const Address start = alignUp(address, kPageBytes), end = (address + bytes) / kPageBytes * kPageBytes;
  if (start >= end) return;
  try {
    clearAddresses(at(start), end - start, Access::ReadWrite);
    sharedPages().discard(start, end - start);
  } catch (const Error& error) {
    debug(error.what());
  }
}

class HostVirtualMemory final : public VirtualMemory {
 public:
  Address reserve(size_t bytes, size_t alignment, Address hint) override {
    return reinterpret_cast<Address>(reserveAddresses(bytes, alignment, at(hint)));
  }
  void unreserve(Address address, size_t bytes) override { releaseAddresses(at(address), bytes); }

  std::unique_ptr<Backing> create(size_t bytes, bool shareable) override {
    return std::make_unique<HostBacking>(SharedFile(bytes), shareable);
  }
  std::unique_ptr<Backing> import(int descriptor) override {
    return std::make_unique<HostBacking>(SharedFile::fromDescriptor(descriptor), true);
  }

  void map(Address address, size_t bytes, Backing& backing, size_t offset) override {
    aliasAddresses(at(address), bytes, static_cast<HostBacking&>(backing).view(offset));
    protect(address, bytes, Access::None);
  }
  void unmap(Address address, size_t bytes) override { clearAddresses(at(address), bytes, Access::None); }
  void protect(Address address, size_t bytes, Access access) override { protectAddresses(at(address), bytes, access); }

  SharedRange share(Address address, size_t bytes) override {
    const Pages pages = pagesAround(address, bytes);
    sharedPages().absorb(at(pages.start), pages.bytes, pages.start);
    SharedRange range{{}, address, bytes, {at(address), [=](void*) { unshare(address, bytes); }}};
    const Ticket ticket{sharedPages().reference(), address, bytes};
    std::memcpy(range.ticket.data(), &ticket, sizeof ticket);
    return range;
  }

  SharedRange open(const SharedRange::Ticket& encoded) override {
    Ticket ticket;
    std::memcpy(static_cast<void*>(&ticket), encoded.data(), sizeof ticket);
    if (ticket.file.process == processId()) fail(Status::InvalidContext, "the memory is this process's own");
    const SharedFile file(ticket.file);
    const Pages pages = pagesAround(ticket.address, ticket.bytes);
    auto view = file.map(pages.start, pages.bytes);
    const Address address = reinterpret_cast<Address>(view.get()) + (ticket.address - pages.start);
    return {encoded, address, ticket.bytes, std::move(view)};
  }
};

}  // namespace

VirtualMemory& hostVirtualMemory() {
  static auto& instance = *new HostVirtualMemory;
  return instance;
}

}  // namespace rewarp::device
