// Exchanges CUDA's headers, and adds the runtime's and the support header where they are needed. Runs after every rule
// that may need the support header.
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kRuntime = "<hip/hip_runtime.h>";

void portHeaderName(Job& job, Index i, const Header& header) {
  const Source& source = job.source;
  const Directive& directive = source.directives[source.tokens[i].directive];
  if (header.hip.empty()) return job.left(i, "no-counterpart", format("HIP has no counterpart of {}", source[i]));
  // The support header must come first, for rocPRIM to use its barriers.
  if (header.library == "thrust" || header.library == "cub") job.need(sectionNamed("barriers"), i);
  if (source[i].substr(1, source[i].size() - 2) == header.hip) return;
  job.rename(i, format("<{}>", header.hip), "include");
  if (directive.name == "include" && header.hip.starts_with("hipblas") && !job.facts.options.dual) {
    // Before ROCm 7, hipBLAS takes HIP's own complex numbers and data types only with this.
    job.draft.insertBefore(directive.offset, "#define HIPBLAS_V2\n");
  }
  if (header.library == "curand") job.hint(i, "random", "for the same seed, hipRAND gives other numbers than cuRAND");
  if (contains(source[i], "nvtx3/"))
    job.hint(i, "build", "NVTX 3 needs no library, but ROCTX does: link with -lroctx64");
  if (header.library == "cudnn")
    job.hint(i, "cudnn", "on MIOpen, doubles give CUDNN_STATUS_NOT_SUPPORTED, and so does NHWC outside convolutions");
}

/// nvcc includes the runtime before anything else. Only system headers may come before HIP's.
bool startsWithRuntime(const Job& job) {
  const Source& source = job.source;
  for (const Directive& directive : source.directives) {
    if (directive.nextCode > 1) break;
    if (directive.name != "include") continue;
    const std::string name = job.render({directive.tokens.begin, directive.tokens.begin + 1});
    if (name == kRuntime && directive.branch == kNone) return true;
    if (contains(name, "\"") ||
        (contains(name, ".") &&
         !isAmong(name, "<stdio.h> <stdlib.h> <string.h> <math.h> <assert.h> <stdint.h> <time.h>")))
      break;
  }
  return false;
}

/// Whether <math.h> comes before all of the project's code.
bool startsWithMaths(const Source& source) {
  for (const Directive& directive : source.directives) {
    const std::string_view name = source.included(directive);
    if (directive.nextCode > 1 || name.starts_with('"')) break;
    if (name == "<math.h>" && directive.branch == kNone) return true;
  }
  return false;
}

/// After a CUDA header if one comes before every use and under the same conditions, or else at the top.
uint32_t placeForSupport(const Job& job) {
  const Source& source = job.source;
  for (const Directive& directive : source.directives) {
    if (directive.lineEnd > job.firstNeed) break;
    if (directive.name != "include" || !job.facts.headerAt(source, directive.tokens.begin)) continue;
    const bool atFileScope = source.tokens[directive.nextCode].parent == kNone;
    if (atFileScope && (directive.branch == kNone || source.directives[directive.branch].branchEnd > job.lastNeed)) {
      return directive.lineEnd;
    }
  }
  return source.contentBegin;
}

void addSupport(Job& job) {
  const Source& source = job.source;
  if (isCFile(source.path) && !suitC(job.sections)) {
    job.draft.note(Verdict::Left, job.firstNeed, "language",
                   "this needs support code that is C++; compile the file as C++");
  }
  for (const Directive& directive : source.directives) {
    if (contains(source.included(directive), kSupportHeaderName)) return;
  }
  std::string text = format("#include \"{}{}\"\n", wayUpFrom(source.path), kSupportHeaderName);
  const bool alreadyInline = contains(source.text, kInlineSupportBegin);
  if (alreadyInline && (job.sections & ~sectionsIn(source.text)) == 0) {
    job.sections = 0;
    return;
  }
  if (job.inlinesSupport())
    text = format("{}\n{}{}\n", kInlineSupportBegin, supportCode(job.sections), kInlineSupportEnd);
  const uint32_t place = placeForSupport(job);
  job.draft.insertAfter(place, text);
  job.draft.note(Verdict::Changed, place, "include", "the support code was added");
}

}  // namespace

void portIncludes(Job& job) {
  const Source& source = job.source;
  for (Index i = source.codeEnd; i < source.tokens.size(); ++i) {
    const std::optional<Header> header = job.facts.headerAt(source, i);
    if (header && !source.tokens[i].forAmd) portHeaderName(job, i, *header);
  }
  const bool isEmpty = source.codeEnd == 1 && source.directives.empty();
  if (job.isCudaFile() && !isEmpty && !startsWithRuntime(job)) {
    job.draft.insertAfter(source.contentBegin,
                          job.facts.options.dual ? std::string(kIncludeOfCuda) : format("#include {}\n", kRuntime));
    job.draft.note(Verdict::Changed, source.contentBegin, "include",
                   "the runtime's header, which nvcc implies, was added");
  }
  // Without it, sqrt of a float is computed as a double. In a tree for both vendors, the stand-ins bring it.
  if (job.isCudaFile() && job.facts.callsMathsOnHost(source) && !startsWithMaths(source) && !job.facts.options.dual) {
    job.draft.insertAfter(source.contentBegin, "#include <math.h>\n");
    job.draft.note(Verdict::Changed, source.contentBegin, "include", "<math.h>, which nvcc implies, was added");
  }
  // In a tree for both vendors, the stand-ins for CUDA's headers bring the support header.
  if (job.sections != 0 && (!job.facts.options.dual || job.inlinesSupport())) addSupport(job);
}

}  // namespace rewarp::port
