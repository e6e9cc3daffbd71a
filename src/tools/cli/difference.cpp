#include "tools/cli/difference.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "support/format.h"

namespace rewarp::cli {
namespace {

bool alike(double a, double b, double tolerance) {
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return std::abs(a - b) <= tolerance * std::max({1.0, std::abs(a), std::abs(b)});
}

struct Number {
  double value = 0;
  std::string_view text;  ///< Empty if there is no number.

  bool whole() const { return text.find('.') == text.npos && text.find_first_of("+-", 1) == text.npos; }
};

Number numberAt(std::string_view text) {
  const size_t digit = text.find_first_of("0123456789");
  Number number;
  if (digit > 2) return number;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number.value);
  if (error == std::errc()) number.text = {text.data(), end};
  return number;
}

// Whole numbers are counts, indices and parts of checksums, so they must be equal.
bool linesAlike(std::string_view a, std::string_view b, double tolerance) {
  while (!a.empty() && !b.empty()) {
    const Number x = numberAt(a.substr(0, 400)), y = numberAt(b.substr(0, 400));
    if (!x.text.empty() && !y.text.empty()) {
      if (x.whole() && y.whole() ? x.text != y.text : !alike(x.value, y.value, tolerance)) return false;
      a.remove_prefix(x.text.size());
      b.remove_prefix(y.text.size());
    } else if (a[0] == b[0]) {
      a.remove_prefix(1);
      b.remove_prefix(1);
    } else {
      return false;
    }
  }
  return a.empty() && b.empty();
}

struct Lines {
  std::string_view rest;
  size_t number = 0;

  std::optional<std::string_view> next(const std::vector<std::string>& ignored) {
    while (!rest.empty()) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      ++number;
      if (std::none_of(ignored.begin(), ignored.end(), [&](auto& part) { return line.find(part) != line.npos; }))
        return line;
    }
    return std::nullopt;
  }
};

std::optional<std::string> textDifference(Lines first, Lines second, const Likeness& likeness) {
  const auto quoted = [](auto line) { return line ? format("'{:.200}'", *line) : "nothing"; };
  while (true) {
    const auto a = first.next(likeness.ignored), b = second.next(likeness.ignored);
    if (!a && !b) return std::nullopt;
    if (a && b && linesAlike(*a, *b, likeness.tolerance)) continue;
    return format("line {}: {} against {}", a ? first.number : second.number, quoted(a), quoted(b));
  }
}

template <class Real>
std::optional<std::string> arrayDifference(std::string_view first, std::string_view second, double tolerance) {
  for (size_t i = 0; i < first.size() / sizeof(Real); ++i) {
    Real a, b;
    std::memcpy(&a, first.data() + i * sizeof a, sizeof a);
    std::memcpy(&b, second.data() + i * sizeof b, sizeof b);
    if (!alike(a, b, tolerance)) return format("element {}: {} against {}", i, a, b);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> firstDifference(std::string_view first, std::string_view second, const Likeness& likeness) {
  if (first == second) return std::nullopt;
  if (likeness.floatBytes == 0 && first.find('\0') == first.npos && second.find('\0') == second.npos) {
    return textDifference({first}, {second}, likeness);
  }
  if (first.size() != second.size()) return format("{} bytes against {}", first.size(), second.size());
  if (likeness.floatBytes == 0 || first.size() % likeness.floatBytes != 0) {
    return format("byte {}", std::mismatch(first.begin(), first.end(), second.begin()).first - first.begin());
  }
  return likeness.floatBytes == 4 ? arrayDifference<float>(first, second, likeness.tolerance)
                                  : arrayDifference<double>(first, second, likeness.tolerance);
}

}  // namespace rewarp::cli
