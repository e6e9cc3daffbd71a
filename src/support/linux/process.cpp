#include "support/process.h"

#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/linux/spawn.h"

namespace rewarp {
namespace {

std::optional<int> waitFor(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return std::nullopt;
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool isExecutableFile(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

ProcessResult runProcess(const std::vector<std::string>& command, const ProcessOptions& options) {
  const Descriptor input(createMemoryFile());
  const Descriptor output(createMemoryFile());
  const Descriptor errors(createMemoryFile());
  if (!input.writeAll(options.input) || lseek(input.number(), 0, SEEK_SET) != 0) {
    fail(Status::OperatingSystem, "cannot pass input to {}: {}", command.at(0), lastSystemError());
  }
  const std::vector<char*> arguments = pointersTo(command);
  const std::vector<char*> variables = options.environment ? pointersTo(*options.environment) : std::vector<char*>();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.number(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.number(), STDERR_FILENO);
  // A child that inherited an ignored SIGCHLD could not wait for its own children, as clang does for the linker.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(),
                                options.environment ? variables.data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    errno = error;
    fail(Status::OperatingSystem, "cannot start {}: {}", command[0], lastSystemError());
  }
  const std::optional<int> status = waitFor(child);
  return {status, contentOf(output), contentOf(errors)};
}

std::vector<std::string> plainEnvironment() { return {"LC_ALL=C", "PATH=/usr/bin:/bin"}; }

std::optional<std::string> findProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return isExecutableFile(name) ? std::optional(name) : std::nullopt;
  const std::string folders = environment("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (size_t start = 0; start <= folders.size();) {
    const size_t end = std::min(folders.find(':', start), folders.size());
    std::string path = (end == start ? "." : folders.substr(start, end - start)) + "/" + name;
    if (isExecutableFile(path)) return path;
    start = end + 1;
  }
  return std::nullopt;
}

}  // namespace rewarp
