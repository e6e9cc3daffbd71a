#include "support/storage.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "support/error.h"
#include "support/log.h"

namespace rewarp {

MappedFile::MappedFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (file && fstat(file.number(), &info) == 0) {
    if (info.st_size == 0) return;
    const void* start = mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE, file.number(), 0);
    if (start != MAP_FAILED) {
      bytes_ = {static_cast<const char*>(start), static_cast<size_t>(info.st_size)};
      return;
    }
  }
  const Status status = errno == ENOENT ? Status::FileNotFound : Status::OperatingSystem;
  fail(status, "cannot read {}: {}", path, lastSystemError());
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::evict() const {
  if (!bytes_.empty()) madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

FolderLock::FolderLock(const std::string& path) : folder_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (!folder_) fail(Status::OperatingSystem, "cannot open the folder {}: {}", path, lastSystemError());
  // Some network file systems have no locks. Going on without one beats refusing to work there.
  if (flock(folder_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    warn(format("waiting for another process that is working in {}", path));
    while (flock(folder_.number(), LOCK_EX) != 0 && errno == EINTR) continue;
  }
}

void FolderLock::flush() const {
  if (syncfs(folder_.number()) != 0) fail(Status::OperatingSystem, "cannot write to disk: {}", lastSystemError());
}

}  // namespace rewarp
