#include "tools/port/project/diagnostics.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>

namespace rewarp::port {
namespace {

/// A build may name a file from any folder, so the path that shares the longest end with it wins.
std::optional<size_t> fileNamed(std::string_view name, const Project& project) {
  std::string path = "/" + std::filesystem::path(name).lexically_normal().generic_string();
  while (path.starts_with("/../")) path.erase(0, 3);
  std::optional<size_t> best;
  for (size_t i = 0; i < project.files.size(); ++i) {
    const std::string own = "/" + project.files[i].path;
    if (project.files[i].kind != File::Code || !(path.ends_with(own) || own.ends_with(path))) continue;
    if (own == path) return i;
    if (!best || own.size() > project.files[*best].path.size() + 1) best = i;
  }
  return best;
}

/// `place` is PATH:LINE or PATH:LINE:COLUMN.
std::optional<CompileError> errorAt(std::string_view place, const Project& project) {
  uint32_t line = 0;
  for (size_t colon = place.rfind(':'); colon != kNowhere && colon + 1 < place.size() && isDigit(place[colon + 1]);
       colon = place.rfind(':')) {
    std::from_chars(place.data() + colon + 1, place.data() + place.size(), line);
    place = place.substr(0, colon);
  }
  const std::optional<size_t> file = line == 0 ? std::nullopt : fileNamed(place, project);
  if (!file) return std::nullopt;
  const std::vector<uint32_t>& lines = project.files[*file].originalLines;
  return CompileError{.file = *file, .line = line <= lines.size() ? lines[line - 1] : line};
}

}  // namespace

std::vector<CompileError> errorsIn(std::string_view log, const Project& project) {
  constexpr std::string_view kIncluded = "In file included from ";
  std::vector<CompileError> errors;
  std::optional<CompileError> includer;
  bool awaitsPlace =
      false;  // The last error was in a foreign header, and a note may name a better line than its #include.
  std::string message;
  for (const std::string_view line : split(log, '\n')) {
    if (line.starts_with(kIncluded)) {
      const auto place = errorAt(line.substr(kIncluded.size(), line.find_last_of(":,") - kIncluded.size()), project);
      if (place) includer = place;
      continue;
    }
    const size_t error = std::min(line.find(": error: "), line.find(": fatal error: ")), note = line.find(": note: ");
    if (contains(line, ": warning: ")) awaitsPlace = false;
    if (error == kNowhere && (note == kNowhere || !awaitsPlace)) continue;
    std::optional<CompileError> place = errorAt(line.substr(0, std::min(error, note)), project);
    if (error != kNowhere) {
      message = line.substr(line.find("error: ", error) + 7);
      awaitsPlace = !place && includer && isDigit(line[error - 1]);
      if (awaitsPlace) place = includer;
    } else if (place) {
      errors.pop_back();
      awaitsPlace = false;
    }
    if (place) errors.push_back({place->file, place->line, message});
  }
  return errors;
}

void leaveErrors(const std::vector<CompileError>& errors, Project& project) {
  for (const CompileError& error : errors) {
    std::vector<Finding>& findings = project.files[error.file].findings;
    const auto isThere = [&](const Finding& each) { return each.verdict == Verdict::Left && each.line == error.line; };
    if (std::ranges::any_of(findings, isThere)) continue;
    const auto later = std::ranges::find_if(findings, [&](const Finding& each) { return each.line > error.line; });
    findings.insert(later, {.verdict = Verdict::Left, .rule = "compile", .message = error.message, .line = error.line});
  }
}

}  // namespace rewarp::port
