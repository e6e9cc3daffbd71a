// Host memory, and copies in two and three dimensions.
#include <cstring>
#include <map>
#include <mutex>

#include "loader/bridge/exports.h"

namespace rewarp::bridge {
namespace {

/// Every copy passes through a pipe, so pinning would gain nothing. This has the flags of each allocation.
struct Allocations {
  std::mutex mutex;
  std::map<Word, Word> flags;
};

Allocations& allocations() {
  static auto& instance = *new Allocations;
  return instance;
}

Word allocateHost(Word out, Word bytes, Word flags) {
  if (out == 0) return kInvalidValue;
  const auto start =
      reinterpret_cast<Word>(VirtualAlloc(nullptr, std::max<Word>(bytes, 1), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
  if (start == 0) return codeOf(Status::OutOfMemory);
  const std::lock_guard lock(allocations().mutex);
  allocations().flags[*pointerTo<Word>(out) = start] = flags;
  return 0;
}

Word freeHost(Word start) {
  const std::lock_guard lock(allocations().mutex);
  return start == 0 || (allocations().flags.erase(start) != 0 && VirtualFree(pointerTo<void>(start), 0, MEM_RELEASE))
             ? 0
             : kInvalidValue;
}

Word getHostFlags(Word out, Word address) {
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(pointerTo<void>(address), &region, sizeof region);
  const std::lock_guard lock(allocations().mutex);
  const auto found = allocations().flags.find(reinterpret_cast<Word>(region.AllocationBase));
  if (out == 0 || found == allocations().flags.end()) return kInvalidValue;
  *pointerTo<Word>(out) = found->second;
  return 0;
}

template <class Visit>
void forEachRow(const Copy& copy, const Copy::Side& side, Visit visit) {
  for (Word z = 0; z < copy.depth; ++z) {
    for (Word y = 0; y < copy.height; ++y) {
      visit(pointerTo<char>(side.host) + ((side.z + z) * side.height + side.y + y) * side.pitch + side.x,
            (z * copy.height + y) * copy.width);
    }
  }
}

Word copy3D(const Copy* given, Word stream) {
  if (given == nullptr) return kInvalidValue;
  Copy copy = *given;
  // A pitch or height that was left out is the least that holds the copy at its position.
  for (Copy::Side* side : {&copy.source, &copy.target}) {
    if (side->pitch == 0) side->pitch = side->x + copy.width;
    if (side->height == 0) side->height = side->y + copy.height;
  }
  const uint64_t slice = uint64_t{copy.width} * copy.height;
  if (slice > INT32_MAX || slice * copy.depth > INT32_MAX) return kInvalidValue;
  for (const Copy::Side& side : {copy.source, copy.target}) {
    const bool overlaps = (copy.height > 1 && side.pitch < copy.width) || (copy.depth > 1 && side.height < copy.height);
    if (side.memoryType == kHostMemory && (side.host == 0 || overlaps)) return kInvalidValue;
  }
  Message message{static_cast<Word>(Call::Copy)};
  std::memcpy(message.words, &copy, sizeof copy);
  message.words[sizeof copy / sizeof(Word)] = stream;
  if (copy.source.memoryType == kHostMemory) {
    forEachRow(copy, copy.source, [&](const char* row, Word) { message.data.append(row, copy.width); });
  }
  if (const Word code = exchange(message)) return code;
  if (copy.target.memoryType == kHostMemory) {
    forEachRow(copy, copy.target, [&](char* row, Word offset) { message.data.copy(row, copy.width, offset); });
  }
  return 0;
}

Word copy2D(Word address, Word stream) {
  struct Side {
    Word x, y, memoryType, host, device, array, pitch;
  };
  struct Flat {
    Side source, target;
    Word width, height;
  };
  const Flat* flat = pointerTo<Flat>(address);
  if (flat == nullptr) return kInvalidValue;
  const auto deepen = [&](const Side& s) {
    return Copy::Side{s.x, s.y, 0, 0, s.memoryType, s.host, s.device, s.array, 0, s.pitch, s.y + flat->height};
  };
  const Copy copy{deepen(flat->source), deepen(flat->target), flat->width, flat->height, 1};
  return copy3D(&copy, stream);
}

}  // namespace

EXPORT_V2(2, cuMemAllocHost, allocateHost(a, b, 0))
EXPORT(3, cuMemHostAlloc, allocateHost(a, b, c))
EXPORT(1, cuMemFreeHost, freeHost(a))
EXPORT(2, cuMemHostGetFlags, getHostFlags(a, b))
EXPORT_V2(1, cuMemcpy2D, copy2D(a, 0))
EXPORT_V2(1, cuMemcpy2DUnaligned, copy2D(a, 0))
EXPORT_V2(2, cuMemcpy2DAsync, copy2D(a, b))
EXPORT_V2(1, cuMemcpy3D, copy3D(pointerTo<Copy>(a), 0))
EXPORT_V2(2, cuMemcpy3DAsync, copy3D(pointerTo<Copy>(a), b))

}  // namespace rewarp::bridge
