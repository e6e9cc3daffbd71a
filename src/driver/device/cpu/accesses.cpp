// Loads, stores and atomics lane by lane, for the addresses that compiled code cannot cover with vector accesses.

#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "compiler/ir/evaluate.h"
#include "driver/device/cpu/routines.h"
#include "support/bits.h"
#include "support/faults.h"
#include "support/pages.h"

namespace rewarp::device::cpu {
namespace {

template <class T>
[[gnu::always_inline]] inline T* checked(uint64_t address, uint64_t bytes = sizeof(T)) {
  if ((address & (bytes - 1)) != 0) [[unlikely]] {
    abandon({Status::MisalignedAddress, address});
  }
  return reinterpret_cast<T*>(address);
}

/// Calls `visit(address, offset in data)` for each active lane.
template <class Visit>
[[gnu::always_inline]] inline void forEachAddress(const Access& access, const Scratch& scratch, uint32_t mask,
                                                  size_t elementBytes, Visit visit) {
  const uint64_t base = scratch.bases[0];
  const auto scale = static_cast<uint64_t>(access.scale);
  const auto each = [&](auto addressOf) {
    forEachLane(mask, [=](unsigned lane) { visit(addressOf(lane), lane * elementBytes); });
  };
  const int32_t* indices = scratch.indices;
  switch (access.addressing) {
    case Addressing::Absolute: return each([&](unsigned lane) { return scratch.absolute[lane]; });
    case Addressing::Signed: return each([=](unsigned lane) { return base + indices[lane] * scale; });
    case Addressing::Unsigned: return each([=](unsigned lane) { return base + uint32_t(indices[lane]) * scale; });
    case Addressing::Shaped: break;
  }
  const auto& shaped = static_cast<const ShapedAccess&>(access);
  const unsigned shift = access.groupShift;
  if (shift == 5 && (scale == 0 || scratch.rooms[0] >= INT32_MAX / 2)) {
    return forEachLane(mask, [=, &shaped](unsigned lane) { visit(base + shaped.offsets[lane], shaped.places[lane]); });
  }
  forEachLane(mask, [=, &shaped, &scratch](unsigned lane) {
    const bool wrapped = shaped.wrapDistances[lane] > scratch.rooms[lane >> shift];
    visit(scratch.bases[lane >> shift] + shaped.offsets[lane] - (wrapped ? scale : 0), shaped.places[lane]);
  });
}

/// Up to 16 bytes move in one instruction, because CUB publishes a flag and a value with one vector access.
void copyWhole(void* to, const void* from, size_t bytes) {
  using Pair = uint64_t __attribute__((vector_size(16)));
  if (bytes <= 8) {
    return withUnsigned(bytes,
                        [=]<class T>(T) { *static_cast<volatile T*>(to) = *static_cast<const volatile T*>(from); });
  }
  for (size_t i = 0; i < bytes / sizeof(Pair); ++i) {
    static_cast<volatile Pair*>(to)[i] = static_cast<const volatile Pair*>(from)[i];
  }
}

/// Moves eight lanes at once wherever that is safe, and gives the lanes that are left. A load may take inactive lanes
/// along if they share a page with an active one.
template <bool kStores>
uint32_t transferOctets(const ShapedAccess& access, Scratch& scratch, uint32_t mask) {
  const size_t bytes = access.octetBytes;
  for (unsigned lane = 0; lane < kWarpSize; lane += 8) {
    const unsigned group = lane >> access.groupShift, active = mask >> lane & 0xff;
    const uint64_t address = scratch.bases[group] + access.offsets[lane];
    const bool wraps = access.scale != 0 && access.wrapDistances[lane + 7] > scratch.rooms[group];
    const bool covered = active == 0xff || (!kStores && active != 0 && address % kPageBytes + bytes <= kPageBytes);
    if (wraps || !covered) continue;
    auto* memory = checked<std::byte>(address, access.alignment);
    std::byte* data = scratch.data + access.places[lane];
    if (bytes == 32) {
      std::memcpy(kStores ? memory : data, kStores ? data : memory, 32);
    } else if (bytes == 8) {
      std::memcpy(kStores ? memory : data, kStores ? data : memory, 8);
    } else {
      std::memcpy(kStores ? memory : data, kStores ? data : memory, bytes);
    }
    mask &= ~(0xffU << lane);
  }
  return mask;
}

template <bool kStores, class T>
void transferSingles(const Access& access, Scratch& scratch, uint32_t mask) {
  std::byte* data = scratch.data;
  forEachAddress(access, scratch, mask, sizeof(T), [=](uint64_t address, size_t place) {
    volatile T* memory = checked<T>(address);
    if constexpr (kStores) {
      *memory = *reinterpret_cast<T*>(data + place);
    } else {
      *reinterpret_cast<T*>(data + place) = *memory;
    }
  });
}

template <bool kStores, class T>
void transferVectors(const Access& access, Scratch& scratch, uint32_t mask) {
  const size_t count = access.count;
  const size_t stride = access.addressing == Addressing::Shaped ? static_cast<const ShapedAccess&>(access).elementStride
                                                                : kWarpSize * sizeof(T);
  forEachAddress(access, scratch, mask, sizeof(T), [&](uint64_t address, size_t place) __attribute__((noinline)) {
    alignas(32) T elements[8];
    void* memory = checked<T>(address, access.alignment);
    if (access.alignment < count * sizeof(T)) {
      std::memcpy(elements, memory, count * sizeof(T));
    } else if constexpr (!kStores) {
      copyWhole(elements, memory, count * sizeof(T));
    }
    for (size_t i = 0; i < count; ++i) {
      T& held = *reinterpret_cast<T*>(scratch.data + place + i * stride);
      (kStores ? elements[i] : held) = kStores ? held : elements[i];
    }
    if constexpr (kStores) copyWhole(memory, elements, count * sizeof(T));
  });
}

/// Moves each run of active lanes at once, and gives the lanes that are left.
template <bool kStores>
uint32_t transferRuns(const ShapedAccess& access, Scratch& scratch, uint32_t mask) {
  while (mask != 0) {
    const unsigned lane = std::countr_zero(mask), group = lane >> access.groupShift;
    if (access.scale != 0 && scratch.rooms[group] < kWarpSize) break;
    const unsigned count = std::min<unsigned>(std::countr_one(mask >> lane), ((group + 1) << access.groupShift) - lane);
    auto* memory = checked<std::byte>(scratch.bases[group] + access.offsets[lane], access.elementBytes);
    std::byte* data = scratch.data + access.places[lane];
    std::memcpy(kStores ? memory : data, kStores ? data : memory, count * access.elementBytes);
    mask &= ~(lowBits(count) << lane);
  }
  return mask;
}

template <bool kStores>
void transfer(const Access& access, Scratch& scratch, uint32_t mask) {
  if (access.addressing == Addressing::Shaped && static_cast<const ShapedAccess&>(access).dense != 0) {
    mask = transferRuns<kStores>(static_cast<const ShapedAccess&>(access), scratch, mask);
    if (mask == 0) return;
  }
  if (access.addressing == Addressing::Shaped && static_cast<const ShapedAccess&>(access).octetBytes != 0) {
    mask = transferOctets<kStores>(static_cast<const ShapedAccess&>(access), scratch, mask);
    if (mask == 0) return;
  }
  withUnsigned(access.elementBytes, [&]<class T>(T) {
    (access.count == 1 ? transferSingles<kStores, T> : transferVectors<kStores, T>)(access, scratch, mask);
  });
}

template <class T>
void update(const Access& access, T* memory, T* operands, uint32_t lanes, bool flush) {
  const ir::Type type = sizeof(T) == 8 ? ir::Type::B64 : sizeof(T) == 4 ? ir::Type::B32 : ir::Type::B16;
  std::atomic_ref<T> target(*memory);
  T before = target.load(std::memory_order_acquire);
  T results[kWarpSize];
  for (;;) {
    T value = before;
    for (uint32_t rest = lanes; rest != 0; rest &= rest - 1) {
      const int lane = __builtin_ctz(rest);
      results[lane] = value;
      if (access.exchanges) {
        if (value == operands[lane]) value = operands[kWarpSize + lane];
      } else if (access.combine == ir::Combine::Add) {
        value += operands[lane];
      } else {
        value = static_cast<T>(ir::combine(access.combine, type, value, operands[lane], flush));
      }
    }
    if (access.exclusive) target.store(value, std::memory_order_relaxed);
    if (access.exclusive || target.compare_exchange_weak(before, value)) break;
  }
  for (; lanes != 0; lanes &= lanes - 1) operands[__builtin_ctz(lanes)] = results[__builtin_ctz(lanes)];
}

/// Neighbouring lanes with one address, as at a counter or a sum, share one locked instruction.
template <class T>
void updateAll(const Access& access, Scratch& scratch, uint32_t mask) {
  T* operands = dataAs<T>(scratch);
  const bool adds = !access.exchanges && access.combine == ir::Combine::Add;
  uint64_t addresses[kWarpSize];
  forEachAddress(access, scratch, mask, 1, [&](uint64_t address, size_t lane) {
    // Locked instructions would wait for their cache lines one by one.
    addresses[lane] = address;
    asm volatile("prefetchw (%0)" : : "r"(address));
  });
  if (adds && mask == ir::kFullMask && addresses[0] != addresses[1] && addresses[1] != addresses[2]) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      operands[lane] = std::atomic_ref<T>(*checked<T>(addresses[lane])).fetch_add(operands[lane]);
    return;
  }
  while (mask != 0) {
    const uint64_t address = addresses[__builtin_ctz(mask)];
    uint32_t lanes = 0;
    for (; mask != 0 && addresses[__builtin_ctz(mask)] == address; mask &= mask - 1) lanes |= mask & -mask;
    const bool shared = access.addressing == Addressing::Absolute && address - scratch.bases[1] < kSharedBytes;
    if (T& operand = operands[__builtin_ctz(lanes)]; adds && (lanes & (lanes - 1)) == 0) {
      operand = std::atomic_ref<T>(*checked<T>(address)).fetch_add(operand);
    } else {
      update(access, checked<T>(address), operands, lanes, access.flush && !shared);
    }
  }
}

void addExclusively(const Access& access, Scratch& scratch, uint32_t mask) {
  uint32_t* operands = dataAs<uint32_t>(scratch);
  const auto add = [=](uint64_t address, size_t lane) {
    uint32_t* counter = checked<uint32_t>(address);
    operands[lane] = std::exchange(*counter, *counter + operands[lane]);
  };
  if (mask != ir::kFullMask || access.addressing != Addressing::Signed || access.scale != 1)
    return forEachAddress(access, scratch, mask, 1, add);
  // Eight addresses are known before the first store, so no load has to wait to learn where the stores before it go.
  const uint64_t base = scratch.bases[0];
  for (unsigned first = 0; first < kWarpSize; first += 8) {
    [&]<size_t... kLanes>(std::index_sequence<kLanes...>) {
      const uint64_t addresses[] = {base + scratch.indices[first + kLanes]...};
      (add(addresses[kLanes], first + kLanes), ...);
    }(std::make_index_sequence<8>());
  }
}

}  // namespace

void load(const Access& access, Scratch& scratch, uint32_t mask) { transfer<false>(access, scratch, mask); }
void store(const Access& access, Scratch& scratch, uint32_t mask) { transfer<true>(access, scratch, mask); }

void atomic(const Access& access, Scratch& scratch, uint32_t mask) {
  if (access.exclusive && !access.exchanges && access.combine == ir::Combine::Add && access.elementBytes == 4) {
    return addExclusively(access, scratch, mask);
  }
  if (access.elementBytes == 2) return updateAll<uint16_t>(access, scratch, mask);
  (access.elementBytes == 4 ? updateAll<uint32_t> : updateAll<uint64_t>)(access, scratch, mask);
}

}  // namespace rewarp::device::cpu
