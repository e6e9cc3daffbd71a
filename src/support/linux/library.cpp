#include "support/library.h"

#include <dlfcn.h>

#include "support/draws.h"
#include "support/error.h"

namespace rewarp {

Library::Library(const std::string& path) : path_(path), handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail(Status::FileNotFound, "{}", static_cast<const char*>(dlerror()));
  giveVendorsOwnDraws();
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace rewarp
