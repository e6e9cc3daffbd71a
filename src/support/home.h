#pragma once

#include <optional>
#include <string>
#include <vector>

// The installation that this code belongs to, and what it carries.
namespace rewarp {

/// Below a folder in which libraries are staged, the note that leads them back to their installation.
inline constexpr const char* kHomeNote = ".rewarp-stage/home";

/// The text of that note.
std::string homeNoteFor(const std::string& libraryFolder);

/// The installation's lib/rewarp. Absent for a library that someone has copied out of it.
const std::optional<std::string>& homeFolder();

/// A program or library of other makers' that packages carry. Absent if this installation does not.
std::optional<std::string> carriedFile(const std::string& name);

/// The paths or names under which to load OpenBLAS or another LAPACK, best first.
std::vector<std::string> openBlasCandidates();

}  // namespace rewarp
