#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/port/text.h"

/// C++ source as tokens, with every preprocessor branch present and no macro expanded.
namespace rewarp::port {

using Index = uint32_t;
constexpr Index kNone = 0xffffffff;

/// Half-open, in tokens.
struct Range {
  Index begin = 0, end = 0;

  Index size() const { return end - begin; }
};

enum class TokenKind : uint8_t { End, Identifier, Number, String, Character, Punctuation, HeaderName };

/// "<" and ">" always stand alone, so "<<<" is three tokens however it is spaced.
struct Token {
  uint32_t offset = 0, length = 0;
  Index partner = kNone;    ///< Of a bracket.
  Index parent = kNone;     ///< The opening bracket that encloses it.
  Index scope = kNone;      ///< Into Source::scopes.
  Index directive = kNone;  ///< Into Source::directives.
  TokenKind kind = TokenKind::End;
  bool disabled = false;  ///< Under #if 0.
  bool forAmd = false;    ///< In a branch that is already written for AMD's GPUs.

  uint32_t end() const { return offset + length; }
};

struct Directive {
  std::string_view name;   ///< Such as "include".
  uint32_t offset = 0;     ///< Of its "#".
  uint32_t lineEnd = 0;    ///< Just past its line break.
  Range tokens;            ///< Those after the name.
  Index nextCode = 0;      ///< The first token of ordinary code after it.
  Index branch = kNone;    ///< The #if, #elif or #else that it is under, an include guard aside.
  uint32_t branchEnd = 0;  ///< Of an #if, #elif or #else: the offset at which its branch ends.
  Range body;              ///< Of a #define.
  std::vector<std::string_view> parameters;
};

/// What a pair of braces belongs to. Blocks and initializers share the scope around them.
struct Scope {
  enum Kind : uint8_t { Namespace, Class, Enum, Function } kind = Namespace;
  std::string_view name;
  std::string_view qualifier;  ///< "A" for a function defined as A::f.
  Range head;                  ///< From the start of the declaration to the opening brace.
  Index nameToken = kNone;
  Index outer = kNone;
};

struct Problem {
  uint32_t offset = 0;
  std::string message;
};

/// Ordinary code comes first in `tokens`, and each directive's tokens after that. An End token bounds each run, so a
/// token's neighbours can be read without a check.
class Source {
 public:
  Source(std::string path, std::string text);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  /// Empty outside the tokens.
  std::string_view operator[](Index index) const {
    return index < tokens.size() ? std::string_view(text.data() + tokens[index].offset, tokens[index].length) : "";
  }
  bool is(Index index, TokenKind kind) const {
    return (index < tokens.size() ? tokens[index].kind : TokenKind::End) == kind;
  }
  bool isIdentifier(Index index) const { return is(index, TokenKind::Identifier); }
  bool isMember(Index index) const { return (*this)[index - 1] == "." || (*this)[index - 1] == "->"; }
  /// Whether it is a "(" that is closed.
  bool opensParentheses(Index index) const { return (*this)[index] == "(" && tokens[index].partner != kNone; }
  /// The next token, or the one after the partner of an opening bracket.
  Index skip(Index index) const;
  /// The block, or the statement up to its semicolon, that starts at `first`.
  Range statementAt(Index first) const;
  /// The same, but an `if` is whole with its `else`, and a loop with its body.
  Range wholeStatementAt(Index first) const;
  bool mentions(Range range, std::string_view words) const;
  std::string_view spelling(Range range) const;

  /// What lies between the commas in `range`. With `templates`, commas in angle brackets do not count.
  std::vector<Range> splitAtCommas(Range range, bool templates = true) const;
  /// The arguments of the call whose "(" is at `open`. Empty if there is no such bracket.
  std::vector<Range> arguments(Index open, bool templates = true) const;
  /// The ">" for the "<" at `open`, or kNone if it does not look like a list of template arguments.
  Index closingAngle(Index open) const;
  /// The "<" for the ">" at `close`, or kNone. For the end of ">>>", it is the start of "<<<".
  Index openingAngle(Index close) const;
  /// The token after a name and its template arguments, if it has any.
  Index afterName(Index name) const;
  /// The first token of the statement or the declaration that holds a token, unless braces come between them.
  Index statementStart(Index index) const;
  /// What an #include names, with its brackets or quotes. Empty for any other directive.
  std::string_view included(const Directive& directive) const;
  /// The innermost function around a token, or null.
  const Scope* functionAt(Index index) const;
  /// The #define that a token is part of, or null.
  const Directive* macroAt(Index index) const;
  /// Whether it follows #ifdef, `defined` or their like.
  bool isTestedForDefinition(Index index) const;
  bool hasDirectiveWithin(Range range) const;
  /// The characters that adjacent string literals stand for.
  std::string stringValue(Range literals) const;

  const std::string path;
  const std::string text;
  std::vector<Token> tokens;
  Index codeEnd = 0;  ///< The End token after ordinary code.
  std::vector<Directive> directives;
  std::vector<Scope> scopes;
  uint32_t contentBegin = 0;      ///< After the byte order mark, the opening comments and an include guard.
  std::vector<Problem> problems;  ///< What is unbalanced or unterminated.
};

/// Support code that an earlier run put into the file lies between these, and is skipped like a comment.
constexpr std::string_view kInlineSupportBegin = "// Rewarp's support code begins.";
constexpr std::string_view kInlineSupportEnd = "// Rewarp's support code ends.";

void tokenize(Source& source);
void findStructure(Source& source);

}  // namespace rewarp::port
