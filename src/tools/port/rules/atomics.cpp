// HIP has more atomic functions than CUDA, and a Radeon's bus drops some of them.
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

/// Programs write the overloads that CUDA lacks, such as atomicMax of a float, and HIP has some of those already.
bool declaresOverload(const Job& job, Index name) {
  const Source& source = job.source;
  const Index scope = source.tokens[name].scope;
  if (scope != kNone && source.scopes[scope].kind != Scope::Namespace) return false;
  const Range head{source.statementStart(name), name};
  return source.isIdentifier(name - 1) && (job.facts.placeOf(source, {.head = head}) & kDevice) != 0 &&
         !source.mentions(head, "template REWARP_OWN");
}

}  // namespace

void portAtomics(Job& job) {
  const Source& source = job.source;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (!source[i].starts_with("atomic") || source[i + 1] != "(" || source.isMember(i) || source.tokens[i].forAmd)
      continue;
    const std::string_view operation = source[i].substr(6, source[i].find('_') - 6);
    const bool crossesBus = isAmong(operation, "Exch CAS");
    if (!crossesBus && !isAmong(operation, "Add Sub Min Max And Or Xor Inc Dec")) continue;
    if (!crossesBus && job.facts.has("#host-memory")) job.need(sectionNamed("atomics"), i);
    if (!declaresOverload(job, i)) continue;
    job.surround({i, i + 1}, "REWARP_OWN ", "");
    job.need(sectionNamed("preference"), i);
    job.changed(i, "overload", format("this {} wins over any that HIP has for the same types", source[i]));
  }
}

}  // namespace rewarp::port
