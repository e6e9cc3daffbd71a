// Where a program asks for its last error, every call of the runtime must go through the support that keeps it.
#include "tools/port/rules/rules.h"

namespace rewarp::port {

void portLastError(Job& job) {
  if (!job.facts.has("cudaGetLastError") && !job.facts.has("cudaPeekAtLastError")) return;
  const Source& source = job.source;
  const bool mayUseThrust = job.facts.includes("thrust") && !isCFile(source.path);
  const Sections sections = sectionNamed("errors") | (mayUseThrust ? sectionNamed("thrust") : 0);
  for (Index i = 1; i < source.tokens.size(); ++i) {
    const Name* name =
        source[i + 1] == "(" && source[i].starts_with("cuda") && job.isCandidate(i) ? findName(source[i]) : nullptr;
    const bool isPasted = source[i] == "cuda" && source[i + 1] == "##";
    if (isLaunch(source, i) || isPasted || (name != nullptr && name->library == "runtime")) job.need(sections, i);
  }
}

}  // namespace rewarp::port
