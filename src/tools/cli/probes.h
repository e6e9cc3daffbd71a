#pragma once

#include <string>
#include <vector>

#include "tools/cli/launch.h"
#include "tools/cli/output.h"

/// Whatever loads a GPU's runtime may hang or crash, so it happens in a process of its own, with a time limit.
namespace rewarp::cli {

constexpr double kProbeSeconds = 60;

/// A probe is a program in lib/rewarp/probes that computes something and compares it. It passes by exiting with status
/// 0 after printing, as its last line, what served it. Those whose name ends in "-full" take long.
struct ProbeResult {
  std::string name;
  bool passed = false;
  std::string detail;  ///< The provider, or what went wrong.
  double seconds = 0;
};

/// The driver's comes first, and is listed even if it is missing.
std::vector<std::string> probeNames(bool full);

ProbeResult runProbe(const std::string& name, const Variables& variables, double seconds);

Json probesJson(const std::vector<ProbeResult>& results);

/// "hip" gives its `path` and `version`. "devices" gives each one's `name`, `architecture` and `memory_bytes`, the
/// default first. Throws NoDevice with the reason.
Json inspect(const std::string& subject, const Variables& variables);

/// Why compiled kernels would not be kept. Empty if they would.
std::string cacheProblem();

}  // namespace rewarp::cli
