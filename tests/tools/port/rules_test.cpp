// Each file in rules/ holds examples:
//
//     === [PATH: ]title
//     the input
//     --- becomes        the output; without this part or the next, nothing may change
//     --- reports        a line "LINE:COLUMN left|hint RULE" for each finding; without this part, nothing may be left
#include <gtest/gtest.h>

#include <random>

#include "support/file.h"
#include "support/format.h"
#include "tools/port/project/build_files.h"

namespace rewarp::port {
namespace {

struct Example {
  std::string title, path = "example.h", input, part, expected;
};

std::vector<Example> examples() {
  std::vector<Example> all;
  for (const char* file : {"rules/names.txt", "rules/left.txt", "rules/builds.txt"}) {
    const std::string text = readFile(file);
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("=== ")) {
        all.push_back({std::string(line.substr(4))});
        if (contains(line, ": ")) all.back().path = line.substr(4, line.find(": ") - 4);
      } else if (line.starts_with("--- ")) {
        all.back().part = line.substr(4);
      } else {
        (all.back().part.empty() ? all.back().input : all.back().expected) += format("{}\n", line);
      }
    }
  }
  return all;
}

Ported port(const std::string& path, const std::string& text) {
  const FlagContext context{.dual = path.starts_with("dual/")};
  if (path.ends_with("Makefile")) return portMakefile(path, text, context);
  if (path == "CMakePresets.json") return portPresets(text, context);
  if (path == "meson.build") return portMeson(text, context);
  if (path == "setup.py") return portSetupPy(text, context);
  return path.ends_with(".txt") ? portCMake(path, text, context) : portText(path, text);
}

std::string reportOf(const Ported& ported, bool withHints) {
  std::string report;
  for (const Finding& finding : ported.findings) {
    if (finding.verdict == Verdict::Changed || (finding.verdict == Verdict::Hint && !withHints)) continue;
    report += format("{}:{} {} {}\n", finding.line, finding.column, finding.verdict == Verdict::Left ? "left" : "hint",
                     finding.rule);
  }
  return report;
}

TEST(Rules, GiveTheExpectedTextAndReport) {
  for (const Example& example : examples()) {
    SCOPED_TRACE(example.title);
    const Ported ported = port(example.path, example.input);
    const bool reports = example.part == "reports";
    EXPECT_EQ(reportOf(ported, reports), reports ? example.expected : "");
    if (!reports) EXPECT_EQ(ported.text, example.part.empty() ? example.input : example.expected);
    EXPECT_EQ(port(example.path, ported.text).text, ported.text);
  }
}

TEST(Rules, KeepLineEndsAndByteOrderMarks) {
  const auto asOnWindows = [](const std::string& text) { return "\xEF\xBB\xBF" + replaceAll(text, "\n", "\r\n"); };
  for (const Example& example : examples()) {
    if (example.part != "becomes") continue;
    EXPECT_EQ(port(example.path, asOnWindows(example.input)).text, asOnWindows(example.expected)) << example.title;
  }
}

TEST(Rules, SurviveDamagedInput) {
  std::mt19937 random(1);
  for (const Example& example : examples()) {
    for (int round = 0; round < 60; ++round) {
      std::string text = example.input;
      const size_t at = random() % text.size();
      text.replace(at, round % 3 == 0 ? kNowhere : random() % 6, round % 2, "{}()<>\"'#\\,:"[random() % 12]);
      EXPECT_NO_THROW(port(example.path, text)) << text;
    }
  }
}

TEST(Makefile, ShowsHipsHeadersToCFilesAsNvccDoes) {
  const std::string ported = portMakefile("Makefile", "a.o: a.c\n\tnvcc -c a.c\n", {.hasCudaInC = true}).text;
  EXPECT_TRUE(ported.starts_with("ROCM_PATH ?= /opt/rocm\n"));
  EXPECT_TRUE(contains(ported, " -I$(ROCM_PATH)/include -D__HIP_PLATFORM_AMD__\n"));
}

// The formatter may break a long list of names, whose rest then reads as a plain comment.
TEST(SupportHeader, HasNoBrokenListOfNames) {
  const std::string code = supportCode(~Sections{0});
  for (const std::string_view line : split(code, '\n')) {
    EXPECT_FALSE(line.starts_with("// cu") || line.starts_with("// __")) << line;
  }
}

}  // namespace
}  // namespace rewarp::port
