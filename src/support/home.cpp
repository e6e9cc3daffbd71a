#include "support/home.h"

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/log.h"
#include "support/platform.h"

namespace rewarp {
namespace {

constexpr const char* kLibraryFolder = "/lib/rewarp";
constexpr std::string_view kNoteHeading = "Rewarp's home, version 1\n";

/// Libraries are staged at any depth of an application's folder.
std::optional<std::string> readNoteAbove(const std::string& ownFolder) {
  for (std::string folder = ownFolder;; folder = folderOf(folder)) {
    const std::string note = format("{}/{}", folder, kHomeNote);
    // The note chooses code to run. Whoever can write beside the library can do that anyway.
    if (factsOf(note) && (folder == ownFolder || isTrustedFolder(folderOf(note)))) {
      const std::string text = readFile(note);
      return text.starts_with(kNoteHeading) ? std::optional(text.substr(kNoteHeading.size())) : std::nullopt;
    }
    if (folder == folderOf(folder)) return std::nullopt;
  }
}

std::optional<std::string> findHome() try {
  const std::string own = ownBinaryPath(), folder = folderOf(own);
  if (folder.ends_with(kLibraryFolder)) return folder;
  if (own.ends_with(format("/bin/rewarp{}", kProgramSuffix))) return folderOf(folder) + kLibraryFolder;
  return readNoteAbove(folder);
} catch (const Error& error) {
  debug(error.what());
  return std::nullopt;
}

}  // namespace

std::string homeNoteFor(const std::string& libraryFolder) { return std::string(kNoteHeading) + libraryFolder; }

const std::optional<std::string>& homeFolder() {
  static const auto& home = *new std::optional(findHome());
  return home;
}

std::optional<std::string> carriedFile(const std::string& name) {
  if (!homeFolder()) return std::nullopt;
  const std::string path = format("{}/carried/{}", *homeFolder(), name);
  return factsOf(path) ? std::optional(path) : std::nullopt;
}

std::vector<std::string> openBlasCandidates() {
  if (const auto carried = carriedFile(kOnWindows ? "scipy_openblas.dll" : "libscipy_openblas.so")) return {*carried};
  if (kOnWindows) return {"libopenblas.dll"};
  return {"libopenblas.so.0", "liblapack.so.3"};
}

}  // namespace rewarp
