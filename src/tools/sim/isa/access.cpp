#include "tools/sim/isa/access.h"

#include <cstring>

#include "support/error.h"

namespace rewarp::sim {
namespace {

struct NamedFormat {
  std::string_view names;
  Format format;
};

constexpr NamedFormat kFormats[] = {
    {"u8 b8 ubyte byte", {1}}, {"i8 sbyte", {1, true}}, {"u16 b16 ushort short", {2}}, {"i16 sshort", {2, true}},
    {"b32 dword", {4}},        {"b64 dwordx2", {8}},    {"b96 dwordx3", {12}},         {"b128 dwordx4", {16}},
    {"b256 dwordx8", {32}},    {"b512 dwordx16", {64}},
};

uint32_t readNarrow(const std::byte* pointer, const Format& format) {
  if (!pointer) return 0;
  const uint32_t bits = uint32_t(pointer[0]) | (format.bytes == 2 ? uint32_t(pointer[1]) << 8 : 0);
  return format.isSigned ? signExtend(bits, format.bytes * 8) : bits;
}

}  // namespace

std::byte* ldsPointer(Wave& wave, uint32_t address, unsigned bytes) {
  const uint32_t size = wave.launch->ldsBytes;
  if (uint64_t{address} + bytes > size) {
    fail(Status::IllegalAddress, "access to {} bytes at {:#x} of LDS, which has {} bytes", bytes, address, size);
  }
  return reinterpret_cast<std::byte*>(wave.group->lds.data()) + address;
}

std::byte* scratchPointer(Wave& wave, unsigned lane, uint32_t address, unsigned bytes) {
  const uint32_t size = wave.launch->scratchBytes;
  if (uint64_t{address} + bytes > size) {
    fail(Status::IllegalAddress, "access to {} bytes at {:#x} of scratch, which has {} bytes", bytes, address, size);
  }
  return reinterpret_cast<std::byte*>(wave.scratch.data()) + size_t{lane} * size + address;
}

std::optional<Format> formatNamed(std::string_view name) {
  static const auto& table = *new NameTable<NamedFormat>{kFormats};
  const bool high = removePrefix(name, "d16_hi_") || removeSuffix(name, "_d16_hi");
  const bool isHalf = high || removePrefix(name, "d16_") || removeSuffix(name, "_d16");
  const NamedFormat* row = table.find(name);
  if (!row) return std::nullopt;
  return Format{row->format.bytes, row->format.isSigned, uint8_t(high ? 16 : 0), uint8_t(isHalf ? 16 : 32)};
}

CachePolicy readCachePolicy(Syntax& syntax) {
  for (const char* name : {"slc", "dlc", "nt"}) syntax.modifier(name);
  const bool glc = syntax.flag("glc"), sc0 = syntax.flag("sc0"), sc1 = syntax.flag("sc1");
  const std::string_view scope = syntax.modifier("scope").value_or(""), hint = syntax.modifier("th").value_or("");
  return {.returns = glc || sc0 || contains(hint, "RETURN"),
          .reachesDevice = glc || sc1 || scope == "SCOPE_DEV" || scope == "SCOPE_SYS",
          .reachesSystem = sc1 || scope == "SCOPE_SYS"};
}

Operand takeLoaded(Syntax& syntax, const Format& format) {
  Operand result = syntax.peel(Type::B32);
  result.offset = format.offset;
  result.width = format.width;
  return syntax.loadInto(result);
}

Operand takeStored(Syntax& syntax, const Format& format) {
  Operand data = syntax.peel(Type::B32);
  if (format.bytes < 4) data.selectHalf(format.offset != 0);
  return syntax.use(data);
}

void load(Wave& wave, const Pointers& pointers, const Format& format, unsigned firstRegister) {
  const uint64_t exec = wave.exec();
  if (format.bytes < 4) {
    uint32_t* row = wave.row(firstRegister);
    const uint32_t field = lowBits(format.width) << format.offset;
    forEachLane(exec, [&](unsigned lane) {
      row[lane] = (row[lane] & ~field) | (readNarrow(pointers[lane], format) << format.offset & field);
    });
    return;
  }
  // Lane by lane, so that the host's threads see as little tearing as they would with hardware.
  uint32_t* rows = wave.row(firstRegister);
  const size_t words = format.bytes / 4, lanes = wave.lanes;
  forEachLane(exec, [&](unsigned lane) {
    uint32_t values[4] = {};
    const std::byte* from = pointers[lane];
    if (from && words == 1) std::memcpy(values, from, 4);
    if (from && words > 1) std::memcpy(values, from, 8);
    if (from && words > 2) std::memcpy(values + words - 2, from + words * 4 - 8, 8);
    for (size_t i = 0; i < words; ++i) rows[i * lanes + lane] = values[i];
  });
}

void store(Wave& wave, const Pointers& pointers, const Format& format, unsigned firstRegister) {
  const uint32_t* rows = wave.row(firstRegister);
  const size_t lanes = wave.lanes;
  const auto storeAll = [&]<size_t kBytes>() {
    forEachLane(wave.exec(), [&](unsigned lane) {
      uint32_t values[(kBytes + 3) / 4];
      for (size_t i = 0; i * 4 < kBytes; ++i) values[i] = rows[i * lanes + lane] >> format.offset;
      if (pointers[lane]) std::memcpy(pointers[lane], values, kBytes);
    });
  };
  switch (format.bytes) {
    case 1: return storeAll.operator()<1>();
    case 2: return storeAll.operator()<2>();
    case 4: return storeAll.operator()<4>();
    case 8: return storeAll.operator()<8>();
    case 12: return storeAll.operator()<12>();
    default: return storeAll.operator()<16>();
  }
}

}  // namespace rewarp::sim
