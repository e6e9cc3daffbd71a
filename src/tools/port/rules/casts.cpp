// For GCC and nvcc, two arrays whose length is a variable have one type. For clang no two do, so in
// `double (*rows)[n] = (double (*)[n])memory` the cast must name the variable's own type.
#include "tools/port/rules/rules.h"

namespace rewarp::port {

void portArrayCasts(Job& job) {
  const Source& source = job.source;
  if (!job.isOnlyForNvcc()) return;
  for (Index i = 1; i < source.codeEnd; ++i) {
    if (source[i] != "=" || !source.opensParentheses(i + 1) || source.functionAt(i) == nullptr) continue;
    const Range type{i + 2, source.skip(i + 1) - 1};
    Index star = type.begin;
    while (source.isIdentifier(star)) ++star;
    if (star == type.begin || source[star] != "(" || source[star + 1] != "*" || source[star + 3] != "[") continue;
    const std::string_view lengths = source.spelling({star + 3, type.end});
    if (upperCase(lengths) == lengths) continue;

    Index name = i - 1;
    while (source[name] == "]" && source.tokens[name].partner != kNone) name = source.tokens[name].partner - 1;
    const bool isDeclared = source[name] == ")" && source[name - 2] == "*" && source[name - 3] == "(";
    if (!isDeclared && !(name == i - 1 && isAmong(source[name - 1], "; { }"))) continue;
    job.replace(type, format("decltype({})", source[isDeclared ? name - 1 : name]));
    job.changed(i + 1, "cast", "this cast now names the type of its variable, as clang needs");
  }
}

}  // namespace rewarp::port
