#include "tools/port/project/report.h"

#include <algorithm>

#include "support/format.h"

namespace rewarp::port {
namespace {

std::string counted(size_t count, std::string_view noun) {
  return format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

size_t changedFiles(const Project& project) {
  return std::count_if(project.files.begin(), project.files.end(), [](const File& file) { return file.changed(); });
}

}  // namespace

std::string describe(const std::string& file, const Finding& finding) {
  const char* label = finding.verdict == Verdict::Left ? "left" : finding.verdict == Verdict::Hint ? "hint" : "changed";
  return format("{}:{}:{}: {}: {} [{}]\n", file, finding.line, finding.column, label, finding.message, finding.rule);
}

std::string textReport(const Project& project, bool verbose) {
  std::string text;
  for (const File& file : project.files) {
    for (const Finding& finding : file.findings)
      text += verbose || finding.verdict != Verdict::Changed
                  ? describe(file.origin.empty() ? file.path : file.origin, finding)
                  : "";
  }
  const size_t left = project.count(Verdict::Left);
  return text + format("{} in {}, {}, {} left to do by hand\n", counted(project.count(Verdict::Changed), "change"),
                       counted(changedFiles(project), "file"), counted(project.count(Verdict::Hint), "hint"),
                       left == 0 ? "nothing" : counted(left, "thing"));
}

}  // namespace rewarp::port
