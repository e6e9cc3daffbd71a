#pragma once

#include <windows.h>

#include <string>

#include "support/platform.h"

// Has a new process load our libraries before its own. Windows then gives them to whoever asks for those names.
namespace rewarp::windows {

/// The value of kRedirectVariable with which a child process is left alone.
inline constexpr const char* kNoRedirection = "none";

/// What `inject` leaves just before the import table that it makes, so that the header can be put back.
struct Displaced {
  static constexpr DWORD kMagic = 0x70727772;
  DWORD magic = kMagic;
  IMAGE_DATA_DIRECTORY imports;
  DWORD padding = 0;
};

/// `process` has either bitness and has not run yet, and `thread` is its first. The caller is a 64-bit process.
/// Gives the reason if it fails.
std::string inject(HANDLE process, HANDLE thread, const std::wstring& folder);

}  // namespace rewarp::windows
