#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/cli/call_log.h"
#include "tools/cli/output.h"

/// Decides which of a trace's failures mattered.
namespace rewarp::cli {

/// What the launcher saw of the program.
struct TracedRun {
  std::string outcome;  ///< Empty if there was no launcher, or it was killed.
  bool succeeded = true, crashed = false;
  uint64_t process = 0;  ///< The program's own, as opposed to its children's.
};

/// Whether a call asks something, so that a program may well go on when it is refused.
bool isQuestion(const TracedCall& call);

class TraceSummary {
 public:
  explicit TraceSummary(TracedRun run) : run_(std::move(run)) {}

  void add(const TracedCall& call);

  /// The fields that `rewarp trace --json` prints. `isComplete` is false for a log that reached its limit.
  Json json(bool isComplete) const;

 private:
  struct Total {
    uint64_t calls = 0;
    double microseconds = 0;
  };

  struct Failure {
    TracedCall call;  ///< The first of its function and status.
    std::string lastKernel;
    uint64_t count = 0;
  };

  static Json byTime(const std::map<std::string, Total>& totals);
  bool isInChild(const TracedCall& call) const { return run_.process != 0 && call.process != run_.process; }
  bool isToBlame(const TracedCall& call) const;

  TracedRun run_;
  uint64_t calls_ = 0, harmless_ = 0;
  std::vector<Failure> failures_;
  std::map<std::string, size_t> failurePlaces_;
  std::map<uint64_t, std::string> lastKernel_;  ///< By process.
  std::vector<std::string> unfinished_, unfinishedInChildren_;
  std::map<std::string, Total> functions_, kernels_;
};

/// What went wrong, in one line. Empty if nothing did.
std::string traceHeadline(const Json& summary, bool withCause = true);

std::string summaryText(const Json& summary);

}  // namespace rewarp::cli
