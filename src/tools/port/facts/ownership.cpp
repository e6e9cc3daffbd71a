#include "tools/port/facts/ownership.h"

#include <algorithm>

#include "tools/port/names/names.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kNotTypes =
    "return else do case new delete throw sizeof goto typedef using typename struct class union enum namespace const "
    "volatile static extern inline constexpr virtual friend explicit register mutable operator defined and or not "
    "public private protected co_return __device__ __host__ __global__ __shared__ __constant__ __forceinline__";

/// Names with two underscores are reserved, so a program that declares one is extending CUDA's.
bool mayBeOwn(const Source& source, Index i) {
  return source.isIdentifier(i) && !source[i].starts_with("__") &&
         (findName(source[i]) != nullptr || source[i] == "cub");
}

const Scope* scopeAt(const Source& source, Index i) {
  return source.tokens[i].scope == kNone ? nullptr : &source.scopes[source.tokens[i].scope];
}

bool isDirectlyInBraces(const Source& source, Index i) {
  return source.tokens[i].parent == kNone || source[source.tokens[i].parent] == "{";
}

/// Whether "T" in "T * name" is a type, as opposed to a factor.
bool startsDeclaration(const Source& source, Index type) {
  if (isBuiltinType(source[type]) || source[type].ends_with("_t")) return true;
  const bool inCode = source.functionAt(type) != nullptr || source.macroAt(type) != nullptr;
  if (source[type] == ">") return !inCode;
  return source.isIdentifier(type) &&
         (isAmong(source[type - 1], "; { } const static struct") || (!inCode && isAmong(source[type - 1], "( , :")));
}

/// Whether the comma before a name separates declarators.
bool continuesDeclaration(const Source& source, Index comma) {
  if (!isDirectlyInBraces(source, comma) || source.macroAt(comma) != nullptr) return false;
  Index first = comma;
  for (int steps = 0; steps < 200 && first > 1 && !isAmong(source[first - 1], "; { }"); ++steps) --first;
  if (isAmong(source[first], "public private protected")) first += 2;
  while (isAmong(source[first], "const static constexpr volatile __shared__ __device__ __constant__")) ++first;
  const bool named = source.isIdentifier(first) && !isAmong(source[first], kNotTypes) && source.isIdentifier(first + 1);
  return (named || isBuiltinType(source[first])) && source[first + 1] != "(" && !source.mentions({first, comma}, "<");
}

/// Where a local variable or a parameter goes out of scope.
Index endOfLocal(const Source& source, Index i) {
  const Index parent = source.tokens[i].parent;
  if (parent == kNone || source.tokens[parent].partner == kNone) return i + 1;
  Index end = source.tokens[parent].partner;
  if (source[parent] == "{") return end;
  while (!source.is(end, TokenKind::End) && !isAmong(source[end], "{ ;")) end = source.skip(end);
  return source.skip(end);
}

bool isLocal(const Source& source, Index i) {
  return source.functionAt(i) != nullptr || !isDirectlyInBraces(source, i);
}

/// The named class or namespace that a declaration belongs to. Plain enumerations and nameless namespaces are open.
const Scope* ownerOf(const Source& source, Index i) {
  const Scope* scope = scopeAt(source, i);
  const auto isOpen = [&] {
    return scope->kind == Scope::Enum ? !source.mentions(scope->head, "class struct")
                                      : scope->kind == Scope::Namespace && scope->name.empty();
  };
  while (scope != nullptr && isOpen()) scope = scope->outer == kNone ? nullptr : &source.scopes[scope->outer];
  return scope;
}

/// A global declaration of a name that CUDA's headers also declare is an overload or a forward declaration.
bool clashesWithCuda(std::string_view spelling, const std::set<std::string_view>& libraries) {
  const Name* name = findName(spelling);
  if (name == nullptr) return libraries.contains("cub");
  if (name->hip.empty() && name->provision == nullptr) return false;
  if (name->library.empty()) return spelling.starts_with("cuda") || spelling.starts_with("atomic");
  return name->library == "runtime" || libraries.contains(name->library);
}

}  // namespace

bool isBuiltinType(std::string_view name) {
  return isAmong(name, "void bool char short int long float double signed unsigned auto size_t");
}

bool declares(const Source& source, Index i) {
  const std::string_view before = source[i - 1], after = source[i + 1];
  if (const Directive* macro = source.macroAt(i); macro != nullptr && i <= macro->body.begin)
    return i == macro->tokens.begin;
  const Scope* scope = scopeAt(source, i);
  if (scope != nullptr && scope->kind == Scope::Enum) return isAmong(before, "{ ,") && isDirectlyInBraces(source, i);
  if (isAmong(before, "struct class union enum namespace")) return isAmong(after, "{ :");
  if (before == "using") return after == "=";
  if (!isAmong(after, "; , = ( ) [ { :")) return false;
  const bool inCode = source.functionAt(i) != nullptr || source.tokens[i].directive != kNone;
  Index type = i - 1;
  while (isAmong(source[type], "* & const __restrict__")) --type;
  if (after == "(" && inCode && !isBuiltinType(source[type]) && source[type] != "cudaError_t") return false;
  if (source[type] == ",") return after != ")" && continuesDeclaration(source, type);
  // Nobody calls a pointer warpSize, and mistaking a product for a declaration would give wrong results.
  if (source.mentions({type, i}, "* &") || source[type] == ">")
    return source[i] != "warpSize" && startsDeclaration(source, type);
  // In "unsigned const x" the type has been passed, but in "static const X" it has yet to come.
  return source.isIdentifier(type) && !isAmong(source[type], kNotTypes);
}

bool isQualified(const Source& source, Index token) {
  if (source[token - 1] != "::") return false;
  return source[token - 2] == ">" || (source.isIdentifier(token - 2) && !isAmong(source[token - 2], kNotTypes));
}

void Ownership::learn(const Source& source, const std::set<std::string_view>& libraries) {
  for (const Scope& scope : source.scopes) {
    for (Index i = scope.nameToken; scope.kind == Scope::Class && i < scope.head.end; ++i) {
      if (i != scope.nameToken && source.isIdentifier(i)) bases_.emplace(scope.name, source[i]);
    }
  }
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source.tokens[i].forAmd || !mayBeOwn(source, i) || !declares(source, i) || isLocal(source, i)) continue;
    if (const Scope* owner = ownerOf(source, i)) {
      members_.emplace(owner->name, source[i]);
    } else if (!clashesWithCuda(source[i], libraries)) {
      globals_.emplace(isTranslationUnit(source.path) ? &source : nullptr, source[i]);
    }
  }
}

bool Ownership::isGlobal(const Source& source, std::string_view name) const {
  // nvcc declares warpSize itself, so a header that does too is not for CUDA files.
  if (name == "warpSize" && extensionOf(source.path).starts_with(".cu")) return false;
  return globals_.contains({nullptr, name}) || globals_.contains({&source, name});
}

bool Ownership::isMemberOf(std::string_view owner, std::string_view name, int depth) const {
  if (members_.contains({owner, name})) return true;
  const auto [first, last] = bases_.equal_range(owner);
  return depth < 4 &&
         std::any_of(first, last, [&](const auto& base) { return isMemberOf(base.second, name, depth + 1); });
}

bool Ownership::isMemberInScope(const Source& source, Index token) const {
  for (Index i = source.tokens[token].scope; i != kNone; i = source.scopes[i].outer) {
    const Scope& scope = source.scopes[i];
    const std::string_view owner = scope.kind == Scope::Function ? scope.qualifier : scope.name;
    if ((!owner.empty() || scope.kind == Scope::Class) && isMemberOf(owner, source[token])) return true;
  }
  return false;
}

std::vector<bool> Ownership::ownTokens(const Source& source) const {
  std::vector<bool> own(source.tokens.size());
  std::map<std::string_view, Index> localUntil;
  std::set<std::string_view> usedNamespaces;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source[i] == "using" && source[i + 1] == "namespace") usedNamespaces.insert(source[i + 2]);
    if (!mayBeOwn(source, i)) continue;
    const std::string_view name = source[i];
    if (isLocal(source, i) && declares(source, i)) localUntil[name] = std::max(localUntil[name], endOfLocal(source, i));
    const Directive* macro = source.macroAt(i);
    if (isQualified(source, i)) {
      // An enumerator may follow the name of its enumeration.
      own[i] = findName(source[i - 2]) == nullptr;
    } else if (source[i - 1] == "::" || isGlobal(source, name)) {
      own[i] = isGlobal(source, name);
    } else {
      own[i] =
          source.isMember(i) || i < localUntil[name] || isMemberInScope(source, i) ||
          (macro != nullptr && std::count(macro->parameters.begin(), macro->parameters.end(), name) > 0) ||
          std::any_of(usedNamespaces.begin(), usedNamespaces.end(), [&](auto used) { return isMemberOf(used, name); });
    }
  }
  return own;
}

}  // namespace rewarp::port
