#include "tools/port/source/draft.h"

#include <algorithm>

#include "tools/port/text.h"

namespace rewarp::port {
namespace {

enum Order : uint64_t { kAfter, kBefore, kReplacing };

uint64_t key(uint32_t offset, Order order) { return uint64_t{offset} << 2 | order; }

std::string_view lineEndOf(std::string_view text) {
  const size_t firstBreak = text.find_first_of("\r\n");
  const std::string_view rest = firstBreak == kNowhere ? "\n" : text.substr(firstBreak);
  return rest.substr(0, rest.starts_with("\r\n") ? 2 : 1);
}

}  // namespace

Draft::Draft(std::string_view text) : text_(text), lineEnd_(lineEndOf(text)) {}

void Draft::replace(uint32_t begin, uint32_t end, std::string text) {
  edits_.erase(edits_.lower_bound(key(begin, kReplacing)), edits_.lower_bound(key(end, kAfter)));
  edits_.emplace(key(begin, kReplacing), Edit{begin, end, std::move(text)});
}

void Draft::insertBefore(uint32_t offset, std::string text) {
  edits_.emplace(key(offset, kBefore), Edit{offset, offset, std::move(text)});
}

void Draft::insertAfter(uint32_t offset, std::string text) {
  edits_.emplace(key(offset, kAfter), Edit{offset, offset, std::move(text)});
}

std::string Draft::apply(uint32_t begin, uint32_t end, Edits::const_iterator first, Edits::const_iterator last) const {
  std::string result;
  for (; first != last; ++first) {
    const Edit& edit = first->second;
    if (edit.begin < begin) continue;
    result += text_.substr(begin, edit.begin - begin);
    result += lineEnd_ == "\n" ? edit.text : replaceAll(replaceAll(edit.text, "\r\n", "\n"), "\n", lineEnd_);
    begin = edit.end;
  }
  return result.append(text_.substr(begin, end - std::min(begin, end)));
}

std::string Draft::render(uint32_t begin, uint32_t end) const {
  return apply(begin, end, edits_.lower_bound(key(begin, kBefore)), edits_.lower_bound(key(end, kBefore)));
}

std::string Draft::result() const { return apply(0, text_.size(), edits_.begin(), edits_.end()); }

std::vector<Edit> Draft::edits() const {
  std::vector<Edit> effective;
  for (const auto& [place, edit] : edits_) {
    if (effective.empty() || edit.begin >= effective.back().end) effective.push_back(edit);
  }
  return effective;
}

std::vector<uint32_t> Draft::originalLines() const {
  std::vector<uint32_t> lines;
  uint32_t line = 1, at = 0;
  const auto pass = [&](uint32_t end, bool isKept) {
    for (; at < end; ++at) {
      if (text_[at] != lineEnd_.back()) continue;
      if (isKept) lines.push_back(line);
      ++line;
    }
  };
  for (const Edit& edit : edits()) {
    pass(edit.begin, true);
    lines.insert(lines.end(), std::ranges::count(edit.text, '\n'), line);
    pass(edit.end, false);
  }
  pass(text_.size(), true);
  lines.push_back(line);
  return lines;
}

void Draft::note(Verdict verdict, uint32_t offset, std::string_view rule, std::string message) {
  findings_.push_back({verdict, rule, std::move(message), offset});
}

std::vector<Finding> Draft::takeFindings() {
  std::stable_sort(findings_.begin(), findings_.end(),
                   [](const Finding& a, const Finding& b) { return a.offset < b.offset; });
  uint32_t line = 1, at = text_.starts_with("\xEF\xBB\xBF") ? 3 : 0, lineBegin = at;
  for (Finding& finding : findings_) {
    for (; at < finding.offset; ++at) {
      if (text_[at] == '\n' || (text_[at] == '\r' && text_.substr(at + 1, 1) != "\n")) ++line, lineBegin = at + 1;
    }
    finding.line = line;
    finding.column = at - lineBegin + 1;
  }
  return std::move(findings_);
}

}  // namespace rewarp::port
