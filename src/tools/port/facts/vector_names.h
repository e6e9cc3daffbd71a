#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "tools/port/source/source.h"

namespace rewarp::port {

/// The number of elements of a type such as float3, or 0.
int elementsOf(std::string_view type);

/// The names that may stand for one of CUDA's vector types in a project that uses any: the parameters of templates, and
/// aliases and macros that are made of those or of vectors.
class VectorNames {
 public:
  explicit VectorNames(const std::vector<const Source*>& sources);

  bool mayBeVector(std::string_view name) const { return names_.contains(name); }

 private:
  void learn(const Source& source);

  std::set<std::string_view> names_;
};

/// Whether the token declares a type parameter of a template.
bool isTypeParameter(const Source& source, Index token);

}  // namespace rewarp::port
