// HIP has CUDA's launch syntax on the host. Launches from the device, and launches of the kernels that make them, go
// through the support header's queue.
#include <algorithm>
#include <map>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

/// The first ">" of the ">>>" that ends a launch's configuration, or kNone.
Index endOfConfiguration(const Source& source, Index open) {
  for (Index i = open + 3; !source.is(i, TokenKind::End) && !isAmong(source[i], "; } )"); i = source.skip(i)) {
    if (source[i] == ">" && source[i + 1] == ">" && source[i + 2] == ">" && source[i + 3] != ">") return i;
  }
  return kNone;
}

/// The kernel's name without its template arguments and qualifiers, and where the whole expression begins.
struct Callee {
  Index name, begin;
};

Callee calleeOf(const Source& source, Index open) {
  const Index angle = source[open - 1] == ">" ? source.openingAngle(open - 1) : open;
  if (angle == kNone) return {open - 1, open - 1};
  const Index name = angle - 1;
  if (source[name] == ")" && source.tokens[name].partner != kNone)
    return {source.tokens[name].partner + 1, source.tokens[name].partner};
  Index begin = name;
  while (isQualified(source, begin) || source[begin - 1] == "##") begin -= 2;
  return {name, source[begin - 1] == "::" ? begin - 1 : begin};
}

/// nvcc accepts "<< <" and ">> >", which some editors make of the brackets.
void closeUp(Job& job, Index first, std::string_view brackets) {
  if (job.source.spelling({first, first + 3}) == brackets) return;
  job.replace({first, first + 3}, std::string(brackets));
  job.changed(first, "launch", format("the spaces in {} were taken out", brackets));
}

/// nvcc takes braces for a grid or a block, and clang needs their type.
void nameBraces(Job& job, const std::vector<Range>& configuration) {
  for (size_t i = 0; i < std::min<size_t>(configuration.size(), 2); ++i) {
    if (job.source[configuration[i].begin] != "{") continue;
    // With parentheses, as nvcc also lets an int narrow here.
    job.replace({configuration[i].begin, configuration[i].begin + 1}, "dim3(");
    job.replace({configuration[i].end - 1, configuration[i].end}, ")");
    job.changed(configuration[i].begin, "launch", "the braces became a dim3");
  }
}

bool isMacroWithQueuedLaunch(const Job& job, std::string_view name) {
  return job.facts.macros.definitions().contains(name) && job.facts.has("#launch");
}

bool needsQueue(const Job& job, Index open, Callee callee) {
  const Source& source = job.source;
  if (job.facts.mayRunOnDevice(source, open) || job.facts.launchesChildren(source[callee.name])) return true;
  // Which kernels a macro launches is not followed. The queue suits them all.
  return source.macroAt(open) != nullptr && job.facts.has("#launch") && !job.facts.isKernel(source[callee.name]);
}

/// The functions that this file defines twice in one scope, with different heads.
std::set<std::string_view> overloadedIn(const Source& source) {
  std::map<std::pair<Index, std::string_view>, std::string_view> heads;
  std::set<std::string_view> names;
  for (const Scope& scope : source.scopes) {
    if (scope.kind != Scope::Function || scope.nameToken == kNone) continue;
    const std::string_view head = source.spelling({scope.nameToken, scope.head.end});
    if (heads.emplace(std::pair(scope.outer, scope.name), head).first->second != head) names.insert(scope.name);
  }
  return names;
}

void queue(Job& job, Index open, Index close, Callee callee, bool isOverloaded) {
  const Source& source = job.source;
  std::string before = "rewarp_launch<", after = ">(";
  const bool overloaded = job.facts.isKernel(source[callee.name]) && isOverloaded;
  if ((overloaded || job.facts.isKernelTemplate(source[callee.name])) && callee.name + 1 == open) {
    if (overloaded)
      job.hint(open, "device-launch", "the overload is chosen by the arguments' exact types; cast any that differ");
    std::vector<std::string> types;
    for (const Range argument : source.arguments(close + 3))
      types.push_back(format("decltype({})", job.render(argument)));
    before += format("rewarp_kernel<{}>(", join(types, ", "));
    after = ")" + after;
  } else if (source.macroAt(open) == nullptr && !job.facts.isKernel(source[callee.name])) {
    return job.left(open, "device-launch", "a launch from the device must name a kernel that the project defines");
  }
  job.draft.insertBefore(source.tokens[callee.begin].offset, before);
  job.replace({open, open + 3}, after);
  job.replace({close, close + 3}, ")");
  job.need(sectionNamed("launch"), callee.begin);
  job.changed(open, "device-launch",
              format("the launch of {} goes through the queue for child launches", source[callee.name]));
}

/// A parent kernel that is started in any other way would leave its children in the queue.
void checkUseOfParent(Job& job, Index i) {
  const Source& source = job.source;
  const Index next = isLaunch(source, i + 1) ? i + 1 : source.afterName(i);
  if (source.functionAt(i) == nullptr || isLaunch(source, next) || source[i - 2] == "rewarp_launch") return;
  const Index parent = source.tokens[i].parent;
  const std::string_view caller = source[parent] == "(" ? source[parent - 1] : "";
  if (caller == ">" || contains(caller, "Func") || contains(caller, "Occupancy") ||
      isMacroWithQueuedLaunch(job, caller))
    return;
  job.left(i, "device-launch",
           format("{} launches other kernels, so it can be started only with <<<...>>>", source[i]));
}

}  // namespace

void portLaunches(Job& job) {
  const Source& source = job.source;
  const std::set<std::string_view> overloaded = overloadedIn(source);
  bool capturing = false;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    capturing = source.functionAt(i) != nullptr && source[i] != "cudaStreamEndCapture" &&
                (capturing || source[i].starts_with("cudaStreamBeginCapture"));
    if (job.facts.launchesChildren(source[i]) && job.facts.isKernel(source[i])) checkUseOfParent(job, i);
    if (!isLaunch(source, i) || source.tokens[i].forAmd) continue;
    const Index close = endOfConfiguration(source, i);
    if (close == kNone) {
      if (source.macroAt(i) == nullptr) job.left(i, "unbalanced", "this <<< has no >>>");
    } else if (const Callee callee = calleeOf(source, i); needsQueue(job, i, callee)) {
      if (capturing) job.left(i, "device-launch", "a kernel that launches others cannot be captured in a graph");
      queue(job, i, close, callee, overloaded.contains(source[callee.name]));
    } else {
      closeUp(job, i, "<<<");
      closeUp(job, close, ">>>");
      nameBraces(job, source.splitAtCommas({i + 3, close}));
    }
    i += 2;
  }
}

}  // namespace rewarp::port
