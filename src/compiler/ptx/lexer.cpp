#include "compiler/ptx/lexer.h"

#include <algorithm>
#include <cstring>

#include "compiler/ptx/bounds.h"
#include "support/error.h"

namespace rewarp::ptx {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
bool continuesWord(char c) { return isLetter(c) || isDigit(c) || c == '_' || c == '$'; }
bool isSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r') || c == '\x1a'; }

/// What a C preprocessor leaves: #line 5 or # 5.
bool atLineMarker(const char* text) {
  return std::strncmp(text, "#line ", 6) == 0 || (text[1] == ' ' && isDigit(text[2]));
}

size_t punctuationLength(const char* text) {
  const char first = text[0], second = text[1];
  if (first == second && std::strchr("<>=&|@", first)) return 2;
  if (second == '=' && std::strchr("<>!", first)) return 2;
  return std::strchr(",;[]{}()+-@!:<>=|&^~*/%?", first) ? 1 : 0;
}

}  // namespace

LineCounter::LineCounter(const Source& source, size_t offset, uint32_t line)
    : text_(source.text), lineEnd_(text_.find('\n') == std::string::npos ? '\r' : '\n'), offset_(offset), line_(line) {}

uint32_t LineCounter::lineAt(size_t offset) {
  const std::string_view text = std::string_view(text_).substr(0, offset);
  for (size_t end = text.find(lineEnd_, offset_); end != std::string_view::npos; end = text.find(lineEnd_, end + 1))
    ++line_;
  offset_ = offset;
  return line_;
}

void Position::reject(const std::string& cause, Status status) const {
  const uint32_t line = LineCounter(*source, 0, 1).lineAt(offset);
  if (kernel.empty()) fail(status, "{}:{}: {}", source->name, line, cause);
  fail(status, "{}:{}: in kernel {}: {}", source->name, line, kernel, cause);
}

Lexer::Lexer(const Position& start) : start_(start), text_(start.source->text.c_str()), cursor_(text_ + start.offset) {
  const std::string_view rest = std::string_view(start.source->text).substr(start.offset);
  if (rest.starts_with("\xef\xbb\xbf")) cursor_ += 3;
  if (rest.starts_with("\xff\xfe") || rest.starts_with("\xfe\xff")) {
    rejectAtCursor("the text is UTF-16; save it as UTF-8 or ASCII");
  }
  advance();
}

Token Lexer::peekSecond() const {
  Lexer ahead = *this;
  ahead.advance();
  return ahead.token_;
}

Token Lexer::take() {
  const Token token = token_;
  advance();
  return token;
}

bool Lexer::accept(char punctuation) {
  if (!at(punctuation)) return false;
  advance();
  return true;
}

bool Lexer::acceptSuffix(std::string_view suffix) {
  if (!atSuffix(suffix)) return false;
  advance();
  return true;
}

void Lexer::expect(char punctuation) {
  if (!accept(punctuation)) rejectExpecting(format("'{}'", punctuation));
}

std::string_view Lexer::expect(TokenKind kind, std::string_view what) {
  if (!at(kind)) rejectExpecting(what);
  return take().text;
}

void Lexer::rejectExpecting(std::string_view what) const {
  if (at(TokenKind::End)) reject("expected {}, but the text ends", what);
  reject("expected {}, found '{}{}'", what, at(TokenKind::Suffix) ? "." : "", token_.text.substr(0, 80));
}

void Lexer::rejectAtCursor(const std::string& cause) const {
  Position{start_.source, static_cast<size_t>(cursor_ - text_), start_.kernel}.reject(cause);
}

void Lexer::skipBraces() {
  if (!at('{')) rejectExpecting("'{'");
  for (size_t open = 1; open > 0;) {
    cursor_ += std::strcspn(cursor_, "{}/#\"");
    if (*cursor_ == '\0') reject("this '{{' is never closed");
    if (*cursor_ == '"') {
      skipString();
    } else if (!skipComment()) {
      open += (*cursor_ == '{') - (*cursor_ == '}');
      ++cursor_;
    }
  }
  advance();
}

void Lexer::skipLine() {
  cursor_ += std::strcspn(cursor_, "\r\n");
  advance();
}

void Lexer::skipPast(const char* marker) {
  const char* found = std::strstr(cursor_, marker);
  if (!found) reject("no {} follows", marker);
  cursor_ = found + std::strlen(marker);
  advance();
}

bool Lexer::skipComment() {
  if (cursor_[0] != '/' && cursor_[0] != '#') return false;
  if (cursor_[0] == '#' && !atLineMarker(cursor_)) return false;
  if (cursor_[0] == '#' || cursor_[1] == '/') {
    cursor_ += std::strcspn(cursor_, "\r\n");
    return true;
  }
  if (cursor_[1] != '*') return false;
  const char* end = std::strstr(cursor_ + 2, "*/");
  if (!end) rejectAtCursor("this comment is never closed");
  cursor_ = end + 2;
  return true;
}

// PTX strings have no escapes, so a Windows path may end in a backslash.
void Lexer::skipString() {
  const char* end = cursor_ + 1 + std::strcspn(cursor_ + 1, "\"\r\n");
  if (*end != '"') rejectAtCursor("this string is never closed");
  cursor_ = end + 1;
}

void Lexer::skipNumber() {
  const bool decimal = !(cursor_[0] == '0' && cursor_[1] != '\0' && std::strchr("xXfFdD", cursor_[1]));
  const auto atExponentSign = [&] { return (*cursor_ == '+' || *cursor_ == '-') && (cursor_[-1] | 0x20) == 'e'; };
  while (continuesWord(*cursor_) || (decimal && (*cursor_ == '.' || atExponentSign()))) ++cursor_;
}

// .5 is a number, but not the .2d of tex.2d.
bool Lexer::atFraction() const {
  return cursor_[0] == '.' && isDigit(cursor_[1]) && cursor_ != text_ && !continuesWord(cursor_[-1]) &&
         cursor_[2] != 'd';
}

void Lexer::advance() {
  do {
    while (isSpace(*cursor_)) ++cursor_;
  } while (skipComment());

  const char* begin = cursor_;
  token_.offset = begin - text_;
  if (*cursor_ == '\0') {
    token_.kind = TokenKind::End;
  } else if (isDigit(*cursor_) || atFraction()) {
    token_.kind = TokenKind::Number;
    skipNumber();
  } else if (continuesWord(*cursor_) || (*cursor_ == '%' && continuesWord(cursor_[1]))) {
    token_.kind = TokenKind::Word;
    for (++cursor_; continuesWord(*cursor_);) ++cursor_;
  } else if (*cursor_ == '.' && continuesWord(cursor_[1])) {
    token_.kind = TokenKind::Suffix;
    begin = ++cursor_;
    while (continuesWord(*cursor_) || (cursor_[0] == ':' && cursor_[1] == ':')) cursor_ += *cursor_ == ':' ? 2 : 1;
  } else if (*cursor_ == '"') {
    token_.kind = TokenKind::String;
    skipString();
  } else if (const size_t length = punctuationLength(cursor_)) {
    token_.kind = TokenKind::Punctuation;
    cursor_ += length;
  } else if (*cursor_ > ' ' && *cursor_ < 0x7f) {
    rejectAtCursor(format("unexpected character '{}'", *cursor_));
  } else {
    rejectAtCursor(format("unexpected byte 0x{:02x}", static_cast<unsigned char>(*cursor_)));
  }
  token_.text = {begin, cursor_};
}

Lexer::Nested::Nested(Lexer& lexer) : lexer_(lexer) {
  if (lexer.depth_ >= kMaxNesting) lexer.reject("nested more than {} deep", kMaxNesting);
  ++lexer.depth_;
}

}  // namespace rewarp::ptx
