#pragma once

#include <map>
#include <set>
#include <string>

#include "tools/port/rewrite.h"

/// A tree for both vendors keeps CUDA's names. A build for HIP finds stand-ins for CUDA's headers, which define each
/// name as its counterpart. Only lines that need more than that are written twice.
namespace rewarp::port {

constexpr std::string_view kStandInFolder = "rewarp_hip";

class DualTree {
 public:
  explicit DualTree(const Facts& facts) : facts_(facts) {}

  /// Every source must be learned, with its ordinary port, before any is merged.
  void learn(const Source& source, const Ported& ported);
  /// The source as it builds for both.
  Ported merge(const Source& source, const Ported& ported) const;
  /// By their paths in the project.
  std::map<std::string, std::string> standIns(bool hasSupportHeader) const;

 private:
  /// What the name is defined as. Empty if it cannot be a macro.
  std::string_view macroFor(std::string_view name) const;

  const Facts& facts_;
  std::map<std::string_view, std::map<std::string, size_t>> targets_;  ///< How often each name became each other one.
  std::set<std::string_view> kept_;                                    ///< Names that stay as they are somewhere.
  std::map<std::string, std::string> headers_;                         ///< HIP's, by CUDA's.
};

}  // namespace rewarp::port
