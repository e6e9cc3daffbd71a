// On NVIDIA's GPUs, lanes on the two sides of a branch meet if both do the same shuffle, vote or barrier. AMD's run the
// sides one after the other, so the branch is cut in two, and the operation is done once between the parts:
//
//     if (c) { A; x = __ballot_sync(m, p); }        const bool taken = c;
//     else   { B; y = __ballot_sync(m, q); }        if (taken) { A; } else { B; }
//                                                   const auto met = __ballot_sync(m, taken ? p : q);
//                                                   if (taken) { x = met; } else { y = met; }
//
// Variables that a side declares before a cut move in front of it all. What cannot be cut like this is reported.
#include <algorithm>
#include <map>
#include <optional>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kTaken = "rewarpTaken";

bool isBarrier(std::string_view name) { return name.starts_with("__syncthreads"); }

/// Calls can meet if they have the same key: the name and the spelling of the mask. Empty for any other token.
std::string keyOf(const Source& source, Index call) {
  if (!source.opensParentheses(call + 1)) return "";
  const std::vector<Range> arguments = source.arguments(call + 1);
  if (isBarrier(source[call])) return std::string(source[call]);
  if (!isWarpCollective(source[call]) && source[call] != "__syncwarp") return "";
  if (!arguments.empty() && source.mentions(arguments[0], "__activemask")) return "";
  return format("{} {}", source[call], arguments.empty() ? "" : source.spelling(arguments[0]));
}

/// `TYPE name = value;` or `TYPE name;`
struct Declaration {
  Range statement, type;
  Index name = kNone;
};

struct Side {
  Range whole;
  std::vector<Index> calls;               ///< Those that have a key.
  std::vector<Index> cuts;                ///< The statement of each, if it is sure to be reached.
  std::vector<Declaration> declarations;  ///< Those before the last cut.
  bool canBeCut = true;
};

bool mayDeclare(const Source& source, Index first) {
  if (!source.isIdentifier(first) || isAmong(source[first], "return if for while do switch delete asm")) return false;
  return source.isIdentifier(first + 1) || isAmong(source[first + 1], "* & && < :: :");
}

std::optional<Declaration> plainDeclaration(const Source& source, Range statement) {
  Index end = statement.begin;
  while (source.isIdentifier(end) || source[end] == "*" || source[end] == "::") ++end;
  const Range type{source[statement.begin] == "const" && !source.mentions({statement.begin, end}, "*")
                       ? statement.begin + 1
                       : statement.begin,
                   end - 1};
  const bool isPlain = isAmong(source[end], "= ;") && type.begin < type.end && source[end + 1] != "{" &&
                       source.splitAtCommas(statement).size() == 1 &&
                       !source.mentions(type, "auto static extern __shared__ constexpr using typedef goto");
  return isPlain ? std::optional(Declaration{statement, type, end - 1}) : std::nullopt;
}

Side readSide(const Source& source, Index first) {
  Side side{.whole = source.wholeStatementAt(first)};
  const Range inside = source[first] == "{" ? Range{first + 1, side.whole.end - 1} : side.whole;
  std::vector<Range> statements;
  for (Index i = inside.begin; i < inside.end; i = std::max(statements.back().end, i + 1)) {
    const Range statement = statements.emplace_back(source.wholeStatementAt(i));
    const size_t before = side.calls.size();
    for (Index call = statement.begin; call < statement.end; ++call) {
      if (!keyOf(source, call).empty()) side.calls.push_back(call);
    }
    if (side.calls.size() == before) continue;
    side.cuts.push_back(i);
    const Range lead{i, side.calls.back()};
    side.canBeCut &= side.calls.size() == before + 1 && !source.mentions(lead, "if for while do switch { ? && ||") &&
                     source.splitAtCommas(lead).size() <= 1;
  }
  for (const Range statement : statements) {
    if (side.cuts.empty() || statement.begin >= side.cuts.back() || !mayDeclare(source, statement.begin)) continue;
    const std::optional<Declaration> declaration = plainDeclaration(source, statement);
    side.canBeCut &= declaration.has_value();
    if (declaration) side.declarations.push_back(*declaration);
  }
  return side;
}

class Branch {
 public:
  Branch(Job& job, Index keyword)
      : job_(job), source_(job.source), keyword_(keyword), test_{keyword + 1, source_.skip(keyword + 1)} {}

  void port() {
    const Range taken = source_.wholeStatementAt(test_.end);
    if (source_[taken.end] == "else" && mayPartLanes()) {
      sides_ = {readSide(source_, test_.end), readSide(source_, taken.end + 1)};
      if (canCut()) return cut();
      if (job_.varies(test_) && reportMeeting()) return;
    }
    if (looksAtLowBits() && hasCollectiveForAll(taken)) {
      job_.left(
          keyword_, "lockstep",
          "this branch has a shuffle or a vote for lanes that are not in it, and AMD's GPUs do not wait for those");
    }
  }

 private:
  /// The parameters of a function that kernels call may differ between lanes too.
  bool mayPartLanes() const {
    const Scope& function = *source_.functionAt(keyword_);
    const unsigned place = job_.facts.placeOf(source_, function);
    if ((place & kDevice) == 0) return false;
    if (job_.varies(test_)) return true;
    if ((place & kKernel) != 0 || function.nameToken == kNone) return false;
    return std::ranges::any_of(source_.arguments(function.nameToken + 1), [&](Range parameter) {
      return parameter.size() > 0 && source_.mentions(test_, source_[parameter.end - 1]);
    });
  }

  bool looksAtLowBits() const {
    for (Index i = test_.begin; i < test_.end; ++i) {
      if (source_[i] == "threadIdx" && source_[i + 2] == "x" && isAmong(source_[i + 3], "% &")) return true;
    }
    return false;
  }

  bool looksAtWarpNumber() const {
    const std::string text = lowerCase(source_.spelling(test_));
    return !contains(text, "%") && !contains(text, "&") && !contains(text, "lane") &&
           (contains(text, "warp") || contains(replaceAll(text, " ", ""), ">>5") || source_.mentions(test_, "32 wid"));
  }

  /// Going by how the mask is written.
  bool hasCollectiveForAll(Range range) const {
    for (Index i = range.begin; i < range.end; ++i) {
      if (!isWarpCollective(source_[i]) || source_.arguments(i + 1).empty()) continue;
      const std::string mask = lowerCase(source_.spelling(source_.arguments(i + 1)[0]));
      if (mask.starts_with("0xffffffff") || mask.starts_with("~0") || contains(mask, "full") || mask.ends_with("all"))
        return true;
    }
    return false;
  }

  /// The keys of a side, with the functions that it calls and that shuffle or vote in turn.
  std::set<std::string> keysOf(const Side& side) const {
    std::set<std::string> keys;
    for (const Index call : side.calls) keys.insert(keyOf(source_, call));
    if (contains(source_.spelling(side.whole), "\"bar.sync 0")) keys.emplace("__syncthreads");
    for (Index i = side.whole.begin; i < side.whole.end; ++i) {
      const bool isGroups = source_.isMember(i) && (source_[i].starts_with("shfl") || source_[i] == "ballot");
      if (isAmong(source_[i + 1], "( <") && (isGroups || job_.facts.exchangesInWarp(source_[i])))
        keys.emplace(source_[i]);
    }
    return keys;
  }

  bool reportMeeting() {
    const std::set<std::string> others = keysOf(sides_[1]);
    for (const std::string& key : keysOf(sides_[0])) {
      // A wave of 64 lanes may part between its two warps, which matters only to a barrier.
      if (!others.contains(key) || (!isBarrier(key) && looksAtWarpNumber())) continue;
      job_.left(keyword_, "lockstep",
                format("lanes from both sides of this branch meet in {}, but AMD's GPUs run the sides apart; move the "
                       "call after them",
                       split(key, ' ')[0]));
      return true;
    }
    return false;
  }

  bool callsAgree() const {
    return std::ranges::equal(sides_[0].calls, sides_[1].calls, [&](Index first, Index second) {
      return keyOf(source_, first) == keyOf(source_, second) &&
             source_.arguments(first + 1).size() == source_.arguments(second + 1).size();
    });
  }

  /// A variable can move to the front if its name means nothing else there. A lane takes only one side, so two
  /// variables of one name and type can be one.
  bool canMove(const Declaration& declaration, const Side& own, const Side& other) const {
    const std::string_view name = source_[declaration.name];
    if (source_.mentions({own.whole.begin, declaration.name}, name)) return false;
    return !source_.mentions(other.whole, name) ||
           std::ranges::any_of(other.declarations, [&](const Declaration& twin) {
             return source_[twin.name] == name && source_.spelling(twin.type) == source_.spelling(declaration.type);
           });
  }

  bool canCut() const {
    if (sides_[0].calls.empty() || !sides_[0].canBeCut || !sides_[1].canBeCut || !callsAgree()) return false;
    if (source_.hasDirectiveWithin({keyword_, sides_[1].whole.end}) || source_.mentions(test_, "; =")) return false;
    for (const size_t i : {0, 1}) {
      for (const Declaration& declaration : sides_[i].declarations) {
        if (!canMove(declaration, sides_[i], sides_[1 - i])) return false;
      }
    }
    return true;
  }

  /// Leaves an assignment in the place of each declaration.
  std::string moveDeclarations() {
    std::set<std::string> moved;
    for (const Side& side : sides_) {
      for (const Declaration& declaration : side.declarations) {
        moved.insert(format("{} {}; ", job_.render(declaration.type), source_[declaration.name]));
        const bool hasValue = source_[declaration.name + 1] == "=";
        job_.replace({declaration.statement.begin, declaration.name + 1},
                     hasValue ? std::string(source_[declaration.name]) : "");
      }
    }
    return join({moved.begin(), moved.end()}, "");
  }

  /// The statement that does the call with this number for both sides. Its result takes the place of theirs.
  std::string meet(size_t number) {
    const Index first = sides_[0].calls[number], second = sides_[1].calls[number];
    const std::vector<Range> ours = source_.arguments(first + 1), theirs = source_.arguments(second + 1);
    const std::string_view name = source_[first];
    std::vector<std::string> arguments;
    for (size_t i = 0; i < ours.size(); ++i) {
      const std::string a = job_.render(ours[i]), b = job_.render(theirs[i]);
      const bool isValue = i == 1 && (name.starts_with("__shfl") || name.starts_with("__match"));
      if (isValue && a != b) job_.need(sectionNamed("either"), first);
      arguments.push_back(a == b    ? a
                          : isValue ? format("REWARP_EITHER({}, ({}), ({}))", kTaken, a, b)
                                    : format("{} ? ({}) : ({})", kTaken, a, b));
    }
    const std::string call = format("{}({});", job_.render({first, first + 1}), join(arguments, ", "));
    const bool hasResult = !isAmong(name, "__syncthreads __syncwarp");
    const std::string result = hasResult ? format("rewarpMet{}", number) : "";
    for (const Index each : {first, second}) job_.replace({each, source_.skip(each + 1)}, result);
    return hasResult ? format("[[maybe_unused]] const auto {} = {}", result, call) : call;
  }

  /// What lies before the cut with this number and after the one before, with its comments.
  std::string partOf(const Side& side, size_t number) const {
    const Token &first = source_.tokens[side.whole.begin], &last = source_.tokens[side.whole.end - 1];
    const bool hasBraces = source_[side.whole.begin] == "{";
    const uint32_t begin =
        number > 0 ? source_.tokens[side.cuts[number - 1]].offset : first.offset + (hasBraces ? 1 : 0);
    const uint32_t end =
        number < side.cuts.size() ? source_.tokens[side.cuts[number]].offset : last.end() - (hasBraces ? 1 : 0);
    return job_.draft.render(begin, end);
  }

  void cut() {
    const size_t lineBegin = source_.text.find_last_of("\r\n", source_.tokens[keyword_].offset) + 1;
    const std::string line =
        "\n" + source_.text.substr(lineBegin, source_.text.find_first_not_of(" \t", lineBegin) - lineBegin);
    std::string text = format("{{ const bool {} = bool{}; ", kTaken, job_.render(test_));
    std::vector<std::string> meetings;
    for (size_t i = 0; i < sides_[0].calls.size(); ++i) meetings.push_back(line + meet(i));
    meetings.emplace_back(" }");
    text += moveDeclarations();
    text.pop_back();
    for (size_t i = 0; i < meetings.size(); ++i)
      text += format("{}if ({}) {{{}}} else {{{}}}{}", line, kTaken, partOf(sides_[0], i), partOf(sides_[1], i),
                     meetings[i]);
    job_.replace({keyword_, sides_[1].whole.end}, text);
    job_.changed(keyword_, "lockstep", "the two sides of this branch now meet between its parts");
  }

  Job& job_;
  const Source& source_;
  Index keyword_;
  Range test_;
  std::vector<Side> sides_;
};

}  // namespace

void portMeetings(Job& job) {
  const Source& source = job.source;
  for (Index i = 1; i < source.codeEnd; ++i) {
    if (source[i] == "if" && source.opensParentheses(i + 1) && source.functionAt(i) != nullptr &&
        !source.tokens[i].forAmd)
      Branch(job, i).port();
  }
}

}  // namespace rewarp::port
