#include "support/streams.h"

#include <io.h>

#include <algorithm>
#include <cstdio>

#include "support/windows/system.h"

namespace rewarp {

bool errorsGoToTerminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0;
}

void writeErrors(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

uint64_t sizeBehind(int descriptor) { return std::max<int64_t>(_filelengthi64(descriptor), 0); }

}  // namespace rewarp
