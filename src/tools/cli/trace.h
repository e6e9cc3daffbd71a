#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/supervise.h"
#include "tools/cli/output.h"

/// A trace folder. Our libraries write its raw log, and these functions make the rest of it.
namespace rewarp::cli {

/// Makes the folder ready, clearing an earlier trace. Throws if it holds anything else.
void beginTrace(const std::string& folder, const std::vector<std::string>& program);

void recordOutcome(const std::string& folder, const Outcome& outcome);

/// The traced program and its arguments. Empty if the launcher did not start it.
std::vector<std::string> tracedProgram(const std::string& folder);

/// Writes the readable log, the timeline and the summary, and returns the summary.
Json digestTrace(const std::string& folder);

/// What went wrong first, in one line. Empty if nothing did.
std::string traceHeadline(const Json& summary);

}  // namespace rewarp::cli
