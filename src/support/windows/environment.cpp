#include "support/environment.h"

#include "support/windows/system.h"

namespace rewarp {

// From the system, because each C runtime in the process has a copy of its own that the others do not update.
std::optional<std::string> environment(const char* name) {
  const std::wstring wide = windows::widen(name);
  const std::wstring value =
      windows::filledBy([&](wchar_t* out, DWORD size) { return GetEnvironmentVariableW(wide.c_str(), out, size); });
  return value.empty() ? std::nullopt : std::optional(windows::narrow(value));
}

}  // namespace rewarp
