// Global, flat, scratch, buffer and scalar memory instructions.
#include <cstring>

#include "support/error.h"
#include "tools/sim/isa/access.h"
#include "tools/sim/isa/families.h"

namespace rewarp::sim {
namespace {

enum class Space : uint8_t { Global, Flat, Scratch, Buffer };

/// The kinds of memory that the lanes of an instruction turn out to reach.
struct Reach {
  bool lds = false;
  bool other = false;
  uint64_t coarseLanes = 0, fineLanes = 0;  ///< Those in global memory, by whether it is fine-grained.
};

struct Address {
  Space space;
  Operand vector;
  Operand scalar;
  Operand descriptor;
  int64_t offset = 0;

  Reach locate(Wave& wave, unsigned bytes, Pointers& pointers) const {
    Reach reach{.other = space != Space::Flat};
    if (space == Space::Buffer) {
      locateInBuffer(wave, bytes, pointers);
      return reach;
    }
    const uint64_t base = scalar.read(wave);
    AddressSpace::Region region;
    forEachLane(wave.exec(), [&](unsigned lane) {
      // Hardware picks the kind of memory from the register alone, and adds the offset afterwards.
      const uint64_t inRegister = base + vector.read(wave, lane), address = inRegister + offset;
      const uint64_t window = space == Space::Flat ? inRegister & ~lowBits(32) : 0;
      (window == kLdsAperture ? reach.lds : reach.other) = true;
      if (space == Space::Scratch || window == kScratchAperture) {
        pointers[lane] = scratchPointer(wave, lane, address, bytes);
      } else if (window == kLdsAperture) {
        pointers[lane] = ldsPointer(wave, address, bytes);
      } else {
        if (!region.holds(address, bytes)) region = globalRegion(wave, address, bytes);
        pointers[lane] = region.host + (address - region.address);
        (region.fineGrained ? reach.fineLanes : reach.coarseLanes) |= uint64_t{1} << lane;
        if (region.onHost) wave.launch->hostBytes += bytes;
      }
    });
    return reach;
  }

  const AddressSpace::Region& globalRegion(Wave& wave, uint64_t address, unsigned bytes) const {
    const uint64_t window = address & ~lowBits(32);
    if (space == Space::Flat && (window == kLdsAperture || window == kScratchAperture)) {
      fail(Status::IllegalAddress,
           "a flat access reaches {} only by its offset, so hardware takes it for global memory",
           window == kLdsAperture ? "LDS" : "scratch");
    }
    return wave.launch->memory.regionOf(address, bytes);
  }

  void locateInBuffer(Wave& wave, unsigned bytes, Pointers& pointers) const {
    const uint32_t* words = &wave.scalars[descriptor.index];
    const uint64_t base = (wave.scalarPair(descriptor.index) & lowBits(48)) + scalar.read(wave);
    const bool isScratch = words[1] & kBufferSwizzled && words[3] & kBufferAddsLane;
    if (!isScratch && words[1] >> 16) fail(Status::IllegalInstruction, "buffers with a stride are not simulated");
    forEachLane(wave.exec(), [&](unsigned lane) {
      const uint32_t position = vector.read(wave, lane) + offset;
      if (isScratch) {
        // The lanes' words are interleaved, so scalar offsets count the bytes of the whole wave.
        pointers[lane] = scratchPointer(wave, lane, (base - kScratchBufferBase) / wave.lanes + position, bytes);
      } else if (position >= words[2]) {
        pointers[lane] = nullptr;
      } else if (uint64_t{position} + bytes <= words[2]) {
        pointers[lane] = wave.launch->memory.translate(base + position, bytes);
      } else {
        fail(Status::IllegalAddress, "access to {} bytes at {:#x} across the end of a buffer", bytes, position);
      }
    });
  }
};

/// A read that the compute unit's cache may serve.
void noteCachedRead(Wave& wave, const Pointers& pointers, const Reach& reach, unsigned bytes) {
  forEachLane(reach.coarseLanes, [&](unsigned lane) {
    if (!wave.group->cache.readIsStale(pointers[lane], bytes)) return;
    wave.launch->report(
        "a load may get an old value: another work-group wrote it, and this one has not acquired since");
  });
}

/// A read or an atomic that the L2 cache serves.
void notePoll(Wave& wave, const Pointers& pointers, const Reach& reach, unsigned bytes) {
  Launch& launch = *wave.launch;
  forEachLane(reach.coarseLanes, [&](unsigned lane) {
    wave.group->cache.evict(pointers[lane], bytes);
    if (!launch.polled.readIsStale(pointers[lane], launch.copies)) return;
    launch.report("a load may never see what a copy wrote to device memory while the kernel was running");
  });
}

void noteWrite(Wave& wave, const Pointers& pointers, const Reach& reach, unsigned bytes) {
  const std::byte *start = nullptr, *end = nullptr;
  forEachLane(reach.coarseLanes, [&](unsigned lane) {
    wave.group->cache.evict(pointers[lane], bytes);
    if (!start) start = pointers[lane];
    end = pointers[lane] + bytes;
  });
  if (start && wave.launch->isCopy) wave.launch->copies.add(start, end);
}

/// Why the atomic would do nothing on fine-grained host memory, or null if it works. ROCm's tables of atomics say so.
const char* reasonToDrop(const Gpu& gpu, const AtomicOp& op, const CachePolicy& policy) {
  if (gpu.integrated || (gpu.keepsDeviceAtomics() && !policy.reachesSystem)) return nullptr;
  if (!platform().hasBusAtomics) return "this machine's PCIe carries no atomics";
  return op.crossesBus() ? nullptr : "PCIe carries only add, swap and compare-and-swap";
}

/// The operands of the address that come after the data.
void readBase(Syntax& syntax, Address& address) {
  if (address.space == Space::Buffer) {
    address.vector = syntax.take();
    address.descriptor = syntax.take();
    syntax.flag("offen");
  }
  if (address.space != Space::Flat) address.scalar = syntax.take();
  address.offset = syntax.number("offset");
}

/// From gfx10 on, operations without a result have a counter of their own, on which no register depends.
auto counting(const Syntax& syntax, Space space, const Operand& result) {
  return [=, span = result.span(), counts = result.isVector() || syntax.gpu().isInstinct()](Wave& wave, Reach reach) {
    if (counts) wave.waits.issue(Counter::VectorMemory, reach.other ? span : RegisterSpan{});
    if (space == Space::Flat) wave.waits.issue(Counter::Lds, reach.lds ? span : RegisterSpan{});
  };
}

Action decodeTransfer(Syntax& syntax, Space space, const Format& format, bool loads) {
  const CachePolicy policy = readCachePolicy(syntax);
  const auto note = !loads ? noteWrite : policy.reachesDevice ? notePoll : noteCachedRead;
  Address address{space};
  const Operand result = loads ? takeLoaded(syntax, format) : Operand{};
  if (space != Space::Buffer) address.vector = syntax.take();
  const Operand data = loads ? result : takeStored(syntax, format);
  readBase(syntax, address);
  return [=, transfer = loads ? load : store, count = counting(syntax, space, result)](Wave& wave) {
    Pointers pointers;
    const Reach reach = address.locate(wave, format.bytes, pointers);
    note(wave, pointers, reach, format.bytes);
    transfer(wave, pointers, format, data.index);
    count(wave, reach);
  };
}

Action decodeAtomic(Syntax& syntax, Space space, const AtomicOp& op) {
  const CachePolicy policy = readCachePolicy(syntax);
  const bool returns = policy.returns;
  const char* const dropped = reasonToDrop(syntax.gpu(), op, policy);
  Address address{space};
  Operand result;
  if (space != Space::Buffer) {
    if (returns) result = syntax.loadInto(syntax.peel(Type::B32));
    address.vector = syntax.take();
  }
  Operand data = syntax.take();
  data.count = op.bytes / 4;
  if (space == Space::Buffer && returns) result = data;
  Operand expected = op.compares ? data : Operand{};
  expected.index += data.count;
  readBase(syntax, address);
  return [=, &op, count = counting(syntax, space, result)](Wave& wave) {
    Pointers pointers;
    const Reach reach = address.locate(wave, op.bytes, pointers);
    if (dropped && reach.fineLanes) fail(Status::IllegalState, "an atomic on host memory would be lost: {}", dropped);
    notePoll(wave, pointers, reach, op.bytes);
    ++wave.launch->globalAtomics;
    wave.launch->globalExchanges += op.compares;
    applyAtomic(wave, pointers, op, data, expected, result);
    count(wave, reach);
  };
}

Action decodeScalarLoad(Syntax& syntax, const Format& format) {
  readCachePolicy(syntax);
  const Operand result = takeLoaded(syntax, format), base = syntax.take(), offset = syntax.take(Type::B64);
  return [=, extra = syntax.number("offset")](Wave& wave) {
    // Hardware ignores the low bits of the address.
    const uint64_t address = (base.read(wave) + offset.read(wave) + extra) & ~uint64_t{std::min(format.bytes, 4U) - 1};
    uint32_t* to = &wave.scalars[result.index];
    const std::byte* from = wave.launch->memory.translate(address, format.bytes);
    *to = 0;
    std::memcpy(to, from, format.bytes);
    if (format.isSigned) *to = signExtend(*to, format.bytes * 8);
    wave.waits.issue(Counter::ScalarMemory, result.span());
  };
}

}  // namespace

Action decodeMemory(Syntax& syntax) {
  std::string_view name = syntax.mnemonic();
  if (removePrefix(name, "s_load_")) {
    const auto format = formatNamed(name);
    return format ? decodeScalarLoad(syntax, *format) : Action();
  }
  constexpr std::pair<std::string_view, Space> kSpaces[] = {
      {"global_", Space::Global}, {"flat_", Space::Flat}, {"scratch_", Space::Scratch}, {"buffer_", Space::Buffer}};
  for (const auto& [prefix, space] : kSpaces) {
    if (!removePrefix(name, prefix)) continue;
    if (removePrefix(name, "atomic_")) {
      const AtomicOp* op = atomicNamed(name);
      return op ? decodeAtomic(syntax, space, *op) : Action();
    }
    const bool loads = removePrefix(name, "load_");
    const auto format = loads || removePrefix(name, "store_") ? formatNamed(name) : std::nullopt;
    return format ? decodeTransfer(syntax, space, *format, loads) : Action();
  }
  return {};
}

}  // namespace rewarp::sim
