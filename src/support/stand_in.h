#pragma once

#include <string>
#include <string_view>
#include <vector>

// For code that does the work of another program, inside that program's process.
namespace rewarp {

/// The command of this process, with the real path of its program first.
std::vector<std::string> ownCommand();

bool isOrdinaryFile(const std::string& path);

/// Writes in place, since whoever named the file may hold it open, and it may be a device. Throws OperatingSystem.
void overwriteFile(const std::string& path, std::string_view content);

}  // namespace rewarp
