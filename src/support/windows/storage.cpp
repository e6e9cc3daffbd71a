#include "support/storage.h"

#include "support/error.h"
#include "support/folder.h"
#include "support/log.h"
#include "support/windows/system.h"

namespace rewarp {

using namespace windows;

MappedFile::MappedFile(const std::string& path) {
  const Descriptor file = openFile(path, GENERIC_READ);
  LARGE_INTEGER size;
  if (file && GetFileSizeEx(handleOf(file), &size)) {
    if (size.QuadPart == 0) return;
    const Descriptor mapping = own(CreateFileMappingW(handleOf(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
    if (const void* start = mapping ? MapViewOfFile(handleOf(mapping), FILE_MAP_READ, 0, 0, 0) : nullptr) {
      bytes_ = {static_cast<const char*>(start), static_cast<size_t>(size.QuadPart)};
      return;
    }
  }
  fail(lastStatus(), "cannot read {}: {}", path, lastSystemError());
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::evict() const {
  if (!bytes_.empty()) VirtualUnlock(const_cast<char*>(bytes_.data()), bytes_.size());
}

// Windows cannot lock a folder, so the lock is a file in it that cannot be shared and goes with its handle.
static Descriptor lock(const std::string& folder) {
  constexpr DWORD kPauseMilliseconds = 50;
  for (bool waited = false;; waited = true) {
    const HANDLE file = CreateFileW(nativePath(folder + "/.rewarp-lock").c_str(), GENERIC_WRITE, 0, nullptr,
                                    OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, nullptr);
    if (file != INVALID_HANDLE_VALUE) return own(file);
    if (GetLastError() != ERROR_SHARING_VIOLATION)
      fail(Status::OperatingSystem, "cannot open the folder {}: {}", folder, lastSystemError());
    if (!waited) warn(format("waiting for another process that is working in {}", folder));
    Sleep(kPauseMilliseconds);
  }
}

FolderLock::FolderLock(const std::string& path) : folder_(lock(path)) {}

// Only an administrator may flush a volume. This commits NTFS's journal, and with it the order of renames.
void FolderLock::flush() const {
  if (!FlushFileBuffers(handleOf(folder_)))
    fail(Status::OperatingSystem, "cannot write to disk: {}", lastSystemError());
}

}  // namespace rewarp
