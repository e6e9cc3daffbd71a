// Where a program draws from the C library's random numbers, ROCm must be kept from drawing from them too.
#include "tools/port/rules/rules.h"

namespace rewarp::port {

void protectDraws(Job& job) {
  const bool draws = job.facts.has("rand") || job.facts.has("random") || job.facts.has("random_shuffle");
  // The draws may be in any file. The support code serves them all, from any file that is linked with HIP.
  const bool isLinkedWithHip = job.isCudaFile() || (isCppFile(job.source.path) && job.draft.changed());
  if (draws && isLinkedWithHip && job.source.codeEnd > 1) job.need(sectionNamed("draws"), 1);
}

}  // namespace rewarp::port
