#pragma once

#include <array>
#include <cstdint>

namespace rewarp::sim {

/// Consecutive registers, numbered with the scalar ones first, and the 16-bit halves of them that matter.
struct RegisterSpan {
  static constexpr uint16_t kFirstVector = 128;
  static constexpr uint16_t kLowHalf = 0x0001, kHighHalf = 0x0100;

  uint16_t first = 0;
  uint16_t count = 0;
  uint16_t halves = kLowHalf | kHighHalf;
};

/// Vector memory, LDS and messages each answer in order. Scalar memory answers in any order.
enum class Counter : uint8_t { VectorMemory, Lds, ScalarMemory, Message };

/// The loads that hardware might not have finished. The simulator itself finishes each at once.
class Waits {
 public:
  void clear();

  /// An operation without a result takes its place in the order too.
  void issue(Counter counter, RegisterSpan result = {});
  /// Waits until at most `remaining` operations are under way.
  void wait(Counter counter, unsigned remaining);

  bool anyPending() const { return pendingLoads_ > 0; }
  /// Throws if any of the registers may still be waiting for its value.
  void check(RegisterSpan span) const {
    for (unsigned i = span.first; i < span.first + span.count; ++i) {
      if (pending_[i] & span.halves * 0xff) failPending(i);
    }
  }

 private:
  static constexpr unsigned kDepth = 64;
  struct Fifo {
    std::array<RegisterSpan, kDepth> entries;
    unsigned issued = 0;
    unsigned retired = 0;
  };

  void retire(Fifo& fifo);
  [[noreturn]] static void failPending(unsigned index);

  std::array<Fifo, 4> fifos_;
  /// For each register, the number of loads into its low half plus 256 times the number into its high half.
  std::array<uint16_t, RegisterSpan::kFirstVector + 512> pending_{};
  unsigned pendingLoads_ = 0;
};

}  // namespace rewarp::sim
