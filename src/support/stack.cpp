#include "support/stack.h"

#include <exception>

#include "support/error.h"
#include "support/pages.h"
#include "support/threads.h"

namespace rewarp {
namespace {

/// Only the part that is used takes memory, and that is given back when the thread ends.
constexpr size_t kLargeStackBytes = size_t{1} << 30;

thread_local bool onLargeStack = false;

/// The system may refuse to promise so much, so smaller ones are tried too.
Thread startWithLargeStack(const std::function<void()>& body) {
  for (size_t bytes = addressSpaceIsLimited() ? 4 * kStackBytes : kLargeStackBytes;; bytes /= 4) {
    try {
      return startThread("rewarp-compile", body, bytes);
    } catch (const Error&) {
      if (bytes <= kStackBytes) throw;
    }
  }
}

}  // namespace

void runOnOwnStack(const std::function<void()>& work) {
  if (onLargeStack) return work();
  std::exception_ptr failure;
  startWithLargeStack([&] {
    onLargeStack = true;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
  }).join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace rewarp
