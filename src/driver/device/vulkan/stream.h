#pragma once

#include "driver/device/gpu/stand_ins.h"
#include "driver/device/transfer.h"
#include "driver/device/vulkan/batches.h"
#include "driver/device/vulkan/kernel.h"

namespace rewarp::device::vulkan {

/// Where a stream's kernels record a trap. It lasts as long as the stream or any of its events.
struct FaultRecord : gpu::FaultRecord {
  std::shared_ptr<const Address> hostMemory, deviceMemory;
};

/// A point in a stream's work that has been submitted.
struct Mark {
  std::shared_ptr<Timeline> timeline;
  uint64_t batch = 0;
  std::shared_ptr<const Timestamp> timestamp;
  std::shared_ptr<const FaultRecord> doubt;  ///< If a kernel before it may trap.

  bool reached() const { return timeline->hasReached(batch); }
};

/// The part of a queue that goes to the GPU. Copies and fills are kernels too, so they do nothing after a trap.
/// Safe on any thread.
class Stream {
 public:
  Stream(Gpu& gpu, bool urgent);

  void launch(const std::shared_ptr<const Pipeline>& pipeline, const Launch& launch);
  /// A copy from the host's own memory reads it at once, and one to such memory waits for the stream.
  void copy(const Copy& copy);
  void fill(const Fill& fill);
  Mark mark(bool timed);
  /// Makes later work wait, and gives true, if the GPU can do that by itself or need not.
  bool tryToFollow(const Mark& mark);
  /// After the mark has been reached.
  void inheritTrap(const Mark& mark);

  bool isIdle();
  void finish();
  /// A trap, or the loss of the device.
  std::optional<Error> failure() const;

 private:
  bool hasFailed() const { return fault_->trapNumber() != 0 || gpu_.isLost(); }
  void record(const std::shared_ptr<const Pipeline>& pipeline, const Launch& launch, bool isTransfer = false);
  void dispatch(const std::shared_ptr<const Pipeline>& pipeline, codegen::spirv::Placement placement, bool isTransfer);
  Address uploadRoom(size_t bytes);
  void run(const Transfer& transfer, std::shared_ptr<const Address> kept = nullptr);
  void copyBetweenReachable(const Copy& copy, const std::shared_ptr<const Address>& kept = nullptr);
  void copyThroughStaging(const Copy& copy, bool toDevice);

  Gpu& gpu_;
  const std::shared_ptr<const FaultRecord> fault_;
  Batches batches_;       ///< Its mutex is for all that follows.
  bool inDoubt_ = false;  ///< Whether unfinished work may trap.
  uint64_t launches_ = 0;
  std::vector<std::byte> arguments_;
  std::shared_ptr<const Address> upload_, spill_;
  size_t uploaded_ = 0, spillBytes_ = 0;
};

}  // namespace rewarp::device::vulkan
