#pragma once

#include <memory>
#include <span>

#include "driver/runtime/graph.h"
#include "driver/runtime/pool.h"

namespace rewarp::runtime {

/// The memory of an allocation node. Its address is fixed from the start, so it stays reserved for as long as a graph
/// names it, and after that for as long as it is live: between running that node and being freed.
class GraphMemory : public std::enable_shared_from_this<GraphMemory> {
 public:
  struct Usage {
    Gauge used, reserved;
  };

  /// For a node that will follow `dependencies`. It takes over memory that one of their ancestors frees, if any fits.
  static std::shared_ptr<GraphMemory> create(Device& device, size_t bytes, std::span<const Edge> dependencies);
  /// For a node that frees `address`. Throws InvalidValue unless a graph allocates it and no other node frees it.
  static std::shared_ptr<GraphMemory> claim(Address address);

  static Usage usage(Device& device);
  static void resetHighWaterMark(Device& device, Gauge Usage::* gauge);

  struct Block;
  GraphMemory(std::shared_ptr<Block> block, size_t bytes) : block_(std::move(block)), bytes_(bytes) {}

  Address address() const;
  size_t bytes() const { return bytes_; }
  Device& device() const;

  bool live() const;
  void begin();
  /// Throws InvalidValue unless it is live.
  void end();

 private:
  const std::shared_ptr<Block> block_;
  const size_t bytes_;
  bool claimed_ = false;
};

}  // namespace rewarp::runtime
