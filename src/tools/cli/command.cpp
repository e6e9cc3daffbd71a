#include "tools/cli/command.h"

#include <cmath>
#include <cstdlib>

#include "support/format.h"

namespace rewarp::cli {

bool Arguments::has(const std::string& name) const { return given.contains(name); }

std::optional<std::string> Arguments::value(const std::string& name) const {
  return has(name) ? std::optional(given.at(name).back()) : std::nullopt;
}

std::vector<std::string> Arguments::values(const std::string& name) const {
  return has(name) ? given.at(name) : std::vector<std::string>();
}

double Arguments::number(const std::string& name, double fallback, double minimum) const {
  const auto text = value(name);
  if (!text) return fallback;
  char* end = nullptr;
  const double parsed = std::strtod(text->c_str(), &end);
  if (text->empty() || *end != '\0' || !std::isfinite(parsed) || parsed < minimum) {
    throw UsageError(format("{} takes a number of at least {}, not '{}'", name, minimum, *text));
  }
  return parsed;
}

}  // namespace rewarp::cli
