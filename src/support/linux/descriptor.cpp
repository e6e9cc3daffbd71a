#include "support/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "support/linux/signals.h"

namespace rewarp {

Descriptor Descriptor::forAppending(const std::string& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
}

bool Descriptor::close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

bool Descriptor::readAll(std::string& content) const {
  char buffer[4096];
  for (;;) {
    const ssize_t count = ::read(number_, buffer, sizeof buffer);
    if (count == 0) return true;
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) content.append(buffer, static_cast<size_t>(count));
  }
}

bool Descriptor::writeAll(std::string_view content) const {
  const QuietWrites quiet;
  while (!content.empty()) {
    const ssize_t count = ::write(number_, content.data(), content.size());
    if (count < 0 && errno != EINTR) {
      quiet.takeBackSignal();
      return false;
    }
    if (count > 0) content.remove_prefix(static_cast<size_t>(count));
  }
  return true;
}

std::string lastSystemError() { return std::generic_category().message(errno); }

}  // namespace rewarp
