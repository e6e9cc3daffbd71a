#include "support/self.h"

#include <cstdio>
#include <cstdlib>

#include "support/environment.h"
#include "support/error.h"
#include "support/supervise.h"
#include "support/threads.h"
#include "support/windows/command_line.h"
#include "support/windows/system.h"

namespace rewarp {

using namespace windows;

// Those of `main` are in the system's code page, which cannot spell every name.
std::vector<std::string> commandWords(int /*count*/, char** /*words*/) {
  std::vector<std::string> words;
  for (Word& word : splitCommandLine(narrow(GetCommandLineW()))) words.push_back(std::move(word.text));
  if (!words.empty()) words.erase(words.begin());
  return words;
}

void setEnvironment(const std::string& name, const std::string& value) {
  if (!SetEnvironmentVariableW(widen(name).c_str(), widen(value).c_str())) {
    fail(Status::OperatingSystem, "cannot set {}: {}", name, lastSystemError());
  }
}

void replaceProcess(const std::vector<std::string>& command) {
  std::fflush(nullptr);
  ExitProcess(static_cast<UINT>(supervise(command, {.standIn = true}).status));
}

void dieBySignal(int signal) { std::_Exit(128 + signal); }

std::map<std::string, std::string> wholeEnvironment() {
  std::map<std::string, std::string> variables;
  wchar_t* block = GetEnvironmentStringsW();
  for (const wchar_t* entry = block; *entry != L'\0'; entry += wcslen(entry) + 1) {
    // The working folders of drives have names such as "=C:".
    const std::string text = narrow(entry);
    if (const size_t sign = text.find('=', 1); sign != std::string::npos) {
      variables.emplace(text.substr(0, sign), text.substr(sign + 1));
    }
  }
  FreeEnvironmentStringsW(block);
  return variables;
}

Surroundings surroundings() {
  OSVERSIONINFOW version{sizeof version};
  nativeFunction<LONG WINAPI(OSVERSIONINFOW*)>("RtlGetVersion")(&version);
  const auto wine = nativeFunction<const char*()>("wine_get_version");
  return {.kernel = format("Windows {}.{}.{}{}", version.dwMajorVersion, version.dwMinorVersion, version.dwBuildNumber,
                           wine != nullptr ? format(" (Wine {})", wine()) : ""),
          .machine = "x86_64",
          .host = environment("COMPUTERNAME").value_or(""),
          .user = environment("USERNAME").value_or(""),
          .home = environment("USERPROFILE").value_or(""),
          .cores = usableCores()};
}

}  // namespace rewarp
