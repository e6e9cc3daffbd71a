#pragma once

#include <string>
#include <string_view>

#include "support/descriptor.h"

namespace rewarp {

/// A file of any size, read on demand. Throws FileNotFound or OperatingSystem, naming the path.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }
  /// Gives back the memory of what has been read. The bytes stay valid.
  void evict() const;

 private:
  std::string_view bytes_;
};

/// One process's exclusive use of a folder, which ends with the process at the latest.
class FolderLock {
 public:
  /// Waits while another process has it. Throws OperatingSystem if it is no folder.
  explicit FolderLock(const std::string& path);

  /// Returns once all changes to the folder's file system would survive a power cut.
  void flush() const;

 private:
  Descriptor folder_;
};

}  // namespace rewarp
