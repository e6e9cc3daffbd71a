#include "support/processor.h"

#include <cpuid.h>

#include <algorithm>

#include "support/environment.h"
#include "support/format.h"

namespace rewarp {
namespace {

unsigned featureLevel() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return 4;
  if (__builtin_cpu_supports("x86-64-v3")) return 3;
  return __builtin_cpu_supports("x86-64-v2") ? 2 : 1;
}

std::string brandName() {
  unsigned words[13] = {};
  for (unsigned leaf = 0; leaf < 3; ++leaf) {
    unsigned* out = words + 4 * leaf;
    __get_cpuid(0x80000002 + leaf, out, out + 1, out + 2, out + 3);
  }
  const std::string name = reinterpret_cast<const char*>(words);
  const size_t first = name.find_first_not_of(' ');
  return first == std::string::npos ? "x86-64" : name.substr(first, name.find_last_not_of(' ') + 1 - first);
}

Processor identify() {
  Processor processor{brandName()};
  const uint64_t wanted = environmentNumber("REWARP_CPU_LEVEL").value_or(4);
  const unsigned level = processor.levelNumber = static_cast<unsigned>(std::clamp<uint64_t>(wanted, 1, featureLevel()));
  processor.level = level == 1 ? "x86-64" : format("x86-64-v{}", level);
  processor.tuning = level < 3 || !__builtin_cpu_is("amd") ? "generic" : level == 3 ? "znver3" : "znver4";
  processor.hasByteInstructions =
      level == 4 && __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vnni");
  return processor;
}

}  // namespace

const Processor& hostProcessor() {
  static const Processor& processor = *new Processor(identify());
  return processor;
}

}  // namespace rewarp
