#include "support/entry.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>

#include "support/error.h"

namespace rewarp {
namespace {

constexpr int kPermissionBits = 0777;

void check(bool succeeded, const char* verb, const std::string& path) {
  if (!succeeded) fail(Status::OperatingSystem, "cannot {} {}: {}", verb, path, lastSystemError());
}

}  // namespace

EntryFacts entryAt(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) {
    check(errno == ENOENT || errno == ENOTDIR, "read", path);
    return {};
  }
  return {.kind = S_ISREG(info.st_mode)   ? EntryKind::File
                  : S_ISDIR(info.st_mode) ? EntryKind::Folder
                  : S_ISLNK(info.st_mode) ? EntryKind::Link
                                          : EntryKind::Other,
          .mode = static_cast<int>(info.st_mode & kPermissionBits)};
}

std::string linkTargetOf(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t length = readlink(path.c_str(), target, sizeof target);
  check(length >= 0, "read the link", path);
  return {target, static_cast<size_t>(length)};
}

Descriptor createFile(const std::string& path, int mode) {
  const int number = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  check(number >= 0, "create", path);
  return Descriptor(number);
}

void createFolder(const std::string& path, int mode) { check(mkdir(path.c_str(), mode) == 0, "create", path); }

void createLink(const std::string& path, const std::string& target) {
  check(symlink(target.c_str(), path.c_str()) == 0, "create the link", path);
}

void flushFile(const Descriptor& file, const std::string& path) { check(fsync(file.number()) == 0, "write", path); }

void moveEntry(const std::string& from, const std::string& to) {
  check(rename(from.c_str(), to.c_str()) == 0, "write", to);
}

void removeEntry(const std::string& path) { check(remove(path.c_str()) == 0, "remove", path); }

void setMode(const std::string& path, int mode) {
  if (entryAt(path).mode != mode) check(chmod(path.c_str(), mode) == 0, "set the mode of", path);
}

int allowedMode(int mode) {
  const mode_t mask = umask(kPermissionBits);
  umask(mask);
  return mode & ~static_cast<int>(mask);
}

void copyAccess(const std::string& from, const std::string& to) {
  struct stat info{};
  check(lstat(from.c_str(), &info) == 0, "read", from);
  // Only root can give a file away. If the group cannot be kept either, ours gets no more than everybody has.
  const bool keptGroup = lchown(to.c_str(), info.st_uid, info.st_gid) == 0 || lchown(to.c_str(), -1, info.st_gid) == 0;
  const mode_t withheld = keptGroup ? 0 : S_IRWXG & ~((info.st_mode & S_IRWXO) << 3);
  setMode(to, static_cast<int>(info.st_mode & kPermissionBits & ~withheld));
}

Descriptor openForOutput(const std::string& path) {
  const int number = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  check(number >= 0, "write", path);
  return Descriptor(number);
}

}  // namespace rewarp
