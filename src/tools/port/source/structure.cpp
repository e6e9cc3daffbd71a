// Pairs brackets and finds namespaces, classes and functions. Each branch of a conditional starts from the state at its
// #if, so branches may each open the same brace.
#include "support/format.h"
#include "tools/port/source/source.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kAttributes =
    "__launch_bounds__ __attribute__ __declspec __align__ alignas decltype __cluster_dims__ __maxnreg__ noexcept "
    "requires";

struct State {
  Index open = kNone;
  Index scope = kNone;
  Index statement = 0;   ///< Where the current declaration began.
  Index lambda = kNone;  ///< The __device__ of a lambda whose body has yet to come.
};

struct Conditional {
  Index branch;  ///< The directive that opened the current branch.
  State before;
  State after;
  bool hasAfter = false;
  bool disabled = false, forAmd = false;  ///< Of the current branch.
  bool elseIsForAmd = false;
};

class Structure {
 public:
  explicit Structure(Source& source) : source_(source), tokens_(source.tokens) {}

  void run() {
    findGuard();
    state_.statement = 1;
    Index directive = 0;
    for (Index i = 1; i <= source_.codeEnd; ++i) {
      for (; directive < source_.directives.size() && source_.directives[directive].nextCode == i; ++directive) {
        readDirective(directive);
      }
      if (i < source_.codeEnd) read(i);
    }
    if (state_.open != kNone)
      problem(tokens_[state_.open].offset, format("this '{}' is never closed", source_[state_.open]));
    for (const Conditional& open : conditionals_) problem(source_.directives[open.branch].offset, "this has no #endif");
  }

 private:
  void problem(uint32_t offset, std::string message) {
    if (source_.problems.empty()) source_.problems.push_back({offset, std::move(message)});
  }

  void findGuard() {
    const std::vector<Directive>& all = source_.directives;
    const auto isOnce = [&](Index i) {
      return i < all.size() && all[i].nextCode == 1 && all[i].name == "pragma" &&
             source_[all[i].tokens.begin] == "once";
    };
    Index first = 0;
    if (isOnce(first)) source_.contentBegin = all[first++].lineEnd;
    if (first + 2 >= all.size() || all[first + 1].nextCode != 1 || all[first + 1].name != "define") return;
    const bool negated =
        all[first].name == "ifndef" || (all[first].name == "if" && source_[all[first].tokens.begin] == "!");
    if (!negated || !source_.mentions(all[first].tokens, source_[all[first + 1].tokens.begin])) return;
    Index last = first;
    for (int depth = 1; depth > 0 && ++last < all.size();) {
      depth += static_cast<int>(all[last].name.starts_with("if")) - static_cast<int>(all[last].name == "endif");
    }
    if (last + 1 != all.size() || all[last].nextCode != source_.codeEnd) return;
    guard_ = first;
    source_.contentBegin = all[isOnce(first + 2) ? first + 2 : first + 1].lineEnd;
  }

  void enterBranch(Index index) {
    const Directive& directive = source_.directives[index];
    Conditional& conditional = conditionals_.back();
    const Range test = directive.tokens;
    const bool namesAmd = test.size() <= 5 &&
                          source_.mentions(test, "__HIP_PLATFORM_AMD__ __HIP_PLATFORM_HCC__ __AMDGCN__ USE_ROCM") &&
                          !source_.mentions(test, "|| ==");
    const bool negated = directive.name.ends_with("ndef") || source_[test.begin] == "!";
    conditional.branch = index;
    conditional.disabled = test.size() == 1 && source_[test.begin] == "0";
    conditional.forAmd = conditional.elseIsForAmd || (namesAmd && !negated);
    conditional.elseIsForAmd |= namesAmd && negated;
    if (conditionals_.size() < 2) return;
    conditional.disabled |= conditionals_.end()[-2].disabled;
    conditional.forAmd |= conditionals_.end()[-2].forAmd;
  }

  void leaveBranch(const Directive& next) {
    Conditional& conditional = conditionals_.back();
    source_.directives[conditional.branch].branchEnd = next.offset;
    if (!conditional.disabled && !conditional.hasAfter) conditional.after = state_, conditional.hasAfter = true;
    state_ = conditional.before;
  }

  void readDirective(Index index) {
    Directive& directive = source_.directives[index];
    if (!conditionals_.empty() && conditionals_.back().branch != guard_) directive.branch = conditionals_.back().branch;
    const bool continues = directive.name.starts_with("el"), ends = directive.name == "endif";
    if (!continues) readDirectiveTokens(directive);
    if (directive.name.starts_with("if")) {
      conditionals_.push_back({.branch = index, .before = state_});
      enterBranch(index);
    } else if ((continues || ends) && conditionals_.empty()) {
      problem(directive.offset, format("this #{} has no #if", directive.name));
    } else if (continues) {
      leaveBranch(directive);
      enterBranch(index);
      readDirectiveTokens(directive);
    } else if (ends) {
      leaveBranch(directive);
      if (conditionals_.back().hasAfter) state_ = conditionals_.back().after;
      conditionals_.pop_back();
    }
  }

  void readDirectiveTokens(const Directive& directive) {
    const State outside = state_;
    state_ = {.statement = directive.name == "define" ? directive.body.begin : directive.tokens.begin};
    for (Index i = directive.tokens.begin; i < directive.tokens.end; ++i) read(i);
    state_ = outside;
  }

  void read(Index i) {
    Token& token = tokens_[i];
    token.parent = state_.open;
    token.scope = state_.scope;
    if (!conditionals_.empty())
      token.disabled = conditionals_.back().disabled, token.forAmd = conditionals_.back().forAmd;
    if (token.kind == TokenKind::Identifier && source_[i - 1] == "]" && isAmong(source_[i], "__device__ __host__")) {
      state_.lambda = i;
    }
    if (token.kind != TokenKind::Punctuation) return;
    const char c = source_[i][0];
    if (c == '{') openBrace(i);
    if (c == '(' || c == '[' || c == '{') state_.open = i;
    if (c == ')' || c == ']' || c == '}') close(i, c == ')' ? '(' : static_cast<char>(c - 2));
    if (c == ';' && (state_.open == kNone || source_[state_.open] == "{"))
      state_.statement = i + 1, state_.lambda = kNone;
  }

  void close(Index i, char opener) {
    const Index open = state_.open;
    if (open == kNone || source_[open][0] != opener) {
      // A macro may hold half of a construct.
      if (tokens_[i].directive == kNone && !tokens_[i].disabled) {
        problem(tokens_[i].offset, format("this '{}' closes nothing", source_[i]));
      }
      return;
    }
    tokens_[i].partner = open;
    tokens_[open].partner = i;
    tokens_[i].parent = state_.open = tokens_[open].parent;
    if (opener != '{') return;
    state_.statement = state_.scope == tokens_[open].scope && isInitializer(open) ? statementBefore_ : i + 1;
    state_.scope = tokens_[open].scope;
  }

  /// Whether a brace outside functions belongs to a constructor's initializers or to a default argument.
  bool isInitializer(Index open) const { return open == initializer_; }

  void openBrace(Index open) {
    Scope scope{.head = {state_.statement, open}, .outer = state_.scope};
    const bool inFunction = state_.scope != kNone && source_.scopes[state_.scope].kind == Scope::Function;
    const bool inBrackets = state_.open != kNone && source_[state_.open] != "{";
    bool isScope = false;
    if (state_.lambda != kNone && tokens_[state_.lambda].parent == state_.open) {
      scope = {.kind = Scope::Function, .head = {state_.lambda, open}, .outer = state_.scope};
      state_.lambda = kNone;
      isScope = true;
    } else if (inBrackets) {
      initializer_ = open;
    } else if (!inFunction || isAmong(source_[scope.head.begin], "struct class union enum")) {
      isScope = classify(scope);
    }
    if (isInitializer(open)) statementBefore_ = state_.statement;
    state_.statement = open + 1;
    if (!isScope) return;
    state_.scope = source_.scopes.size();
    source_.scopes.push_back(scope);
  }

  /// Fills in the kind and the name from the head. False for a block or an initializer.
  bool classify(Scope& scope) {
    Index keyword = kNone, parameters = kNone;
    bool inBases = false;
    for (Index i = scope.head.begin; i < scope.head.end; i = source_.skip(i)) {
      const std::string_view word = source_[i];
      if (word == "template" && source_.closingAngle(i + 1) != kNone) {
        i = source_.closingAngle(i + 1);
      } else if (word == "operator") {
        name(scope, i);
        for (i += 2; i < scope.head.end && source_[i] != "(";) ++i;
        parameters = i;
      } else if (isAmong(word, "= if for while switch do else try catch")) {
        if (word != "try" || parameters == kNone) return false;
      } else if (isAmong(word, "namespace struct class union enum") && source_[i - 1] != "enum") {
        keyword = i, parameters = kNone, inBases = false;
      } else if (word == ":" && !isAmong(source_[i - 1], "public protected private")) {
        inBases = true;
      } else if (word == "(" && !inBases && !isAmong(source_[i - 1], kAttributes) && scope.name != "operator") {
        parameters = i;
        name(scope, beforeTemplateArguments(i - 1, scope.head.begin));
      }
    }
    if (parameters == kNone) return keyword != kNone && nameType(scope, keyword);
    scope.kind = Scope::Function;
    const Index last = scope.head.end - 1;
    if (inBases && (source_.isIdentifier(last) || source_[last] == ">")) initializer_ = scope.head.end;
    return !isInitializer(scope.head.end);
  }

  Index beforeTemplateArguments(Index last, Index first) const {
    if (source_[last] != ">") return last;
    for (int depth = 0; last > first; --last) {
      depth += static_cast<int>(source_[last] == ">") - static_cast<int>(source_[last] == "<");
      if (depth == 0) return last - 1;
    }
    return last;
  }

  void name(Scope& scope, Index token) const {
    scope.nameToken = token;
    scope.name = source_[token];
    const Index colons = source_[token - 1] == "~" ? token - 2 : token - 1;
    scope.qualifier = source_[colons] == "::" ? source_[beforeTemplateArguments(colons - 1, scope.head.begin)] : "";
  }

  bool nameType(Scope& scope, Index keyword) const {
    scope.kind = source_[keyword] == "namespace" ? Scope::Namespace
                 : source_[keyword] == "enum"    ? Scope::Enum
                                                 : Scope::Class;
    scope.name = "";
    for (Index i = keyword + 1; i < scope.head.end && !isAmong(source_[i], ": <"); i = source_.skip(i)) {
      if (source_.isIdentifier(i) && !isAmong(source_[i], "class struct final") && source_[i + 1] != "(")
        name(scope, i);
    }
    return true;
  }

  Source& source_;
  std::vector<Token>& tokens_;
  State state_;
  std::vector<Conditional> conditionals_;
  Index guard_ = kNone;
  Index initializer_ = kNone, statementBefore_ = 0;
};

}  // namespace

void findStructure(Source& source) { Structure(source).run(); }

}  // namespace rewarp::port
