#include "tools/port/facts/effects.h"

#include <algorithm>
#include <utility>

#include "tools/port/facts/ownership.h"
#include "tools/port/facts/vector_names.h"

namespace rewarp::port {
namespace {

/// State that has no name of its own gets one that starts with "{": this for every generator and file, and a function's
/// text for its static variables.
constexpr std::string_view kSequence = "{sequence}";
constexpr std::string_view kReadingFunctions = "fgetc getc getchar fgets fread fscanf scanf getline strtok va_arg";
constexpr std::string_view kChangingMethods =
    "push pop push_back pop_back push_front pop_front emplace emplace_back insert erase clear resize fetch_add "
    "fetch_sub release";
constexpr int kDeepestCall = 40;

/// The standard library's generators and input streams.
bool isSequenceType(std::string_view name) {
  return name.starts_with("mt19937") || name.starts_with("minstd_rand") || name.starts_with("ranlux") ||
         name.ends_with("_engine") || name.ends_with("_distribution") ||
         isAmong(name, "random_device knuth_b istream ifstream fstream istringstream stringstream");
}

/// The generators of C and of other libraries: rand, drand48, random, gsl_rng_uniform and their like.
bool isNamedLikeDraw(std::string_view name) {
  return std::ranges::any_of(split(name, '_'), [](std::string_view word) {
    return word.ends_with("rand48") || isAmong(word, "rand random randn arc4random ran rng");
  });
}

/// What such a function changes plays no part in a run that goes well.
bool reportsTrouble(std::string_view function) {
  const std::string name = lowerCase(function);
  return name.ends_with("error") || name.ends_with("warn") || name.ends_with("warning") || name.ends_with("exception");
}

/// Whether an operator such as "*" or "&" has no left operand.
bool isUnary(const Source& source, Index token) {
  if (source.isIdentifier(token - 1)) return isAmong(source[token - 1], "return else");
  return !source.is(token - 1, TokenKind::Number) && source[token - 1] != "]";
}

bool isCalled(const Source& source, Index name) { return source.opensParentheses(name + 1); }

/// Whether an operator that assigns starts at the token. "<<=" is three tokens.
bool assigns(const Source& source, Index token) {
  const bool shifts = isAmong(source[token], "< >") && source[token + 1] == source[token] && source[token + 2] == "=";
  return shifts || isAmong(source[token], "= += -= *= /= %= &= |= ^= ++ --");
}

/// Notes what the operators around a variable do to it.
void addUse(const Source& source, Index variable, Access& access) {
  const std::string_view name = source[variable];
  access.read.insert(name);
  const Index end = endOfPath(source, variable);
  if (source[end] == "=" && declares(source, variable)) return;
  const bool isDereferenced = source[variable - 1] == "*" && isUnary(source, variable - 1);
  const bool steps = isAmong(source[variable - 1], "++ --") || isAmong(source[end], "++ --");
  const bool isIndirect = source.mentions({variable, end}, "[ ->");
  if (steps || (assigns(source, end) && !isDereferenced)) (isIndirect ? access.reached : access.assigned).insert(name);
  // As in `*p = 1`, `*p++ = 1`, `(*p)++` and `++*p`.
  const Index after =
      isAmong(source[end], "++ --") || (source[variable - 2] == "(" && source[end] == ")") ? end + 1 : end;
  if (isDereferenced && (assigns(source, after) || isAmong(source[variable - 2], "++ --"))) access.reached.insert(name);
  if (end > variable + 1 && source[end] == "(" && isAmong(source[end - 1], kChangingMethods))
    access.reached.insert(name);
}

/// The variable at the start of the path that ends with `member`, or kNone.
Index ownerOf(const Source& source, Index member) {
  Index at = member;
  while (source.isMember(at)) {
    for (at -= 2; source[at] == "]" && source.tokens[at].partner != kNone;) at = source.tokens[at].partner - 1;
  }
  return source.isIdentifier(at) ? at : kNone;
}

/// Notes that a callee changes the argument or, if `isReached`, what it points to.
void addChangeOf(const Source& source, Range argument, bool isReached, Access& access) {
  const bool isAddress = source[argument.begin] == "&";
  const Index variable = isAmong(source[argument.begin], "& *") ? argument.begin + 1 : argument.begin;
  if (!source.isIdentifier(variable) || isCalled(source, variable)) return;
  const bool isItself = isAddress == isReached && !source.mentions(argument, "[ -> *");
  (isItself ? access.assigned : access.reached).insert(source[variable]);
}

/// The name that a parameter declares.
std::string_view nameOf(const Source& source, Range parameter) {
  Index end = parameter.begin;
  while (end < parameter.end && !isAmong(source[end], "= [")) end = source.skip(end);
  return source[end - 1];
}

/// The variables that code declares, apart from static ones.
Access::Names localsOf(const Source& source, Range code) {
  Access::Names locals;
  bool isStatic = false;
  for (Index i = code.begin; i < code.end; ++i) {
    isStatic = isAmong(source[i], "static thread_local") || (isStatic && source[i] != ";");
    if (!source.isIdentifier(i) || isStatic) continue;
    if (declares(source, i) || (source[i - 1] == ">" && isAmong(source[i + 1], "= ; ( {"))) locals.insert(source[i]);
  }
  return locals;
}

bool isStaticIn(const Source& source, Range code, std::string_view name) {
  for (Index i = code.begin; i < code.end; ++i) {
    if (isAmong(source[i], "static thread_local") && source.mentions(source.statementAt(i), name)) return true;
  }
  return false;
}

}  // namespace

Index endOfPath(const Source& source, Index variable) {
  Index end = variable + 1;
  while (source[end] == "[" || (source.isMember(end + 1) && source.isIdentifier(end + 1)))
    end = source[end] == "[" ? source.skip(end) : end + 2;
  return end;
}

bool Access::conflictsWith(const Access& other) const {
  const auto disturbs = [](const Access& writer, const Access& reader) {
    return std::ranges::any_of(reader.read, [&](std::string_view name) { return writer.changes(name); });
  };
  return disturbs(*this, other) || disturbs(other, *this);
}

void Access::add(const Access& other) {
  read.insert(other.read.begin(), other.read.end());
  assigned.insert(other.assigned.begin(), other.assigned.end());
  reached.insert(other.reached.begin(), other.reached.end());
}

void Effects::learn(const Source& source) {
  for (const Scope& scope : source.scopes) {
    if (scope.kind == Scope::Class) classes_.insert(scope.name);
    if (scope.kind == Scope::Function && scope.nameToken != kNone) learnFunction(source, scope);
  }
  for (const Directive& macro : source.directives) {
    if (macro.name != "define" || macro.body.size() == 0) continue;
    const Index name = macro.tokens.begin;
    const std::vector<Range> parameters = macro.parameters.empty() ? std::vector<Range>() : source.arguments(name + 1);
    bodies_.emplace(source[name], Body{Body::Closure, &source, parameters, macro.body});
  }
  for (Index i = 1; i < source.codeEnd; ++i) {
    if (!source.isIdentifier(i) || source.isMember(i)) continue;
    learnSharedVariable(source, i);
    learnType(source, i);
    if (source[i + 1] == "=") learnCallable(source, i);
  }
}

void Effects::learnFunction(const Source& source, const Scope& function) {
  const bool isInClass = function.outer != kNone && source.scopes[function.outer].kind == Scope::Class;
  const std::string_view owner = isInClass ? source.scopes[function.outer].name : function.qualifier;
  const bool isCallOperator = function.name == "operator" && source[function.nameToken + 1] == "(";
  if (function.name == "operator" && !isCallOperator) return;
  // A constructor changes the members of a new object only.
  const Body body{.kind = owner.empty() || owner == function.name ? Body::Function : Body::Method,
                  .source = &source,
                  .parameters = source.arguments(function.nameToken + (isCallOperator ? 3 : 1)),
                  .code = {function.head.end, source.skip(function.head.end)}};
  const std::string_view name = isCallOperator ? owner : function.name;
  const Range result{function.head.begin, function.nameToken - (function.qualifier.empty() ? 0 : 2)};
  if (source[result.end - 1] == "&" && !source.mentions(result, "const")) placeGivers_.insert(name);
  (isCallOperator ? callOperators_ : bodies_).emplace(name, body);
}

void Effects::learnSharedVariable(const Source& source, Index name) {
  const Token& token = source.tokens[name];
  const bool isLocal = source.functionAt(name) != nullptr || (token.parent != kNone && source[token.parent] != "{");
  if (isLocal || !declares(source, name)) return;
  const bool isInClass = token.scope != kNone && source.scopes[token.scope].kind == Scope::Class;
  (isInClass ? members_ : globals_).insert(source[name]);
}

/// As in `Type name;` and `Type<T>& name(...)`.
void Effects::learnType(const Source& source, Index type) {
  Index name = source.afterName(type);
  if (source[name] == "&") ++name;
  if (!source.isIdentifier(name) || isBuiltinType(source[type]) || !isAmong(source[name + 1], "; = ( { , )")) return;
  types_[source[name]].insert(source[type]);
  if (isSequenceType(source[type])) sequences_.insert(source[name]);
}

/// As in `name = [&] {...}`, `auto name = std::bind(distribution, engine)` and `using Name = std::mt19937`.
void Effects::learnCallable(const Source& source, Index name) {
  const Index value = name + 2;
  if (source[value] == "[") {
    const Body lambda{Body::Closure, &source, source.arguments(source.skip(value)), source.statementAt(value)};
    bodies_.emplace(source[name], lambda);
  } else if (isAmong(source[name - 1], "auto using")) {
    const std::string_view maker = source[source[value + 1] == "::" ? value + 2 : value];
    if (maker == "bind" || isSequenceType(maker)) sequences_.insert(source[name]);
  }
}

const Access::Names& Effects::typesOf(std::string_view name) const {
  static const Access::Names kUnknown;
  const auto found = types_.find(name);
  return found == types_.end() ? kUnknown : found->second;
}

bool Effects::givesObject(std::string_view function) const {
  const auto isClass = [&](std::string_view name) { return classes_.contains(name) || elementsOf(name) != 0; };
  return isClass(function.starts_with("make_") ? function.substr(5) : function) ||
         std::ranges::any_of(typesOf(function), isClass);
}

bool Effects::givesPlace(std::string_view function) const {
  const auto gives = [&](std::string_view name) { return placeGivers_.contains(name); };
  if (bodies_.contains(function)) return gives(function) && !classes_.contains(function);
  return function == "at" || std::ranges::any_of(typesOf(function), gives);
}

bool Effects::advancesSequence(const Source& source, Index token) const {
  const std::string_view name = source[token];
  const auto isSequence = [&](std::string_view word) { return sequences_.contains(word); };
  if (isCalled(source, token)) {
    // A function elsewhere may have the name of a distribution, such as `dist`.
    const bool isGenerator = isSequence(name) || std::ranges::any_of(typesOf(name), isSequence);
    if (isGenerator && source.arguments(token + 1).size() < 2) return true;
    return !bodies_.contains(name) && (isAmong(name, kReadingFunctions) || isNamedLikeDraw(name));
  }
  // As in `uniform_int_distribution<>(0, 9)(engine)`, `file.get()` and `file >> x`.
  const bool isDrawnFrom = source[token - 2] == ")" && source[token - 1] == "(" && source[token + 1] == ")";
  const bool isRead = source.isMember(token + 2) ? isAmong(source[token + 2], "get getline read")
                                                 : source[token + 1] == ">" && source[token + 2] == ">";
  return (isDrawnFrom || isRead) && isSequence(name);
}

Access Effects::accessOf(const Source& source, Range code) const {
  Access access;
  for (Index i = code.begin; i < code.end; ++i) {
    if (!source.isIdentifier(i)) continue;
    if (advancesSequence(source, i)) access.add({.read = {kSequence}, .assigned = {kSequence}});
    if (!source.isMember(i)) addUse(source, i, access);
    addCall(source, i, access);
  }
  return access;
}

bool Effects::belongsToStandardLibrary(const Source& source, Index name) const {
  if (!source.isMember(name)) return isQualified(source, name) && source[name - 2] == "std";
  const Access::Names& types = typesOf(source[name - 2]);
  const auto isContainer = [](std::string_view type) {
    return isAmong(type, "vector string array map set deque list");
  };
  const auto isOwn = [&](std::string_view type) { return classes_.contains(type); };
  return std::ranges::any_of(types, isContainer) && std::ranges::none_of(types, isOwn);
}

void Effects::addCall(const Source& source, Index name, Access& access) const {
  const Index open = source.afterName(name);
  const auto body = bodies_.find(source[name]);
  // A macro without parameters needs no parentheses.
  const bool isPlainMacro = body != bodies_.end() && body->second.parameters.empty() &&
                            body->second.source->macroAt(body->second.code.begin) != nullptr;
  if ((!source.opensParentheses(open) && !isPlainMacro) || source[name].ends_with("_cast")) return;
  const std::vector<Range> arguments = isPlainMacro ? std::vector<Range>() : source.arguments(open);
  const bool isStandard = belongsToStandardLibrary(source, name);
  // Others' functions take the address of a variable in order to set it.
  for (const Range argument : arguments) {
    if ((body == bodies_.end() || isStandard) && argument.size() == 2 && source[argument.begin] == "&")
      addChangeOf(source, argument, true, access);
  }
  if (isStandard || reportsTrouble(source[name])) return;
  const Summary& summary = summaryOf({source[name], source.isMember(name), arguments.size()});
  access.add(summary.outer);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (summary.assignedParameters.contains(i)) addChangeOf(source, arguments[i], false, access);
    if (summary.reachedParameters.contains(i)) addChangeOf(source, arguments[i], true, access);
  }
  // The object is the path before a method, the variable that is called, or the caller's own.
  const Index object = source.isMember(name) || body == bodies_.end() ? ownerOf(source, name) : kNone;
  if (object == kNone ? !source.isMember(name) : source[object] == "this") {
    access.add(summary.members);
  } else if (object != kNone && !(summary.members.assigned.empty() && summary.members.reached.empty())) {
    access.reached.insert(source[object]);
  }
}

bool Effects::Body::takes(size_t arguments) const {
  const auto isRequired = [&](Range parameter) {
    return !source->mentions(parameter, "= ...") && source->spelling(parameter) != "void";
  };
  const bool takesMore = !parameters.empty() && source->mentions(parameters.back(), "...");
  return std::cmp_greater_equal(arguments, std::ranges::count_if(parameters, isRequired)) &&
         (takesMore || arguments <= parameters.size());
}

const Effects::Summary& Effects::summaryOf(const Callee& callee) const {
  // A recursive call finds the summary that is being made.
  const auto [place, isNew] = summaries_.try_emplace(callee);
  Summary& summary = place->second;
  if (!isNew || depth_ == kDeepestCall) return summary;
  const auto addEach = [&](const auto& bodies, std::string_view name) {
    for (auto [next, last] = bodies.equal_range(name); next != last; ++next) {
      const Body& body = next->second;
      if ((!callee.followsObject || body.kind == Body::Method) && body.takes(callee.arguments))
        summarize(body, summary);
    }
  };
  ++depth_;
  addEach(bodies_, callee.name);
  if (!bodies_.contains(callee.name)) {
    for (const std::string_view type : typesOf(callee.name)) addEach(callOperators_, type);
  }
  --depth_;
  return summary;
}

void Effects::summarize(const Body& body, Summary& summary) const {
  const Source& source = *body.source;
  const Access access = accessOf(source, body.code);
  Access::Names own = localsOf(source, body.code);
  for (size_t i = 0; i < body.parameters.size(); ++i) {
    const Range parameter = body.parameters[i];
    const std::string_view name = nameOf(source, parameter);
    own.insert(name);
    const bool isReference = source.mentions(parameter, "&") || source.macroAt(parameter.begin) != nullptr;
    const bool isPointer = source.mentions(parameter, "* [");
    if (isReference && access.assigned.contains(name)) summary.assignedParameters.insert(i);
    if ((isReference || isPointer) && access.reached.contains(name)) summary.reachedParameters.insert(i);
  }
  for (const auto kind : {&Access::read, &Access::assigned, &Access::reached}) {
    for (const std::string_view name : access.*kind) {
      if (own.contains(name)) continue;
      if (body.kind == Body::Method && (name == "this" || members_.contains(name))) {
        (summary.members.*kind).insert(name);
      } else if (body.kind == Body::Closure || name.starts_with('{') || globals_.contains(name)) {
        (summary.outer.*kind).insert(name);
      } else if (kind != &Access::read && isStaticIn(source, body.code, name)) {
        const std::string_view statics = source.spelling(body.code);
        summary.outer.add({.read = {statics}, .assigned = {statics}});
      }
    }
  }
}

}  // namespace rewarp::port
