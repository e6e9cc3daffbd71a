#include "support/windows/spawn.h"

#include <algorithm>

#include "support/error.h"
#include "support/process.h"
#include "support/windows/command_line.h"

namespace rewarp::windows {
namespace {

std::wstring environmentBlock(const std::vector<std::string>& entries) {
  std::wstring block;
  for (const std::string& entry : entries) block += widen(entry) + L'\0';
  return block + L'\0';
}

}  // namespace

Descriptor createScratchFile() {
  const HANDLE file = CreateFileW(nativePath(temporaryFolder() + "rewarp-" + uniqueName()).c_str(),
                                  GENERIC_READ | GENERIC_WRITE, FILE_SHARE_DELETE, nullptr, CREATE_NEW,
                                  FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, nullptr);
  if (file != INVALID_HANDLE_VALUE) return own(file);
  const std::string cause = lastSystemError();
  fail(Status::OperatingSystem, "cannot create a file in {}: {}", temporaryFolder(), cause);
}

std::string contentOf(const Descriptor& file) {
  std::string content;
  if (!SetFilePointerEx(handleOf(file), {}, nullptr, FILE_BEGIN) || !file.readAll(content)) {
    fail(Status::OperatingSystem, "cannot read a program's output: {}", lastSystemError());
  }
  return content;
}

Child::Child(const std::vector<std::string>& command, const Start& start) {
  const std::optional<std::string> program = findProgram(command.at(0));
  if (!program) fail(Status::FileNotFound, "cannot run {}: there is no such program", command[0]);
  STARTUPINFOEXW startup{};
  GetStartupInfoW(&startup.StartupInfo);
  DWORD flags = CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT;
  std::vector<HANDLE> streams = start.streams;
  std::vector<char> attributes;
  if (!streams.empty()) {
    startup.StartupInfo = {.cb = sizeof startup,
                           .dwFlags = STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK,
                           .hStdInput = streams.at(0),
                           .hStdOutput = streams.at(1),
                           .hStdError = streams.at(2)};
    for (const HANDLE stream : streams) SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    SIZE_T bytes = 0;
    InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
    attributes.resize(bytes);
    startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());
    InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &bytes);
    UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams.data(),
                              streams.size() * sizeof(HANDLE), nullptr, nullptr);
    flags |= EXTENDED_STARTUPINFO_PRESENT | CREATE_NO_WINDOW;
  }
  std::wstring line = widen(commandLineOf(command));
  std::wstring variables = start.environment ? environmentBlock(*start.environment) : L"";
  const bool created =
      CreateProcessW(nativePath(*program).c_str(), line.data(), nullptr, nullptr, TRUE, flags,
                     start.environment ? variables.data() : nullptr, nullptr, &startup.StartupInfo, &handles_);
  const std::string cause = created ? "" : lastSystemError();
  if (startup.lpAttributeList != nullptr) DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (!created) fail(Status::OperatingSystem, "cannot run {}: {}", command[0], cause);
}

Child::~Child() {
  if (!started_) TerminateProcess(process(), 1);
  CloseHandle(thread());
  CloseHandle(process());
}

std::optional<DWORD> Child::run(DWORD milliseconds) {
  started_ = true;
  ResumeThread(thread());
  DWORD code = 0;
  const bool ended =
      WaitForSingleObject(process(), milliseconds) == WAIT_OBJECT_0 && GetExitCodeProcess(process(), &code);
  return ended ? std::optional(code) : std::nullopt;
}

}  // namespace rewarp::windows
