#include "support/trace.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

namespace rewarp {

size_t peek(const void* source, void* destination, size_t bytes) {
  const iovec to = {destination, bytes}, from = {const_cast<void*>(source), bytes};
  return std::max<ssize_t>(0, process_vm_readv(getpid(), &to, 1, &from, 1, 0));
}

}  // namespace rewarp
