#include "support/trace.h"

#include <algorithm>

#include "support/pages.h"
#include "support/windows/system.h"

namespace rewarp {

// A page at a time, because a read that fails in part gives nothing.
size_t peek(const void* source, void* destination, size_t bytes) {
  size_t done = 0;
  while (done < bytes) {
    const char* from = static_cast<const char*>(source) + done;
    const size_t piece = std::min(bytes - done, kPageBytes - reinterpret_cast<uintptr_t>(from) % kPageBytes);
    if (!ReadProcessMemory(GetCurrentProcess(), from, static_cast<char*>(destination) + done, piece, nullptr)) break;
    done += piece;
  }
  return done;
}

}  // namespace rewarp
