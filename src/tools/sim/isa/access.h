#pragma once

#include <array>

#include "tools/sim/isa/syntax.h"

// What loads, stores and atomics do once each lane has its address, in any kind of memory.
namespace rewarp::sim {

/// Host addresses for the active lanes. Null is outside a buffer's range: it reads as zero and takes no writes.
using Pointers = std::array<std::byte*, kMaxLanes>;

/// These throw IllegalAddress if the bytes are out of range.
std::byte* ldsPointer(Wave& wave, uint32_t address, unsigned bytes);
std::byte* scratchPointer(Wave& wave, unsigned lane, uint32_t address, unsigned bytes);

struct Format {
  unsigned bytes = 0;
  bool isSigned = false;
  /// The bits of the register that hold a value of under four bytes.
  uint8_t offset = 0;
  uint8_t width = 32;
};

/// From the end of a mnemonic, such as "dwordx2", "sbyte_d16_hi" or "d16_hi_u8".
std::optional<Format> formatNamed(std::string_view name);

/// The next operand as the destination of a load, or the data of a store.
Operand takeLoaded(Syntax& syntax, const Format& format);
Operand takeStored(Syntax& syntax, const Format& format);

void load(Wave& wave, const Pointers& pointers, const Format& format, unsigned firstRegister);
void store(Wave& wave, const Pointers& pointers, const Format& format, unsigned firstRegister);

/// What an instruction's modifiers say about the caches.
struct CachePolicy {
  bool returns = false;        ///< Of an atomic: it gives back the old value.
  bool reachesDevice = false;  ///< Of a load or an invalidation: it goes past the compute unit's cache.
  bool reachesSystem = false;  ///< Of an atomic, where `Gpu::keepsDeviceAtomics`: it must be atomic for the host too.
};

CachePolicy readCachePolicy(Syntax& syntax);

struct AtomicOp {
  std::string_view names;
  unsigned bytes;
  /// `expected` is only for compare-and-swap.
  uint64_t (*update)(uint64_t old, uint64_t data, uint64_t expected);
  bool compares = false;

  /// PCIe has only these three, on integers.
  bool crossesBus() const {
    return compares || names.starts_with("swap") || isOneOf(names.substr(0, names.find(' ')), "add add_x2");
  }
};

/// From the end of a mnemonic, such as "add_u32" or "cmpswap_x2". Null if unknown.
const AtomicOp* atomicNamed(std::string_view name);

/// Lane by lane, and atomically for the host's threads too. `result` may be off.
void applyAtomic(Wave& wave, const Pointers& pointers, const AtomicOp& op, const Operand& data, const Operand& expected,
                 const Operand& result);

}  // namespace rewarp::sim
