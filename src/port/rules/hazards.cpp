// Finds code that would compile as HIP and then misbehave, and that no rule can mend.
#include "port/rules/rules.h"

namespace rewarp::port {
namespace {

/// The tokens of the block or the simple statement that starts at `first`.
Range statementAt(const Source& source, Index first) {
  Index end = first;
  while (source[first] != "{" && !source.is(end, TokenKind::End) && !isAmong(source[end], "; }"))
    end = source.skip(end);
  return {first, source.is(end, TokenKind::End) ? end : source.skip(end)};
}

/// Whether the token is in a branch that a test such as "threadIdx.x == 0" leaves to one thread.
bool isForOneThread(const Source& source, Index token) {
  for (Index at = token; at != kNone; at = source.tokens[at].parent) {
    const Index open = source[at - 1] == ")" ? source.tokens[at - 1].partner : kNone;
    if (open != kNone && source[open - 1] == "if" && source.mentions({open, at}, "== !")) return true;
  }
  return false;
}

void checkSpinLock(Job& job, Index loop) {
  const Source& source = job.source;
  const Range test{loop + 1, source.skip(loop + 1)};
  if (!source.mentions(test, "atomicCAS atomicExch atomicCAS_block atomicExch_block atomicCAS_system")) return;
  // A loop that computes a new value each time is no lock: some lane always gets through, and need not go on.
  const Range body = statementAt(source, test.end);
  if (source[loop - 1] == "}" && source[source.tokens[loop - 1].partner - 1] == "do" && source[loop - 2] != "{") return;
  if (source.mentions(body, "=") || isForOneThread(source, loop)) return;
  job.left(loop, "lockstep",
           "lanes run in step on AMD's GPUs, so one that takes this lock waits for ever for the others; do the work "
           "and the unlocking inside the loop");
}

/// Whether an expression names threadIdx, or a variable that the function sets from it.
bool dependsOnThread(const Source& source, Range expression, const Scope& function) {
  std::string varying = "threadIdx thread_rank";
  for (Index i = function.head.end; i < expression.begin; ++i) {
    if (source[i + 1] == "=" && source.mentions(statementAt(source, i), varying)) varying += format(" {}", source[i]);
  }
  return source.mentions(expression, varying);
}

void checkDividedBarrier(Job& job, Index otherwise) {
  const Source& source = job.source;
  const Index open = source[otherwise - 1] == "}" ? source.tokens[otherwise - 1].partner : kNone;
  const Index test = open != kNone && source[open - 1] == ")" ? source.tokens[open - 1].partner : kNone;
  const Scope* function = source.functionAt(otherwise);
  if (test == kNone || function == nullptr || !source.mentions({open, otherwise}, "__syncthreads")) return;
  if (source.mentions(statementAt(source, otherwise + 1), "__syncthreads") &&
      dependsOnThread(source, {test, open}, *function)) {
    job.left(test - 1, "lockstep",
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
    if (word == "while") checkSpinLock(job, i);
    if (word == "else") checkDividedBarrier(job, i);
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
