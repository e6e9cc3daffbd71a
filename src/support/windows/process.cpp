#include "support/process.h"

#include <algorithm>

#include "support/environment.h"
#include "support/error.h"
#include "support/windows/inject.h"
#include "support/windows/spawn.h"

namespace rewarp {

using namespace windows;

namespace {

std::optional<std::string> programAt(const std::string& path) {
  const bool hasSuffix = path.find('.', path.find_last_of("/\\") + 1) != std::string::npos;
  for (const std::string suffix : {".exe", ".com", ".bat", ".cmd", ""}) {
    const std::wstring candidate = nativePath(path + suffix);
    const DWORD attributes =
        suffix.empty() && !hasSuffix ? INVALID_FILE_ATTRIBUTES : GetFileAttributesW(candidate.c_str());
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0)
      return portablePath(candidate);
  }
  return std::nullopt;
}

}  // namespace

ProcessResult runProcess(const std::vector<std::string>& command, const ProcessOptions& options) {
  const Descriptor input = createScratchFile(), output = createScratchFile(), errors = createScratchFile();
  if (!input.writeAll(options.input) || !SetFilePointerEx(handleOf(input), {}, nullptr, FILE_BEGIN)) {
    fail(Status::OperatingSystem, "cannot pass input to {}: {}", command.at(0), lastSystemError());
  }
  const auto code = Child(command, {options.environment, {handleOf(input), handleOf(output), handleOf(errors)}}).run();
  return {code, contentOf(output), contentOf(errors)};
}

std::vector<std::string> plainEnvironment() {
  std::vector<std::string> entries{format("{}={}", kRedirectVariable, kNoRedirection)};
  for (const char* name : {"SystemRoot", "TEMP", "TMP"}) {
    if (const auto value = environment(name)) entries.push_back(format("{}={}", name, *value));
  }
  return entries;
}

// Not in the working folder, which may hold anybody's files, unless the name has a suffix and so means a file.
std::optional<std::string> findProgram(const std::string& name) {
  if (name.find_first_of("/\\:") != std::string::npos) return programAt(name);
  for (const char* suffix : {".exe", ".EXE", ".com", ".bat", ".cmd"}) {
    if (auto here = name.ends_with(suffix) ? programAt(name) : std::nullopt) return here;
  }
  std::string folders = environment("PATH").value_or("");
  std::erase(folders, '"');
  for (size_t start = 0, end = 0; start < folders.size(); start = end + 1) {
    end = std::min(folders.find(';', start), folders.size());
    if (auto path = end > start ? programAt(folders.substr(start, end - start) + "/" + name) : std::nullopt)
      return path;
  }
  return std::nullopt;
}

}  // namespace rewarp
