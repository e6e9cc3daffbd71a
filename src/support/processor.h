#pragma once

#include <string>

namespace rewarp {

/// The host's processor, as far as generated code cares.
struct Processor {
  std::string name;
  /// An x86-64 feature level as clang names it, such as "x86-64-v3": the host's, or a lower one from REWARP_CPU_LEVEL.
  std::string level;
  /// The family for which clang should schedule.
  std::string tuning;
  /// 1 to 4. Level 3 has AVX2, FMA and F16C, and level 4 has AVX-512.
  unsigned levelNumber = 1;
  /// At level 4: VBMI and VNNI, which move single bytes and add up products.
  bool hasByteInstructions = false;
};

const Processor& hostProcessor();

}  // namespace rewarp
