#include "support/file.h"

#include <filesystem>

#include "support/entry.h"
#include "support/error.h"
#include "support/folder.h"
#include "support/windows/system.h"

namespace rewarp {

using namespace windows;

std::string readFile(const std::string& path) {
  const Descriptor file = openFile(path, GENERIC_READ);
  std::string content;
  if (file && file.readAll(content)) return content;
  fail(lastStatus(), "cannot read {}: {}", path, lastSystemError());
}

// A file takes its permissions from its folder.
void writeFileAtomically(const std::string& path, std::string_view content, int /*permissions*/) {
  const std::string temporary = path + ".tmp-" + uniqueName();
  try {
    Descriptor file = createFile(temporary, 0);
    if (!file.writeAll(content) || !file.close())
      fail(Status::OperatingSystem, "cannot write {}: {}", path, lastSystemError());
    moveEntry(temporary, path);
  } catch (const Error&) {
    removeFile(temporary);
    throw;
  }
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
