#pragma once

#include <mutex>
#include <vector>

#include "driver/device/cpu/block.h"
#include "support/threads.h"

namespace rewarp::device::cpu {

/// Spreads the blocks of launches over the cores. The thread that asks takes part, so every queue makes progress
/// whatever the others do.
class Workers {
 public:
  explicit Workers(unsigned cores) : cores_(cores) {}
  ~Workers();

  /// Returns when every block has finished. Throws the first failure of any.
  void run(const Grid& grid);

 private:
  struct Run;
  class Share;

  void startHelpers();
  void help(unsigned processor);
  void takePart(Run& run, unsigned processor);
  std::unique_ptr<Block> borrowBlock();

  const unsigned cores_;
  std::mutex mutex_;
  std::vector<Thread> helpers_;
  bool helpersStarted_ = false;
  int avoidedCore_ = -1;
  std::vector<Run*> open_;  ///< Launches that have blocks to give.
  std::vector<std::unique_ptr<Block>> spareBlocks_;
  std::atomic<size_t> openCount_{0};
  std::atomic<bool> stopping_{false};
  Doorbell opened_, left_;
};

}  // namespace rewarp::device::cpu
