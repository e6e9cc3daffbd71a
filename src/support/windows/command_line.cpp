#include "support/windows/command_line.h"

#include <algorithm>
#include <utility>

#include "support/windows/system.h"

namespace rewarp::windows {
namespace {

std::string quote(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \t\n\"") == std::string::npos) return word;
  std::string quoted = "\"";
  size_t backslashes = 0;
  for (const char character : word) {
    if (character == '"') quoted.append(backslashes + 1, '\\');
    backslashes = character == '\\' ? backslashes + 1 : 0;
    quoted += character;
  }
  return quoted.append(backslashes, '\\') + '"';
}

}  // namespace

std::vector<Word> splitCommandLine(const std::string& line) {
  std::vector<Word> words;
  for (size_t at = 0; (at = line.find_first_not_of(" \t", at)) != std::string::npos;) {
    std::string& text = words.emplace_back("", at).text;
    size_t backslashes = 0;
    for (bool quoted = false; at < line.size() && (quoted || (line[at] != ' ' && line[at] != '\t')); ++at) {
      // The first word is a path, in which a backslash escapes nothing.
      const size_t before = std::exchange(backslashes, line[at] == '\\' && words.size() > 1 ? backslashes + 1 : 0);
      if (line[at] != '"') {
        text += line[at];
        continue;
      }
      text.resize(text.size() - (before + 1) / 2);
      if (before % 2 != 0) {
        text += '"';
      } else if (quoted && line[at + 1] == '"') {
        text += line[++at];
      } else {
        quoted = !quoted;
      }
    }
  }
  return words;
}

std::string commandLineOf(const std::vector<std::string>& command) {
  const std::string own = narrow(GetCommandLineW());
  const std::vector<Word> words = splitCommandLine(own);
  if (command.size() < words.size()) {
    const auto tail = words.end() - static_cast<ptrdiff_t>(command.size());
    if (std::ranges::equal(command.begin(), command.end(), tail, words.end(), {}, {}, &Word::text))
      return own.substr(tail->start);
  }
  std::string line;
  for (const std::string& word : command) line += (line.empty() ? "" : " ") + quote(word);
  return line;
}

}  // namespace rewarp::windows
