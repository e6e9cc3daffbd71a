#include "support/supervise.h"

#include "support/environment.h"
#include "support/error.h"
#include "support/replay.h"
#include "support/self.h"
#include "support/threads.h"
#include "support/windows/inject.h"
#include "support/windows/spawn.h"

// After windows.h.
#include <psapi.h>

namespace rewarp {

using namespace windows;

namespace {

std::vector<std::string> environmentWith(const std::map<std::string, std::string>& additions) {
  const auto ignoringCase = [](const std::string& a, const std::string& b) {
    return _stricmp(a.c_str(), b.c_str()) < 0;
  };
  std::map<std::string, std::string, decltype(ignoringCase)> variables(additions.begin(), additions.end());
  variables.merge(wholeEnvironment());
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(name + "=" + value);
  return entries;
}

// What LD_AUDIT has Linux's loader do.
void redirectIfAsked(const Child& child, const std::string& name, const Supervision& supervision) {
  const auto given = supervision.variables.find(kRedirectVariable);
  const auto folder = given != supervision.variables.end() ? given->second : environment(kRedirectVariable);
  if (!folder || folder == kNoRedirection) return;
  const std::string problem = inject(child.process(), child.thread(), nativePath(*folder));
  if (!problem.empty()) fail(Status::OperatingSystem, "cannot give {} Rewarp's libraries: {}", name, problem);
}

// The console sends Ctrl+C to the child as well, and the child decides.
BOOL WINAPI outlive(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

void setLimits(const Descriptor& job, DWORD flags) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{.BasicLimitInformation = {.LimitFlags = flags}};
  SetInformationJobObject(handleOf(job), JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

Descriptor pipeFrom(InputReplay& input) {
  HANDLE reading = nullptr, writing = nullptr;
  if (!CreatePipe(&reading, &writing, nullptr, 0))
    fail(Status::OperatingSystem, "cannot create a pipe: {}", lastSystemError());
  input.feed(HandleToLong(writing));
  return own(reading);
}

}  // namespace

std::string Outcome::describe() const {
  if (timedOut) return format("was stopped after {:.0f} s without finishing", seconds);
  if (status < 0) return format("was ended by exception {:#x}", static_cast<uint32_t>(status));
  return format("exited with status {}", status);
}

Outcome supervise(const std::vector<std::string>& command, const Supervision& supervision) {
  const bool keeps = !supervision.standIn;
  const auto stream = [&] { return keeps ? createScratchFile() : Descriptor(-1); };
  const Descriptor input = supervision.input != nullptr ? pipeFrom(*supervision.input) : stream();
  const Descriptor output = stream(), errors = stream();
  Start start{environmentWith(supervision.variables)};
  if (keeps) start.streams = {handleOf(input), handleOf(output), handleOf(errors)};
  const uint64_t begin = nanosecondsNow();
  Child child(command, start);
  redirectIfAsked(child, command[0], supervision);

  // The child ends if we are killed. When we stand in for it, the programs that it starts are free to stay.
  const Descriptor job = own(CreateJobObjectW(nullptr, nullptr));
  setLimits(job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                     (keeps ? JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION : JOB_OBJECT_LIMIT_BREAKAWAY_OK));
  AssignProcessToJobObject(handleOf(job), child.process());
  if (!keeps) SetConsoleCtrlHandler(outlive, TRUE);
  const auto code = child.run(supervision.seconds > 0 ? static_cast<DWORD>(supervision.seconds * 1000) : INFINITE);
  if (!keeps) SetConsoleCtrlHandler(outlive, FALSE);
  if (code && !keeps) setLimits(job, JOB_OBJECT_LIMIT_BREAKAWAY_OK);
  if (!code) TerminateProcess(child.process(), 1);

  PROCESS_MEMORY_COUNTERS memory{};
  GetProcessMemoryInfo(child.process(), &memory, sizeof memory);
  return {.status = static_cast<int>(code.value_or(0)),
          .timedOut = !code,
          .seconds = static_cast<double>(nanosecondsNow() - begin) / 1e9,
          .peakBytes = memory.PeakWorkingSetSize,
          .output = keeps ? contentOf(output) : "",
          .errors = keeps ? contentOf(errors) : "",
          .process = GetProcessId(child.process())};
}

}  // namespace rewarp
