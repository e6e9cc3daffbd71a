#include "support/descriptor.h"

#include <algorithm>
#include <utility>

#include "support/windows/system.h"

namespace rewarp {

using namespace windows;

Descriptor Descriptor::forAppending(const std::string& path) { return openFile(path, FILE_APPEND_DATA, OPEN_ALWAYS); }

bool Descriptor::close() { return number_ < 0 || CloseHandle(LongToHandle(std::exchange(number_, -1))); }

bool Descriptor::readAll(std::string& content) const {
  char buffer[4096];
  for (DWORD count = 0; ReadFile(handleOf(*this), buffer, sizeof buffer, &count, nullptr);) {
    if (count == 0) return true;
    content.append(buffer, count);
  }
  return GetLastError() == ERROR_BROKEN_PIPE;
}

bool Descriptor::writeAll(std::string_view content) const {
  for (DWORD count = 0; !content.empty(); content.remove_prefix(count)) {
    const auto piece = static_cast<DWORD>(std::min<size_t>(content.size(), 1 << 30));
    if (!WriteFile(handleOf(*this), content.data(), piece, &count, nullptr)) return false;
  }
  return true;
}

std::string lastSystemError() {
  const DWORD error = GetLastError();
  wchar_t buffer[512];
  constexpr DWORD kFlags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const std::string text =
      narrow({buffer, FormatMessageW(kFlags, nullptr, error, 0, buffer, std::size(buffer), nullptr)});
  SetLastError(error);
  return text.empty() ? "error " + std::to_string(error) : text.substr(0, text.find_last_not_of(" .\r\n") + 1);
}

}  // namespace rewarp
