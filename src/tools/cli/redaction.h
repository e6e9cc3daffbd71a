#pragma once

#include <map>
#include <string>
#include <vector>

namespace rewarp::cli {

/// Takes out of a text what would identify the user or let others act as them.
class Redactor {
 public:
  /// It finds the user's names, home and secret variables by itself.
  explicit Redactor(const std::vector<std::string>& programArguments);

  std::string operator()(std::string text) const;

 private:
  void hide(const std::string& secret, const char* label);

  /// From secret to label, the longest first.
  std::vector<std::pair<std::string, std::string>> secrets_;
};

}  // namespace rewarp::cli
