#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rewarp::cli {

/// A replaced library's interface, as the build describes it in the share folder.
struct Interface {
  std::string library;  ///< Such as "cublas".
  std::vector<std::string> prefixes;
  std::string code;                                ///< The type of its results.
  std::map<std::string, std::string> unsupported;  ///< From function to reason.
  std::map<std::string, std::vector<std::pair<std::string, std::string>>>
      parameters;                                                   ///< Names and types, by function.
  std::map<std::string, std::map<std::string, std::string>> enums;  ///< By type, then decimal value.

  /// Whether the name is of this library's form, though it may be of a version that we do not know.
  bool covers(const std::string& function) const;
};

std::vector<Interface> loadInterfaces();

}  // namespace rewarp::cli
