// Splits text into tokens and directives. It accepts any bytes: what it cannot finish becomes a Problem.
#include <algorithm>

#include "tools/port/source/source.h"

namespace rewarp::port {
namespace {

class Lexer {
 public:
  explicit Lexer(Source& source) : source_(source), text_(source.text) {}

  void run() {
    if (text_.starts_with("\xEF\xBB\xBF")) at_ = 3;
    source_.contentBegin = at_;
    source_.tokens.reserve(text_.size() / 4);
    source_.tokens.emplace_back();
    for (bool lineStart = true, first = true; skipBlanks(), at_ < text_.size();) {
      if (isLineBreak(peek())) {
        skipLineBreak();
        lineStart = true;
        if (first) source_.contentBegin = at_;
        continue;
      }
      first = false;
      if (lineStart && peek() == '#') {
        readDirective();
      } else {
        source_.tokens.push_back(readToken());
        lineStart = false;
      }
    }
    appendDirectiveTokens();
  }

 private:
  static bool isLineBreak(char c) { return c == '\n' || c == '\r'; }
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  bool atLineEnd() const { return at_ >= text_.size() || isLineBreak(peek()); }
  void skipLineBreak() { at_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1; }

  /// Compilers allow blanks between the backslash and the line break.
  bool skipSplice() {
    if (peek() != '\\') return false;
    size_t ahead = 1;
    while (peek(ahead) == ' ' || peek(ahead) == '\t') ++ahead;
    if (!isLineBreak(peek(ahead))) return false;
    at_ += ahead;
    skipLineBreak();
    return true;
  }

  void skipPast(std::string_view closer, size_t from, const char* what) {
    const size_t end = text_.find(closer, from);
    if (end == kNowhere) source_.problems.push_back({at_, std::string(what) + " never ends"});
    at_ = end == kNowhere ? text_.size() : end + closer.size();
  }

  void skipBlanks() {
    while (!atLineEnd()) {
      if (isSpace(peek())) {
        ++at_;
      } else if (peek() == '/' && peek(1) == '*') {
        skipPast("*/", at_ + 2, "this comment");
      } else if (peek() == '/' && peek(1) == '/') {
        if (text_.substr(at_).starts_with(kInlineSupportBegin)) skipPast(kInlineSupportEnd, at_, "the support code");
        while (!atLineEnd()) at_ += skipSplice() ? 0 : 1;
      } else if (!skipSplice()) {
        return;
      }
    }
  }

  /// A quote with no partner on its line, as in prose under #if 0, is punctuation.
  TokenKind readQuoted() {
    const uint32_t start = at_;
    const char quote = text_[at_++];
    while (!atLineEnd() && peek() != quote) {
      if (!skipSplice()) at_ += peek() == '\\' ? 2 : 1;
    }
    if (peek() == quote) return ++at_, quote == '"' ? TokenKind::String : TokenKind::Character;
    at_ = start + 1;
    return TokenKind::Punctuation;
  }

  TokenKind readWord() {
    const uint32_t start = at_;
    while (isWordCharacter(peek())) ++at_;
    if (peek() != '"') return TokenKind::Identifier;
    const std::string_view prefix = text_.substr(start, at_ - start);
    const size_t open = text_.substr(at_, 18).find('(');
    if (isAmong(prefix, "R LR uR UR u8R") && open != kNowhere) {
      skipPast(")" + std::string(text_.substr(at_ + 1, open - 1)) + "\"", at_ + open, "this raw string");
      return text_[at_ - 1] == '"' ? TokenKind::String : TokenKind::Punctuation;
    }
    return isAmong(prefix, "L u U u8") ? readQuoted() : TokenKind::Identifier;
  }

  TokenKind readNumber() {
    for (++at_; isWordCharacter(peek()) || peek() == '.' || (peek() == '\'' && isWordCharacter(peek(1))); ++at_) {
      if (((peek() | 32) == 'e' || (peek() | 32) == 'p') && (peek(1) == '+' || peek(1) == '-')) ++at_;
    }
    return TokenKind::Number;
  }

  TokenKind readPunctuation() {
    const char first = peek(), second = peek(1);
    const auto firstIn = [&](std::string_view set) { return set.find(first) != kNowhere; };
    const bool pair = (second == first && firstIn(":#&|+-")) || (second == '=' && firstIn("=!<+-*/%&|^")) ||
                      (first == '-' && second == '>');
    at_ += pair ? 2 : 1;
    return TokenKind::Punctuation;
  }

  Token readToken() {
    Token token{.offset = at_};
    const char c = peek();
    if (isDigit(c) || (c == '.' && isDigit(peek(1)))) {
      token.kind = readNumber();
    } else if (isWordCharacter(c)) {
      token.kind = readWord();
    } else {
      token.kind = c == '"' || c == '\'' ? readQuoted() : readPunctuation();
    }
    token.length = at_ - token.offset;
    return token;
  }

  void readHeaderName(Index directive) {
    skipBlanks();
    if (peek() != '<' && peek() != '"') return;
    const size_t close = text_.find_first_of(peek() == '<' ? ">\r\n" : "\"\r\n", at_ + 1);
    if (close == kNowhere || isLineBreak(text_[close])) return;
    const auto length = static_cast<uint32_t>(close + 1 - at_);
    inDirectives_.push_back({.offset = at_, .length = length, .directive = directive, .kind = TokenKind::HeaderName});
    at_ += length;
  }

  void readDirective() {
    const auto index = static_cast<Index>(source_.directives.size());
    Directive directive{.offset = at_++, .nextCode = static_cast<Index>(source_.tokens.size())};
    skipBlanks();
    if (isWordCharacter(peek())) {
      const Token name = readToken();
      directive.name = text_.substr(name.offset, name.length);
    }
    directive.tokens.begin = inDirectives_.size();
    if (directive.name.starts_with("include")) readHeaderName(index);
    const bool prose = isAmong(directive.name, "error warning");
    for (bool nameFollows = false; skipBlanks(), !atLineEnd();) {
      Token token = readToken();
      token.directive = index;
      if (!prose) inDirectives_.push_back(token);
      if (nameFollows) readHeaderName(index);
      nameFollows = text_.substr(token.offset, token.length) == "__has_include";
    }
    directive.tokens.end = inDirectives_.size();
    inDirectives_.push_back({.offset = at_});
    if (at_ < text_.size()) skipLineBreak();
    directive.lineEnd = at_;
    source_.directives.push_back(std::move(directive));
  }

  void appendDirectiveTokens() {
    source_.codeEnd = source_.tokens.size();
    source_.tokens.push_back({.offset = static_cast<uint32_t>(text_.size())});
    const auto shift = static_cast<Index>(source_.tokens.size());
    source_.tokens.insert(source_.tokens.end(), inDirectives_.begin(), inDirectives_.end());
    for (Directive& directive : source_.directives) {
      directive.tokens = {directive.tokens.begin + shift, directive.tokens.end + shift};
      if (directive.name == "define" && directive.tokens.size() > 0) findParameters(directive);
    }
  }

  void findParameters(Directive& macro) const {
    Index i = macro.tokens.begin + 1;
    if (source_[i] == "(" && source_.tokens[i].offset == source_.tokens[i - 1].end()) {
      for (; i < macro.tokens.end && source_[i] != ")"; ++i) {
        if (source_.isIdentifier(i)) macro.parameters.push_back(source_[i]);
      }
      i = std::min(i + 1, macro.tokens.end);
    }
    macro.body = {i, macro.tokens.end};
  }

  Source& source_;
  std::string_view text_;
  uint32_t at_ = 0;
  std::vector<Token> inDirectives_;
};

}  // namespace

void tokenize(Source& source) { Lexer(source).run(); }

}  // namespace rewarp::port
