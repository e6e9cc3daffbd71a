// C++ leaves the order of a call's arguments open. On the host, GCC, which nvcc uses, begins with the last, and clang
// with the first. So `f(rand(), next(&i), a[i])` would give a port other data than its original. Arguments whose order
// matters are evaluated into constants first, from the last on. In device code both begin with the first.
#include <algorithm>
#include <ranges>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kRule = "order";

/// Whether the arguments hold anything that could change a variable. Most calls end here.
bool mayChangeAnything(const Job& job, Range arguments) {
  for (Index i = arguments.begin; i < arguments.end; ++i) {
    const std::string_view word = job.source[i];
    if (job.source.isIdentifier(i) ? job.facts.macros.definitions().contains(word)
                                   : word == "(" || word == "++" || word == "--" || word.ends_with('='))
      return true;
  }
  return false;
}

/// Where the name before `end` begins, with its qualifiers, objects, subscripts, template arguments and launch
/// configuration. kNone if it is no such name.
Index startOfName(const Source& source, Index end) {
  for (Index at = end - 1;; --at) {
    if (source[at] == "]" || source[at] == ">") {
      at = source[at] == "]" ? source.tokens[at].partner : source.openingAngle(at);
      if (at == kNone) break;
    } else if (!source.isIdentifier(at)) {
      break;
    } else if (!source.isMember(at) && !isQualified(source, at)) {
      return source[at - 1] == "::" ? at - 1 : at;
    } else {
      --at;
    }
  }
  return kNone;
}

/// Whether it names an object, as `*p`, `a[i++]` and `s.x` do, which a callee could take by reference.
bool isPlace(const Source& source, Range argument) {
  Index at = argument.begin;
  while (isAmong(source[at], "* ++ --")) ++at;
  const Index end = endOfPath(source, at);
  return source.isIdentifier(at) && (end == argument.end || (at > argument.begin && end + 1 == argument.end));
}

/// Whether it is an address, a lambda, a block for a macro or the declaration of a parameter.
bool isInert(const Source& source, Range argument) {
  if (argument.size() == 2 && source[argument.begin] == "&") return true;
  const bool hasDefault = source.functionAt(argument.begin) == nullptr && source.mentions(argument, "=");
  return hasDefault || (source[argument.end - 1] == "}" && source.mentions(argument, ";"));
}

class OrderPorter {
 public:
  explicit OrderPorter(Job& job) : job_(job), source_(job.source), effects_(job.facts.effects) {
    const bool mayBeC = extensionOf(source_.path) == ".h";
    isCpp_ =
        mayBeC ? source_.mentions({1, source_.codeEnd}, ":: template __device__ __global__") : !isCFile(source_.path);
  }

  void run() {
    // Backwards, so that inner calls come first.
    for (Index i = source_.tokens.size(); i-- > 1;) {
      if (source_.opensParentheses(i)) portCall(i);
      if (source_[i] == ")" && isAmong(source_[i + 1], "+ - * /")) checkOperator(i + 1);
    }
  }

 private:
  /// Where the code runs, or 0 if it is none of our business.
  unsigned placeOf(Index token) const {
    if (source_.tokens[token].forAmd) return 0;
    if (const Scope* function = source_.functionAt(token)) return job_.facts.placeOf(source_, *function);
    const Directive* macro = source_.macroAt(token);
    if (source_.tokens[token].directive != kNone && (macro == nullptr || token < macro->body.begin)) return 0;
    return job_.facts.mayRunOnDevice(source_, token) ? kDevice : kHost;
  }

  void report(Index token, std::string_view what) {
    const std::string message =
        format("clang evaluates {} in another order than GCC, which begins with the last", what);
    if (job_.isOnlyForNvcc()) return job_.left(token, kRule, message + "; give each a statement of its own");
    job_.hint(token, kRule, message + "; this matters if nvcc compiled this file");
  }

  /// An overloaded operator is a call too.
  void checkOperator(Index symbol) {
    const Index open = source_.tokens[symbol - 1].partner;
    Index second = symbol + 1;
    while (source_.isIdentifier(second) && (source_.isMember(second + 2) || source_[second + 1] == "::")) second += 2;
    if (open == kNone || !source_.opensParentheses(second + 1) || (placeOf(symbol) & kHost) == 0) return;
    const Index first = startOfName(source_, open);
    if (first == kNone || !(effects_.givesObject(source_[open - 1]) || effects_.givesObject(source_[second]))) return;
    const Access left = effects_.accessOf(source_, {first, symbol});
    if (left.conflictsWith(effects_.accessOf(source_, {symbol + 1, source_.skip(second + 1)})))
      report(symbol, "these operands");
  }

  struct EarlyArguments {
    std::vector<Range> ranges;
    /// Whether one only names what an argument to its left changes. Its value then depends on how the callee takes it.
    bool isAmbiguous = false;
  };

  /// The arguments that must be evaluated before one to their left.
  EarlyArguments earlyOf(const std::vector<Range>& arguments) const {
    EarlyArguments early;
    Access before;
    // A variable alone is not disturbed by a change of what it points to.
    Access::Names variablesBefore;
    for (const Range argument : arguments) {
      if (isInert(source_, argument)) continue;
      const Access access = effects_.accessOf(source_, argument);
      const std::string_view first = source_[argument.begin];
      const bool isVariable = argument.size() == 1 && !job_.facts.macros.definitions().contains(first);
      const auto isAssigned = [&](std::string_view variable) { return access.assigned.contains(variable); };
      if (isVariable ? before.assigned.contains(first)
                     : access.conflictsWith(before) || std::ranges::any_of(variablesBefore, isAssigned)) {
        early.ranges.push_back(argument);
        early.isAmbiguous |= access.assigned.empty() && access.reached.empty() && isPlace(source_, argument);
      }
      if (isVariable) {
        variablesBefore.insert(first);
      } else {
        before.add(access);
      }
    }
    return early;
  }

  /// Whether a macro of the project hands more than one of its arguments to one call.
  bool passesArgumentsOn(std::string_view name) const {
    for (const auto& [source, macro] : job_.facts.macros.definitions().at(name)) {
      const auto isPassed = [&](Range argument) {
        return std::ranges::any_of(macro->parameters, [&](auto word) { return source->mentions(argument, word); });
      };
      if (macro->parameters.empty() || source->mentions(macro->body, "__VA_ARGS__")) return true;
      for (Index i = macro->body.begin; i < macro->body.end; ++i) {
        if (std::ranges::count_if(source->arguments(i), isPassed) > 1) return true;
      }
    }
    return false;
  }

  /// A constant would outlive a temporary that it points into, and cannot hold a list.
  bool fitsConstant(Range argument) const {
    if (source_[argument.begin] == "{" || source_.mentions(argument, "c_str data ... __VA_ARGS__")) return false;
    const auto& macros = job_.facts.macros.definitions();
    const auto isList = [](const Macros::Definition& macro) {
      return macro.source->splitAtCommas(macro.directive->body).size() > 1;
    };
    const auto macro = macros.find(source_[argument.begin]);
    return macro == macros.end() || std::ranges::none_of(macro->second, isList);
  }

  bool keepsItsPlace(Range argument) const {
    if (job_.facts.macros.definitions().contains(source_[argument.begin])) return false;
    const Index open = endOfPath(source_, argument.begin);
    const bool isOneCall = source_.opensParentheses(open) && source_.skip(open) == argument.end;
    return isOneCall ? effects_.givesPlace(source_[open - 1]) : isPlace(source_, argument);
  }

  /// Replaces the arguments with constants, and returns the declarations of those.
  std::string hoist(const std::vector<Range>& arguments) {
    std::string declarations;
    for (const Range argument : arguments | std::views::reverse) {
      const std::string name = format("rewarpArgument{}", ++constants_);
      const std::string value = job_.render(argument);
      if (placeOf(argument.begin) == kHost) {
        declarations += format("{} {} = {}; ", keepsItsPlace(argument) ? "auto&&" : "const auto", name, value);
        job_.replace(argument, name);
      } else {
        declarations += format("const auto {} = REWARP_EARLY_ON_HOST({}); ", name, value);
        job_.replace(argument, name + "()");
        job_.need(sectionNamed("order"), argument.begin);
      }
    }
    return declarations;
  }

  /// The start of `TYPE name(...);` if that is a statement in a block, or kNone.
  Index startOfDeclaration(Index name) const {
    Index start = startOfName(source_, name);
    if (start != kNone && source_[start - 1] == "const") --start;
    return start != kNone && isAmong(source_[start - 1], "; { }") ? start : kNone;
  }

  bool isDeclaration(Range call) const {
    const std::string_view before = source_[call.begin - 1];
    if (before == ",") {
      const Range rest = source_.statementAt(call.begin);
      return source_[source_.tokens[call.begin].parent] == "{" && source_[rest.end - 1] == ";";
    }
    if (before == ">") return startOfDeclaration(call.begin) != kNone && isAmong(source_[call.end], "; ,");
    return source_.isIdentifier(call.begin - 1) && !isAmong(before, "return else do throw") &&
           !(source_.macroAt(call.begin) != nullptr && source_.macroAt(call.begin)->body.begin == call.begin);
  }

  /// False if the call stands where its arguments cannot be taken out of it.
  bool rewrite(Range call, const std::vector<Range>& early) {
    if (source_[call.begin - 1] == "new") --call.begin;
    const auto staysInCall = [&](Range argument) { return !fitsConstant(argument); };
    const bool isInCode = source_.functionAt(call.begin) != nullptr || source_.macroAt(call.begin) != nullptr;
    if (!isCpp_ || !isInCode || source_.hasDirectiveWithin(call) || std::ranges::any_of(early, staysInCall))
      return false;
    if (isDeclaration(call)) {
      const Index start = startOfDeclaration(call.begin);
      if (start != kNone) job_.replace({start, start + 1}, hoist(early) + job_.render({start, start + 1}));
      return start != kNone;
    }
    // The lambda returns a copy, and "[[" would open an attribute.
    if (isAmong(source_[call.end], ". = += -= *= /= ++ --") || source_[call.begin - 1] == "[") return false;
    const bool isUnused = isAmong(source_[call.begin - 1], "; { } else") && source_[call.end] == ";";
    const std::string before = format("[&] {{ {}{}", hoist(early), isUnused ? "" : "return ");
    const Index open = source_.tokens[call.end - 1].partner;
    if (source_[open - 1] == ">" && isLaunch(source_, source_.openingAngle(open - 1))) {
      // A later rule may still change a launch.
      job_.surround(call, before, "; }()");
    } else {
      job_.replace(call, format("{}{}; }}()", before, job_.render(call)));
    }
    return true;
  }

  void portCall(Index open) {
    const std::string_view name = source_[open - 1];
    const bool followsName = source_.isIdentifier(open - 1) || name == ">" || name == "]";
    if (!followsName || isAmong(name, "if for while switch return sizeof decltype")) return;
    const std::vector<Range> arguments = source_.arguments(open);
    const unsigned place = arguments.size() < 2 ? 0 : placeOf(open);
    if ((place & kHost) == 0 || !mayChangeAnything(job_, {open + 1, arguments.back().end})) return;
    const EarlyArguments early = earlyOf(arguments);
    if (early.ranges.empty()) return;
    const bool isOwnMacro = job_.facts.macros.definitions().contains(name);
    if (isOwnMacro && !passesArgumentsOn(name)) return;
    const Index start = startOfName(source_, open);
    const bool opensLambda = name == "]" && start == kNone;
    if (opensLambda) return;
    const bool mayBeMacro = isOwnMacro || (contains(name, "_") && name == upperCase(name));
    // A function for both sides needs the support header, whose macro takes only values.
    const auto isNoValue = [&](Range argument) { return keepsItsPlace(argument); };
    const bool suitsPlace = place == kHost || (job_.isOnlyForNvcc() && std::ranges::none_of(early.ranges, isNoValue));
    if (suitsPlace && !early.isAmbiguous && !mayBeMacro && start != kNone &&
        rewrite({start, source_.skip(open)}, early.ranges)) {
      job_.changed(start, kRule, "these arguments are still evaluated from the last to the first");
    } else {
      report(open - 1, place == kHost ? "these arguments" : "these arguments, on the host,");
    }
  }

  Job& job_;
  const Source& source_;
  const Effects& effects_;
  bool isCpp_ = false;
  int constants_ = 0;
};

}  // namespace

void portOrderOfArguments(Job& job) { OrderPorter(job).run(); }

}  // namespace rewarp::port
