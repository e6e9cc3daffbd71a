#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

/// A subcommand is data: parsing, help and shell completion all follow from it. To add one, write a function that
/// returns its Command and list it in main.cpp.
namespace rewarp::cli {

constexpr int kExitGood = 0, kExitProblem = 1, kExitUsage = 2;

/// Ends the command with kExitUsage. Any other exception ends it with kExitProblem.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string name;   ///< "--output", or "SOURCE" for a positional argument.
  std::string value;  ///< What help calls its value, such as "DIR". Empty for a flag or a positional argument.
  std::string help;
  std::string alias;  ///< Such as "-o".
  bool required = false;
  bool repeatable = false;
  std::vector<std::string> choices;
  std::vector<std::string> suggestions;  ///< For completion, where other values are allowed too.

  bool positional() const { return !name.starts_with('-'); }
};

/// What the user gave, under each Option's `name`.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;
  std::vector<std::string> program;  ///< Never empty for a command that `takesProgram`.

  bool has(const std::string& name) const;
  std::optional<std::string> value(const std::string& name) const;
  std::vector<std::string> values(const std::string& name) const;
  /// Throws UsageError unless the value is a finite number of at least `minimum`.
  double number(const std::string& name, double fallback, double minimum) const;
};

struct Command {
  std::string name;
  std::string summary;  ///< Empty for one that only Rewarp itself runs.
  std::vector<std::string> examples;
  std::vector<Option> options;
  bool takesProgram = false;  ///< The options are followed by a program and its arguments, which are left untouched.
  std::function<int(const Arguments&)> run;
};

/// Runs the command that `words` select, or explains why not, and returns the exit status.
int dispatch(const std::vector<Command>& commands, std::vector<std::string> words);

}  // namespace rewarp::cli
