// A loop in which lanes wait for another of their wave never ends, because that one waits for them to leave the loop.
// Where the statement that releases them is in sight, the code up to it moves into the loop.
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

/// Whether the token is in a branch that a test such as "threadIdx.x == 0" leaves to one thread.
bool isForOneThread(const Source& source, Index token) {
  for (Index at = token; at != kNone; at = source.tokens[at].parent) {
    const Index open = source[at - 1] == ")" ? source.tokens[at - 1].partner : kNone;
    if (open == kNone || source[open - 1] != "if") continue;
    const std::string test = lowerCase(source.spelling({open, at}));
    if (contains(test, "==") && (contains(test, "thread") || contains(test, "tid") || contains(test, "lane")))
      return true;
  }
  return false;
}

/// The variable that a loop's test waits on, if it takes a lock or waits for the thread's turn.
std::string_view awaitedIn(Job& job, Range test) {
  const Source& source = job.source;
  for (Index i = test.begin; i < test.end; ++i) {
    if (!source[i].starts_with("atomicCAS") && !source[i].starts_with("atomicExch")) continue;
    return source.arguments(i + 1).empty() ? "" : source.spelling(source.arguments(i + 1)[0]);
  }
  if (source.functionAt(test.begin) == nullptr || !job.facts.mayRunOnDevice(source, test.begin)) return "";
  for (Index i = test.begin + 1; i < test.end; i = source.skip(i)) {
    if (!isAmong(source[i], "!= ==")) continue;
    if (job.varies({i + 1, i + 2})) return source.spelling({test.begin + 1, i});
    if (job.varies({test.begin + 1, test.begin + 2})) return source.spelling({i + 1, test.end - 1});
  }
  return "";
}

/// The end of the first statement of the same block that writes `variable`, or kNone.
Index endOfRelease(const Source& source, Index from, std::string_view variable) {
  const auto bare = [](std::string_view text) {
    return text.substr(std::min(text.find_first_not_of("*&"), text.size()));
  };
  for (Index i = from; !source.is(i, TokenKind::End) && source[i] != "}"; i = source.skip(i)) {
    if (!isAmong(source[i - 1], "; }")) continue;
    const Range statement = source.statementAt(i);
    Index equals = i;
    while (equals < statement.end && !isAmong(source[equals], "= += -= ++ --")) equals = source.skip(equals);
    const bool isAtomic = source[i].starts_with("atomic") && !source.arguments(i + 1).empty();
    if (bare(source.spelling(isAtomic ? source.arguments(i + 1)[0] : Range{i, equals})) != bare(variable)) continue;
    const bool needsOthers = contains(source.spelling({from, i}), "sync");
    return needsOthers || source.mentions({from, i}, "break continue goto") ? kNone : statement.end;
  }
  return kNone;
}

void portLoop(Job& job, Index keyword) {
  const Source& source = job.source;
  const Range test{keyword + 1, source.skip(keyword + 1)};
  const Index open = source[keyword - 1] == "}" ? source.tokens[keyword - 1].partner : kNone;
  const bool isDoLoop = open != kNone && source[open - 1] == "do";
  const Range body = isDoLoop ? Range{open, keyword} : source.statementAt(test.end);
  const Range loop{isDoLoop ? open - 1 : keyword, isDoLoop ? test.end + 1 : body.end};
  // A loop that computes something new each time is not just waiting.
  if (source.mentions({loop.begin, loop.end}, "= += -= ++ --") || test.size() < 3) return;
  const std::string_view variable = awaitedIn(job, test);
  if (variable.empty() || isForOneThread(source, loop.begin)) return;
  const bool idles = !source.mentions(body, "(") || (source.mentions(body, "__nanosleep") && body.size() <= 7);
  const bool movable = idles && isAmong(source[loop.begin - 1], "; { }") && !source.mentions(body, "break return");
  const Index end = movable ? endOfRelease(source, loop.end, variable) : kNone;
  if (end == kNone || source.hasDirectiveWithin({loop.begin, end})) {
    return job.left(keyword, "lockstep",
                    "lanes run in step on AMD's GPUs, so this loop never ends if it waits for a lane of its own wave; "
                    "release the others in the same block");
  }
  job.replace(loop, format("REWARP_AFTER_WAITING_WHILE{} {{", job.render(test)));
  job.draft.insertAfter(source.tokens[end - 1].end(), " }");
  job.need(sectionNamed("turns"), loop.begin);
  job.changed(keyword, "lockstep", "each lane now goes on as soon as it is done waiting");
}

}  // namespace

void portSpinLocks(Job& job) {
  for (Index i = 1; i < job.source.tokens.size(); ++i) {
    if (job.source[i] == "while" && job.source.opensParentheses(i + 1) && !job.source.tokens[i].forAmd)
      portLoop(job, i);
  }
}

}  // namespace rewarp::port
