#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "compiler/ptx/program.h"
#include "support/format.h"

namespace rewarp::ptx {

/// A place in a source, for messages. Lines are counted only when there is something to report.
struct Position {
  const Source* source = nullptr;
  size_t offset = 0;
  std::string_view kernel;  ///< The one being lowered, if any.

  [[noreturn]] void reject(const std::string& cause, Status status = Status::InvalidPtx) const;
};

/// Gives the lines of offsets that never decrease.
class LineCounter {
 public:
  LineCounter(const Source& source, size_t offset, uint32_t line);
  uint32_t lineAt(size_t offset);

 private:
  const std::string& text_;
  const char lineEnd_;
  size_t offset_;
  uint32_t line_;
};

/// A Word is an identifier. A Suffix is a directive, type or modifier, and its text leaves out the dot.
enum class TokenKind : uint8_t { End, Word, Suffix, Number, String, Punctuation };

struct Token {
  TokenKind kind = TokenKind::End;
  std::string_view text;
  size_t offset = 0;
};

/// A cursor over a source's tokens, cheap to copy for looking ahead. A NUL ends the text.
class Lexer {
 public:
  explicit Lexer(const Position& start);

  const Token& peek() const { return token_; }
  Token peekSecond() const;
  Token take();
  Position position() const { return {start_.source, token_.offset, start_.kernel}; }

  bool at(TokenKind kind) const { return token_.kind == kind; }
  bool at(char punctuation) const {
    return at(TokenKind::Punctuation) && token_.text.size() == 1 && token_.text[0] == punctuation;
  }
  bool atSuffix(std::string_view suffix) const { return at(TokenKind::Suffix) && token_.text == suffix; }
  bool accept(char punctuation);
  bool acceptSuffix(std::string_view suffix);
  void expect(char punctuation);
  std::string_view expect(TokenKind kind, std::string_view what);

  /// From a '{' to past its '}', much faster than token by token.
  void skipBraces();
  void skipLine();
  /// Whatever lies between, even if it is not PTX.
  void skipPast(const char* marker);

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<const Args&...> pattern, const Args&... args) const {
    position().reject(formatArguments(pattern, fmt::make_format_args(args...)));
  }
  [[noreturn]] void rejectExpecting(std::string_view what) const;

  /// Counts one level of recursion against kMaxNesting while it lives.
  class Nested {
   public:
    explicit Nested(Lexer& lexer);
    ~Nested() { --lexer_.depth_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    Lexer& lexer_;
  };

 private:
  void advance();
  bool atFraction() const;
  bool skipComment();
  void skipString();
  void skipNumber();
  [[noreturn]] void rejectAtCursor(const std::string& cause) const;

  Position start_;
  const char* text_;
  const char* cursor_;
  Token token_;
  unsigned depth_ = 0;
};

}  // namespace rewarp::ptx
