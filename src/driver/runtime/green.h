#pragma once

#include <atomic>
#include <memory>

#include "driver/runtime/context.h"

namespace rewarp::runtime {

/// A share of a device's processors, and the streams whose kernels keep to it. Memory, modules and events stay the
/// primary context's. As in CUDA, its handle also serves wherever a context's does.
class GreenContext final : public Object {
 public:
  static constexpr const char* kNoun = "green context";

  /// Retains the device's primary context until `end`.
  static std::shared_ptr<GreenContext> create(Device& device, uint32_t processors, bool hasDefaultStream);
  GreenContext(std::shared_ptr<Context> primary, uint32_t processors);

  /// Waits for its work. Its streams can then only be destroyed.
  void end();
  bool ended() const { return ended_; }
  /// Throws unless both it and its primary context are usable.
  void check() const;

  Context& primary() const { return *primary_; }
  uint32_t processors() const { return processors_; }
  /// No context has the same.
  uint64_t id() const { return id_; }

  /// None of its streams waits for another unless it is told to.
  std::shared_ptr<Stream> createStream(int priority);
  /// Its own if it has one, and otherwise the primary context's legacy stream.
  std::shared_ptr<Stream> defaultStream() const;
  Context::Streams streams() const;

  /// All later work waits for the marker, in streams yet to be created too.
  void makeWait(const Marker& marker);

  /// CUDA's settings of its work queues. They are hints, kept to be read back.
  unsigned queueLimit = 0, queueScope = 0;

 private:
  const std::shared_ptr<Context> primary_;
  const uint32_t processors_;
  const uint64_t id_;
  std::atomic<bool> ended_ = false;
  std::weak_ptr<Stream> defaultStream_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Marker>> awaited_;
};

}  // namespace rewarp::runtime
