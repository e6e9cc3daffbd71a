#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rewarp::port {

constexpr size_t kNowhere = std::string_view::npos;

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }
inline bool isDigit(char c) { return c >= '0' && c <= '9'; }
inline bool isSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
/// Bytes outside ASCII count as letters.
inline bool isWordCharacter(char c) {
  return isDigit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || (c & 0x80) != 0;
}

/// Whether `word` is in `list`, whose words are separated by single spaces.
bool isAmong(std::string_view word, std::string_view list);
/// The parts between separators that are not empty.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string replaceAll(std::string_view text, std::string_view from, std::string_view to);
std::string lowerCase(std::string_view text);
std::string upperCase(std::string_view text);

std::string_view fileNameOf(std::string_view path);
/// In lower case, with its dot.
std::string extensionOf(std::string_view path);
bool isCFile(std::string_view path);
bool isCppFile(std::string_view path);
/// Whether it is compiled by itself, as opposed to being included.
bool isTranslationUnit(std::string_view path);
/// What leads from the folder of a relative path back to where that path starts: "../../" for "a/b/c.cu".
std::string wayUpFrom(std::string_view path);

}  // namespace rewarp::port
