#include "support/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/format.h"

namespace rewarp {

std::string hashOf(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace rewarp
