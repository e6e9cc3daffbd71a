// HIP has classes with the names of CUDA's vector structures. `float4 v{x}` is x, 0, 0, 0 for a structure, but HIP's
// class makes it x, x, x, x, and takes neither `= {x}` nor `{x, y}`.
#include <algorithm>
#include <map>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

/// For a type that only the compiler can tell from a vector.
constexpr int kUnknownCount = -1;

bool isZero(std::string_view number) {
  return number.starts_with('0') && number.find_first_not_of("0.fFuUlL") == kNowhere;
}

class VectorPorter {
 public:
  explicit VectorPorter(Job& job) : job_(job), source_(job.source) {}

  void run() {
    bool usesVectors = false;
    for (Index i = 1; i < source_.tokens.size(); ++i) {
      if (!source_.isIdentifier(i) || source_.tokens[i].forAmd || source_.isMember(i)) continue;
      const int elements = countOf(source_[i]);
      if (elements == 0) continue;
      // A program that has its own type of such a name has its own rules for it.
      if (isAmong(source_[i - 1], "struct class union") && elements != kUnknownCount) return;
      usesVectors = true;
      if (source_[i - 1] == "typedef" && source_[i + 2] == ";") aliases_[source_[i + 1]] = elements;
      if (source_[i - 3] == "using" && source_[i + 1] == ";") aliases_[source_[i - 2]] = elements;
      if (isTypeParameter(source_, i)) parameters_.insert(source_[i]);
      if (!isAmong(source_[i - 1], "struct class union enum namespace")) followType(i, elements);
    }
    for (Index i = 1; usesVectors && i < source_.tokens.size(); ++i) {
      if (startsBinding(i)) job_.need(sectionNamed("vectors"), i);
      if (initializesMember(i)) complete(format("decltype({})", source_[i]), kUnknownCount, i + 1);
    }
  }

 private:
  int countOf(std::string_view name) const {
    if (const auto alias = aliases_.find(name); alias != aliases_.end()) return alias->second;
    return job_.facts.vectors.mayBeVector(name) ? kUnknownCount : elementsOf(name);
  }

  bool startsBinding(Index i) const {
    return source_[i] == "auto" && source_[isAmong(source_[i + 1], "& &&") ? i + 2 : i + 1] == "[";
  }

  /// As in `Point(float x) : place{x} {}`.
  bool initializesMember(Index i) const {
    return source_[i + 1] == "{" && members_.contains(source_[i]) && isAmong(source_[i - 1], ": ,") &&
           isAmong(source_[i - 2], ") } noexcept") && source_.functionAt(i) == nullptr;
  }

  void complete(const std::string& type, int elements, Index open) {
    const Index close = source_.tokens[open].partner;
    if (close == kNone || close == open + 1 || source_.hasDirectiveWithin({open, close})) return;
    const Range inside{open + 1, source_[close - 1] == "," ? close - 1 : close};
    const auto given = static_cast<int>(source_.splitAtCommas(inside).size());
    const bool isNumber = inside.size() == 1 && source_.is(inside.begin, TokenKind::Number);
    if (inside.size() == 0 || isAmong(source_[inside.begin], "{ .") ||
        source_.mentions(inside, "... __VA_ARGS__ rewarp_braced ;"))
      return;
    // Zero may be a null pointer, and does no harm if it is repeated.
    const bool isLeftAlone = isNumber && isZero(source_[inside.begin]) && source_[open - 1] != "=";
    if (elements == kUnknownCount ? given > 1 || isLeftAlone : given >= elements) return;
    if (elements == kUnknownCount || (given == 1 && !isNumber)) {
      job_.surround(inside, format("rewarp_braced<{}>(", type), ")");
      job_.need(sectionNamed("vectors"), open);
    } else {
      std::string zeros;
      for (int i = given; i < elements; ++i) zeros += ", 0";
      job_.surround(inside, "", zeros);
    }
    job_.changed(open, "vector", format("the elements that this {} leaves out stay zero", type));
  }

  /// `= {0}` clears an array of structures. HIP's classes need `= {}`.
  void clearArray(Index open, int elements) {
    if (elements == kUnknownCount || source_[open + 2] != "}" || !isZero(source_[open + 1])) return;
    job_.replace({open + 1, open + 2}, "");
    job_.changed(open, "vector", "this array is cleared with empty braces");
  }

  void noteMember(Index type, Index name) {
    const Index scope = source_.tokens[type].scope;
    if (scope == kNone || source_.scopes[scope].kind != Scope::Class || !isAmong(source_[name + 1], "; , [ = {"))
      return;
    members_.insert(source_[name]);
  }

  /// Whether `NAME{` does that, as opposed to naming a base class, or a variable that has some alias's name.
  bool makesTemporary(Index name, int elements) const {
    const std::string_view before = source_[name - 1];
    if (isAmong(before, ":: public private protected virtual")) return false;
    if (elements != kUnknownCount || isAmong(before, "= return new")) return true;
    return source_.functionAt(name) != nullptr && !source_.isIdentifier(name - 1) &&
           (parameters_.contains(source_[name]) || !isAmong(before, "* & >"));
  }

  /// Follows `TYPE{...}`, and each declarator of `TYPE a{...}, b = {...}`.
  void followType(Index type, int elements) {
    const Index after = source_.afterName(type);
    const bool isPlain = after == type + 1 && source_[type - 1] != "::";
    if (source_[after] == "{") {
      if (makesTemporary(type, elements)) complete(job_.render({type, after}), elements, after);
      return;
    }
    const bool isParameter = source_[source_.tokens[type].parent] == "(" || source_[type - 1] == "<";
    for (Index at = after; source_.isIdentifier(at) && source_[at] != "operator"; ++at) {
      if (!isParameter && isAmong(source_[type - 1], "; { } : const mutable")) noteMember(type, at);
      Index open = at + 1;
      while (source_[open] == "[") open = source_.skip(open);
      const bool isArray = open > at + 1;
      if (source_[open] == "=" && source_[open + 1] == "{") ++open;
      if (source_[open] == "{" && isArray) clearArray(open, elements);
      if (source_[open] == "{" && !isArray)
        complete(isPlain ? job_.render({type, type + 1}) : format("decltype({})", source_[at]), elements, open);
      at = open;
      while (!source_.is(at, TokenKind::End) && !isAmong(source_[at], ", ; ) } (")) at = source_.skip(at);
      if (source_[at] != "," || isParameter) return;
    }
  }

  Job& job_;
  const Source& source_;
  std::map<std::string_view, int> aliases_;
  std::set<std::string_view> parameters_, members_;
};

}  // namespace

void portVectors(Job& job) {
  const auto isForDevice = [&](const Scope& scope) { return (job.facts.placeOf(job.source, scope) & kDevice) != 0; };
  const auto namesVector = [&](const Token& token) {
    return elementsOf(std::string_view(job.source.text).substr(token.offset, token.length)) != 0;
  };
  // A file that knows nothing of CUDA may be compiled without it, and must not come to need HIP.
  const bool isCuda = job.isOnlyForNvcc() || job.draft.changed() ||
                      std::ranges::any_of(job.source.scopes, isForDevice) ||
                      (job.facts.includes("runtime") && std::ranges::any_of(job.source.tokens, namesVector));
  if (isCuda && !isCFile(job.source.path)) VectorPorter(job).run();
}

}  // namespace rewarp::port
