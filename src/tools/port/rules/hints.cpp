// Points out what works but was tuned for NVIDIA's GPUs.
#include <cstdlib>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

void checkPadding(Job& job, Index shared) {
  const Source& source = job.source;
  for (Index i = shared; !source.is(i, TokenKind::End) && source[i] != ";"; i = source.skip(i)) {
    const Index close = source.skip(i) - 1;
    if (source[i] != "[" || source[i - 1] != "]") continue;
    if (source[close - 1] == "33" || (source[close - 1] == "1" && source[close - 2] == "+")) {
      job.hint(i, "padding", "this padding suits 32 lanes and 32 banks; measure other amounts on a 64-lane GPU");
    }
  }
}

void checkBlockSize(Job& job, Index launch) {
  const Source& source = job.source;
  Index block = launch + 3;
  while (!source.is(block, TokenKind::End) && !isAmong(source[block], ", ;")) block = source.skip(block);
  if (!source.is(block + 1, TokenKind::Number) || !isAmong(source[block + 2], ", >")) return;
  if (std::atoi(std::string(source[block + 1]).c_str()) % 64 == 32) {
    job.hint(block + 1, "block-size",
             format("a block of {} threads leaves half of a 64-lane wave idle", source[block + 1]));
  }
}

}  // namespace

void findSpeedHints(Job& job) {
  const Source& source = job.source;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source[i] == "__shared__") checkPadding(job, i);
    if (isLaunch(source, i)) checkBlockSize(job, i);
    if (source[i] == "__launch_bounds__" && source.arguments(i + 1).size() > 1) {
      job.hint(i, "launch-bounds", "HIP reads the second bound as waves for each SIMD unit, not as blocks");
    }
    if (source[i] == "cudaFuncAttributeMaxDynamicSharedMemorySize") {
      job.hint(i, "shared-memory", "most of AMD's GPUs refuse a launch with more than 64 KB of shared memory");
    }
  }
  const auto hintFor = [&](std::string_view section, std::string_view rule, const char* message) {
    if ((job.sections & sectionNamed(section)) != 0) job.draft.note(Verdict::Hint, job.firstNeed, rule, message);
  };
  hintFor("textures", "textures",
          "textures in this file are sampled in software; --native-textures is faster where there are texture units");
  hintFor("matrix", "matrix",
          "wmma uses the matrix units only for 16 x 16 x 16 tiles of halves, bfloats or signed bytes");
  hintFor("launch", "device-launch", "child kernels run one at a time, and the host waits for them");
}

}  // namespace rewarp::port
