#include "support/folder.h"

#include "support/windows/system.h"

// After windows.h.
#include <aclapi.h>
#include <sddl.h>

#include <algorithm>
#include <memory>

namespace rewarp {

using namespace windows;

namespace {

using Local = std::unique_ptr<void, decltype(&LocalFree)>;

template <class Data>
FileFacts factsFrom(std::string name, const Data& data) {
  const auto join = [](uint64_t high, uint64_t low) { return high << 32 | low; };
  constexpr int64_t kTicksBefore1970 = 116444736000000000;
  const auto ticks =
      static_cast<int64_t>(join(data.ftLastWriteTime.dwHighDateTime, data.ftLastWriteTime.dwLowDateTime));
  return {std::move(name), join(data.nFileSizeHigh, data.nFileSizeLow), (ticks - kTicksBefore1970) * 100};
}

std::wstring textOf(PSID account) {
  wchar_t* text = nullptr;
  if (!ConvertSidToStringSidW(account, &text)) return {};
  const Local owner(text, LocalFree);
  return text;
}

std::wstring currentUser() {
  HANDLE token = nullptr;
  OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
  const Descriptor owner = own(token);
  struct {
    TOKEN_USER user;
    char account[SECURITY_MAX_SID_SIZE];
  } buffer{};
  DWORD length = 0;
  return GetTokenInformation(token, TokenUser, &buffer, sizeof buffer, &length) ? textOf(buffer.user.User.Sid) : L"";
}

bool isTrusted(PSID account) {
  for (const auto kind :
       {WinLocalSystemSid, WinBuiltinAdministratorsSid, WinCreatorOwnerSid, WinCreatorOwnerRightsSid}) {
    if (IsWellKnownSid(account, kind)) return true;
  }
  return textOf(account) == currentUser();
}

}  // namespace

std::optional<FileFacts> factsOf(const std::string& path) {
  WIN32_FILE_ATTRIBUTE_DATA data;
  if (!GetFileAttributesExW(nativePath(path).c_str(), GetFileExInfoStandard, &data)) return std::nullopt;
  return factsFrom(path.substr(path.find_last_of("/\\") + 1), data);
}

std::vector<FileFacts> listFolder(const std::string& path) {
  std::vector<FileFacts> files;
  WIN32_FIND_DATAW data;
  const HANDLE search = path.empty() ? INVALID_HANDLE_VALUE : FindFirstFileW(nativePath(path + "/*").c_str(), &data);
  if (search == INVALID_HANDLE_VALUE) return files;
  do {
    const std::string name = narrow(data.cFileName);
    if (name != "." && name != "..") files.push_back(factsFrom(name, data));
  } while (FindNextFileW(search, &data));
  FindClose(search);
  return files;
}

std::string realPath(const std::string& path) {
  const Descriptor file = openFile(path, FILE_READ_ATTRIBUTES);
  const std::wstring resolved = filledBy(
      [&](wchar_t* out, DWORD size) { return file ? GetFinalPathNameByHandleW(handleOf(file), out, size, 0) : 0; });
  return portablePath(resolved.empty() ? widen(path) : resolved);
}

void createPrivateFolder(const std::string& path) {
  // Full access for the user, the system and administrators, inherited by the content and not from the parent.
  const std::wstring rules = L"D:P(A;OICI;FA;;;" + currentUser() + L")(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)";
  SECURITY_ATTRIBUTES attributes{sizeof attributes};
  ConvertStringSecurityDescriptorToSecurityDescriptorW(rules.c_str(), SDDL_REVISION_1, &attributes.lpSecurityDescriptor,
                                                       nullptr);
  const Local owner(attributes.lpSecurityDescriptor, LocalFree);
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find_first_of("/\\", end + 1);
    CreateDirectoryW(nativePath(path.substr(0, end)).c_str(), &attributes);
  }
}

bool isTrustedFolder(const std::string& path) {
  const std::wstring native = nativePath(path);
  const DWORD attributes = GetFileAttributesW(native.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0) return false;
  PSID account = nullptr;
  ACL* rules = nullptr;
  PSECURITY_DESCRIPTOR description = nullptr;
  GetNamedSecurityInfoW(native.c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                        &account, nullptr, &rules, nullptr, &description);
  const Local owner(description, LocalFree);
  if (account == nullptr || rules == nullptr || !isTrusted(account)) return false;
  constexpr DWORD kChanges =
      FILE_WRITE_DATA | FILE_DELETE_CHILD | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;
  void* entry = nullptr;
  for (DWORD index = 0; GetAce(rules, index, &entry); ++index) {
    auto& rule = *static_cast<ACCESS_ALLOWED_ACE*>(entry);
    if (rule.Header.AceType == ACCESS_ALLOWED_ACE_TYPE && (rule.Mask & kChanges) != 0 && !isTrusted(&rule.SidStart))
      return false;
  }
  return true;
}

void touchFile(const std::string& path) {
  FILETIME now;
  GetSystemTimeAsFileTime(&now);
  if (const Descriptor file = openFile(path, FILE_WRITE_ATTRIBUTES))
    SetFileTime(handleOf(file), nullptr, nullptr, &now);
}

bool removeFile(const std::string& path) { return DeleteFileW(nativePath(path).c_str()); }

}  // namespace rewarp
