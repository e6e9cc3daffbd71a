#pragma once

#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "tools/port/source/source.h"

namespace rewarp::port {

/// Tells the program's own names from CUDA's where they are spelled alike, by where the program declares them.
class Ownership {
 public:
  /// `libraries` are those whose headers the project includes.
  void learn(const Source& source, const std::set<std::string_view>& libraries);
  /// For each token, whether it is one of the program's own names. Call it once all sources are learned.
  std::vector<bool> ownTokens(const Source& source) const;
  /// Whether the program declares it at file scope, in that source or in a header.
  bool isGlobal(const Source& source, std::string_view name) const;

 private:
  bool isMemberOf(std::string_view owner, std::string_view name, int depth = 0) const;
  bool isMemberInScope(const Source& source, Index token) const;

  std::set<std::pair<const Source*, std::string_view>> globals_;     ///< The source is null for a header.
  std::set<std::pair<std::string_view, std::string_view>> members_;  ///< Of classes and namespaces: owner, name.
  std::multimap<std::string_view, std::string_view> bases_;
};

bool isBuiltinType(std::string_view name);
/// Whether the identifier at `i` is being declared.
bool declares(const Source& source, Index i);
/// Whether a name follows "A::", as opposed to "::" or nothing.
bool isQualified(const Source& source, Index token);

}  // namespace rewarp::port
