#include "tools/cli/difference.h"

#include <algorithm>
#include <cctype>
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

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetterOrDigit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// A place in a line, which may look at what is around it.
struct Cursor {
  std::string_view line;
  size_t at = 0;

  bool atEnd() const { return at >= line.size(); }
  /// A space beyond either end.
  char operator[](ptrdiff_t offset) const { return at + offset < line.size() ? line[at + offset] : ' '; }
  ptrdiff_t afterDigits(ptrdiff_t offset) const {
    while (isDigit((*this)[offset])) ++offset;
    return offset;
  }
};

struct Number {
  std::string_view text;  ///< Empty if there is no number.
  bool isWhole = true;

  /// NaN if it is beyond the range of a double.
  double value() const {
    double result = NAN;
    std::from_chars(text.data(), text.data() + text.size(), result);
    return result;
  }
};

/// A point or an exponent makes a number real only where it cannot be punctuation. So 1.5, .5 and 1e-09 are real, but
/// "got 12." ends a sentence, "id.12" and "1.2.3" are names, and "3412e-5678" is a part of an identifier.
Number numberAt(const Cursor& c) {
  const ptrdiff_t first = c[0] == '-' ? 1 : 0, point = c.afterDigits(first);
  const bool continuesName = first == 0 && c[-1] == '.' && isDigit(c[-2]);
  const bool mayStartWithPoint = first == 1 || !(isLetterOrDigit(c[-1]) || std::strchr("._)]", c[-1]) != nullptr);
  const ptrdiff_t fractionEnd = c.afterDigits(point + 1);
  const bool hasFraction = c[point] == '.' && fractionEnd > point + 1 && !continuesName &&
                           (point > first || mayStartWithPoint) &&
                           !(c[fractionEnd] == '.' && isDigit(c[fractionEnd + 1]));
  if (point == first && !hasFraction) return {};

  // NumPy prints 1.e-05.
  const ptrdiff_t mantissaEnd = hasFraction ? fractionEnd : point + (c[point] == '.' ? 1 : 0);
  const bool isSigned = c[mantissaEnd + 1] == '+' || c[mantissaEnd + 1] == '-';
  const ptrdiff_t exponent = mantissaEnd + (isSigned ? 2 : 1), exponentEnd = c.afterDigits(exponent);
  const bool mayHaveExponent = hasFraction || (isSigned && point == first + 1 && !isLetterOrDigit(c[-1]));
  const bool hasExponent = mayHaveExponent && (c[mantissaEnd] == 'e' || c[mantissaEnd] == 'E') &&
                           exponentEnd > exponent && exponentEnd <= exponent + 3;
  const ptrdiff_t end = hasExponent ? exponentEnd : hasFraction ? fractionEnd : point;
  return {.text = c.line.substr(c.at, end), .isWhole = !hasFraction && !hasExponent};
}

// Whole numbers are counts, indices and parts of checksums, so they must be equal.
bool numbersAlike(const Number& x, const Number& y, double tolerance) {
  if (x.text == y.text) return true;
  return !(x.isWhole && y.isWhole) && !std::isnan(x.value()) && alike(x.value(), y.value(), tolerance);
}

bool linesAlike(Cursor a, Cursor b, double tolerance) {
  while (!a.atEnd() && !b.atEnd()) {
    const Number x = numberAt(a), y = numberAt(b);
    if (x.text.empty() || y.text.empty()) {
      if (a.line[a.at++] != b.line[b.at++]) return false;
      continue;
    }
    if (!numbersAlike(x, y, tolerance)) return false;
    a.at += x.text.size();
    b.at += y.text.size();
    // As in NumPy's "1." against "0.9999999".
    if (x.isWhole && !y.isWhole && a[0] == '.' && b[0] != '.') ++a.at;
    if (y.isWhole && !x.isWhole && b[0] == '.' && a[0] != '.') ++b.at;
  }
  return a.atEnd() && b.atEnd();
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
    if (a && b && linesAlike({*a}, {*b}, likeness.tolerance)) continue;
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

bool hasSubstance(std::string_view output, const Likeness& likeness) {
  if (likeness.floatBytes != 0 || output.find('\0') != output.npos) return !output.empty();
  Lines lines{output};
  while (const auto line = lines.next(likeness.ignored)) {
    if (line->find_first_not_of(" \t\r") != line->npos) return true;
  }
  return false;
}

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
