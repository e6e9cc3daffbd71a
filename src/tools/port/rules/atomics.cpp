// Where kernels can reach the host's memory, their atomics need the support that a Radeon's bus does not drop.
#include "tools/port/rules/rules.h"

namespace rewarp::port {

void portAtomics(Job& job) {
  if (!job.facts.has("#host-memory")) return;
  const Source& source = job.source;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (!source[i].starts_with("atomic") || source[i + 1] != "(" || source.isMember(i) || source.tokens[i].forAmd)
      continue;
    if (isAmong(source[i].substr(6, 3), "Add Sub Min Max And Or Or_ Xor Inc Dec")) job.need(sectionNamed("atomics"), i);
  }
}

}  // namespace rewarp::port
