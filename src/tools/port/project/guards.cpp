#include "tools/port/project/guards.h"

#include <algorithm>

#include "support/format.h"

namespace rewarp::port {
namespace {

struct Span {
  uint32_t begin = 0, end = 0;
};

bool endsLine(std::string_view text) { return text.empty() || text.ends_with('\n') || text.ends_with('\r'); }

/// New lines that go before a line replace nothing.
Span linesOf(const Edit& edit, std::string_view text, const std::vector<uint32_t>& cuts) {
  const auto after = std::ranges::upper_bound(cuts, edit.begin);
  const uint32_t begin = after == cuts.begin() ? 0 : after[-1];
  if (edit.begin == edit.end && edit.text.ends_with('\n') && text.find_first_not_of(" \t", begin) >= edit.begin)
    return {begin, begin};
  const auto end = std::lower_bound(after, cuts.end(), edit.end);
  return {begin, end == cuts.end() ? static_cast<uint32_t>(text.size()) : *end};
}

bool isGuarded(std::string_view text, Span span, const Guard& guard) {
  const size_t open = text.rfind(guard.forCuda, span.begin);
  return open != kNowhere && open < span.begin && text.find(guard.end, open) >= span.end;
}

std::string endingLine(const std::string& text) { return endsLine(text) ? text : text + '\n'; }

}  // namespace

std::vector<uint32_t> logicalLinesOf(std::string_view text) {
  std::vector<uint32_t> starts = {text.starts_with("\xEF\xBB\xBF") ? 3U : 0U};
  for (size_t end = text.find_first_of("\r\n"); end != kNowhere; end = text.find_first_of("\r\n", end)) {
    const bool continues = text.substr(0, end).ends_with('\\');
    end += text.substr(end, 2) == "\r\n" ? 2 : 1;
    if (!continues) starts.push_back(end);
  }
  return starts;
}

void guardEdits(std::string_view text, const std::vector<Edit>& edits, const std::vector<Edit>& alongside,
                const std::vector<uint32_t>& cuts, const Guard& guard, Draft& draft) {
  const bool hasGuards = contains(text, guard.forCuda);
  for (auto first = edits.begin(), last = first; first != edits.end(); first = last) {
    Span span = linesOf(*first, text, cuts);
    for (; last != edits.end() && linesOf(*last, text, cuts).begin <= span.end; ++last)
      span.end = std::max(span.end, linesOf(*last, text, cuts).end);
    if (hasGuards && isGuarded(text, span, guard)) continue;

    const std::string_view original = text.substr(span.begin, span.end - span.begin);
    std::vector<Edit> inside(first, last);
    const auto placeOf = [&](uint32_t offset) { return std::ranges::lower_bound(alongside, offset, {}, &Edit::begin); };
    inside.insert(inside.end(), placeOf(span.begin), placeOf(span.end));
    std::ranges::stable_sort(inside, {}, &Edit::begin);
    std::string forHip;
    uint32_t at = span.begin;
    for (const Edit& edit : inside) {
      forHip += format("{}{}", text.substr(at, std::min(edit.begin, span.end) - at), edit.text);
      at = std::min(edit.end, span.end);
    }
    forHip += text.substr(at, span.end - at);
    const bool followsOpenLine = span.begin == text.size() && !endsLine(text);
    draft.insertBefore(span.begin, format("{}{}\n{}{}\n", followsOpenLine ? "\n" : "", guard.forHip, endingLine(forHip),
                                          original.empty() ? guard.end : guard.forCuda));
    if (!original.empty()) draft.insertAfter(span.end, format("{}{}\n", endsLine(original) ? "" : "\n", guard.end));
  }
}

}  // namespace rewarp::port
