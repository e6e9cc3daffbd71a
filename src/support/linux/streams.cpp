#include "support/streams.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "support/linux/signals.h"

namespace rewarp {

bool errorsGoToTerminal() { return isatty(STDERR_FILENO) != 0; }

void writeErrors(std::string_view text) {
  const QuietWrites quiet;
  if (std::fwrite(text.data(), 1, text.size(), stderr) != text.size()) quiet.takeBackSignal();
}

// A GPU's buffer tells its size in no other way.
uint64_t sizeBehind(int descriptor) { return std::max<off_t>(lseek(descriptor, 0, SEEK_END), 0); }

}  // namespace rewarp
