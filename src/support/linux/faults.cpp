#include "support/faults.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <mutex>

namespace rewarp {
namespace {

struct Guard {
  sigjmp_buf exit;
  Fault fault;
};

// Not thread_local: in a loaded library its first use on a thread allocates, which a signal handler must not.
pthread_key_t guardKey() {
  static const pthread_key_t key = [] {
    pthread_key_t created;
    pthread_key_create(&created, nullptr);
    return created;
  }();
  return key;
}

/// The handlers that ours has displaced for one signal, the oldest first. Each later one took ours for its predecessor.
struct Displaced {
  static constexpr int kCapacity = 8;
  struct sigaction actions[kCapacity];
  std::atomic<int> count{0};
  /// The thread that is running the newest of them.
  std::atomic<pthread_t> caller{};

  void dropNewest() { count = std::max(count - 1, 0); }
};

Displaced& displacedFor(int signal) {
  static Displaced displaced[2];
  return displaced[signal == SIGBUS];
}

void onFault(int signal, siginfo_t* info, void* context);

struct sigaction currentAction(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action;
}

void installOurs(int signal) {
  struct sigaction action{};
  action.sa_sigaction = onFault;
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  sigaction(signal, &action, nullptr);
}

void invoke(const struct sigaction& action, int signal, siginfo_t* info, void* context) {
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    // A real fault happens again on return, now with the default action. A signal that was sent does not.
    sigaction(signal, &action, nullptr);
    if (info->si_code <= 0) raise(signal);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
  if ((action.sa_flags & SA_SIGINFO) != 0) return action.sa_sigaction(signal, info, context);
  action.sa_handler(signal);
}

// A crash reporter passes the signal on by calling its predecessor, or by reinstalling it and then raising or
// returning. Its predecessor is this handler, so each of those must lead to the next older one and not round in a
// circle.
void passOn(int signal, siginfo_t* info, void* context) {
  Displaced& displaced = displacedFor(signal);
  pthread_t caller{};
  const bool first = displaced.caller.compare_exchange_strong(caller, pthread_self());
  if (!first && pthread_equal(caller, pthread_self()) != 0) displaced.dropNewest();
  const int count = displaced.count;
  const struct sigaction theirs = count > 0 ? displaced.actions[count - 1] : (struct sigaction){};
  if (first) sigaction(signal, &theirs, nullptr);
  invoke(theirs, signal, info, context);
  if (!first) return;
  const struct sigaction now = currentAction(signal);
  if (now.sa_sigaction == onFault && displaced.count == count) displaced.dropNewest();
  if (now.sa_handler == theirs.sa_handler && now.sa_handler != SIG_DFL && now.sa_handler != SIG_IGN)
    installOurs(signal);
  displaced.caller = pthread_t{};
}

void onFault(int signal, siginfo_t* info, void* context) {
  if (info->si_code > 0 && pthread_getspecific(guardKey()) != nullptr) {
    abandon({Status::IllegalAddress, reinterpret_cast<uint64_t>(info->si_addr)});
  }
  passOn(signal, info, context);
}

}  // namespace

void claimFaults() {
  guardKey();
  for (int signal : {SIGSEGV, SIGBUS}) {
    if (currentAction(signal).sa_sigaction == onFault) continue;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    const struct sigaction theirs = currentAction(signal);
    if (theirs.sa_sigaction == onFault) continue;
    Displaced& displaced = displacedFor(signal);
    const int count = displaced.count;
    const bool again = count > 0 && displaced.actions[count - 1].sa_handler == theirs.sa_handler;
    const int slot = again ? count - 1 : std::min(count, Displaced::kCapacity - 1);
    displaced.actions[slot] = theirs;
    displaced.count = slot + 1;
    displaced.caller = pthread_t{};
    installOurs(signal);
  }
}

std::optional<Fault> runGuarded(void (*body)(void*), void* context) {
  Guard guard;
  struct Registration {
    explicit Registration(Guard* guard) { pthread_setspecific(guardKey(), guard); }
    ~Registration() { pthread_setspecific(guardKey(), nullptr); }
  } const registration(&guard);
  if (sigsetjmp(guard.exit, 0) != 0) return guard.fault;
  body(context);
  return std::nullopt;
}

void abandon(Fault fault) {
  auto* guard = static_cast<Guard*>(pthread_getspecific(guardKey()));
  guard->fault = fault;
  siglongjmp(guard->exit, 1);
}

}  // namespace rewarp
