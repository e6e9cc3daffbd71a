#include "support/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/bits.h"
#include "support/descriptor.h"
#include "support/error.h"
#include "support/lifetime.h"

namespace rewarp {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

void check(bool succeeded, const char* action) {
  if (succeeded) return;
  fail(errno == ENOMEM ? Status::OutOfMemory : Status::OperatingSystem, "cannot {}: {}", action, lastSystemError());
}

void* checked(void* mapping) {
  check(mapping != MAP_FAILED, "map memory");
  return mapping;
}

int protectionFor(Access access) {
  return access == Access::None ? PROT_NONE : access == Access::Read ? PROT_READ : PROT_READ | PROT_WRITE;
}

struct stat statusOf(const Descriptor& descriptor) {
  struct stat status{};
  check(fstat(descriptor.number(), &status) == 0, "examine shared memory");
  return status;
}

}  // namespace

void* reserveAddresses(size_t bytes, size_t alignment, void* hint) {
  if (hint != nullptr) {
    void* start = mmap(hint, bytes, PROT_NONE, kAnonymous, -1, 0);
    if (start == hint) return start;
    if (start != MAP_FAILED) munmap(start, bytes);
  }
  if (bytes > SIZE_MAX - alignment) fail(Status::OutOfMemory, "cannot reserve {} bytes", bytes);
  auto* padded = static_cast<char*>(checked(mmap(nullptr, bytes + alignment, PROT_NONE, kAnonymous, -1, 0)));
  const size_t before = alignUp(reinterpret_cast<uintptr_t>(padded), alignment) - reinterpret_cast<uintptr_t>(padded);
  if (before != 0) munmap(padded, before);
  munmap(padded + before + bytes, alignment - before);
  return padded + before;
}

void releaseAddresses(void* start, size_t bytes) { munmap(start, bytes); }

void clearAddresses(void* start, size_t bytes, Access access) {
  checked(mmap(start, bytes, protectionFor(access), kAnonymous | MAP_FIXED, -1, 0));
}

void protectAddresses(void* start, size_t bytes, Access access) {
  check(mprotect(start, bytes, protectionFor(access)) == 0, "protect memory");
}

void aliasAddresses(void* start, size_t bytes, void* source) {
  checked(mremap(source, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start));
}

SharedFile::SharedFile(std::unique_ptr<Descriptor> descriptor) : descriptor_(std::move(descriptor)) {}

SharedFile::SharedFile(uint64_t bytes) : SharedFile(std::make_unique<Descriptor>(memfd_create("rewarp", MFD_CLOEXEC))) {
  check(static_cast<bool>(*descriptor_), "create shared memory");
  // Going over the limit would raise a signal that ends the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    fail(Status::OperatingSystem, "cannot create shared memory: the size of files is limited (ulimit -f)");
  }
  check(ftruncate(descriptor_->number(), static_cast<off_t>(bytes)) == 0, "size shared memory");
}

SharedFile::SharedFile(const Reference& reference) {
  const std::string path = format("/proc/{}/fd/{}", reference.process, reference.descriptor);
  // The number may have been reused, so look before opening.
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == reference.identity) {
    descriptor_ = std::make_unique<Descriptor>(open(path.c_str(), O_RDWR | O_CLOEXEC));
  }
  if (!descriptor_ || !*descriptor_) {
    fail(Status::InvalidValue, "process {} does not share that memory with this one", reference.process);
  }
}

SharedFile SharedFile::fromDescriptor(int descriptor) {
  // Only files in memory have seals.
  if (fcntl(descriptor, F_GET_SEALS) < 0) fail(Status::InvalidValue, "descriptor {} is not shared memory", descriptor);
  auto copy = std::make_unique<Descriptor>(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  check(static_cast<bool>(*copy), "import shared memory");
  return SharedFile(std::move(copy));
}

SharedFile::SharedFile(SharedFile&&) noexcept = default;
SharedFile::~SharedFile() = default;

uint64_t SharedFile::bytes() const { return statusOf(*descriptor_).st_size; }

SharedFile::Reference SharedFile::reference() const {
  return {processId(), descriptor_->number(), statusOf(*descriptor_).st_ino};
}

int SharedFile::newDescriptor() const {
  const int copy = fcntl(descriptor_->number(), F_DUPFD_CLOEXEC, 0);
  check(copy >= 0, "export shared memory");
  return copy;
}

std::shared_ptr<void> SharedFile::map(uint64_t offset, size_t length) const {
  if (offset > bytes() || length > bytes() - offset)
    fail(Status::InvalidValue, "the range is outside the shared memory");
  void* start =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_->number(), static_cast<off_t>(offset));
  return {checked(start), [length](void* mapping) { munmap(mapping, length); }};
}

void SharedFile::absorb(void* start, size_t bytes, uint64_t offset) const {
  const auto view = map(offset, bytes);
  std::memcpy(view.get(), start, bytes);
  aliasAddresses(start, bytes, view.get());
}

void SharedFile::discard(uint64_t offset, size_t bytes) const {
  fallocate(descriptor_->number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(bytes));
}

}  // namespace rewarp
