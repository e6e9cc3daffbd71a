// rewarp-redirect.dll, which the launcher has a program load together with our other libraries. Those then answer to
// their bare names. This makes them answer to full paths too, and passes them on to each child process.
//
// Every LoadLibrary and CreateProcess goes from kernelbase.dll to ntdll.dll, so it replaces two of the former's
// imports.
#include <windows.h>
#include <winternl.h>

#include <cstring>
#include <string>

#include "loader/redirect/windows/divert.h"
#include "loader/redirect/windows/image.h"
#include "support/windows/inject.h"
#include "support/windows/system.h"

namespace rewarp::windows {
namespace {

constexpr bool kIs64Bit = sizeof(void*) == 8;

using LoadDll = NTSTATUS WINAPI(const wchar_t*, ULONG*, const UNICODE_STRING*, HMODULE*);
using CreateUserProcess = NTSTATUS WINAPI(HANDLE*, HANDLE*, ACCESS_MASK, ACCESS_MASK, void*, void*, ULONG, ULONG, void*,
                                          void*, void*);

LoadDll* realLoadDll;
CreateUserProcess* realCreateUserProcess;
HMODULE self;

const std::wstring& ownFolder() {
  static const std::wstring& folder = *[] {
    const std::wstring path = modulePath(self);
    return new std::wstring(path.substr(0, path.rfind(L'\\')));
  }();
  return folder;
}

NTSTATUS WINAPI loadDll(const wchar_t* search, ULONG* flags, const UNICODE_STRING* request, HMODULE* module) {
  const std::wstring_view path(request->Buffer, request->Length / sizeof(wchar_t));
  const std::wstring_view name = path.substr(path.find_last_of(L"\\/") + 1);
  if (name.size() == path.size() || name.size() < 2 ||
      (_wcsnicmp(name.data(), L"nv", 2) != 0 && _wcsnicmp(name.data(), L"cu", 2) != 0)) {
    return realLoadDll(search, flags, request, module);
  }
  std::wstring ours = ownFolder() + L'\\' + std::wstring(name) + (name.find(L'.') == name.npos ? L".dll" : L"");
  const auto bytes = static_cast<USHORT>(ours.size() * sizeof(wchar_t));
  const UNICODE_STRING replacement{bytes, bytes, ours.data()};
  const bool served = GetFileAttributesW(ours.c_str()) != INVALID_FILE_ATTRIBUTES;
  return realLoadDll(search, flags, served ? &replacement : request, module);
}

/// Whether the environment in a new process's parameters says to leave it alone, as it does for our own tools.
bool isExempt(const void* parameters) {
  constexpr size_t kEnvironmentField = kIs64Bit ? 0x80 : 0x48;
  const wchar_t* entry = nullptr;
  std::memcpy(&entry, static_cast<const char*>(parameters) + kEnvironmentField, sizeof entry);
  const std::wstring wanted = widen(kRedirectVariable) + L'=' + widen(kNoRedirection);
  for (; entry != nullptr && *entry != L'\0'; entry += wcslen(entry) + 1) {
    if (wanted == entry) return true;
  }
  return false;
}

/// A 32-bit process cannot reach the memory of a 64-bit one, so rewarp-inject.exe does the work.
[[maybe_unused]] std::string injectThroughHelper(HANDLE process, HANDLE thread) {
  std::wstring line = L'"' + ownFolder() + L"\\rewarp-inject.exe\" " + std::to_wstring(GetProcessId(process)) + L' ' +
                      std::to_wstring(GetThreadId(thread));
  std::wstring variables = widen(kRedirectVariable) + L'=' + widen(kNoRedirection) + L'\0';
  STARTUPINFOW startup{sizeof startup};
  PROCESS_INFORMATION helper{};
  if (!CreateProcessW(nullptr, line.data(), nullptr, nullptr, FALSE, DETACHED_PROCESS | CREATE_UNICODE_ENVIRONMENT,
                      variables.data(), nullptr, &startup, &helper)) {
    return "cannot start rewarp-inject.exe: " + lastSystemError();
  }
  const Descriptor helperProcess = own(helper.hProcess), helperThread = own(helper.hThread);
  DWORD code = 1;
  WaitForSingleObject(helper.hProcess, INFINITE);
  GetExitCodeProcess(helper.hProcess, &code);
  return code == 0 ? "" : "rewarp-inject.exe failed";
}

void passOn(HANDLE process, HANDLE thread) {
  std::string problem;
  if constexpr (kIs64Bit) {
    problem = inject(process, thread, ownFolder());
  } else {
    problem = injectThroughHelper(process, thread);
  }
  if (!problem.empty()) say("process " + std::to_string(GetProcessId(process)) + " runs without Rewarp: " + problem);
}

// CreateProcess always asks for a suspended thread, and resumes it once it has told the subsystem.
NTSTATUS WINAPI createUserProcess(HANDLE* process, HANDLE* thread, ACCESS_MASK processAccess, ACCESS_MASK threadAccess,
                                  void* processAttributes, void* threadAttributes, ULONG processFlags,
                                  ULONG threadFlags, void* parameters, void* creation, void* attributes) {
  constexpr ULONG kSuspended = 1;
  const NTSTATUS status =
      realCreateUserProcess(process, thread, processAccess, threadAccess, processAttributes, threadAttributes,
                            processFlags, threadFlags, parameters, creation, attributes);
  if (status >= 0 && *process != nullptr && (threadFlags & kSuspended) != 0 && !isExempt(parameters))
    passOn(*process, *thread);
  return status;
}

template <class Function>
void intercept(const char* wanted, Function*& real, Function* replacement) {
  forEachImport(GetModuleHandleW(L"kernelbase.dll"), [&](const char* name, void*& slot) {
    if (real != nullptr || name == nullptr || std::strcmp(name, wanted) != 0) return;
    real = reinterpret_cast<Function*>(slot);
    overwrite(slot, reinterpret_cast<void*>(replacement));
  });
}

// Packers and integrity checks read their own headers.
void restoreHeader() {
  const HMODULE program = GetModuleHandleW(nullptr);
  IMAGE_DATA_DIRECTORY& imports = importsOf(program);
  // A nested launcher adds a table of its own.
  while (imports.VirtualAddress % 0x10000 == sizeof(Displaced)) {
    const Displaced& displaced = within<Displaced>(program, imports.VirtualAddress)[-1];
    if (displaced.magic != Displaced::kMagic) return;
    const DWORD before = imports.VirtualAddress;
    overwrite(imports, displaced.imports);
    if (imports.VirtualAddress == before) return;
  }
}

}  // namespace
}  // namespace rewarp::windows

/// The function that the program is made to import.
extern "C" __declspec(dllexport) const wchar_t* rewarpFolder() { return rewarp::windows::ownFolder().c_str(); }

extern "C" BOOL WINAPI DllMain(HINSTANCE /*instance*/, DWORD reason, void* /*reserved*/) {
  using namespace rewarp::windows;
  if (reason != DLL_PROCESS_ATTACH) return TRUE;
  self = pinOwnModule();
  ownFolder();
  restoreHeader();
  intercept("LdrLoadDll", realLoadDll, loadDll);
  intercept("NtCreateUserProcess", realCreateUserProcess, createUserProcess);
  divertLibraries();
  return TRUE;
}
