#include "tools/sim/machine/queue.h"

#include <atomic>

#include "support/error.h"
#include "tools/sim/machine/clock.h"
#include "tools/sim/machine/events.h"

namespace rewarp::sim {
namespace {

// Where the runtime's amd_queue_t keeps the read index. The write index lies before it.
constexpr uint64_t kReadIndexOffset = 128;
constexpr uint64_t kWriteIndexOffset = 56;

}  // namespace

bool Queue::advance() {
  AddressSpace& memory = hardware_.memory;
  const uint64_t queue = ring_.readIndex - kReadIndexOffset;
  if (std::atomic_ref(memory.at<uint64_t>(queue + kWriteIndexOffset)).load() <= index_) return false;
  const uint64_t address = ring_.packets + index_ * kPacketBytes % ring_.bytes;
  const auto type = static_cast<PacketType>(std::atomic_ref(memory.at<uint16_t>(address)).load());
  if (!dispatch_) startTime_ = nanoseconds();
  switch (type) {
    case PacketType::Invalid: return false;
    case PacketType::Dispatch:
      if (!dispatch_) dispatch_ = std::make_unique<Dispatch>(hardware_, DispatchOrigin{queue, address, index_});
      if (!dispatch_->advance()) return true;
      dispatch_.reset();
      break;
    case PacketType::BarrierAnd:
    case PacketType::BarrierOr:
      if (!isSatisfied(memory.at<BarrierPacket>(address), type == PacketType::BarrierAnd)) return false;
      break;
    case PacketType::Vendor:
      if (!isSatisfied(memory.at<VendorPacket>(address))) return false;
      break;
    default: fail(Status::NotSupported, "unknown packet type {}", static_cast<int>(type));
  }
  complete(address);
  return true;
}

int64_t Queue::valueOf(uint64_t signal) { return std::atomic_ref(hardware_.memory.at<Signal>(signal).value).load(); }

bool Queue::isSatisfied(const BarrierPacket& packet, bool needsAll) {
  bool waits = false;
  for (const uint64_t signal : packet.signals) {
    if (!signal) continue;
    if (valueOf(signal) != 0) {
      waits = true;
    } else if (!needsAll) {
      return true;
    }
  }
  return !waits;
}

bool Queue::isSatisfied(const VendorPacket& packet) {
  // The runtime's raw commands only flush caches.
  if (packet.format == VendorPacket::Commands) return true;
  if (packet.format != VendorPacket::BarrierValue) {
    fail(Status::NotSupported, "unknown vendor packet {}", static_cast<int>(packet.format));
  }
  if (!packet.signal) return true;
  const int64_t value = valueOf(packet.signal) & packet.mask;
  switch (packet.condition) {
    case VendorPacket::Equal: return value == packet.value;
    case VendorPacket::NotEqual: return value != packet.value;
    case VendorPacket::Less: return value < packet.value;
    case VendorPacket::AtLeast: return value >= packet.value;
  }
  fail(Status::NotSupported, "unknown condition {} in a barrier packet", static_cast<int>(packet.condition));
}

void Queue::complete(uint64_t address) {
  AddressSpace& memory = hardware_.memory;
  auto& packet = memory.at<BarrierPacket>(address);
  const uint64_t completion = packet.completion;
  std::atomic_ref(packet.header) = static_cast<uint16_t>(PacketType::Invalid);
  std::atomic_ref(memory.at<uint64_t>(ring_.readIndex)) = ++index_;
  if (!completion) return;

  auto& signal = memory.at<Signal>(completion);
  signal.startTime = startTime_ / kNanosecondsPerTick;
  signal.endTime = nanoseconds() / kNanosecondsPerTick;
  // The runtime may destroy the signal as soon as its value changes.
  const uint32_t event = signal.mailbox ? signal.event : 0;
  --std::atomic_ref(signal.value);
  if (event) hardware_.events.set(event, true);
}

}  // namespace rewarp::sim
