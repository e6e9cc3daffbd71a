#include "support/file.h"

#include <filesystem>

#include "support/error.h"
#include "support/folder.h"
#include "support/windows/system.h"

namespace rewarp {

using namespace windows;

namespace {

// A virus scanner or another reader may hold the old file for a moment.
bool replace(const std::string& source, const std::string& target) {
  for (DWORD pause = 1;; pause *= 2) {
    if (MoveFileExW(nativePath(source).c_str(), nativePath(target).c_str(), MOVEFILE_REPLACE_EXISTING)) return true;
    if (pause > 128 || (GetLastError() != ERROR_ACCESS_DENIED && GetLastError() != ERROR_SHARING_VIOLATION))
      return false;
    Sleep(pause);
  }
}

}  // namespace

std::string readFile(const std::string& path) {
  const Descriptor file = openFile(path, GENERIC_READ);
  std::string content;
  if (file && file.readAll(content)) return content;
  fail(lastStatus(), "cannot read {}: {}", path, lastSystemError());
}

// A file takes its permissions from its folder.
void writeFileAtomically(const std::string& path, std::string_view content, int /*permissions*/) {
  const std::string temporary = path + ".tmp-" + uniqueName();
  Descriptor file = openFile(temporary, GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_NORMAL);
  const bool created = static_cast<bool>(file);
  if (created && file.writeAll(content) && file.close() && replace(temporary, path)) return;
  const std::string cause = lastSystemError();
  if (created) removeFile(temporary);
  fail(Status::OperatingSystem, "cannot write {}: {}", path, cause);
}

std::string binaryHolding(const void* address) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     static_cast<LPCWSTR>(address), &module);
  if (module == nullptr) return {};
  return realPath(narrow(modulePath(module)));
}

TemporaryFolder::TemporaryFolder() : path_(temporaryFolder() + "rewarp-" + uniqueName()) {
  if (!CreateDirectoryW(nativePath(path_).c_str(), nullptr)) {
    fail(Status::OperatingSystem, "cannot create {}: {}", path_, lastSystemError());
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(widen(path_), ignored);
}

}  // namespace rewarp
