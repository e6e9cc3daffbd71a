#include "support/entry.h"

#include <algorithm>

#include "support/error.h"
#include "support/folder.h"
#include "support/windows/system.h"

// After windows.h.
#include <aclapi.h>

namespace rewarp {

using namespace windows;

namespace {

void check(bool succeeded, const char* verb, const std::string& path) {
  if (!succeeded) fail(Status::OperatingSystem, "cannot {} {}: {}", verb, path, lastSystemError());
}

Descriptor openToWrite(const std::string& path, DWORD disposition, DWORD flags) {
  const HANDLE file = CreateFileW(nativePath(path).c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                                  disposition, flags, nullptr);
  check(file != INVALID_HANDLE_VALUE, "write", path);
  return own(file);
}

// Files of cloud folders and compressed ones are reparse points too, but they stand for no other name.
bool isLink(const std::string& path) {
  const Descriptor file =
      openFile(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
  FILE_ATTRIBUTE_TAG_INFO info{};
  return !file || !GetFileInformationByHandleEx(handleOf(file), FileAttributeTagInfo, &info, sizeof info) ||
         IsReparseTagNameSurrogate(info.ReparseTag);
}

// A read-only file can be neither replaced nor removed.
void makeWritable(const std::wstring& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_READONLY) != 0)
    SetFileAttributesW(path.c_str(), attributes & ~FILE_ATTRIBUTE_READONLY);
}

}  // namespace

EntryFacts entryAt(const std::string& path) {
  const DWORD attributes = GetFileAttributesW(nativePath(path).c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) {
    check(lastStatus() == Status::FileNotFound, "read", path);
    return {};
  }
  if ((attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && isLink(path)) return {EntryKind::Link, 0777};
  if ((attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) return {EntryKind::Folder, 0777};
  return {EntryKind::File, 0666};
}

// Where it leads in the end, since Windows gives a link's own text only as raw reparse data.
std::string linkTargetOf(const std::string& path) { return realPath(path); }

Descriptor createFile(const std::string& path, int /*mode*/) {
  return openToWrite(path, CREATE_NEW, FILE_FLAG_OPEN_REPARSE_POINT);
}

void createFolder(const std::string& path, int /*mode*/) {
  check(CreateDirectoryW(nativePath(path).c_str(), nullptr), "create", path);
}

void createLink(const std::string& path, const std::string& target) {
  const bool isAbsolute = target.starts_with('/') || target.find(':') != std::string::npos;
  const std::string reached = isAbsolute ? target : path.substr(0, path.rfind('/') + 1) + target;
  const DWORD kind = entryAt(realPath(reached)).kind == EntryKind::Folder ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0;
  std::wstring text = widen(target);
  std::ranges::replace(text, L'/', L'\\');
  check(
      CreateSymbolicLinkW(nativePath(path).c_str(), text.c_str(), kind | SYMBOLIC_LINK_FLAG_ALLOW_UNPRIVILEGED_CREATE),
      "create the link", path);
}

void flushFile(const Descriptor& file, const std::string& path) {
  check(FlushFileBuffers(handleOf(file)), "write", path);
}

// A virus scanner or another reader may hold a file for a moment.
void moveEntry(const std::string& from, const std::string& to) {
  constexpr DWORD kLongestPause = 256;
  makeWritable(nativePath(to));
  for (DWORD pause = 1; !MoveFileExW(nativePath(from).c_str(), nativePath(to).c_str(), MOVEFILE_REPLACE_EXISTING);
       pause *= 2) {
    const bool isHeld = GetLastError() == ERROR_ACCESS_DENIED || GetLastError() == ERROR_SHARING_VIOLATION;
    check(isHeld && pause <= kLongestPause, "write", to);
    Sleep(pause);
  }
}

void removeEntry(const std::string& path) {
  const std::wstring native = nativePath(path);
  makeWritable(native);
  const bool isFolder = (GetFileAttributesW(native.c_str()) & FILE_ATTRIBUTE_DIRECTORY) != 0;
  check(isFolder ? RemoveDirectoryW(native.c_str()) : DeleteFileW(native.c_str()), "remove", path);
}

void setMode(const std::string& /*path*/, int /*mode*/) {}

int allowedMode(int mode) { return mode; }

// File systems without access lists, such as FAT, have nothing to copy.
void copyAccess(const std::string& from, const std::string& to) {
  ACL* rules = nullptr;
  PSECURITY_DESCRIPTOR description = nullptr;
  if (GetNamedSecurityInfoW(nativePath(from).c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr,
                            &rules, nullptr, &description) != ERROR_SUCCESS) {
    return;
  }
  SetFileSecurityW(nativePath(to).c_str(), DACL_SECURITY_INFORMATION, description);
  LocalFree(description);
}

Descriptor openForOutput(const std::string& path) { return openToWrite(path, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL); }

}  // namespace rewarp
