// The operators on halves and bfloats have no name to look for, so a file gets their overloads with any mention of the
// types, or of a function that makes one.
#include "tools/port/rules/rules.h"

namespace rewarp::port {

void portHalves(Job& job) {
  constexpr std::string_view kTypes = "half half2 __half __half2 nv_bfloat16 nv_bfloat162 __nv_bfloat16 __nv_bfloat162";
  const Source& source = job.source;
  const bool hasHalves = job.facts.includes("half") || (job.facts.has("#half") && job.facts.includes("cublas"));
  if (!hasHalves || isCFile(source.path)) return;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    const std::string_view word = source[i];
    const bool converts = word.starts_with("__") && (contains(word, "half") || contains(word, "bfloat16"));
    if ((converts || word == "__hadd" || isAmong(word, kTypes)) && job.isCandidate(i))
      job.need(sectionNamed("narrow"), i);
  }
}

}  // namespace rewarp::port
