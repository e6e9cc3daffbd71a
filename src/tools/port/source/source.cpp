#include "tools/port/source/source.h"

#include <algorithm>

namespace rewarp::port {
namespace {

/// Decodes the escape that follows a backslash at the start of `text`, and consumes it.
void appendEscape(std::string_view& text, std::string& value) {
  const auto digits = [&](size_t skip, unsigned base, size_t most) {
    unsigned number = 0;
    for (text.remove_prefix(skip); most-- > 0 && !text.empty(); text.remove_prefix(1)) {
      const size_t digit = std::string_view("0123456789abcdef").find(static_cast<char>(text[0] | 32));
      if (digit >= base || text[0] < '0') break;
      number = number * base + digit;
    }
    value += static_cast<char>(number);
  };
  if (text[0] == 'x') return digits(1, 16, 8);
  if (text[0] >= '0' && text[0] <= '7') return digits(0, 8, 3);
  const size_t letter = std::string_view("abfnrtv").find(text[0]);
  if (text[0] != '\n' && text[0] != '\r') value += letter == kNowhere ? text[0] : "\a\b\f\n\r\t\v"[letter];
  text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
}

}  // namespace

Source::Source(std::string path, std::string text) : path(std::move(path)), text(std::move(text)) {
  tokenize(*this);
  findStructure(*this);
}

Index Source::skip(Index index) const {
  const Index partner = index < tokens.size() ? tokens[index].partner : kNone;
  return partner != kNone && partner > index ? partner + 1 : index + 1;
}

Range Source::statementAt(Index first) const {
  Index end = first;
  while ((*this)[first] != "{" && !is(end, TokenKind::End) && !isAmong((*this)[end], "; }")) end = skip(end);
  return {first, is(end, TokenKind::End) ? end : skip(end)};
}

Range Source::wholeStatementAt(Index first) const {
  // Each `if` or `do` whose body is being read.
  std::vector<std::string_view> open;
  for (Index at = first;;) {
    while ((*this)[at] == "do" || isAmong((*this)[at], "if for while switch")) {
      if (isAmong((*this)[at], "if do")) open.push_back((*this)[at]);
      at = (*this)[at] == "do" ? at + 1 : skip((*this)[at + 1] == "constexpr" ? at + 2 : at + 1);
    }
    at = statementAt(at).end;
    for (; !open.empty() && (open.back() == "do" || (*this)[at] != "else"); open.pop_back()) {
      if (open.back() == "do") at = statementAt(at).end;
    }
    if (open.empty()) return {first, std::min<Index>(at, tokens.size() - 1)};
    open.pop_back();
    ++at;
  }
}

bool Source::mentions(Range range, std::string_view words) const {
  for (Index i = range.begin; i < range.end; ++i) {
    if (isAmong((*this)[i], words)) return true;
  }
  return false;
}

std::string_view Source::spelling(Range range) const {
  if (range.begin >= range.end) return "";
  return std::string_view(text).substr(tokens[range.begin].offset,
                                       tokens[range.end - 1].end() - tokens[range.begin].offset);
}

Index Source::closingAngle(Index open) const {
  constexpr Index kLongest = 200;
  int depth = 0;
  for (Index i = open; i < open + kLongest && !is(i, TokenKind::End) && i < tokens.size(); i = skip(i)) {
    const std::string_view word = (*this)[i];
    if (isAmong(word, "; ) ] } && || ?")) break;
    depth += static_cast<int>(word == "<") - static_cast<int>(word == ">");
    if (depth == 0) return i > open ? i : kNone;
  }
  return kNone;
}

Index Source::openingAngle(Index close) const {
  int depth = 0;
  for (Index i = close; !is(i, TokenKind::End) && !isAmong((*this)[i], "; ( [ {"); --i) {
    depth += static_cast<int>((*this)[i] == ">") - static_cast<int>((*this)[i] == "<");
    if (depth == 0) return i;
    i = std::min(i, tokens[i].partner);
  }
  return kNone;
}

Index Source::afterName(Index name) const {
  const Index close = (*this)[name + 1] == "<" ? closingAngle(name + 1) : kNone;
  return (close == kNone ? name : close) + 1;
}

Index Source::statementStart(Index index) const {
  while (!is(index - 1, TokenKind::End) && !isAmong((*this)[index - 1], "; { }")) --index;
  return index;
}

std::string_view Source::included(const Directive& directive) const {
  const Index name = directive.tokens.begin;
  return directive.name == "include" && is(name, TokenKind::HeaderName) ? (*this)[name] : "";
}

std::vector<Range> Source::splitAtCommas(Range range, bool templates) const {
  std::vector<Range> parts;
  Index begin = range.begin;
  for (Index i = range.begin; i < range.end; i = skip(i)) {
    if (templates && (*this)[i] == "<" && isIdentifier(i - 1)) {
      const Index close = closingAngle(i);
      if (close < range.end && (close + 1 == range.end || isAmong((*this)[close + 1], ", ( :: { > * &"))) i = close;
    } else if ((*this)[i] == ",") {
      parts.push_back({begin, i});
      begin = i + 1;
    }
  }
  if (range.begin < range.end) parts.push_back({begin, range.end});
  return parts;
}

std::vector<Range> Source::arguments(Index open, bool templates) const {
  if (!opensParentheses(open)) return {};
  return splitAtCommas({open + 1, tokens[open].partner}, templates);
}

const Scope* Source::functionAt(Index index) const {
  const Index scope = tokens[index].scope;
  return scope != kNone && scopes[scope].kind == Scope::Function ? &scopes[scope] : nullptr;
}

const Directive* Source::macroAt(Index index) const {
  const Index directive = tokens[index].directive;
  return directive != kNone && directives[directive].name == "define" ? &directives[directive] : nullptr;
}

bool Source::isTestedForDefinition(Index index) const {
  const Index directive = tokens[index].directive;
  if (directive != kNone && directives[directive].name.ends_with("def")) return true;
  return (*this)[index - 1] == "defined" || ((*this)[index - 1] == "(" && (*this)[index - 2] == "defined");
}

bool Source::hasDirectiveWithin(Range range) const {
  if (range.begin > codeEnd) return false;
  const auto next = std::partition_point(directives.begin(), directives.end(),
                                         [&](const Directive& directive) { return directive.nextCode <= range.begin; });
  return next != directives.end() && next->nextCode < range.end;
}

std::string Source::stringValue(Range literals) const {
  std::string value;
  for (Index i = literals.begin; i < literals.end; ++i) {
    std::string_view literal = (*this)[i];
    const size_t quote = literal.find('"');
    if (quote > 0 && literal[quote - 1] == 'R') {
      const size_t open = literal.find('(');
      value += replaceAll(literal.substr(open + 1, literal.rfind(')') - open - 1), "\r\n", "\n");
      continue;
    }
    for (literal = literal.substr(quote + 1, literal.size() - quote - 2); !literal.empty();) {
      const char c = literal[0];
      literal.remove_prefix(1);
      if (c == '\\' && !literal.empty()) {
        appendEscape(literal, value);
      } else {
        value += c;
      }
    }
  }
  return value;
}

}  // namespace rewarp::port
