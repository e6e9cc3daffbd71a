#pragma once

#include <memory>

#include "tools/sim/machine/dispatch.h"

namespace rewarp::sim {

/// GPU addresses of a queue's packets and of the count of packets read.
struct Ring {
  uint64_t packets;
  uint64_t bytes;
  uint64_t readIndex;
};

/// The packet processor of one AQL queue. It finishes each packet before it starts the next.
class Queue {
 public:
  Queue(const Hardware& hardware, const Ring& ring) : hardware_(hardware), ring_(ring) {}

  /// Works for a short while. False if the queue is empty or waits for a signal.
  bool advance();

 private:
  bool isSatisfied(const BarrierPacket& packet, bool needsAll);
  bool isSatisfied(const VendorPacket& packet);
  int64_t valueOf(uint64_t signal);
  void complete(uint64_t address);

  Hardware hardware_;
  Ring ring_;
  uint64_t index_ = 0;
  uint64_t startTime_ = 0;
  std::unique_ptr<Dispatch> dispatch_;
};

}  // namespace rewarp::sim
