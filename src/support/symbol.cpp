#include "support/symbol.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string_view>

namespace rewarp {
namespace {

/// Drops the last parentheses, which may hold others.
std::string_view withoutParameters(std::string_view name) {
  if (!name.ends_with(')')) return name;
  for (size_t at = name.size(), depth = 0; at-- > 0;) {
    if (name[at] == ')') ++depth;
    if (name[at] == '(' && --depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string withoutTemplateArguments(std::string_view name) {
  std::string result;
  int depth = 0;
  for (const char c : name) {
    if (c == '<' && depth++ == 0) result += "<...";
    if (c == '>' && depth > 0) --depth;
    if (depth == 0) result += c;
  }
  return result;
}

}  // namespace

std::string shortName(const std::string& symbol) {
  constexpr size_t kLongest = 80;
  constexpr std::string_view kResult = "void ";
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> whole(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                     std::free);
  if (whole == nullptr) return symbol.size() <= kLongest ? symbol : symbol.substr(0, kLongest) + "...";
  std::string_view name = withoutParameters(whole.get());
  if (name.starts_with(kResult)) name.remove_prefix(kResult.size());
  return name.size() <= kLongest ? std::string(name) : withoutTemplateArguments(name);
}

}  // namespace rewarp
