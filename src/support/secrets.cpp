#include "support/secrets.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "support/self.h"

namespace rewarp {

std::vector<std::string> secretValues() {
  // Shorter values are switches, such as "true", and would be found everywhere.
  constexpr size_t kShortest = 6;
  std::vector<std::string> values;
  for (const auto& [name, value] : wholeEnvironment()) {
    std::string lower = name;
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const auto holds = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
    if (value.size() >= kShortest && std::ranges::any_of(kSecretWords, holds)) values.push_back(value);
  }
  std::ranges::sort(values, std::greater(), &std::string::size);
  return values;
}

std::string withoutSecrets(std::string text) {
  for (const std::string& secret : secretValues()) {
    for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += std::strlen(kSecretLabel))
      text.replace(at, secret.size(), kSecretLabel);
  }
  return text;
}

}  // namespace rewarp
