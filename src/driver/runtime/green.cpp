#include "driver/runtime/green.h"

#include "driver/runtime/capture.h"
#include "driver/runtime/stream.h"

namespace rewarp::runtime {

std::shared_ptr<GreenContext> GreenContext::create(Device& device, uint32_t processors, bool hasDefaultStream) {
  auto green = publish<GreenContext>(device.retainPrimary(), processors);
  if (hasDefaultStream) green->defaultStream_ = green->createStream(0);
  return green;
}

GreenContext::GreenContext(std::shared_ptr<Context> primary, uint32_t processors)
    : primary_(std::move(primary)), processors_(processors), id_(newContextId()) {}

void GreenContext::end() {
  if (ended_.exchange(true)) return;
  withdraw(handle());
  for (const auto& stream : streams()) {
    abandonCapture(*stream);
    stream->wait();
  }
  if (const auto stream = defaultStream_.lock()) stream->retire();
  primary_->reapStreams();
  primary_->device().releasePrimary();
}

void GreenContext::check() const {
  if (ended_) fail(Status::ContextDestroyed, "the green context has been destroyed");
  primary_->check();
}

std::shared_ptr<Stream> GreenContext::createStream(int priority) {
  auto stream = std::make_shared<Stream>(primary_, Stream::Kind::NonBlocking, priority);
  stream->green = share(*this);
  primary_->addStream(stream);
  std::unique_lock lock(mutex_);
  const auto awaited = awaited_;
  lock.unlock();
  for (const auto& marker : awaited) {
    if (!marker->reached()) stream->waitFor(*marker);
  }
  return stream;
}

std::shared_ptr<Stream> GreenContext::defaultStream() const {
  const auto own = defaultStream_.lock();
  return own ? own : primary_->legacyStream();
}

Context::Streams GreenContext::streams() const {
  Context::Streams own = *primary_->streams();
  // A default stream that it shares has some of its work too.
  const bool sharesDefault = defaultStream_.expired();
  std::erase_if(own, [&](const auto& stream) {
    return stream->green.get() != this && !(sharesDefault && stream->kind() == Stream::Kind::Legacy);
  });
  return own;
}

void GreenContext::makeWait(const Marker& marker) {
  std::unique_lock lock(mutex_);
  std::erase_if(awaited_, [](const auto& earlier) { return earlier->reached(); });
  awaited_.push_back(std::make_shared<Marker>(marker));
  lock.unlock();
  for (const auto& stream : streams()) stream->waitFor(marker);
}

}  // namespace rewarp::runtime
