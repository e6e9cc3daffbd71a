#pragma once

#include <string>
#include <vector>

// Windows gives a program one line, which most split by the rules of Microsoft's C runtime.
namespace rewarp::windows {

struct Word {
  std::string text;
  size_t start;  ///< In the line.
};

std::vector<Word> splitCommandLine(const std::string& line);

/// If `command` is the end of this process's own command line, that part as it was written, since programs such as
/// cmd.exe have rules of their own. Otherwise the line that splits into it.
std::string commandLineOf(const std::vector<std::string>& command);

}  // namespace rewarp::windows
