#include "tools/port/text.h"

#include <algorithm>

namespace rewarp::port {

bool isAmong(std::string_view word, std::string_view list) {
  if (word.empty()) return false;
  for (size_t at = list.find(word); at != kNowhere; at = list.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) parts.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string replaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != kNowhere; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string lowerCase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c;
  return result;
}

std::string upperCase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c;
  return result;
}

std::string_view fileNameOf(std::string_view path) { return path.substr(path.find_last_of("/\\") + 1); }

std::string extensionOf(std::string_view path) {
  const std::string_view name = fileNameOf(path);
  const size_t dot = name.rfind('.');
  return dot == kNowhere ? "" : lowerCase(name.substr(dot));
}

bool isCFile(std::string_view path) { return extensionOf(path) == ".c"; }

bool isCppFile(std::string_view path) { return isAmong(extensionOf(path), ".cpp .cc .cxx"); }

bool isTranslationUnit(std::string_view path) { return isCFile(path) || isCppFile(path) || extensionOf(path) == ".cu"; }

std::string wayUpFrom(std::string_view path) {
  std::string way;
  for (const char c : path) way += c == '/' ? "../" : "";
  return way;
}

}  // namespace rewarp::port
