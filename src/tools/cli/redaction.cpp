#include "tools/cli/redaction.h"

#include <algorithm>
#include <cctype>

#include "support/environment.h"
#include "support/secrets.h"
#include "support/self.h"

namespace rewarp::cli {
namespace {

constexpr std::string_view kTokenStarts[] = {"ghp_", "gho_", "ghs_",  "ghu_",  "github_pat_", "glpat-",
                                             "hf_",  "sk-",  "xoxb-", "xoxp-", "AKIA",        "ASIA",
                                             "AIza", "eyJ",  "pypi-", "nvapi-"};

bool isWordPart(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

std::string lowered(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// A short secret counts only as a whole word, or a user named "ed" would vanish from "failed".
void replaceAll(std::string& text, const std::string& secret, const std::string& label) {
  constexpr size_t kUnmistakable = 8;
  for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos;) {
    const bool whole = (at == 0 || !isWordPart(text[at - 1])) && !isWordPart(text[at + secret.size()]);
    if (whole || secret.size() >= kUnmistakable) {
      text.replace(at, secret.size(), label);
      at += label.size();
    } else {
      ++at;
    }
  }
}

/// Replaces what follows each `marker`, up to one of `ends`, if it is at least `shortest` long.
void replaceAfter(std::string& text, std::string_view marker, std::string_view ends, size_t shortest,
                  const std::string& label) {
  for (size_t at = 0; (at = lowered(text).find(lowered(std::string(marker)), at)) != std::string::npos;) {
    at += marker.size();
    const size_t length = std::min(text.find_first_of(ends, at), text.size()) - at;
    if (length >= shortest) text.replace(at, length, label);
  }
}

}  // namespace

Redactor::Redactor(const std::vector<std::string>& programArguments) {
  const Surroundings here = surroundings();
  for (const std::string& home : {here.home, environment("HOME").value_or("")}) hide(home, "<home>");
  for (const std::string& user : {here.user, environment("USER").value_or(""), environment("LOGNAME").value_or(""),
                                  environment("SUDO_USER").value_or("")}) {
    hide(user, "<user>");
  }
  hide(here.host, "<host>");
  for (const std::string& value : secretValues()) hide(value, kSecretLabel);
  for (const std::string& argument : programArguments) {
    // The shortest ones, such as "-v" and "1", tell nothing and are in every version number.
    if (argument.size() > 2) hide(argument, "<argument>");
    if (const size_t sign = argument.find('='); sign != std::string::npos && argument.size() > sign + 3)
      hide(argument.substr(sign + 1), "<argument>");
  }
  std::stable_sort(secrets_.begin(), secrets_.end(), [](auto& a, auto& b) { return a.first.size() > b.first.size(); });
}

void Redactor::hide(const std::string& secret, const char* label) {
  if (secret.size() > 1) secrets_.emplace_back(secret, label);
}

std::string Redactor::operator()(std::string text) const {
  constexpr std::string_view kEnds = " \t\n\"'&,;/";
  for (const auto& [secret, label] : secrets_) replaceAll(text, secret, label);
  for (const char* folder : {"/home/", "/Users/", "\\Users\\"}) replaceAfter(text, folder, "/\\\n", 1, "<user>");
  for (const std::string_view word : kSecretWords)
    replaceAfter(text, std::string(word) + "=", " \t\n\"'&", 1, "<secret>");
  for (const std::string_view start : kTokenStarts) replaceAfter(text, start, kEnds, 16, "<secret>");
  replaceAfter(text, "bearer ", " \t\n\"'", 1, "<secret>");
  replaceAfter(text, "://", " \t\n\"'", 1, "<address>");
  return text;
}

}  // namespace rewarp::cli
