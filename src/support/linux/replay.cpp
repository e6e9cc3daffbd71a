#include "support/replay.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace rewarp {

std::string readSomeInput() {
  if (isatty(STDIN_FILENO) != 0) return "";
  char buffer[1 << 16];
  for (;;) {
    const ssize_t count = read(STDIN_FILENO, buffer, sizeof buffer);
    if (count >= 0) return {buffer, static_cast<size_t>(count)};
    if (errno != EINTR && errno != EAGAIN) return "";
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    poll(&input, 1, -1);
  }
}

}  // namespace rewarp
