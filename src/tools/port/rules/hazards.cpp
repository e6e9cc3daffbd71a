// Finds code that would compile as HIP and then misbehave, and that no rule can mend.
#include <algorithm>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

bool hasBarrier(const Source& source, Range range) {
  return source.mentions(range, "__syncthreads") || contains(source.spelling(range), "\"bar.sync 0");
}

/// Whether a shuffle or a vote in the range is for the whole warp, going by how its mask is written.
bool hasCollectiveForAll(const Source& source, Range range) {
  for (Index i = range.begin; i < range.end; ++i) {
    if (!source[i].starts_with("__") || !source[i].ends_with("_sync") || source.arguments(i + 1).empty()) continue;
    const std::string mask = lowerCase(source.spelling(source.arguments(i + 1)[0]));
    if (mask.starts_with("0xffffffff") || mask.starts_with("~0") || contains(mask, "full") || mask.ends_with("all"))
      return true;
  }
  return false;
}

/// Whether a test looks at the low bits of the thread's index, and so parts the lanes of a warp.
bool partsWarp(const Source& source, Range test) {
  for (Index i = test.begin; i < test.end; ++i) {
    if (source[i] == "threadIdx" && source[i + 2] == "x" && isAmong(source[i + 3], "% &")) return true;
  }
  return false;
}

/// The shuffles and votes in a range, each as its name and the spelling of its mask.
std::set<std::string> collectivesIn(const Source& source, Range range) {
  std::set<std::string> found;
  for (Index i = range.begin; i < range.end; ++i) {
    if (!source[i].starts_with("__") || !source[i].ends_with("_sync") || source.arguments(i + 1).empty()) continue;
    const Range mask = source.arguments(i + 1)[0];
    if (!source.mentions(mask, "__activemask")) found.insert(format("{} {}", source[i], source.spelling(mask)));
  }
  return found;
}

/// Whether a test looks like one of the warp's number, which parts no warp.
bool partsByWarp(const Source& source, Range test) {
  const std::string text = lowerCase(source.spelling(test));
  return !contains(text, "%") && !contains(text, "&") &&
         (contains(text, "warp") || contains(replaceAll(text, " ", ""), ">>5") || source.mentions(test, "32 wid"));
}

/// On NVIDIA's GPUs, lanes on the two sides of a branch meet if they do the same operation with the same mask.
bool meetAcrossBranch(const Source& source, Range taken, Range other) {
  const std::set<std::string> first = collectivesIn(source, taken);
  return !first.empty() && std::ranges::any_of(collectivesIn(source, other),
                                               [&](const std::string& each) { return first.contains(each); });
}

void checkBranch(Job& job, Index keyword) {
  const Source& source = job.source;
  const Range test{keyword + 1, source.skip(keyword + 1)};
  const bool parts = partsWarp(source, test);
  if (!parts && source[test.end] != "{") return;
  const Range taken = source.statementAt(test.end);
  if (parts && hasCollectiveForAll(source, taken)) {
    job.left(keyword, "lockstep",
             "this branch has a shuffle or a vote for lanes that are not in it, and AMD's GPUs do not wait for those");
  } else if (source[taken.end] == "else" && meetAcrossBranch(source, taken, source.statementAt(taken.end + 1)) &&
             !partsByWarp(source, test) && job.varies(test)) {
    job.left(keyword, "lockstep",
             "both branches have a shuffle or a vote with one mask, and AMD's GPUs run them apart; move it after them");
  }
  if (source[taken.end] != "else" || !hasBarrier(source, taken) || !job.varies(test)) return;
  if (hasBarrier(source, source.statementAt(taken.end + 1))) {
    job.left(keyword, "lockstep",
             "both branches have a barrier, and a 64-lane wave may take both; move the barrier after them");
  }
}

}  // namespace

void findHazards(Job& job) {
  const Source& source = job.source;
  const bool loadsLibraries = contains(source.text, "dlopen") || contains(source.text, "LoadLibrary");
  for (Index i = 1; i < source.tokens.size(); ++i) {
    const std::string_view word = source[i];
    if (source.tokens[i].forAmd) continue;
    if (word == "if" && source.opensParentheses(i + 1) && source.functionAt(i) != nullptr) checkBranch(job, i);
    if (word == "pipeline_role" && source[i + 2] == "producer") {
      job.left(i, "lockstep",
               "producers and consumers that share a wave of 64 lanes would wait for each other for ever");
    }
    if (word == "__cluster_dims__" || word == "this_cluster")
      job.left(i, "no-counterpart", "AMD's GPUs have no clusters of blocks");
    if (loadsLibraries && source.is(i, TokenKind::String) &&
        (contains(word, "libcuda") || contains(word, "nvcuda.dll"))) {
      job.left(i, "loading", "this loads NVIDIA's library by name; link to HIP and call it directly");
    }
  }
}

}  // namespace rewarp::port
