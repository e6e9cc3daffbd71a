#include "support/replay.h"

#include "support/windows/system.h"

namespace rewarp {

std::string readSomeInput() {
  const HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
  char buffer[1 << 16];
  DWORD count = 0;
  if (GetFileType(input) == FILE_TYPE_CHAR || !ReadFile(input, buffer, sizeof buffer, &count, nullptr)) return "";
  return {buffer, count};
}

}  // namespace rewarp
