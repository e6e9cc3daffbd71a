#include <algorithm>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

bool isCompiledByNvcc(const Source& source) {
  const std::string extension = extensionOf(source.path);
  if (!isCppFile(source.path) && !extension.empty()) return extension == ".cu";
  if (source.path.ends_with(".cu" + extension)) return true;
  for (const Scope& scope : source.scopes) {
    if (scope.kind == Scope::Function && source.mentions(scope.head, "__global__")) return true;
  }
  return false;
}

std::vector<bool> varyingTokens(const Source& source) {
  std::vector<bool> varying(source.tokens.size());
  std::set<std::string_view> names;
  const auto isVarying = [&](Index i) {
    return isAmong(source[i], "threadIdx thread_rank") || names.contains(source[i]);
  };
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source.functionAt(i) == nullptr) names.clear();
    if (!source.isIdentifier(i)) continue;
    varying[i] = isVarying(i);
    if (varying[i] || source[i + 1] != "=") continue;
    const Range assignment = source.splitAtCommas(source.statementAt(i))[0];
    for (Index j = assignment.begin; j < assignment.end; ++j) {
      if (isVarying(j)) names.insert(source[i]);
    }
  }
  return varying;
}

}  // namespace

Job::Job(const Source& source, const Facts& facts)
    : source(source),
      facts(facts),
      draft(source.text),
      own_(facts.ownership.ownTokens(source)),
      isCudaFile_(isCompiledByNvcc(source)) {}

bool Job::isCandidate(Index token) const {
  return source.isIdentifier(token) && !own_[token] && !source.tokens[token].forAmd && source[token - 1] != "##" &&
         source[token + 1] != "##";
}

/// A file that the program compiles at run time cannot count on finding the support header.
bool Job::inlinesSupport() const {
  return facts.options.inlineSupport ||
         (facts.has("nvrtcCreateProgram") && facts.isNamedInString(fileNameOf(source.path)));
}

bool Job::varies(Range range) {
  if (varying_.empty()) varying_ = varyingTokens(source);
  return std::count(varying_.begin() + range.begin, varying_.begin() + range.end, true) > 0;
}

std::string Job::render(Range range) const {
  return range.size() == 0 ? "" : draft.render(source.tokens[range.begin].offset, source.tokens[range.end - 1].end());
}

void Job::replace(Range range, std::string text) {
  draft.replace(source.tokens[range.begin].offset, source.tokens[range.end - 1].end(), std::move(text));
}

void Job::surround(Range range, std::string before, std::string after) {
  draft.insertBefore(source.tokens[range.begin].offset, std::move(before));
  draft.insertAfter(source.tokens[range.end - 1].end(), std::move(after));
}

void Job::rename(Index token, std::string_view name, std::string_view rule) {
  if (name == source[token]) return;
  replace({token, token + 1}, std::string(name));
  changed(token, rule, format("{} became {}", source[token], name));
}

void Job::need(Sections section, Index token) {
  if (section == 0) return;
  sections |= section;
  firstNeed = std::min(firstNeed, source.tokens[token].offset);
  lastNeed = std::max(lastNeed, source.tokens[token].offset);
}

void Job::changed(Index token, std::string_view rule, std::string message) {
  draft.note(Verdict::Changed, source.tokens[token].offset, rule, std::move(message));
}

void Job::hint(Index token, std::string_view rule, std::string message) {
  if (!source.tokens[token].disabled) draft.note(Verdict::Hint, source.tokens[token].offset, rule, std::move(message));
}

void Job::left(Index token, std::string_view rule, std::string message) {
  if (!source.tokens[token].disabled) draft.note(Verdict::Left, source.tokens[token].offset, rule, std::move(message));
}

}  // namespace rewarp::port
