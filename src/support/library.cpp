#include "support/library.h"

#include "support/error.h"

namespace rewarp {

void* Library::requireAddress(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) fail(Status::NotFound, "{} has no function {}", path_, symbol);
  return address;
}

}  // namespace rewarp
