#include "support/self.h"

#include <pwd.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/linux/spawn.h"

namespace rewarp {

std::vector<std::string> commandWords(int count, char** words) { return {words + 1, words + count}; }

void setEnvironment(const std::string& name, const std::string& value) {
  if (setenv(name.c_str(), value.c_str(), 1) != 0) {
    fail(Status::OperatingSystem, "cannot set {}: {}", name, lastSystemError());
  }
}

void replaceProcess(const std::vector<std::string>& command) {
  const std::vector<char*> words = pointersTo(command);
  execvp(words[0], words.data());
  const Status status = errno == ENOENT ? Status::FileNotFound : Status::OperatingSystem;
  fail(status, "cannot run {}: {}", command[0], lastSystemError());
}

void dieBySignal(int signal) {
  const rlimit noCore = {0, 0};
  setrlimit(RLIMIT_CORE, &noCore);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  std::_Exit(128 + signal);
}

std::map<std::string, std::string> wholeEnvironment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (const size_t sign = text.find('='); sign != std::string::npos) {
      variables.emplace(text.substr(0, sign), text.substr(sign + 1));
    }
  }
  return variables;
}

Surroundings surroundings() {
  utsname system{};
  uname(&system);
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const passwd* account = getpwuid(getuid());
  return {.kernel = format("{} {}", &system.sysname[0], &system.release[0]),
          .machine = system.machine,
          .host = system.nodename,
          .user = account != nullptr ? account->pw_name : "",
          .home = account != nullptr ? account->pw_dir : "",
          .cores = static_cast<unsigned>(cores)};
}

}  // namespace rewarp
