#include <algorithm>

// dtl 1.20 assigns to a member in `void enableTrivial() const`, which clang 19 and later reject though nobody calls it.
// This makes the `const` a part of a return type.
#pragma GCC diagnostic ignored "-Wignored-qualifiers"
#define enableTrivial() \
  enableTrivial();      \
  auto unusedEnableTrivial() -> void
#include <dtl/dtl.hpp>
#undef enableTrivial

#include "support/format.h"
#include "tools/port/project/report.h"

namespace rewarp::port {
namespace {

using Lines = std::vector<std::string_view>;

/// Each with its line end.
Lines linesOf(std::string_view text) {
  Lines lines;
  for (; !text.empty(); text.remove_prefix(lines.back().size()))
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
  return lines;
}

/// A name as git writes it, which is also how patch reads it: in C's quotes if it has anything but plain characters.
std::string nameInDiff(const std::string& name) {
  std::string quoted;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    quoted += byte < ' ' || c == '"' || c == '\\' ? format("\\{:03o}", byte) : std::string(1, c);
  }
  return quoted == name && !contains(name, " ") ? name : format("\"{}\"", quoted);
}

std::string hunksOf(const File& file) {
  dtl::Diff<std::string_view, Lines> diff(linesOf(file.before), linesOf(file.after));
  diff.compose();
  diff.composeUnifiedHunks();
  std::string text;
  for (const auto& hunk : diff.getUniHunks()) {
    // A range without lines is named by the line before it.
    text += format("@@ -{},{} +{},{} @@\n", hunk.b == 0 ? 0 : hunk.a, hunk.b, hunk.d == 0 ? 0 : hunk.c, hunk.d);
    for (const auto& part : {hunk.common[0], hunk.change, hunk.common[1]}) {
      for (const auto& [line, edit] : part) {
        text += edit.type == dtl::SES_ADD ? '+' : edit.type == dtl::SES_DELETE ? '-' : ' ';
        text += line;
        if (!line.ends_with('\n')) text += "\n\\ No newline at end of file\n";
      }
    }
  }
  return text;
}

}  // namespace

std::string diffOf(const Project& project) {
  std::string diff;
  for (const File& file : project.files) {
    if (!file.changed()) continue;
    diff += format("--- {}\n+++ {}\n{}", file.origin.empty() ? "/dev/null" : nameInDiff("a/" + file.path),
                   nameInDiff("b/" + file.path), hunksOf(file));
  }
  return diff;
}

}  // namespace rewarp::port
