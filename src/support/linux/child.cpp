// Linux lets a process have a child that sends no signal and that an ordinary `wait` does not see, but only until that
// child executes a program. So there is one between the host and the program, the keeper, which never does:
//
//   the host's supervisor thread --clone--> the keeper --posix_spawn--> the program
//
// The keeper shares the host's memory, so it is cheap however large the host is, and it borrows the thread-local
// storage of the supervisor, which does nothing but wait for it.

#include "support/linux/child.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <mutex>
#include <set>
#include <system_error>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/linux/signals.h"
#include "support/linux/spawn.h"
#include "support/pages.h"

// glibc's `clone` by its other name. Sanitizers take a call of the usual one for a fork.
extern "C" int __clone(int (*body)(void*), void* stack, int flags, void* argument, ...);  // NOLINT

namespace rewarp {
namespace {

constexpr int kStandardStreams = 3;
constexpr int kCouldNotStart = 127;
constexpr size_t kKeeperStackBytes = 256 << 10;

/// The open ends of all pipes.
struct PipeEnds {
  std::mutex mutex;
  std::set<int> numbers;
};

PipeEnds& pipeEnds() {
  static PipeEnds& ends = *[] {
    const auto closeAll = [] {
      for (const int number : pipeEnds().numbers) close(number);
      pipeEnds().numbers.clear();
      pipeEnds().mutex.unlock();
    };
    pthread_atfork([] { pipeEnds().mutex.lock(); }, [] { pipeEnds().mutex.unlock(); }, closeAll);
    return new PipeEnds;
  }();
  return ends;
}

/// All that the keeper needs. It may not allocate, since it is no thread of the host's.
struct Orders {
  std::vector<char*> arguments, variables;
  std::array<int, kStandardStreams> streams;
  pid_t host;
  int* startError;
};

void closeFrom(int first) {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  // Linux has that call from version 5.9 on.
  for (long number = sysconf(_SC_OPEN_MAX); number >= first; --number) syscall(SYS_close, number);
}

int statusIn(int waitStatus) { return WIFEXITED(waitStatus) ? WEXITSTATUS(waitStatus) : 128 + WTERMSIG(waitStatus); }

/// Gives an error number.
int spawn(const Orders& orders, pid_t& program) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  return posix_spawn(&program, orders.arguments[0], nullptr, &attributes, orders.arguments.data(),
                     orders.variables.data());
}

/// The keeper's whole life. It starts with every signal blocked, and so runs none of the host's handlers.
int keep(void* argument) {
  const Orders& orders = *static_cast<const Orders*>(argument);
  setpgid(0, 0);
  // The host may ignore SIGCHLD. Here it tells of the program's end, and of the host's too.
  const std::array<uint64_t, 4> defaultAction{};
  syscall(SYS_rt_sigaction, SIGCHLD, defaultAction.data(), nullptr, sizeof(uint64_t));
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  for (int stream = 0; stream < kStandardStreams; ++stream) syscall(SYS_dup3, orders.streams[stream], stream, 0);
  closeFrom(kStandardStreams);
  pid_t program = 0;
  *orders.startError = spawn(orders, program);
  if (*orders.startError != 0) return kCouldNotStart;
  for (int stream = 0; stream < kStandardStreams; ++stream) syscall(SYS_close, stream);

  const sigset_t ended = signalSet({SIGCHLD});
  int status = 0;
  while (syscall(SYS_wait4, program, &status, WNOHANG, nullptr) != program) {
    if (getppid() != orders.host) syscall(SYS_kill, -getpid(), SIGKILL);
    syscall(SYS_rt_sigtimedwait, &ended, nullptr, nullptr, sizeof(uint64_t));
  }
  return statusIn(status);
}

/// Valgrind ends a process that shares its memory with another, so there the keeper gets a copy.
int keeperFlags() {
  return environment("LD_PRELOAD").value_or("").find("vgpreload") == std::string::npos ? CLONE_VM : 0;
}

}  // namespace

Pipe::Pipe() {
  const std::lock_guard lock(pipeEnds().mutex);
  int created[2];
  if (pipe2(created, O_CLOEXEC) != 0) fail(Status::OperatingSystem, "cannot create a pipe: {}", lastSystemError());
  for (const int end : {0, 1}) {
    ends_[end] = fcntl(Descriptor(created[end]).number(), F_DUPFD_CLOEXEC, kStandardStreams);
  }
  if (reader() < 0 || writer() < 0) {
    close(std::max(reader(), writer()));
    fail(Status::OperatingSystem, "cannot create a pipe: too many files are open");
  }
  pipeEnds().numbers.insert({reader(), writer()});
}

Pipe::~Pipe() {
  closeReader();
  closeWriter();
}

void Pipe::closeEnd(int& end) {
  const std::lock_guard lock(pipeEnds().mutex);
  if (pipeEnds().numbers.erase(end) != 0) close(end);
  end = -1;
}

Child::Child(std::vector<std::string> command, std::vector<std::string> environment)
    : command_(std::move(command)), environment_(std::move(environment)) {
  supervisor_ = startThread("rewarp-child", [this] {
    try {
      supervise();
    } catch (const std::exception&) {
      startError_ = ENOMEM;
    }
    closeProgramsEnds();
  });
}

Child::~Child() {
  input.closeWriter();
  output.closeReader();
  errors.closeReader();
  if (supervisor_.joinable()) supervisor_.join();
}

void Child::closeProgramsEnds() {
  input.closeReader();
  output.closeWriter();
  errors.closeWriter();
}

void Child::supervise() {
  Orders orders{.arguments = pointersTo(command_),
                .variables = pointersTo(environment_),
                .streams = {input.reader(), output.writer(), errors.writer()},
                .host = getpid(),
                .startError = &startError_};
  const Pages stack(kKeeperStackBytes);
  sigset_t all;
  sigfillset(&all);
  const BlockedSignals blocked(all);
  const pid_t keeper = __clone(keep, stack.data() + stack.size(), keeperFlags(), &orders);
  if (keeper < 0) {
    startError_ = errno;
    return;
  }
  closeProgramsEnds();
  // Only a host that waits with __WALL can take the status first.
  int status = W_EXITCODE(kCouldNotStart, 0);
  while (syscall(SYS_wait4, keeper, &status, __WCLONE, nullptr) < 0 && errno == EINTR) continue;
  status_ = statusIn(status);
}

int Child::wait() {
  if (supervisor_.joinable()) supervisor_.join();
  if (startError_ != 0) {
    fail(Status::OperatingSystem, "cannot start {}: {}", command_[0], std::generic_category().message(startError_));
  }
  return status_;
}

}  // namespace rewarp
