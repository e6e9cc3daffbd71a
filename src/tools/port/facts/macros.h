#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/port/source/source.h"

namespace rewarp::port {

/// A token of one of the project's sources.
using Site = std::pair<const Source*, Index>;

/// Follows the project's macros from where they are used to the names that "##" makes.
class Macros {
 public:
  struct Definition {
    const Source* source;
    const Directive* directive;
  };

  void define(const Source& source);
  /// Call it once, after `define` has seen every source.
  void followUses(const std::vector<const Source*>& sources);

  const std::unordered_map<std::string_view, std::vector<Definition>>& definitions() const { return definitions_; }
  bool isDefinedAs(std::string_view name, std::string_view body) const;
  /// What the run of pastes that starts at a token makes. Null if no use of its macro was seen.
  const std::set<std::string>* pastedAt(Site first) const;
  const std::map<Site, std::set<std::string>>& pasted() const { return pasted_; }
  /// Whether the token is an argument that is pasted or only made into a string, so that its spelling matters.
  bool isSpelledOut(Site argument) const { return spelledOut_.contains(argument); }
  /// Whether such an argument is used as it is too.
  bool isAlsoUsed(Site argument) const { return used_.contains(argument); }

 private:
  struct Argument {
    std::string_view text;  ///< Known only if it is a single token.
    Site origin{};
    std::string_view start;  ///< The first of several tokens, which is what `cuda##call` pastes of `Free(p)`.
  };

  void findMacrosThatSpell();
  void copyFindings(const Definition& from, const Definition& to);
  void expand(std::string_view name, const std::vector<Argument>& arguments, int depth);
  void walk(const Definition& definition, const std::vector<Argument>& arguments, int depth);
  Argument expanded(Argument argument) const;

  std::unordered_map<std::string_view, std::vector<Definition>> definitions_;
  // Many files may define a macro in the same words. Uses are followed only into the first of those.
  std::unordered_map<std::string_view, Definition> byText_;
  std::unordered_map<std::string_view, std::vector<Definition>> distinct_;
  std::vector<std::pair<Definition, Definition>> repeats_;  ///< A later one, and the first.
  std::set<std::string_view> spelling_;  ///< Macros that paste or make strings, or use one that pastes.
  std::map<Site, std::set<std::string>> pasted_;
  std::set<Site> spelledOut_, used_, stringified_;
  int budget_ = 0;
};

}  // namespace rewarp::port
