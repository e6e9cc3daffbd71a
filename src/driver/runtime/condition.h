#pragma once

#include <memory>
#include <optional>

#include "driver/runtime/memory.h"

namespace rewarp::runtime {

/// The word that decides a conditional node. Its address is the handle through which kernels set it.
class Condition {
 public:
  static std::shared_ptr<Condition> create(Device& device, std::optional<uint32_t> launchValue);
  /// For the one node that may use it. Throws InvalidValue for a handle that is unknown or taken.
  static std::shared_ptr<Condition> claim(Address handle);

  Condition(Device& device, std::optional<uint32_t> launchValue);
  ~Condition();

  Address handle() const { return word_.address(); }
  bool claimed() const { return claimed_; }

  /// At the start of each launch of the graph.
  void reset(Stream& stream) const;
  /// Waits for the stream's work so far.
  uint32_t read(Stream& stream) const;

 private:
  const Storage word_;
  const std::optional<uint32_t> launchValue_;
  std::atomic<bool> claimed_ = false;
};

}  // namespace rewarp::runtime
