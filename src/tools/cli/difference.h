#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rewarp::cli {

struct Likeness {
  /// Two numbers are alike if they differ by at most this, times the larger of 1 and their magnitudes.
  double tolerance = 0;
  std::vector<std::string> ignored;  ///< Lines of text that hold one of these do not count.
  size_t floatBytes = 0;             ///< 4 or 8 if binary data is an array of floating-point numbers.
};

/// Whether there is anything to compare: more than blank lines and ignored ones.
bool hasSubstance(std::string_view output, const Likeness& likeness);

/// Where two outputs first differ. Text may differ within the tolerance in numbers that have a point or an exponent.
std::optional<std::string> firstDifference(std::string_view first, std::string_view second, const Likeness& likeness);

}  // namespace rewarp::cli
