#pragma once

#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "tools/sim/decoder/client.h"
#include "tools/sim/isa/instruction.h"
#include "tools/sim/machine/address_space.h"

namespace rewarp::sim {

/// The executable segment of a loaded code object. An instruction is decoded when it first runs.
class Code {
 public:
  Code(const Gpu& gpu, unsigned lanes, uint64_t address, std::span<const uint32_t> words);

  bool equals(std::span<const uint32_t> words) const;

  /// Throws if `address` is outside the segment, or holds nothing that the simulator can execute.
  const Instruction& at(uint64_t address) {
    const uint64_t index = (address - address_) / 4;
    return index < instructions_.size() && instructions_[index] ? *instructions_[index] : decodeAt(index);
  }

  /// The instruction's text, as far as it is known.
  std::string textAt(uint64_t address) const;

  /// True only the first time, so that an instruction is reported once.
  bool claimReport(uint64_t address) { return reported_.insert(address).second; }

 private:
  const Instruction& decodeAt(uint64_t index);

  const Gpu& gpu_;
  unsigned lanes_;
  uint64_t address_;
  std::vector<uint32_t> words_;
  std::map<uint64_t, Disassembly> disassembly_;
  std::vector<std::unique_ptr<Instruction>> instructions_;
  std::set<uint64_t> reported_;
};

struct LoadedKernel {
  std::shared_ptr<Code> code;
  std::string name;
};

class CodeCache {
 public:
  /// Finds the ELF image that holds the kernel descriptor. Notices if another has been loaded in its place.
  LoadedKernel find(AddressSpace& memory, const Gpu& gpu, unsigned lanes, uint64_t descriptor);

 private:
  std::map<std::tuple<uint64_t, const Gpu*, unsigned>, std::shared_ptr<Code>> code_;
};

}  // namespace rewarp::sim
