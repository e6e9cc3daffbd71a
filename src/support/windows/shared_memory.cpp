// None of this exists on Windows yet. The devices there say so in their attributes, so programs seldom get here.
#include "support/shared_memory.h"

#include "support/descriptor.h"
#include "support/error.h"

namespace rewarp {
namespace {

[[noreturn]] void refuse() { fail(Status::NotSupported, "remapping and sharing memory are not supported on Windows"); }

}  // namespace

void* reserveAddresses(size_t, size_t, void*) { refuse(); }
void releaseAddresses(void*, size_t) { refuse(); }
void clearAddresses(void*, size_t, Access) { refuse(); }
void protectAddresses(void*, size_t, Access) { refuse(); }
void aliasAddresses(void*, size_t, void*) { refuse(); }

SharedFile::SharedFile(uint64_t) { refuse(); }
SharedFile::SharedFile(const Reference&) { refuse(); }
SharedFile SharedFile::fromDescriptor(int) { refuse(); }
SharedFile::SharedFile(SharedFile&&) noexcept = default;
SharedFile::~SharedFile() = default;
uint64_t SharedFile::bytes() const { refuse(); }
SharedFile::Reference SharedFile::reference() const { refuse(); }
int SharedFile::newDescriptor() const { refuse(); }
std::shared_ptr<void> SharedFile::map(uint64_t, size_t) const { refuse(); }
void SharedFile::absorb(void*, size_t, uint64_t) const { refuse(); }
void SharedFile::discard(uint64_t, size_t) const { refuse(); }

}  // namespace rewarp
