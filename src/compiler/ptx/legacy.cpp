#include "compiler/ptx/legacy.h"

#include <algorithm>
#include <map>

#include "compiler/ptx/lexer.h"

namespace rewarp::ptx {
namespace {

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) != 0;
}

class Modernizer {
 public:
  explicit Modernizer(const Source& source) : text_(source.text), lexer_({&source}) {}

  bool isOld() {
    if (!lexer_.acceptSuffix("version")) return false;
    const bool oldVersion = lexer_.at(TokenKind::Number) && lexer_.peek().text.find_first_of("12") == 0 &&
                            lexer_.peek().text.find('.') == 1;
    lexer_.take();
    flushes_ = lexer_.acceptSuffix("target") &&
               isOneOf(lexer_.peek().text,
                       {"sm_10", "sm_11", "sm_12", "sm_13", "compute_10", "compute_11", "compute_12", "compute_13"});
    return oldVersion || flushes_;
  }

  std::string run() {
    while (!lexer_.at(TokenKind::End)) step();
    std::string result;
    size_t done = 0;
    for (const auto& [start, edit] : edits_) {
      result.append(text_, done, start - done).append(edit.text);
      result.append(std::count(&text_[start], &text_[edit.end], '\n'), '\n');
      done = edit.end;
    }
    return result.append(text_, done);
  }

 private:
  struct Edit {
    size_t end;
    std::string text;
  };

  size_t offset() const { return lexer_.peek().offset; }

  /// Takes the tokens up to a semicolon, and gives them on one line.
  std::string removeStatement() {
    const size_t start = offset();
    std::string words;
    while (!lexer_.at(TokenKind::End) && !lexer_.at(';')) {
      words += lexer_.at(TokenKind::Suffix) ? " ." : " ";
      words += lexer_.take().text;
    }
    edits_[start] = {offset(), ""};
    return words;
  }

  void step() {
    const size_t start = offset();
    if (depth_ == 0 && lexer_.atSuffix("reg") && !inParentheses_) {
      // Registers for a calling convention, which compilers declared and did not use.
      removeStatement();
    } else if (depth_ == 0 && lexer_.acceptSuffix("tex")) {
      lexer_.take();
      edits_[start] = {offset(), ".global .texref "};
    } else if (lexer_.acceptSuffix("entry")) {
      lexer_.take();
      parameterList_ = lexer_.at('{') ? std::optional(offset()) : std::nullopt;
    } else if (depth_ == 1 && parameterList_ && lexer_.atSuffix("param")) {
      // Before version 1.4, a kernel declared its parameters in its body.
      std::string& list = edits_.try_emplace(*parameterList_, Edit{*parameterList_, "()"}).first->second.text;
      list.insert(list.size() - 1, (list.size() > 2 ? "," : "") + removeStatement());
    } else if (depth_ > 0 && lexer_.at(TokenKind::Word)) {
      completeInstruction();
    } else {
      inParentheses_ = lexer_.at('(') || (inParentheses_ && !lexer_.at(')'));
      depth_ += static_cast<int>(lexer_.at('{')) - static_cast<int>(lexer_.at('}'));
      if (depth_ == 0) parameterList_.reset();
      lexer_.take();
    }
  }

  // The defaults are those of the PTX manual's notes on each instruction.
  void completeInstruction() {
    const std::string_view name = lexer_.take().text;
    const size_t start = offset();
    std::vector<std::string_view> suffixes;
    while (lexer_.at(TokenKind::Suffix)) suffixes.push_back(lexer_.take().text);
    if (suffixes.empty()) return;
    const auto has = [&](std::initializer_list<std::string_view> words) {
      return std::ranges::find_first_of(suffixes, words) != suffixes.end();
    };
    const bool single = suffixes.back() == "f32",
               approximates = isOneOf(name, {"div", "rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2"});
    std::string added;
    if (approximates && (single || suffixes.back() == "f64") && !has({"approx", "full", "rn", "rz", "rm", "rp"})) {
      added = single || name == "rsqrt" ? ".approx" : ".rn";
    }
    const bool computes =
        approximates || isOneOf(name, {"add", "sub", "mul", "mad", "abs", "neg", "min", "max", "set", "setp", "slct"});
    const bool converts = name == "cvt" && has({"f32"}) && !has({"f64", "s64", "u64"});
    if (flushes_ && ((single && computes) || converts) && !has({"ftz"})) added += ".ftz";
    if (!added.empty()) edits_[start] = {start, added};
  }

  const std::string& text_;
  Lexer lexer_;
  std::map<size_t, Edit> edits_;  ///< By where they start.
  std::optional<size_t> parameterList_;
  int depth_ = 0;
  bool inParentheses_ = false;
  bool flushes_ = false;  ///< sm_1x has no subnormal singles.
};

}  // namespace

void modernize(Source& source) {
  if (Modernizer modernizer(source); modernizer.isOld()) source.text = modernizer.run();
}

}  // namespace rewarp::ptx
