#include <deque>
#include <mutex>

#include "api/cuda/library.h"
#include "support/file.h"

// The driver's error log, through which a program can learn why a call failed.
namespace rewarp::api {
namespace {

constexpr size_t kMaxLines = 100;

struct Subscriber final : Object {
  static constexpr const char* kNoun = "log callback";

  Subscriber(CUlogsCallback function, void* data) : function(function), data(data) {}

  const CUlogsCallback function;
  void* const data;
};

struct Log {
  std::mutex mutex;
  std::deque<std::string> lines;
  CUlogIterator end = 0;  ///< How many lines there have ever been.
  std::vector<std::shared_ptr<Subscriber>> subscribers;
};

void record(const Entry& entry, Status, const char* message);

Log& errorLog = *[] {
  listenToFailures(record);
  return new Log;
}();

void record(const Entry& entry, Status, const char* message) {
  std::string line = format("[CUDA][E] {}: {}\n", entry.name, message);
  std::unique_lock lock(errorLog.mutex);
  if (errorLog.lines.size() == kMaxLines) errorLog.lines.pop_front();
  errorLog.lines.push_back(line);
  ++errorLog.end;
  const auto subscribers = errorLog.subscribers;
  lock.unlock();
  for (const auto& subscriber : subscribers)
    subscriber->function(subscriber->data, CU_LOG_LEVEL_ERROR, line.data(), line.size());
}

/// The newest whole lines from `position` on that fit in `capacity`. It moves the position to the end.
std::string readLog(CUlogIterator* position, size_t capacity) {
  const std::lock_guard lock(errorLog.mutex);
  const size_t wanted = position != nullptr ? errorLog.end - *position : kMaxLines;
  std::string text;
  for (size_t taken = 0; taken < wanted && taken < errorLog.lines.size(); ++taken) {
    const std::string& line = errorLog.lines[errorLog.lines.size() - 1 - taken];
    if (text.size() + line.size() > capacity) break;
    text.insert(0, line);
  }
  storeIfWanted(position, errorLog.end);
  return text;
}

void cuLogsRegisterCallback(CUlogsCallback function, void* data, CUlogsCallbackHandle* out) {
  require(function != nullptr, "a function, not null");
  const std::lock_guard lock(errorLog.mutex);
  storeIfWanted(out, handleOf(*errorLog.subscribers.emplace_back(publish<Subscriber>(function, data))));
}

void cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  const auto subscriber = lookUp<Subscriber>(numberOf(handle), Status::InvalidValue);
  withdraw(subscriber->handle());
  const std::lock_guard lock(errorLog.mutex);
  std::erase(errorLog.subscribers, subscriber);
}

void cuLogsCurrent(CUlogIterator& position, unsigned flags) {
  requireFlags(flags, 0);
  readLog(&position, 0);
}

void cuLogsDumpToFile(CUlogIterator* position, const char& path, unsigned flags) {
  requireFlags(flags, 0);
  writeFileAtomically(&path, readLog(position, SIZE_MAX));
}

void cuLogsDumpToMemory(CUlogIterator* position, char& buffer, size_t& bytes, unsigned flags) {
  requireFlags(flags, 0);
  require(bytes != 0, "room for the log");
  const std::string text = readLog(position, bytes - 1);
  copyText(&buffer, bytes, text);
  bytes = text.size();
}

}  // namespace
}  // namespace rewarp::api

#include "log.exports"
