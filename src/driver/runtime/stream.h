#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "driver/runtime/context.h"
#include "driver/runtime/operation.h"

namespace rewarp::runtime {

class GreenContext;

/// A point in a stream's work. The default one is always reached.
struct Marker {
  std::shared_ptr<device::Event> event;
  std::weak_ptr<Stream> stream;
  Device* device = nullptr;  ///< Null for the event of another process.

  bool reached() const { return !event || event->reached(); }
};

/// Launch attributes that change no result, kept so that the application can read them back.
class Hints {
 public:
  using Value = std::array<std::byte, 64>;

  Value get(int id) const;
  void set(int id, const Value& value);
  void copyFrom(const Hints& other);

 private:
  std::map<int, Value> values_;
};

class Stream final : public Object {
 public:
  static constexpr const char* kNoun = "stream";
  /// The legacy stream's work waits for earlier work of all blocking streams, and theirs for its.
  enum class Kind : uint8_t { Legacy, Blocking, NonBlocking };

  Stream(std::shared_ptr<Context> context, Kind kind, int priority = 0);

  Context& context() const { return *context_; }
  Device& device() const { return context_->device(); }
  Kind kind() const { return kind_; }

  /// Runs checked work, or records it if the stream is being captured.
  void submit(Operation operation);

  /// Calls `work` with the queue, after the dependencies that the stream's kind implies.
  template <class Work>
  void enqueue(const Work& work) {
    const std::shared_lock gate(submissionGate());
    work(orderedQueue());
    submitted_.fetch_add(1, std::memory_order_release);
  }

  /// No stream takes work while this is held.
  static std::unique_lock<std::shared_mutex> pauseSubmissions() { return std::unique_lock(submissionGate()); }
  /// The same, but it owns nothing if a submission is under way.
  static std::unique_lock<std::shared_mutex> tryPausingSubmissions() { return {submissionGate(), std::try_to_lock}; }

  /// Runs the application's code in stream order. It is told the failure of an earlier kernel, if any.
  void call(std::function<void(Status)> function);

  Marker mark(bool timed = false);
  /// Later work waits for a marker of any device.
  void waitFor(const Marker& marker);
  /// Keeps something alive that the work so far needs. It is dropped on one of the application's threads.
  void keepUntilDone(std::shared_ptr<const void> resource);

  /// These three see only this stream's own queue. A kernel's failure poisons the context and is not thrown.
  bool idle();
  void wait();
  Status failure() const { return hasQueue_ ? queue_->failure() : Status::Ok; }
  /// As the application asks for them.
  bool query();
  void synchronize();

  /// The application has let go of it, but its work goes on.
  void retire() { retired_ = true; }
  bool retired() const { return retired_; }
  /// The context has ended.
  void close();

  /// Throws CaptureImplicit if this is the legacy stream, and using it would involve a stream that is being captured.
  bool capturing() const;
  void setCapturing(bool capturing) { capturing_ = capturing; }

  std::atomic<int> priority;
  Hints hints;
  std::shared_ptr<GreenContext> green;  ///< Set before anybody else sees the stream, if it belongs to one.

 private:
  struct Kept {
    std::shared_ptr<device::Event> until;
    std::shared_ptr<const void> resource;
  };

  static std::shared_mutex& submissionGate();
  device::Queue& queue();
  device::Queue& orderedQueue();
  void follow(Stream& other, std::atomic<uint64_t>& followed);
  void followBlockingStreams();
  void dropFinishedResources();

  const std::shared_ptr<Context> context_;
  const Kind kind_;
  const std::shared_ptr<Stream> legacy_;  // Of a blocking stream.
  std::atomic<bool> retired_ = false, capturing_ = false;

  // Counts of submissions: this stream's, the legacy stream's that this one has waited for, and the reverse.
  std::atomic<uint64_t> submitted_ = 0, followedOfLegacy_ = 0, followedByLegacy_ = 0;

  std::mutex mutex_;
  std::deque<Kept> kept_;
  std::atomic<bool> hasQueue_ = false;
  std::unique_ptr<device::Queue> queue_;  // Last, because destroying it waits for the work that needs the rest.
};

}  // namespace rewarp::runtime
