#include "loader/bridge/connection.h"

#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "support/windows/system.h"

namespace rewarp::bridge {
namespace {

using namespace windows;

constexpr DWORD kPipeBytes = 1 << 16;

struct Pipe {
  HANDLE reading = nullptr, writing = nullptr;

  Pipe() { CreatePipe(&reading, &writing, nullptr, kPipeBytes); }
  ~Pipe() {
    for (const HANDLE end : {reading, writing}) {
      if (end != nullptr) CloseHandle(end);
    }
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
};

struct Channel {
  Pipe requests, replies;
};

std::wstring hostPath() {
  // The host and the pipes outlive any FreeLibrary, so this library must too.
  const std::wstring own = modulePath(pinOwnModule());
  return own.substr(0, own.rfind(L'\\', own.rfind(L'\\') - 1)) + L"\\rewarp-host.exe";
}

HANDLE inheritableCopy(HANDLE handle) {
  HANDLE copy = nullptr;
  const HANDLE self = GetCurrentProcess();
  return DuplicateHandle(self, handle, self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS) ? copy : nullptr;
}

/// Each end of a pipe is in one process only, so either process learns at once that the other has gone.
class Host {
 public:
  Host() {
    std::vector<HANDLE> inherited{inheritableCopy(control_.reading)};
    CloseHandle(std::exchange(control_.reading, nullptr));
    const HANDLE errors = GetFileType(GetStdHandle(STD_ERROR_HANDLE)) != FILE_TYPE_UNKNOWN
                              ? inheritableCopy(GetStdHandle(STD_ERROR_HANDLE))
                              : nullptr;
    if (errors != nullptr) inherited.push_back(errors);
    SIZE_T bytes = 0;
    InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
    std::vector<char> attributes(bytes);
    STARTUPINFOEXW startup{
        {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES, .hStdInput = inherited[0], .hStdError = errors},
        reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data())};
    InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &bytes);
    UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inherited.data(),
                              inherited.size() * sizeof(HANDLE), nullptr, nullptr);
    // In a group of its own, it does not get the Ctrl+C that the program may choose to survive.
    const DWORD flags =
        EXTENDED_STARTUPINFO_PRESENT | CREATE_NEW_PROCESS_GROUP | (GetConsoleCP() == 0 ? DETACHED_PROCESS : 0);
    PROCESS_INFORMATION started{};
    if (CreateProcessW(hostPath().c_str(), nullptr, nullptr, nullptr, TRUE, flags, nullptr, nullptr,
                       &startup.StartupInfo, &started)) {
      process_ = started.hProcess;
      CloseHandle(started.hThread);
    } else {
      const std::string cause = lastSystemError();
      sayOnce("cannot start " + narrow(hostPath()) + ": " + cause);
    }
    DeleteProcThreadAttributeList(startup.lpAttributeList);
    for (const HANDLE handle : inherited) CloseHandle(handle);
  }

  /// Null if there is no host.
  Channel* ownChannel() {
    if (auto* known = static_cast<Channel*>(FlsGetValue(key_))) return known;
    auto channel = std::make_unique<Channel>();
    const Introduction introduction{handOver(channel->requests.reading), handOver(channel->replies.writing)};
    if (introduction.requests == 0 || introduction.replies == 0 ||
        !sendBytes(control_.writing, &introduction, sizeof introduction))
      return nullptr;
    FlsSetValue(key_, channel.get());
    return channel.release();
  }

  /// After a message that was cut short, nothing more could be understood.
  void dropChannel() {
    forget(FlsGetValue(key_));
    FlsSetValue(key_, nullptr);
  }

 private:
  static void WINAPI forget(void* channel) { delete static_cast<Channel*>(channel); }

  Word handOver(HANDLE& end) const {
    HANDLE theirs = nullptr;
    if (process_ == nullptr || end == nullptr) return 0;
    DuplicateHandle(GetCurrentProcess(), std::exchange(end, nullptr), process_, &theirs, 0, FALSE,
                    DUPLICATE_SAME_ACCESS | DUPLICATE_CLOSE_SOURCE);
    return HandleToULong(theirs);
  }

  Pipe control_;
  HANDLE process_ = nullptr;
  const DWORD key_ = FlsAlloc(forget);
};

}  // namespace

Word exchange(Message& message) {
  if (nativeFunction<BOOLEAN WINAPI()>("RtlDllShutdownInProgress")() != 0)
    return static_cast<Word>(Status::Deinitialized);
  static Host& host = *new Host;
  try {
    const Channel* channel = host.ownChannel();
    if (channel != nullptr && send(channel->requests.writing, message) && receive(channel->replies.reading, message))
      return message.code;
  } catch (const std::bad_alloc&) {
    host.dropChannel();
    throw;
  }
  sayOnce("rewarp-host.exe, which runs the kernels of a 32-bit program, is not running");
  return static_cast<Word>(Status::OperatingSystem);
}

void sayOnce(const std::string& text) {
  static auto& mutex = *new std::mutex;
  static auto& said = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  const std::string line = "rewarp: " + text + "\n";
  if (said.insert(text).second) sendBytes(GetStdHandle(STD_ERROR_HANDLE), line.data(), line.size());
}

}  // namespace rewarp::bridge
