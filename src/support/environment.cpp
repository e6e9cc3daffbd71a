#include "support/environment.h"

#include <cctype>
#include <charconv>
#include <string_view>

#include "support/format.h"
#include "support/log.h"

namespace rewarp {

std::optional<uint64_t> parseSize(const std::string& text) {
  uint64_t number = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc() && rest == end) return number;
  if (error == std::errc() && rest + 1 == end) {
    const size_t power = std::string_view("KMG").find(static_cast<char>(std::toupper(*rest)));
    const size_t shift = 10 * (power + 1);
    if (power != std::string_view::npos && number <= (UINT64_MAX >> shift)) return number << shift;
  }
  return std::nullopt;
}

std::optional<uint64_t> environmentNumber(const char* name) {
  const auto text = environment(name);
  if (!text) return std::nullopt;
  const auto number = parseSize(*text);
  if (!number) warnOnce(format("ignoring {}={}: expected a whole number, with an optional K, M or G", name, *text));
  return number;
}

}  // namespace rewarp
