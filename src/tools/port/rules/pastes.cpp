// Macros that build CUDA's names with "##". Where one new prefix serves every use, the macro gets it. Otherwise the
// macro stays, and each name that it builds is defined as its counterpart.
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

/// The first piece as HIP would spell it, or nothing if it does not begin like one of CUDA's names.
std::string respelled(std::string_view piece) {
  for (const std::string_view library :
       split("cublas cufft curand cusparse cusolver CUBLAS CUFFT CURAND CUSPARSE CUSOLVER", ' ')) {
    if (piece.starts_with(library)) return (library[0] == 'c' ? "hip" : "HIP") + std::string(piece.substr(2));
  }
  return piece.starts_with("cuda") && piece.substr(4, 1) != "_" ? "hip" + std::string(piece.substr(4)) : "";
}

class Aliases {
 public:
  explicit Aliases(Job& job) : job_(job) {}

  /// Defines `spelling` as its counterpart, from `offset` on.
  void define(std::string_view spelling, Index token, uint32_t offset) {
    const Name* name = findName(spelling);
    if (name == nullptr || job_.facts.ownership.isGlobal(job_.source, spelling)) return;
    const std::string_view target = targetOf(*name, job_.facts);
    if (target.empty() || (target == name->hip && !name->casts.empty())) {
      return job_.left(token, "macro",
                       format("this makes the name {}, which has no direct counterpart in HIP", spelling));
    }
    if (target == spelling || job_.facts.macros.isDefinedAs(spelling, target) ||
        !defined_.emplace(spelling, offset).second)
      return;
    if (target != name->hip) job_.need(name->provision->section, token);
    job_.draft.insertBefore(offset, format("#define {} {}\n", spelling, target));
    job_.changed(token, "macro", format("{}, which a macro needs spelled so, was defined as {}", spelling, target));
  }

 private:
  Job& job_;
  std::set<std::pair<std::string_view, uint32_t>> defined_;
};

void portPaste(Job& job, Index first, const Directive& macro, Aliases& aliases) {
  const Source& source = job.source;
  const std::string prefix = respelled(source[first]);
  const std::set<std::string>* names = job.facts.macros.pastedAt({&source, first});
  if (names == nullptr) {
    if (prefix.empty()) return;
    job.rename(first, prefix, "macro");
    return job.hint(first, "macro", "no use of this macro is in sight, so the names that it makes were not checked");
  }
  bool prefixServes = !prefix.empty();
  for (const std::string& spelling : *names) {
    const Name* name = findName(spelling);
    prefixServes = prefixServes && name != nullptr && name->casts.empty() && spelling.starts_with(source[first]) &&
                   targetOf(*name, job.facts) == prefix + spelling.substr(source[first].size());
  }
  if (prefixServes) return job.rename(first, prefix, "macro");
  for (const std::string& spelling : *names) aliases.define(spelling, first, macro.offset);
}

}  // namespace

void portPastedNames(Job& job) {
  const Source& source = job.source;
  Aliases aliases(job);
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (!source.isIdentifier(i) || source.tokens[i].forAmd) continue;
    if (source[i + 1] == "##" && source[i - 1] != "##" && source.macroAt(i) != nullptr) {
      portPaste(job, i, *source.macroAt(i), aliases);
    } else if (job.facts.macros.isSpelledOut({&source, i}) && job.facts.macros.isAlsoUsed({&source, i})) {
      aliases.define(source[i], i, source.contentBegin);
    }
  }
}

}  // namespace rewarp::port
