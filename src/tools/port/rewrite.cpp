#include "tools/port/rewrite.h"

#include "tools/port/rules/rules.h"

namespace rewarp::port {

Ported outcomeOf(Draft& draft, Sections sections) {
  return {.text = draft.result(),
          .findings = draft.takeFindings(),
          .sections = sections,
          .edits = draft.edits(),
          .originalLines = draft.originalLines()};
}

Ported portSource(const Source& source, const Facts& facts) {
  Job job(source, facts);
  // Rules that move code about come after those that change single tokens.
  portPastedNames(job);
  portNames(job);
  portNamespaces(job);
  portVectors(job);
  portArrayCasts(job);
  portHalves(job);
  portLastError(job);
  protectDraws(job);
  portAtomics(job);
  portOverloads(job);
  portVariables(job);
  portOrderOfArguments(job);
  portAssembly(job);
  portLaunches(job);
  portSpinLocks(job);
  portMeetings(job);
  portCodeInStrings(job);
  portIncludes(job);
  findHazards(job);
  findSpeedHints(job);
  // A file that has nothing to do with CUDA may be a fragment, and is none of our business.
  for (const Problem& problem : source.problems) {
    if (job.draft.changed() || job.isCudaFile())
      job.draft.note(Verdict::Left, problem.offset, "unbalanced", problem.message);
  }
  return outcomeOf(job.draft, job.inlinesSupport() ? 0 : job.sections);
}

Ported portText(std::string path, std::string text, const Options& options) {
  const Source source(std::move(path), std::move(text));
  return portSource(source, Facts({&source}, options));
}

}  // namespace rewarp::port
