#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/supervise.h"
#include "tools/cli/output.h"
#include "tools/cli/trace_summary.h"

/// A trace folder. Our libraries write its raw log, and these functions make the rest of it.
namespace rewarp::cli {

/// Makes the folder ready, clearing an earlier trace. Throws, and changes nothing, if it is no trace or
/// a file of the user's has one of a trace's names.
void beginTrace(const std::string& folder, const std::vector<std::string>& program);

void recordOutcome(const std::string& folder, const Outcome& outcome);

/// The traced program and its arguments. Empty if the launcher did not start it.
std::vector<std::string> tracedProgram(const std::string& folder);

/// Writes the readable log, the timeline and the summary, and returns the summary. A file that the user has
/// changed is kept, with a warning.
Json digestTrace(const std::string& folder);

}  // namespace rewarp::cli
