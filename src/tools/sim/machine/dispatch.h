#pragma once

#include <list>

#include "tools/sim/isa/wave.h"
#include "tools/sim/machine/code.h"
#include "tools/sim/machine/packets.h"
#include "tools/sim/machine/statistics.h"

namespace rewarp::sim {

class Events;

/// What a queue's work runs on.
struct Hardware {
  const Gpu& gpu;
  AddressSpace& memory;
  Events& events;
  CodeCache& code;
  CopyLog& copies;
};

/// What a kernel can learn of its launch: two GPU addresses and the packet's number.
struct DispatchOrigin {
  uint64_t queue;
  uint64_t packet;
  uint64_t index;
};

/// One running kernel. Work-groups start in order, and more become resident whenever those that are do not finish.
class Dispatch {
 public:
  Dispatch(const Hardware& hardware, const DispatchOrigin& origin);

  /// Gives every resident wave a turn. True when the kernel has ended. Throws on a fault, saying where it happened.
  bool advance();

 private:
  struct Resident {
    Group group;
    std::vector<Wave> waves;
    std::array<uint32_t, 3> position;
  };

  void admit();
  void startWave(Resident& resident, unsigned index, const std::array<uint32_t, 3>& size);
  void setScalars(Wave& wave, const Resident& resident, unsigned index) const;
  std::vector<uint32_t> userScalars() const;
  void runGroup(Resident& resident);
  void runWave(Resident& resident, Wave& wave);
  /// Where the running instruction is, for a message.
  std::string place() const;

  Hardware hardware_;
  DispatchOrigin origin_;
  DispatchPacket packet_;
  KernelDescriptor descriptor_;
  LoadedKernel kernel_;
  Launch launch_;
  std::vector<uint32_t> userScalars_;
  std::array<uint32_t, 3> groupCounts_;
  uint64_t groupCount_ = 1;
  uint64_t nextGroup_ = 0;
  size_t residentTarget_ = 1;
  size_t residentLimit_;
  std::list<Resident> residents_;
  std::list<Resident> spare_;
  Statistics statistics_;
  const Resident* runningGroup_ = nullptr;
  const Wave* runningWave_ = nullptr;
  uint64_t runningAddress_ = 0;
};

}  // namespace rewarp::sim
