#pragma once

#include <string>
#include <string_view>
#include <vector>

// For code that does the work of another program, inside that program's process.
namespace rewarp {

/// The command of this process, then its parent's, and so on: at most `count`, and as far as they can be seen.
std::vector<std::vector<std::string>> commandLineage(size_t count);

bool isOrdinaryFile(const std::string& path);

/// Writes in place, since whoever named the file may hold it open, and it may be a device. Throws OperatingSystem.
void overwriteFile(const std::string& path, std::string_view content);

}  // namespace rewarp
