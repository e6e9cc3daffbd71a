#pragma once

#include <memory>
#include <mutex>

#include "driver/runtime/capture.h"
#include "driver/runtime/stream.h"

namespace rewarp::runtime {

/// The part of an event that other processes see.
class SharedSignal {
 public:
  virtual ~SharedSignal() = default;
  virtual void record(Stream& stream) = 0;
  /// Stands for the latest record by any process.
  virtual Marker latest() = 0;
};

class Event final : public Object {
 public:
  static constexpr const char* kNoun = "event";

  Event(std::shared_ptr<Context> context, bool timed, bool interprocess = false)
      : context_(std::move(context)), timed_(timed), interprocess_(interprocess) {}

  Context& context() const { return *context_; }
  bool timed() const { return timed_; }
  bool interprocess() const { return interprocess_; }

  /// In a capture, these two only carry dependencies from one stream to another, unless `external` makes them nodes.
  void record(Stream& stream, bool external = false);
  void makeWait(Stream& stream, bool external = false);

  bool query();
  void synchronize();
  /// Absent until both are reached.
  std::optional<double> millisecondsSince(Event& start);

  /// The latest record. Throws CapturedEvent if that was in a capture.
  Marker marker() const;
  void recordNow(Stream& stream);

  /// Shares the event from now on, unless it is shared already. Returns the signal in force.
  std::shared_ptr<SharedSignal> shareThrough(std::shared_ptr<SharedSignal> signal);

 private:
  void finish(const Marker& marker);

  const std::shared_ptr<Context> context_;
  const bool timed_, interprocess_;
  mutable std::mutex mutex_;
  Marker marker_;
  std::optional<CapturedPoint> captured_;
  std::shared_ptr<SharedSignal> signal_;
};

}  // namespace rewarp::runtime
