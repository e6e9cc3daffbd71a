// With -fgpu-rdc, clang renames a device variable that is local to its file once it sees the host use it. A kernel that
// came earlier keeps the old name, and the program does not link. So the host's first use goes with the declaration.
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

bool isInNamelessNamespace(const Source& source, Index token) {
  for (Index i = source.tokens[token].scope; i != kNone; i = source.scopes[i].outer) {
    if (source.scopes[i].kind == Scope::Namespace && source.scopes[i].name.empty()) return true;
  }
  return false;
}

/// The declaration of variables around the qualifier at `token`, without its semicolon. Empty for a function.
Range declarationAt(const Source& source, Index token) {
  Range range{source.statementStart(token), token};
  for (bool initializer = false; source[range.end] != ";"; range.end = source.skip(range.end)) {
    initializer |= source[range.end] == "=";
    const bool isParameters =
        source[range.end] == "(" && !initializer && !isAmong(source[range.end - 1], "__align__ alignas __attribute__");
    if (isParameters || source.is(range.end, TokenKind::End) || source[range.end] == "}") return {};
  }
  return range;
}

void useOnHost(Job& job, Range declaration) {
  const Source& source = job.source;
  for (const Range declarator : source.splitAtCommas(declaration)) {
    Index end = declarator.begin;
    while (end < declarator.end && !isAmong(source[end], "[ = {")) end = source.skip(end);
    const std::string_view name = source[end - 1];
    if (!job.facts.isSymbol(name)) continue;
    job.draft.insertAfter(source.tokens[declaration.end].end(),
                          format(" __attribute__((unused)) static auto* {0}_onHost = &{0};", name));
    job.changed(end - 1, "variable", format("the host now names {} before any kernel does, as -fgpu-rdc needs", name));
  }
}

}  // namespace

void portVariables(Job& job) {
  const Source& source = job.source;
  for (Index i = 1; i < source.codeEnd; ++i) {
    if (!isAmong(source[i], "__constant__ __device__") || source.tokens[i].forAmd) continue;
    const Index scope = source.tokens[i].scope;
    if (scope != kNone && source.scopes[scope].kind != Scope::Namespace) continue;
    const Range declaration = declarationAt(source, i);
    if (declaration.size() == 0) continue;
    const bool isLocal = source.mentions(declaration, "static") || isInNamelessNamespace(source, i);
    const bool done =
        source[declaration.end + 1] == "__attribute__" && source[declaration.end + 10].ends_with("_onHost");
    if (isLocal && !done && !source.mentions(declaration, "template extern __managed__") &&
        !source.hasDirectiveWithin({i, declaration.end + 1}))
      useOnHost(job, declaration);
    i = declaration.end;
  }
}

}  // namespace rewarp::port
