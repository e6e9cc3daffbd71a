#include "driver/runtime/event.h"

#include "driver/runtime/current.h"

namespace rewarp::runtime {

void Event::record(Stream& stream, bool external) {
  if (&stream.context() != context_.get()) {
    fail(Status::InvalidHandle, "the event and the stream belong to different contexts");
  }
  if (!stream.capturing()) {
    if (external) fail(Status::IllegalState, "an external record needs a stream that is being captured");
    return recordNow(stream);
  }
  if (external) return capture(stream, RecordOperation{share(*this)});
  CapturedPoint point = capturePoint(stream);
  const std::lock_guard lock(mutex_);
  captured_ = std::move(point);
}

void Event::recordNow(Stream& stream) {
  std::unique_lock lock(mutex_);
  const auto signal = signal_;
  lock.unlock();
  if (signal) signal->record(stream);
  Marker marker = stream.mark(timed_);
  lock.lock();
  std::swap(marker_, marker);
  captured_.reset();
}

void Event::makeWait(Stream& stream, bool external) {
  const bool capturing = stream.capturing();
  if (external) {
    if (!capturing) fail(Status::IllegalState, "an external wait needs a stream that is being captured");
    return capture(stream, WaitOperation{share(*this)});
  }
  std::unique_lock lock(mutex_);
  const auto captured = captured_;
  lock.unlock();
  if (captured) return joinCapture(stream, *captured);
  const Marker latest = marker();
  if (!capturing) return stream.waitFor(latest);
  refuseIfInvalidated(stream);
  if (latest.event) breakCapture(stream, Status::CaptureIsolation, "waiting for work from outside the capture");
}

Marker Event::marker() const {
  std::unique_lock lock(mutex_);
  if (!captured_) return signal_ ? signal_->latest() : marker_;
  const CapturedPoint point = *captured_;
  lock.unlock();
  refuseCapturedEvent(point);
}

void Event::finish(const Marker& marker) {
  // An event is reached even if a kernel before it failed. Only its queue knows.
  if (const auto stream = marker.stream.lock()) stream->idle();
  context_->finishSynchronization();
}

bool Event::query() {
  CallbackScope::refuseInside();
  const Marker latest = marker();
  context_->check();
  if (!latest.reached()) return false;
  finish(latest);
  return true;
}

void Event::synchronize() {
  CallbackScope::refuseInside();
  const Marker latest = marker();
  if (latest.event) latest.event->wait();
  finish(latest);
}

std::optional<double> Event::millisecondsSince(Event& start) {
  context_->check();
  const Marker from = start.marker(), to = marker();
  if (!start.timed_ || !timed_ || !from.event || !to.event || from.device != to.device) {
    fail(Status::InvalidHandle, "both events must be timed, and recorded on the same device");
  }
  if (!from.reached() || !to.reached()) return std::nullopt;
  return to.event->millisecondsSince(*from.event);
}

std::shared_ptr<SharedSignal> Event::shareThrough(std::shared_ptr<SharedSignal> signal) {
  std::unique_lock lock(mutex_);
  if (signal_) return signal_;
  signal_ = signal;
  const Marker pending = marker_;
  lock.unlock();
  // Others must see a record that is still in flight. Its stream's present end is the nearest that we can name.
  if (const auto stream = pending.stream.lock(); stream && !pending.reached()) signal->record(*stream);
  return signal;
}

void run(Stream& stream, const RecordOperation& record) { record.event->recordNow(stream); }

void run(Stream& stream, const WaitOperation& wait) { stream.waitFor(wait.event->marker()); }

}  // namespace rewarp::runtime
