#include "api/trace.h"

#include <atomic>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "support/bits.h"
#include "support/lifetime.h"
#include "support/secrets.h"
#include "support/threads.h"
#include "support/trace.h"

namespace rewarp::api {
namespace {

constexpr size_t kLongestText = 2048;

std::string textAt(const void* address) {
  std::string text(kLongestText, '\0');
  text.resize(peek(address, text.data(), text.size()));
  return jsonString(text.substr(0, text.find('\0')));
}

// A pointer to text becomes the text, and any other a number.
std::string valueAt(const void* address, Shape::Kind kind, unsigned bytes) {
  uint64_t bits = 0;
  if (kind == Shape::Kind::Other || bytes > sizeof bits) return "null";
  std::memcpy(&bits, address, bytes);
  if (kind == Shape::Kind::Signed) return std::to_string(signExtend(bits, 8 * bytes));
  if (kind == Shape::Kind::Text && bits != 0) return textAt(reinterpret_cast<const void*>(bits));
  if (kind != Shape::Kind::Real) return std::to_string(bits);
  const double real = bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
  return std::isfinite(real) ? format("{}", real) : format("\"{}\"", real);
}

std::string argumentOf(const void* argument, const Shape& shape) { return valueAt(argument, shape.kind, shape.bytes); }

// The pointer may be to a GPU's memory, or be wrong.
std::string resultOf(const void* argument, const Shape& shape) {
  uint64_t bits = 0;
  if (shape.resultKind == Shape::Kind::Other || shape.resultBytes > sizeof bits) return "null";
  const void* target = *static_cast<const void* const*>(argument);
  if (peek(target, &bits, shape.resultBytes) != shape.resultBytes) return "null";
  const bool characters = shape.resultKind == Shape::Kind::Signed && shape.resultBytes == 1;
  return characters ? textAt(target) : valueAt(&bits, shape.resultKind, shape.resultBytes);
}

std::string listOf(const Call& call, std::string (*describe)(const void*, const Shape&)) {
  std::string list;
  for (size_t i = 0; i < call.arguments.size(); ++i)
    list += (i == 0 ? "" : ",") + describe(call.arguments[i], call.shapes[i]);
  return "[" + list + "]";
}

/// The call matters more than its record, and the program's errno stays as it was.
template <class Body>
void harmlessly(const Body& body) noexcept {
  const int error = errno;
  try {
    body();
  } catch (const std::exception&) {
    // Such as std::bad_alloc.
  }
  errno = error;
}

bool isQuery(std::string_view function) {
  return function.find("Query") != function.npos || function.find("Get") != function.npos;
}

/// The queries that one thread has made since its last other call.
class RecentQueries {
 public:
  static RecentQueries& ofThisThread() {
    static const ThreadCleanup cleanUp([](void*) { release(); });
    [[maybe_unused]] static const int atExit = std::atexit(release);
    if (current_ == nullptr) cleanUp.arm(current_ = new RecentQueries);
    // The counts that a forked child inherits are its parent's to write.
    if (current_->process_ != processId()) *current_ = {};
    return *current_;
  }

  bool has(const std::string& entry) const { return queries_.contains(entry); }

  void add(const char* function, const std::string& entry, int code, const std::string& exit) {
    if (queries_.size() == kMostQueries) clear();
    queries_[entry] = {.function = function, .code = code, .exit = exit};
  }

  /// Counts a query that has given the same answer before, and otherwise returns false.
  bool fold(const std::string& entry, const std::string& exit, uint64_t start) {
    const auto found = queries_.find(entry);
    if (found == queries_.end() || found->second.exit != exit) return false;
    const uint64_t now = nanosecondsNow();
    ++found->second.repeats;
    found->second.busy += now - start;
    if (countingSince_ == 0) countingSince_ = start;
    if (now - countingSince_ > kLongestSilence) writeCounts();
    return true;
  }

  void writeCounts() {
    if (countingSince_ == 0) return;
    for (auto& [entry, query] : queries_) {
      if (query.repeats == 0 || traceIsFull()) continue;
      traceEvent("repeat",
                 format(R"(,"call":{},"code":{},"times":{},"busy":{})", jsonString(query.function), query.code,
                        query.repeats, query.busy),
                 countingSince_);
      query.repeats = query.busy = 0;
    }
    countingSince_ = 0;
  }

  void clear() {
    writeCounts();
    queries_.clear();
  }

 private:
  static constexpr size_t kMostQueries = 4096;
  /// In nanoseconds. It is also how much of the counts a kill can lose.
  static constexpr uint64_t kLongestSilence = 1'000'000'000;

  struct Query {
    const char* function = nullptr;
    int code = 0;
    std::string exit;
    uint64_t repeats = 0, busy = 0;
  };

  static void release() {
    if (current_ != nullptr && current_->process_ == processId()) harmlessly([] { current_->writeCounts(); });
    delete std::exchange(current_, nullptr);
  }

  static inline thread_local RecentQueries* current_ = nullptr;
  uint32_t process_ = processId();
  uint64_t countingSince_ = 0;
  std::map<std::string, Query> queries_;  ///< By their function and arguments.
};

/// True once for each pair. It takes no lock, because a forked child may call it.
bool isFirstWithStatus(std::string_view function, int code) {
  static std::atomic<size_t> seen[4096];
  const size_t key = (std::hash<std::string_view>()(function) + 2 * static_cast<size_t>(code)) | 1;
  for (size_t step = 0; step < std::size(seen); ++step) {
    size_t there = 0;
    if (seen[(key / 2 + step) % std::size(seen)].compare_exchange_strong(there, key)) return true;
    if (there == key) break;
  }
  return false;
}

thread_local CallTrace* innermostTrace = nullptr;

}  // namespace

CallTrace::CallTrace(const Call& call) noexcept
    : call_(call), outer_(std::exchange(innermostTrace, this)), start_(nanosecondsNow()) {
  harmlessly([&] { begin(); });
}

void CallTrace::finish(int code) noexcept {
  harmlessly([&] { end(code); });
  innermostTrace = outer_;
}

void CallTrace::begin() {
  entry_ = format(R"(,"call":{},"arguments":{})", jsonString(call_.entry.name), listOf(call_, argumentOf));
  RecentQueries& recent = RecentQueries::ofThisThread();
  if (traceIsFull() || recent.has(entry_)) return;
  isQuery(call_.entry.name) ? recent.writeCounts() : recent.clear();
  traceEvent("enter", entry_, start_);
  isWritten_ = true;
}

void CallTrace::end(int code) {
  const bool isPastLimit = !isWritten_ && traceIsFull();
  if (isPastLimit && !isFirstWithStatus(call_.entry.name, code)) return;
  const std::string exit = format(R"(,"code":{},"results":{})", code, code == 0 ? listOf(call_, resultOf) : "[]");
  RecentQueries& recent = RecentQueries::ofThisThread();
  if (!isWritten_) {
    if (!isPastLimit && recent.fold(entry_, exit, start_)) return;
    recent.writeCounts();
    traceEvent("enter", entry_, start_);
  }
  // A report quotes these messages, perhaps when the variable that holds a secret is no longer set.
  if (!failure_.empty()) traceEvent("failure", format(R"(,"message":{})", jsonString(withoutSecrets(failure_))));
  traceEvent("exit", exit);
  if (isQuery(call_.entry.name)) recent.add(call_.entry.name, entry_, code, exit);
}

void traceFailure(const char* message) noexcept {
  if (innermostTrace != nullptr) harmlessly([&] { innermostTrace->failure_ = message; });
}

}  // namespace rewarp::api
