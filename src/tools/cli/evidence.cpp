#include "tools/cli/evidence.h"

#include <algorithm>
#include <initializer_list>

#include "support/format.h"
#include "tools/cli/trace_summary.h"

namespace rewarp::cli {
namespace {

bool hasAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != text.npos; });
}

/// A maths library on the CPU computes without launching a kernel.
bool computes(std::string_view function) {
  if (function.starts_with("cuLaunch") || function.starts_with("cuGraphLaunch")) return !hasAny(function, {"HostFunc"});
  return hasAny(function, {"cublas", "cudnn", "cufft", "cusolver", "cusparse"}) &&
         !hasAny(function, {"Create", "Destroy", "Set", "Get", "Plan", "Init", "Query", "Finalize", "Estimate", "Size",
                            "VersionCheck", "Logger"});
}

/// As opposed to a failure that a program may provoke and handle, such as running out of memory.
bool losesWork(const TracedCall& call) {
  return computes(call.function) ||
         hasAny(call.result,
                {"NO_BINARY", "_PTX", "INVALID_IMAGE", "COMPILER_NOT_FOUND", "NO_DEVICE", "ILLEGAL_ADDRESS",
                 "ILLEGAL_INSTRUCTION", "MISALIGNED", "LAUNCH_FAILED", "ASSERT", "CUDA_ERROR_NOT_SUPPORTED"});
}

}  // namespace

std::string doubtThatKernelsRan(const std::string& logPath) {
  bool hasComputed = false;
  std::string failure;
  readCalls(logPath, [&](const TracedCall& call) {
    hasComputed |= !call.failed && computes(call.function);
    if (failure.empty() && call.failed && !isQuestion(call) && losesWork(call))
      failure = format("{} gave {}{}{}", call.function, call.result, call.message.empty() ? "" : ": ", call.message);
  });
  return !failure.empty() || hasComputed ? failure : "no kernel ran";
}

}  // namespace rewarp::cli
