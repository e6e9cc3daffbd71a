// Says what a launched program sees.
//   witness line ...         its command line
//   witness exit CODE
//   witness load NAME...     the file that it gets for each library
//   witness system NAME      the same, looking only in system32
//   witness start LINE       runs that command
#include <cwchar>

#include "program.h"

namespace {

void print(const wchar_t* text) {
  char bytes[4096];
  WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes, sizeof bytes, nullptr, nullptr);
  std::puts(bytes);
}

void printFile(HMODULE library) {
  wchar_t path[1024] = L"nothing";
  if (library != nullptr) GetModuleFileNameW(library, path, 1024);
  print(path);
}

int start(wchar_t* line) {
  STARTUPINFOW startup{sizeof startup};
  PROCESS_INFORMATION child{};
  DWORD code = 0;
  EXPECT(CreateProcessW(nullptr, line, nullptr, nullptr, TRUE, 0, nullptr, nullptr, &startup, &child));
  EXPECT(WaitForSingleObject(child.hProcess, INFINITE) == WAIT_OBJECT_0 && GetExitCodeProcess(child.hProcess, &code));
  return static_cast<int>(code);
}

}  // namespace

extern "C" int wmain(int count, wchar_t** words) {
  EXPECT(count >= 2);
  const std::wstring what = words[1];
  if (what == L"exit") return _wtoi(words[2]);
  if (what == L"start") return start(words[2]);
  if (what == L"line") print(GetCommandLineW());
  if (what == L"system") printFile(LoadLibraryExW(words[2], nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32));
  for (int index = 2; what == L"load" && index < count; ++index) printFile(LoadLibraryW(words[index]));
  return 0;
}
