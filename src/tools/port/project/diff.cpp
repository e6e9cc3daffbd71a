// Porting changes lines where they stand, so the nearest pair of equal lines after a difference aligns the texts well.
#include <algorithm>

#include "support/format.h"
#include "tools/port/project/report.h"

namespace rewarp::port {
namespace {

constexpr size_t kContext = 3, kFarthest = 200;

using Lines = std::vector<std::string_view>;

struct Row {
  char mark;
  std::string_view text;
  size_t before, after;  ///< How many lines of each text precede it.
};

Lines linesOf(std::string_view text) {
  Lines lines;
  for (; !text.empty(); text.remove_prefix(lines.back().size()))
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
  return lines;
}

/// How many lines of each text to pass over.
std::pair<size_t, size_t> realign(const Lines& a, size_t i, const Lines& b, size_t j) {
  for (size_t distance = 1; distance < kFarthest; ++distance) {
    for (size_t skip = 0; skip <= distance; ++skip) {
      const size_t x = i + skip, y = j + distance - skip;
      if (x < a.size() && y < b.size() && a[x] == b[y] && (a[x].size() > 8 || distance < 8))
        return {skip, distance - skip};
    }
  }
  return {std::min(kFarthest / 2, a.size() - i), std::min(kFarthest / 2, b.size() - j)};
}

std::vector<Row> align(const Lines& a, const Lines& b) {
  std::vector<Row> rows;
  for (size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    if (i < a.size() && j < b.size() && a[i] == b[j]) {
      rows.push_back({' ', a[i], i, j});
      ++i, ++j;
      continue;
    }
    auto [removed, added] = realign(a, i, b, j);
    for (; removed > 0; --removed, ++i) rows.push_back({'-', a[i], i, j});
    for (; added > 0; --added, ++j) rows.push_back({'+', b[j], i, j});
  }
  return rows;
}

std::string hunk(const std::vector<Row>& rows, size_t begin, size_t end) {
  std::string body;
  size_t before = 0, after = 0;
  for (size_t i = begin; i < end; ++i) {
    before += rows[i].mark != '+' ? 1 : 0;
    after += rows[i].mark != '-' ? 1 : 0;
    body += format("{}{}{}", rows[i].mark, rows[i].text,
                   rows[i].text.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
  }
  return format("@@ -{},{} +{},{} @@\n{}", rows[begin].before + std::min<size_t>(before, 1), before,
                rows[begin].after + std::min<size_t>(after, 1), after, body);
}

}  // namespace

std::string diffOf(const Project& project) {
  std::string diff;
  for (const File& file : project.files) {
    if (!file.changed()) continue;
    diff += format("--- {}\n+++ b/{}\n", file.origin.empty() ? "/dev/null" : "a/" + file.path, file.path);
    const std::vector<Row> rows = align(linesOf(file.before), linesOf(file.after));
    for (size_t first = 0; first < rows.size(); ++first) {
      if (rows[first].mark == ' ') continue;
      size_t last = first;
      for (size_t i = first; i < rows.size() && i <= last + 2 * kContext + 1; ++i)
        last = rows[i].mark == ' ' ? last : i;
      diff += hunk(rows, first - std::min(first, kContext), std::min(last + 1 + kContext, rows.size()));
      first = last;
    }
  }
  return diff;
}

}  // namespace rewarp::port
