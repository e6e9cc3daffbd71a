#include "support/linux/signals.h"

#include <pthread.h>

#include <cerrno>

namespace rewarp {

sigset_t signalSet(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

BlockedSignals::BlockedSignals(const sigset_t& signals) { pthread_sigmask(SIG_BLOCK, &signals, &previous_); }

BlockedSignals::~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

void QuietWrites::takeBackSignal() const {
  const int error = errno;
  if (error != EPIPE && error != EFBIG) return;
  const sigset_t raised = signalSet({error == EPIPE ? SIGPIPE : SIGXFSZ});
  const timespec noWait{};
  sigtimedwait(&raised, nullptr, &noWait);
  errno = error;
}

}  // namespace rewarp
