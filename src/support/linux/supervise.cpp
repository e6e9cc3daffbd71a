#include "support/supervise.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>

#include "support/error.h"
#include "support/linux/spawn.h"
#include "support/process.h"
#include "support/replay.h"
#include "support/self.h"

namespace rewarp {
namespace {

/// Holds back a child's end and the signals that would end us, so that one call can wait for any of them.
class HeldSignals {
 public:
  HeldSignals() {
    sigemptyset(&held_);
    sigaddset(&held_, SIGCHLD);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&held_, signal);
    }
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &held_, &before_);
  }
  ~HeldSignals() { release(); }

  void release() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }
  const sigset_t& before() const { return before_; }

  /// The signal's number is zero if none came in time.
  siginfo_t await(double seconds) const {
    const auto whole = static_cast<time_t>(seconds);
    const timespec limit = {whole, static_cast<long>((seconds - static_cast<double>(whole)) * 1e9)};
    siginfo_t info{};
    return sigtimedwait(&held_, &info, &limit) > 0 ? info : siginfo_t{};
  }

 private:
  sigset_t held_, before_;
};

pid_t start(const std::vector<std::string>& command, const Supervision& supervision, const sigset_t& mask, int input,
            int output, int errors) {
  auto variables = supervision.variables;
  variables.merge(wholeEnvironment());
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(name + "=" + value);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!supervision.standIn) {
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | (supervision.standIn ? 0 : POSIX_SPAWN_SETPGROUP));
  pid_t child = 0;
  const auto spawn = [&](const std::vector<std::string>& words) {
    return posix_spawnp(&child, words.at(0).c_str(), &actions, &attributes, pointersTo(words).data(),
                        pointersTo(entries).data());
  };
  int error = spawn(command);
  if (error == ENOEXEC) {
    // A script without "#!" goes to the shell, as it does with execvp.
    std::vector<std::string> words = {"/bin/sh", findProgram(command[0]).value_or(command[0])};
    words.insert(words.end(), command.begin() + 1, command.end());
    error = spawn(words);
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  const Status status = error == ENOENT ? Status::FileNotFound : Status::OperatingSystem;
  fail(status, "cannot run {}: {}", command[0], std::strerror(error));
}

Descriptor inputFor(const Supervision& supervision) {
  if (supervision.input == nullptr) return Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail(Status::OperatingSystem, "cannot create a pipe: {}", lastSystemError());
  supervision.input->feed(ends[1]);
  return Descriptor(ends[0]);
}

// Leaves the child to be collected, so that its number cannot go to another process meanwhile.
bool hasEnded(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace

std::string Outcome::describe() const {
  if (timedOut) return format("was stopped after {:.0f} s without finishing", seconds);
  if (signal != 0) return format("was ended by signal {} ({})", signal, strsignal(signal));
  return format("exited with status {}", status);
}

Outcome supervise(const std::vector<std::string>& command, const Supervision& supervision) {
  constexpr double kLongWait = 3600;
  const Descriptor input = inputFor(supervision), output(createMemoryFile()), errors(createMemoryFile());
  const HeldSignals signals;
  const auto begin = std::chrono::steady_clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count(); };
  const pid_t child = start(command, supervision, signals.before(), input.number(), output.number(), errors.number());

  Outcome outcome{.process = static_cast<uint32_t>(child)};
  int interruption = 0;
  while (!hasEnded(child) && interruption == 0) {
    const double left = supervision.seconds > 0 ? supervision.seconds - elapsed() : kLongWait;
    outcome.timedOut = left <= 0;
    if (outcome.timedOut) break;
    const siginfo_t info = signals.await(std::min(left, kLongWait));
    if (info.si_signo == 0 || info.si_signo == SIGCHLD) continue;
    if (!supervision.standIn) interruption = info.si_signo;
    // The terminal sends its signals to the child as well.
    if (supervision.standIn && info.si_code != SI_KERNEL) kill(child, info.si_signo);
  }
  outcome.seconds = elapsed();
  if (!supervision.standIn) kill(-child, SIGKILL);
  kill(child, SIGKILL);
  int status = 0;
  rusage usage{};
  wait4(child, &status, 0, &usage);
  if (interruption != 0) {
    signals.release();
    dieBySignal(interruption);
  }
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  outcome.peakBytes = static_cast<uint64_t>(usage.ru_maxrss) * 1024;
  outcome.output = contentOf(output);
  outcome.errors = contentOf(errors);
  return outcome;
}

}  // namespace rewarp
