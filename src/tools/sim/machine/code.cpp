#include "tools/sim/machine/code.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "support/error.h"
#include "tools/sim/machine/packets.h"

namespace rewarp::sim {
namespace {

constexpr uint64_t kPage = 4096;

/// A code object as the runtime's loader lays it out: its segments at their addresses, headers included.
class Image {
 public:
  Image(AddressSpace& memory, uint64_t base) : memory_(memory), base_(base) {}

  static std::optional<Image> holding(AddressSpace& memory, uint64_t entry) {
    const uint64_t lowest = memory.regionOf(entry, 1).address;
    for (uint64_t base = entry & ~(kPage - 1); base >= lowest; base -= kPage) {
      if (std::memcmp(memory.translate(base, SELFMAG), ELFMAG, SELFMAG) != 0) continue;
      if (memory.at<Elf64_Ehdr>(base).e_machine != EM_AMDGPU) continue;
      const Image image(memory, base);
      const Elf64_Phdr& text = image.segment(PT_LOAD, PF_X);
      return entry - base - text.p_vaddr < text.p_filesz ? std::optional(image) : std::nullopt;
    }
    return std::nullopt;
  }

  uint64_t base() const { return base_; }

  template <class T>
  std::span<const T> array(uint64_t offset, uint64_t count) const {
    return {reinterpret_cast<const T*>(memory_.translate(base_ + offset, count * sizeof(T))), count};
  }

  const Elf64_Phdr& segment(uint32_t type, uint32_t flags) const {
    const auto& header = memory_.at<Elf64_Ehdr>(base_);
    for (const auto& segment : array<Elf64_Phdr>(header.e_phoff, header.e_phnum)) {
      if (segment.p_type == type && (segment.p_flags & flags) == flags) return segment;
    }
    fail(Status::InvalidImage, "the code object at {:#x} lacks a segment of type {}", base_, type);
  }

  std::string kernelName(uint64_t descriptor) const {
    std::map<int64_t, uint64_t> tables;
    const Elf64_Phdr& dynamic = segment(PT_DYNAMIC, 0);
    for (const auto& entry : array<Elf64_Dyn>(dynamic.p_vaddr, dynamic.p_filesz / sizeof(Elf64_Dyn))) {
      tables[entry.d_tag] = entry.d_un.d_ptr;
    }
    // The second word of the hash table is the number of symbols.
    const uint32_t count = tables.contains(DT_HASH) ? array<uint32_t>(tables[DT_HASH], 2)[1] : 0;
    for (const auto& symbol : array<Elf64_Sym>(tables[DT_SYMTAB], count)) {
      if (base_ + symbol.st_value != descriptor) continue;
      const std::string_view name = array<char>(tables[DT_STRTAB] + symbol.st_name, 1).data();
      if (name.ends_with(".kd")) return std::string(name.substr(0, name.size() - 3));
    }
    return format("{:#x}", descriptor);
  }

 private:
  AddressSpace& memory_;
  uint64_t base_;
};

}  // namespace

Code::Code(const Gpu& gpu, unsigned lanes, uint64_t address, std::span<const uint32_t> words)
    : gpu_(gpu), lanes_(lanes), address_(address), words_(words.begin(), words.end()), instructions_(words.size()) {}

bool Code::equals(std::span<const uint32_t> words) const {
  return std::equal(words.begin(), words.end(), words_.begin(), words_.end());
}

const Instruction& Code::decodeAt(uint64_t index) {
  if (index >= words_.size()) fail(Status::InvalidProgramCounter, "jump out of the code object");
  const std::span<const uint32_t> rest = std::span(words_).subspan(index);
  if (!disassembly_.contains(index)) {
    uint64_t next = index;
    for (Disassembly& line : disassemble(gpu_, lanes_, rest)) {
      const unsigned words = line.words;
      disassembly_[next] = std::move(line);
      next += words;
    }
    if (next == index || index + disassembly_[index].words > words_.size())
      fail(Status::IllegalInstruction, "{:#010x} is no instruction of {}", rest[0], gpu_.name);
  }
  const Disassembly& line = disassembly_[index];
  instructions_[index] = std::make_unique<Instruction>(decode(gpu_, lanes_, line.text, rest.first(line.words)));
  return *instructions_[index];
}

std::string Code::textAt(uint64_t address) const {
  const auto found = disassembly_.find((address - address_) / 4);
  return found == disassembly_.end() ? "?" : found->second.text;
}

LoadedKernel CodeCache::find(AddressSpace& memory, const Gpu& gpu, unsigned lanes, uint64_t descriptor) {
  const uint64_t entry = descriptor + memory.at<KernelDescriptor>(descriptor).entryOffset;
  const auto image = Image::holding(memory, entry);
  // The runtime's innermost copy kernels are bare code, each on a page of its own.
  const uint64_t address = image ? image->base() + image->segment(PT_LOAD, PF_X).p_vaddr : entry;
  const uint64_t bytes = image ? image->segment(PT_LOAD, PF_X).p_filesz : kPage - entry % kPage;
  const std::span words(reinterpret_cast<const uint32_t*>(memory.translate(address, bytes)), bytes / 4);
  std::shared_ptr<Code>& code = code_[{address, &gpu, lanes}];
  if (!code || !code->equals(words)) code = std::make_shared<Code>(gpu, lanes, address, words);
  return {code, image ? image->kernelName(descriptor) : "__amd_rocr_copy"};
}

}  // namespace rewarp::sim
