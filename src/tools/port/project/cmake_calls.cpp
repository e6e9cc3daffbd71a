#include "tools/port/project/cmake_calls.h"

#include <algorithm>

#include "support/format.h"
#include "tools/port/project/guards.h"

namespace rewarp::port::cmake {
namespace {

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text) {}

  std::vector<Call> calls() {
    std::vector<Call> calls;
    if (text_.starts_with("\xEF\xBB\xBF")) at_ = 3;
    while (skipBlanks()) {
      Call call{word()};
      if (!skipBlanks() || text_[at_] != '(') continue;
      for (int depth = 0; skipBlanks();) {
        depth += static_cast<int>(text_[at_] == '(') - static_cast<int>(text_[at_] == ')');
        const Word next = word();
        if (depth == 0) break;
        if (next.text != "(" && next.text != ")") call.arguments.push_back(next);
      }
      call.end = at_;
      calls.push_back(std::move(call));
    }
    return calls;
  }

 private:
  bool skipBracket(size_t open) {
    const size_t second = text_.find_first_not_of('=', open + 1);
    if (text_.substr(open, 1) != "[" || second == kNowhere || text_[second] != '[') return false;
    const std::string closer = "]" + std::string(second - open - 1, '=') + "]";
    at_ = std::min(text_.find(closer, second), text_.size() - closer.size()) + closer.size();
    return true;
  }

  bool skipBlanks() {
    while (at_ < text_.size() && (isSpace(text_[at_]) || text_[at_] == '#')) {
      if (text_[at_] != '#') {
        ++at_;
      } else if (!skipBracket(at_ + 1)) {
        at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
      }
    }
    return at_ < text_.size();
  }

  Word word() {
    const uint32_t begin = at_;
    if (text_[at_] == '(' || text_[at_] == ')') {
      ++at_;
    } else if (!skipBracket(at_)) {
      for (bool quoted = false;
           at_ < text_.size() && (quoted || !(isSpace(text_[at_]) || contains("()", text_.substr(at_, 1)))); ++at_) {
        if (text_[at_] == '"') quoted = !quoted;
        if (text_[at_] == '\\' && at_ + 1 < text_.size()) ++at_;
      }
    }
    return {begin, at_, text_.substr(begin, at_ - begin)};
  }

  std::string_view text_;
  uint32_t at_ = 0;
};

/// The line that each call starts in, and the one after it.
std::vector<uint32_t> cutsAround(const std::vector<Call>& calls, std::string_view text) {
  std::vector<uint32_t> cuts;
  for (const Call& call : calls) {
    const size_t lineBefore = text.rfind('\n', call.name.begin);
    cuts.push_back(lineBefore == kNowhere ? logicalLinesOf(text.substr(0, 3))[0] : lineBefore + 1);
    cuts.push_back(std::min(text.find('\n', call.end), text.size() - 1) + 1);
  }
  std::ranges::sort(cuts);
  return cuts;
}

}  // namespace

std::vector<Call> callsIn(std::string_view text) { return Reader(text).calls(); }

Ported forBothVendors(std::string_view text, Draft& ported) {
  const std::vector<Call> calls = callsIn(text);
  std::vector<Edit> edits = ported.edits();
  Draft both(text);
  // A call that opens or closes a block cannot stand in a block of its own.
  for (const Call& call : calls) {
    const std::string command = lowerCase(call.name.text);
    const bool opens = isAmong(command, "foreach macro function"), tests = isAmong(command, "if elseif while");
    if (call.arguments.empty() || !(opens || tests || command == "else" || command.starts_with("end"))) continue;
    const uint32_t begin = text.find('(', call.name.end) + 1, end = call.end - 1;
    if (std::erase_if(edits, [&](const Edit& edit) { return edit.begin >= begin && edit.end <= end; }) == 0) continue;
    const std::string_view original = text.substr(begin, end - begin);
    if (tests && !contains(original, "USE_HIP"))
      both.replace(begin, end,
                   format("(USE_HIP AND ({})) OR (NOT USE_HIP AND ({}))", ported.render(begin, end), original));
    if (opens)
      both.note(Verdict::Left, begin, "build", format("with USE_HIP, this should say {}", ported.render(begin, end)));
  }
  const std::vector<uint32_t> cuts = cutsAround(calls, text);
  const auto isProject = [](const Call& call) { return lowerCase(call.name.text) == "project"; };
  if (std::ranges::any_of(calls, isProject) && (both.changed() || !edits.empty()) &&
      !contains(text, "option(USE_HIP")) {
    both.insertAfter(cuts[lowerCase(calls[0].name.text) == "cmake_minimum_required" ? 1 : 0],
                     "option(USE_HIP \"Build for AMD's GPUs with HIP, and not with CUDA\" OFF)\n");
  }
  guardEdits(text, edits, {}, cuts, {"if(USE_HIP)", "else()  # CUDA", "endif()  # HIP or CUDA"}, both);
  for (const Finding& finding : ported.takeFindings())
    both.note(finding.verdict, finding.offset, finding.rule, finding.message);
  return outcomeOf(both);
}

}  // namespace rewarp::port::cmake
