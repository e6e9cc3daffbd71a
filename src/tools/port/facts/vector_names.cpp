#include "tools/port/facts/vector_names.h"

namespace rewarp::port {

int elementsOf(std::string_view type) {
  if (type.ends_with("4_16a") || type.ends_with("4_32a")) type.remove_suffix(4);
  const bool isVector = type.size() > 3 && type.back() >= '1' && type.back() <= '4' &&
                        isAmong(type.substr(0, type.size() - 1),
                                "char uchar short ushort int uint long ulong longlong ulonglong float double");
  return isVector ? type.back() - '0' : 0;
}

bool isTypeParameter(const Source& source, Index token) {
  return (source[token - 1] == "class" || source[token - 1] == "typename") && isAmong(source[token - 2], "< ,") &&
         isAmong(source[token + 1], ", > =");
}

VectorNames::VectorNames(const std::vector<const Source*>& sources) {
  bool hasAny = false;
  for (const Source* source : sources) {
    for (Index i = 1; i < source->tokens.size(); ++i) {
      const std::string_view word = (*source)[i];
      hasAny |= elementsOf(word.starts_with("make_") ? word.substr(5) : word) != 0;
    }
  }
  // An alias may be made of one that a later file has.
  constexpr int kLongestChain = 3;
  for (int round = 0; hasAny && round < kLongestChain; ++round) {
    for (const Source* source : sources) learn(*source);
  }
}

void VectorNames::learn(const Source& source) {
  const auto alias = [&](Index name, Range meaning) {
    for (Index i = meaning.begin; i < meaning.end; ++i) {
      if (elementsOf(source[i]) != 0 || mayBeVector(source[i]) || source[i] == "decltype") names_.insert(source[name]);
    }
  };
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (!source.isIdentifier(i)) continue;
    if (isTypeParameter(source, i)) names_.insert(source[i]);
    if (source[i] == "using" && source[i + 2] == "=") alias(i + 1, source.statementAt(i + 3));
    if (source[i] != "typedef") continue;
    const Range statement = source.statementAt(i);
    if (source.isIdentifier(statement.end - 2) && !source.mentions(statement, "{ *"))
      alias(statement.end - 2, statement);
  }
  for (const Directive& macro : source.directives) {
    if (macro.name == "define" && macro.body.size() == 1) alias(macro.tokens.begin, macro.body);
  }
}

}  // namespace rewarp::port
