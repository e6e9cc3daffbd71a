// Replaces asm statements that hold PTX with C++, and keeps the PTX as a comment.
#include <algorithm>

#include "support/error.h"
#include "tools/port/ptx/translate.h"
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kCarry = "ptxCarry";

struct Statement {
  Range whole;  ///< Without its semicolon.
  Range strings;
  std::string text;
  bool isVolatile = false, clobbersMemory = false, textIsKnown = true;
  std::vector<AsmOperand> operands;
  std::vector<Range> expressions;
  std::vector<Index> constraints;
};

void readOperand(const Job& job, Index i, Statement& statement) {
  const Source& source = job.source;
  const std::string constraint = source.stringValue({i, i + 1});
  const Range expression{i + 2, source.skip(i + 1) - 1};
  const char last = constraint.empty() ? 'r' : constraint.back();
  AsmOperand operand{last == 'i' ? 'n' : last, !constraint.starts_with('='),
                     constraint.starts_with('=') || constraint.starts_with('+'), job.render(expression)};
  if (const size_t tied = last - '0'; isDigit(last) && tied < statement.operands.size()) {
    fail(Status::NotSupported, "operands that are tied by number are not supported");
  }
  statement.operands.push_back(operand);
  statement.expressions.push_back(expression);
  statement.constraints.push_back(i);
}

void readOperands(const Job& job, Statement& statement) {
  const Source& source = job.source;
  for (Index i = statement.strings.end; i + 1 < statement.whole.end; i = source.skip(i)) {
    if (source.is(i, TokenKind::String) && source[i + 1] == "(") readOperand(job, i, statement);
    statement.clobbersMemory |= source[i] == "\"memory\"";
    if (source.isIdentifier(i)) statement.textIsKnown = false;
  }
}

Statement readTemplate(const Source& source, Index keyword, Index open) {
  Statement statement{.whole = {keyword, source.skip(open)}, .isVolatile = open > keyword + 1};
  Index end = open + 1;
  for (; end + 1 < statement.whole.end && !source[end].starts_with(':'); ++end) {
    statement.textIsKnown = statement.textIsKnown && source.is(end, TokenKind::String);
    if (source.is(end, TokenKind::String)) statement.text += source.stringValue({end, end + 1});
  }
  statement.strings = {open + 1, end};
  return statement;
}

/// The "(" of the asm statement that starts at a token, or kNone.
Index openingOf(const Source& source, Index i) {
  if (!isAmong(source[i], "asm __asm__ __asm") || source.tokens[i].forAmd) return kNone;
  const Index open = isAmong(source[i + 1], "volatile __volatile__ __volatile") ? i + 2 : i + 1;
  return source.opensParentheses(open) ? open : kNone;
}

bool leavesScopeOpen(const Statement& statement) {
  return std::ranges::count(statement.text, '{') > std::ranges::count(statement.text, '}');
}

/// Where an operand of a later statement goes among those of the joined one. All are read at its start and written at
/// its end, so a variable that passes from one statement to the next must be one operand.
size_t adoptOperand(Statement& joined, const Statement& later, size_t index) {
  const AsmOperand& operand = later.operands[index];
  if (later.expressions[index].size() > 1)
    fail(Status::NotSupported, "its scope spans statements whose operands are expressions");
  for (size_t i = 0; i < joined.operands.size(); ++i) {
    AsmOperand& earlier = joined.operands[i];
    if (earlier.expression != operand.expression) continue;
    if (earlier.constraint != operand.constraint)
      fail(Status::NotSupported, "{} has two constraints in one scope", operand.expression);
    earlier.written |= operand.written;
    return i;
  }
  joined.operands.push_back(operand);
  joined.expressions.push_back(later.expressions[index]);
  joined.constraints.push_back(later.constraints[index]);
  return joined.operands.size() - 1;
}

void append(Statement& joined, const Statement& later) {
  std::vector<size_t> places;
  for (size_t i = 0; i < later.operands.size(); ++i) places.push_back(adoptOperand(joined, later, i));
  joined.text += '\n' + replaceOperands(later.text, places.size(), [&](size_t i) { return format("%{}", places[i]); });
  joined.whole.end = later.whole.end;
  joined.isVolatile |= later.isVolatile;
  joined.clobbersMemory |= later.clobbersMemory;
  joined.textIsKnown &= later.textIsKnown;
}

bool looksLikePtx(std::string_view text) {
  for (const std::string_view sign :
       split(".b16 .b32 .b64 .u16 .u32 .u64 .s32 .s64 .f32 .f64 .sync .global .shared membar. cp.async", ' ')) {
    if (contains(text, sign)) return true;
  }
  return false;
}

/// The instructions, without predicates and operands.
std::vector<std::string> instructionsOf(const std::string& text) {
  std::vector<std::string> names;
  std::string spaced = text;
  std::replace_if(spaced.begin(), spaced.end(), [](char c) { return isSpace(c) || c == '{' || c == '}'; }, ' ');
  for (const std::string_view statement : split(spaced, ';')) {
    const std::vector<std::string_view> words = split(statement, ' ');
    const auto name =
        std::find_if(words.begin(), words.end(), [](auto word) { return word[0] != '@' && word.back() != ':'; });
    if (name != words.end()) names.emplace_back(*name);
  }
  return names;
}

bool readsCarry(std::string_view name) {
  return name.starts_with("addc.") || name.starts_with("subc.") || name.starts_with("madc.");
}

class AssemblyPorter {
 public:
  explicit AssemblyPorter(Job& job) : job_(job), source_(job.source) {}

  /// Returns the last token that it has dealt with.
  Index port(Index keyword, Index open) {
    Statement statement = readTemplate(source_, keyword, open);
    const bool onDevice = job_.facts.mayRunOnDevice(source_, keyword);
    const Scope* function = source_.functionAt(keyword);
    const bool onlyOnDevice = function != nullptr && (job_.facts.placeOf(source_, *function) & kHost) == 0;
    if (!onlyOnDevice && !looksLikePtx(statement.text) && !(onDevice && statement.text.ends_with(';'))) return open;
    try {
      readOperands(job_, statement);
      joinScope(statement);
      if (!statement.textIsKnown || source_.hasDirectiveWithin(statement.whole))
        fail(Status::NotSupported, "the preprocessor puts its text together");
      if (instructionsOf(statement.text).empty()) {
        keepAsBarrier(statement);
      } else {
        job_.replace(statement.whole, translate(statement));
        job_.changed(keyword, "inline-ptx", "the asm statement became C++");
      }
    } catch (const Error& error) {
      const std::string_view cause = error.what();
      const size_t place = cause.find("kernel asm: ");
      job_.left(keyword, "inline-ptx",
                format("this PTX cannot be translated: {}", cause.substr(place == kNowhere ? 0 : place + 12)));
    }
    return statement.whole.end - 1;
  }

 private:
  /// Registers and labels last until their brace closes, so the statements that follow up to there become part of this
  /// one.
  void joinScope(Statement& statement) const {
    while (leavesScopeOpen(statement) && source_[statement.whole.end] == ";") {
      const Index keyword = statement.whole.end + 1, open = openingOf(source_, keyword);
      if (open == kNone) fail(Status::NotSupported, "C++ stands between the statements of its scope");
      Statement later = readTemplate(source_, keyword, open);
      readOperands(job_, later);
      append(statement, later);
    }
  }

  /// An empty statement only holds the optimizer back, and does so on AMD's GPUs with their register class.
  void keepAsBarrier(const Statement& statement) {
    for (const Index i : statement.constraints) {
      const std::string_view constraint = source_[i];
      if (constraint.size() > 2 && contains("hrlfd", constraint.substr(constraint.size() - 2, 1))) {
        job_.rename(i, format("{}v\"", constraint.substr(0, constraint.size() - 2)), "inline-ptx");
      }
    }
  }

  /// Whether the function has one asm statement that takes the carry from another.
  bool passesCarry(const Scope& function) const {
    for (Index i = function.head.end; i < source_.skip(function.head.end); ++i) {
      if (source_[i - 1] != "(" || !source_.is(i, TokenKind::String) || source_.tokens[i - 1].partner == kNone)
        continue;
      for (const std::string& name : instructionsOf(readTemplate(source_, i - 1, i - 1).text)) {
        if (readsCarry(name)) return true;
        if (contains(name, ".cc")) break;
      }
    }
    return false;
  }

  /// The flag lives in a variable of the function from one statement to the next.
  void threadCarry(Statement& statement) {
    const std::vector<std::string> names = instructionsOf(statement.text);
    const auto first =
        std::find_if(names.begin(), names.end(), [](auto& name) { return readsCarry(name) || contains(name, ".cc"); });
    if (first == names.end()) return;
    const Scope* function = source_.functionAt(statement.whole.begin);
    const bool reads = readsCarry(*first);
    if (reads && (function == nullptr || function != carryHolder_))
      fail(Status::NotSupported, "it takes the carry flag from outside its function");
    if (function == nullptr || (function != carryHolder_ && !passesCarry(*function))) return;
    if (function != carryHolder_)
      job_.draft.insertAfter(source_.tokens[function->head.end].end(),
                             format(" [[maybe_unused]] unsigned {} = 0;", kCarry));
    carryHolder_ = function;
    const size_t operand = statement.operands.size();
    statement.text =
        format("{}{}\naddc.u32 %{}, 0, 0;", reads ? format("add.cc.u32 %{0}, %{0}, 0xffffffff;", operand) : "",
               statement.text, operand);
    statement.operands.push_back({'r', reads, true, std::string(kCarry)});
  }

  /// Gives a name to each operand that may have an effect, and passes in a register each constant that PTX cannot read.
  std::vector<std::string> bindOperands(Statement& statement) const {
    std::vector<std::string> bindings;
    for (size_t i = 0; i < statement.expressions.size(); ++i) {
      AsmOperand& operand = statement.operands[i];
      bool hasNames = false, hasEffects = false;
      for (Index token = statement.expressions[i].begin; token < statement.expressions[i].end; ++token) {
        hasNames |= source_.isIdentifier(token);
        hasEffects |= source_[token] != "&" && source_[token] != "." && !source_.isIdentifier(token) &&
                      !source_.is(token, TokenKind::Number);
      }
      if (operand.constraint == 'n' && hasNames) {
        // Copies are complete when they return, so it does not matter how many groups a wait allows.
        if (contains(statement.text, "wait_group"))
          operand.expression = "0";
        else
          operand.constraint = 'r';
      } else if (hasNames && (hasEffects || source_.macroAt(statement.whole.begin) != nullptr)) {
        const std::string name = format("ptxOperand{}", i);
        bindings.push_back(format("{} {} = {};", operand.written ? "auto&" : "const auto", name, operand.expression));
        operand.expression = name;
      }
    }
    return bindings;
  }

  /// PTX wants these operands as numbers, but templates often give them as constants with names.
  static Translation translateWithConstants(Statement& statement) {
    std::vector<AsmOperand>& operands = statement.operands;
    const std::vector<std::string> names = instructionsOf(statement.text);
    const std::string bare = replaceAll(statement.text, " ", "");
    if (names.size() == 1 && operands.size() == 5 && bare.starts_with("lop3.b32%0,%1,%2,%3,%4;")) {
      const std::string line =
          format("{} = rewarp::lop3({}, {}, {}, {});", operands[0].expression, operands[1].expression,
                 operands[2].expression, operands[3].expression, operands[4].expression);
      return {{{line}}, sectionNamed("instructions")};
    }
    const size_t size = contains(bare, "cp.async.c") ? bare.find("],%", bare.find("],[")) : kNowhere;
    const size_t index = size == kNowhere ? kNowhere : static_cast<size_t>(bare[size + 3] - '0');
    if (index >= operands.size() || operands[index].constraint == 'n')
      return translateAssembly(statement.text, operands);
    Translation chain;
    const std::string bytes = operands[index].expression;
    for (const std::string_view choice : split(contains(bare, "cp.async.cg") ? "16" : "4 8 16", ' ')) {
      operands[index] = {'n', true, false, std::string(choice)};
      const Translation one = translateAssembly(statement.text, operands);
      chain.lines.push_back(format("if (({}) == {}) [&] {{", bytes, choice));
      for (const std::string& line : one.lines) chain.lines.push_back("  " + line);
      chain.lines.emplace_back("}();");
      chain.sections |= one.sections;
    }
    return chain;
  }

  std::string translate(Statement& statement) {
    for (const std::string& name : instructionsOf(statement.text)) {
      if (name == "exit" || name == "ret") fail(Status::NotSupported, "it leaves the function");
    }
    const std::string comment = commentFor(statement.text);
    std::vector<std::string> lines = bindOperands(statement);
    threadCarry(statement);
    const Translation translation = translateWithConstants(statement);
    job_.need(translation.sections, statement.whole.begin);
    const bool loads = contains(join(translation.lines, ""), "rewarp::load");
    if ((statement.isVolatile && loads) || (statement.clobbersMemory && translation.lines.empty()))
      lines.emplace_back(R"(asm volatile("" ::: "memory");)");
    lines.insert(lines.end(), translation.lines.begin(), translation.lines.end());
    return layOut(statement.whole.begin, comment, lines, translation.jumps);
  }

  static std::string commentFor(std::string text) {
    std::replace_if(text.begin(), text.end(), isSpace, ' ');
    std::vector<std::string> words;
    for (const std::string_view word : split(text, ' ')) words.emplace_back(word);
    return format("/* {} */", replaceAll(replaceAll(join(words, " "), "*/", "* /"), "/*", "/ *"));
  }

  /// One statement that lacks its semicolon. A lambda keeps labels apart when a macro is used twice.
  std::string layOut(Index keyword, const std::string& comment, const std::vector<std::string>& lines,
                     bool jumps) const {
    if (lines.size() <= 1)
      return format("{} {}", lines.empty() ? "(void)0" : lines[0].substr(0, lines[0].size() - 1), comment);
    const size_t lineBegin = source_.text.find_last_of("\r\n", source_.tokens[keyword].offset) + 1;
    const std::string indent =
        source_.text.substr(lineBegin, source_.text.find_first_not_of(" \t", lineBegin) - lineBegin);
    const std::string lineBreak = (source_.tokens[keyword].directive != kNone ? " \\\n" : "\n") + indent;
    return format("{} {{ {}{}  {}{}{}", jumps ? "[&]" : "do", comment, lineBreak, join(lines, lineBreak + "  "),
                  lineBreak, jumps ? "}()" : "} while (0)");
  }

  Job& job_;
  const Source& source_;
  const Scope* carryHolder_ = nullptr;
};

}  // namespace

void portAssembly(Job& job) {
  const Source& source = job.source;
  AssemblyPorter porter(job);
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (const Index open = openingOf(source, i); open != kNone) i = porter.port(i, open);
  }
}

}  // namespace rewarp::port
