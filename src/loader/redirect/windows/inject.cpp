// rewarp-inject.exe PROCESS THREAD: gives our libraries to the child of a 32-bit program. It lies with the 32-bit ones.
#include "support/windows/inject.h"

#include <cstdlib>

#include "support/windows/system.h"

int main(int count, char** words) {
  using namespace rewarp::windows;
  if (count != 3) return 2;
  const HANDLE process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, std::strtoul(words[1], nullptr, 10));
  const HANDLE thread = OpenThread(THREAD_SET_CONTEXT, FALSE, std::strtoul(words[2], nullptr, 10));
  const std::wstring own = modulePath(nullptr);
  const std::wstring folder = own.substr(0, own.rfind(L'\\', own.rfind(L'\\') - 1));
  return process != nullptr && thread != nullptr && inject(process, thread, folder).empty() ? 0 : 1;
}
