#include "tools/port/project/script.h"

#include <algorithm>
#include <utility>

#include "support/format.h"
#include "tools/port/text.h"

namespace rewarp::port {

Script::Script(std::string_view text) : text(text), code_(text) {
  if (text.starts_with("\xEF\xBB\xBF")) code_.replace(0, 3, 3, ' ');
  std::vector<uint32_t> open;
  for (uint32_t at = 0, end = 0; at < text.size(); at = end) {
    const char c = text[at];
    end = at + 1;
    if (c == '(' || c == '[' || c == '{') open.push_back(at);
    if ((c == ')' || c == ']' || c == '}') && !open.empty()) open.pop_back();
    if (c == '#') {
      end = std::min(text.find_first_of("\r\n", at), text.size());
      code_.replace(at, end - at, end - at, ' ');
    } else if (c == '"' || c == '\'') {
      const std::string quotes(text.substr(at, 3) == std::string(3, c) ? 3 : 1, c);
      const uint32_t first = at + quotes.size();
      for (end = first; end < text.size() && !text.substr(end).starts_with(quotes);) end += text[end] == '\\' ? 2 : 1;
      const std::string_view value = text.substr(first, end - first);
      end = std::min(end + quotes.size(), text.size());
      literals.push_back({.begin = at, .end = end, .value = value, .opener = open.empty() ? at : open.back()});
      code_.replace(at, end - at, end - at, '"');
    }
  }
}

uint32_t Script::endOfBrackets(uint32_t opener) const {
  int depth = 0;
  for (uint32_t at = opener; at < code_.size(); ++at) {
    const char c = code_[at];
    depth += static_cast<int>(c == '(' || c == '[' || c == '{') - static_cast<int>(c == ')' || c == ']' || c == '}');
    if (depth <= 0) return at + 1;
  }
  return code_.size();
}

uint32_t Script::endOfItem(uint32_t offset) const {
  uint32_t end = offset;
  for (uint32_t at = offset; at < code_.size() && !contains(",)]}\n", {&code_[at], 1}); at = endOfBrackets(at)) {
    if (!isSpace(code_[at])) end = endOfBrackets(at);
  }
  return end;
}

uint32_t Script::skipBlanks(uint32_t offset) const {
  return std::min(code_.find_first_not_of(" \t\r\n", offset), code_.size());
}

std::vector<uint32_t> Script::placesOf(std::string_view word) const {
  std::vector<uint32_t> places;
  for (size_t at = code_.find(word); at != kNowhere; at = code_.find(word, at + 1)) {
    if ((at == 0 || !isWordCharacter(code_[at - 1])) && !isWordCharacter(code_[at + word.size()])) places.push_back(at);
  }
  return places;
}

std::string_view Script::surroundingsOf(const Literal& literal) const {
  const size_t begin = text.rfind('\n', literal.opener) + 1;
  return text.substr(begin, std::max(endOfBrackets(literal.opener), literal.end) - begin);
}

void Script::portFlags(FlagContext context, bool callsAreLists, Draft& draft) const {
  uint32_t done = 0, opener = ~0U;
  for (const Literal& literal : literals) {
    if (literal.begin < done || !literal.value.starts_with('-')) continue;
    if (std::exchange(opener, literal.opener) != literal.opener) {
      const std::string around = lowerCase(surroundingsOf(literal));
      context.mentionsNvcc = (contains(around, "nvcc") || contains(around, "cuda")) && !contains(around, "cmake");
    }
    const bool isInList = code_[opener] == '[' || (callsAreLists && code_[opener] == '(');
    done = portFlag(literal, &literal == &literals.back() ? nullptr : &literal + 1, context, isInList, draft);
  }
}

/// The flag's value may be the next item. Returns where what it has dealt with ends.
uint32_t Script::portFlag(const Literal& flag, const Literal* next, const FlagContext& context, bool isInList,
                          Draft& draft) const {
  constexpr std::string_view kComputed = "COMPUTED";
  const auto convert = [&](std::string_view words) {
    Draft converted(words);
    port::portFlags(words, 0, words.size(), context, converted);
    return converted;
  };
  const uint32_t begin = flag.begin - (flag.begin > 0 && isWordCharacter(text[flag.begin - 1]) ? 1 : 0);
  uint32_t end = endOfItem(flag.begin);
  std::string words = format("{}{}", flag.value, end > flag.end ? kComputed : "");
  if (const uint32_t comma = skipBlanks(end); code_[comma] == ',') {
    const uint32_t value = skipBlanks(comma + 1), valueEnd = endOfItem(value);
    const bool isPlain = next != nullptr && next->begin == value && next->end == valueEnd;
    const std::string both = format("{} {}", words, isPlain ? next->value : kComputed);
    const auto takesValue = [&](const Edit& edit) { return edit.begin < words.size() && edit.end > words.size() + 1; };
    if (valueEnd > value && std::ranges::any_of(convert(both).edits(), takesValue)) words = both, end = valueEnd;
  }
  Draft converted = convert(words);
  for (const Finding& finding : converted.takeFindings())
    draft.note(finding.verdict, flag.begin, finding.rule, finding.message);
  const std::string result = converted.result();
  if (!converted.changed()) return end;
  if (contains(result, kComputed) || (begin < flag.begin && contains(result, "{"))) {
    draft.note(Verdict::Left, flag.begin, "build",
               format("the value of nvcc's {} is computed; convert it by hand", flag.value));
    return end;
  }
  const std::string_view quote = text.substr(flag.begin, 1);
  std::vector<std::string> items;
  for (const std::string_view word : split(result, ' ')) items.push_back(format("{0}{1}{0}", quote, word));
  if (contains(flag.value, " ")) {
    items = {format("{0}{1}{0}", quote, result)};
  } else if (!isInList) {
    // One flag must stay here. Of two, the second only makes the code faster.
    items.resize(1, format("{0}-D__HIP_PLATFORM_AMD__{0}", quote));
  } else if (const uint32_t comma = skipBlanks(end); items.empty() && code_[comma] == ',') {
    end = std::min(text.find_first_not_of(' ', comma + 1), text.size());
  }
  draft.replace(begin, end, join(items, ", "));
  return end;
}

}  // namespace rewarp::port
