#include "tools/sim/isa/waits.h"

#include "support/error.h"
#include "tools/sim/isa/wave.h"

namespace rewarp::sim {

void Waits::clear() {
  for (Fifo& fifo : fifos_) {
    while (fifo.retired != fifo.issued) retire(fifo);
  }
}

void Waits::issue(Counter counter, RegisterSpan result) {
  Fifo& fifo = fifos_[static_cast<size_t>(counter)];
  // Hardware stalls when a counter is full.
  if (fifo.issued - fifo.retired == kDepth) retire(fifo);
  fifo.entries[fifo.issued++ % kDepth] = result;
  for (unsigned i = 0; i < result.count; ++i) pending_[result.first + i] += result.halves;
  pendingLoads_ += result.count;
}

void Waits::wait(Counter counter, unsigned remaining) {
  if (counter == Counter::ScalarMemory && remaining > 0) return;
  Fifo& fifo = fifos_[static_cast<size_t>(counter)];
  while (fifo.issued - fifo.retired > remaining) retire(fifo);
}

void Waits::retire(Fifo& fifo) {
  const RegisterSpan result = fifo.entries[fifo.retired++ % kDepth];
  for (unsigned i = 0; i < result.count; ++i) pending_[result.first + i] -= result.halves;
  pendingLoads_ -= result.count;
}

void Waits::failPending(unsigned index) {
  const unsigned vector = index - RegisterSpan::kFirstVector;
  const std::string name = index < RegisterSpan::kFirstVector ? format("s{}", index)
                           : vector < kFirstAccumulator       ? format("v{}", vector)
                                                              : format("a{}", vector - kFirstAccumulator);
  fail(Status::IllegalState, "{} is used before the wait count for its load", name);
}

}  // namespace rewarp::sim
