#include "support/library.h"

#include "support/error.h"
#include "support/folder.h"
#include "support/windows/system.h"

namespace rewarp {

using namespace windows;

// A bare name is looked for beside the program and in system32, but not in the working folder or on PATH.
Library::Library(const std::string& path) : path_(path) {
  const bool bare = path.find_first_of("/\\") == std::string::npos;
  const DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  const HMODULE module = LoadLibraryExW((bare ? widen(path) : nativePath(path)).c_str(), nullptr, search);
  const std::string cause = module == nullptr ? lastSystemError() : "";
  const bool absent = module == nullptr && (bare ? GetLastError() == ERROR_MOD_NOT_FOUND : !factsOf(path));
  SetThreadErrorMode(mode, nullptr);
  if (module == nullptr) fail(Status::FileNotFound, "{}: cannot {}: {}", path, absent ? "open" : "load", cause);
  handle_ = module;
  path_ = portablePath(modulePath(module));
}

void* Library::find(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

}  // namespace rewarp
