#pragma once

#include <map>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tools/port/source/source.h"

namespace rewarp::port {

/// The variables that a piece of code uses, by their names. After `int n; int next(int* p) { return *p += n++; }`,
/// the code `next(sums)` assigns n, reaches sums, and reads both. A generator of random numbers or a file counts as a
/// variable that each use assigns.
struct Access {
  using Names = std::set<std::string_view>;

  Names read;
  Names assigned;  ///< The variable itself changes.
  Names reached;   ///< What it points to changes, or one of its methods changes it.

  bool changes(std::string_view name) const { return assigned.contains(name) || reached.contains(name); }
  /// Whether it matters which of the two runs first.
  bool conflictsWith(const Access& other) const;
  void add(const Access& other);
};

/// Works out what code reads and changes, through the project's functions, macros and named lambdas. Overloads with as
/// many parameters count as one, and a change through a local copy of a pointer goes unnoticed.
class Effects {
 public:
  void learn(const Source& source);

  /// Call it once all sources are learned.
  Access accessOf(const Source& source, Range code) const;
  /// Whether a call of that name gives an object of one of the project's classes, or a vector.
  bool givesObject(std::string_view function) const;
  /// Whether it gives a reference through which the caller may assign.
  bool givesPlace(std::string_view function) const;

 private:
  struct Body {
    /// A closure, which is a macro or a lambda, uses the variables around it.
    enum Kind : uint8_t { Function, Method, Closure } kind = Function;
    const Source* source = nullptr;
    std::vector<Range> parameters;
    Range code;

    bool takes(size_t arguments) const;
  };

  /// What a call does beyond the callee's own variables.
  struct Summary {
    Access outer, members;
    std::set<size_t> assignedParameters, reachedParameters;
  };

  struct Callee {
    std::string_view name;
    bool followsObject = false;  ///< As in `a.name()`.
    size_t arguments = 0;

    auto operator<=>(const Callee&) const = default;
  };

  void learnFunction(const Source& source, const Scope& function);
  void learnSharedVariable(const Source& source, Index name);
  void learnType(const Source& source, Index type);
  void learnCallable(const Source& source, Index name);
  const Access::Names& typesOf(std::string_view name) const;
  bool advancesSequence(const Source& source, Index token) const;
  bool belongsToStandardLibrary(const Source& source, Index name) const;
  void addCall(const Source& source, Index name, Access& access) const;
  const Summary& summaryOf(const Callee& callee) const;
  void summarize(const Body& body, Summary& summary) const;

  std::unordered_multimap<std::string_view, Body> bodies_;
  std::unordered_multimap<std::string_view, Body> callOperators_;  ///< By their class.
  std::unordered_map<std::string_view, Access::Names> types_;      ///< Of variables, and of functions' results.
  Access::Names globals_, members_, classes_, sequences_;
  Access::Names placeGivers_;  ///< Functions, and classes for their operator().
  mutable std::map<Callee, Summary> summaries_;
  mutable int depth_ = 0;
};

/// The token after a variable with its members and subscripts, such as `a.b[i]->c`.
Index endOfPath(const Source& source, Index variable);

}  // namespace rewarp::port
