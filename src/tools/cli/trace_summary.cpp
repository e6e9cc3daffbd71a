#include "tools/cli/trace_summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/format.h"
#include "support/symbol.h"

namespace rewarp::cli {
namespace {

constexpr size_t kRowsShown = 10;

/// Failures that are answers: programs ask in this way whether something exists, or is ready.
struct Harmless {
  std::string_view function;  ///< How its name starts.
  std::string_view result;    ///< Empty for any.
};
constexpr Harmless kHarmless[] = {
    {"cuGetProcAddress", ""},
    {"cuGetExportTable slot", ""},
    {"cuPointerGetAttribute", "CUDA_ERROR_INVALID_VALUE"},
    {"cuCtxGet", "CUDA_ERROR_INVALID_CONTEXT"},
    {"cuCtxGet", "CUDA_ERROR_NOT_INITIALIZED"},
    {"cuModuleGetGlobal", "CUDA_ERROR_NOT_FOUND"},
    {"cuLibraryGetGlobal", "CUDA_ERROR_NOT_FOUND"},
    {"", "CUDA_ERROR_NOT_READY"},
    {"", "CUDA_ERROR_DEINITIALIZED"},
};

bool asksForExportTable(const TracedCall& call) { return call.function == "cuGetExportTable"; }

bool isHarmless(const TracedCall& call) {
  // NVIDIA's runtime can do without one of its private tables. The driver gives a reason when it refuses any other.
  if (asksForExportTable(call)) return call.message.empty();
  return std::ranges::any_of(kHarmless, [&](const Harmless& rule) {
    return call.function.starts_with(rule.function) && (rule.result.empty() || call.result == rule.result);
  });
}

std::string errorText(const Json& error, bool withCause) {
  const std::string cause = withCause ? stringOf(error["message"]) : "";
  return format("{} gave {}{}{}{}", stringOf(error["function"]), stringOf(error["result"]),
                error["in_child"] ? " in a child process" : "", cause.empty() ? "" : ": ", cause);
}

std::string tableText(const char* title, const Json& rows) {
  std::string text = rows.empty() ? "" : format("\n{:>10} {:>12}  {}\n", "Calls", "Time in call", title);
  for (size_t i = 0; i < rows.size() && i < kRowsShown; ++i) {
    text += format("{:10} {:9.3f} ms  {:.150}\n", rows[i]["calls"].get<uint64_t>(),
                   1000 * rows[i]["seconds"].get<double>(), shortName(rows[i]["name"]));
  }
  return text;
}

}  // namespace

bool isQuestion(const TracedCall& call) {
  const auto nameHas = [&](std::string_view word) { return call.function.find(word) != std::string::npos; };
  const auto resultIs = [&](std::string_view end) { return call.result.ends_with(end); };
  // A program that looks up a kernel means to launch it. And any call may report the fault of an earlier kernel.
  constexpr std::string_view kAsking[] = {"Get", "Query", "Can"},
                             kLookUps[] = {"GetFunction", "GetKernel", "GetModule"};
  constexpr std::string_view kRefusals[] = {
      "INVALID_VALUE", "INVALID_ARGUMENT", "INVALID_DEVICE", "INVALID_CONTEXT",   "NOT_INITIALIZED",
      "NOT_SUPPORTED", "NOT_FOUND",        "NO_PERMISSION",  "INSUFFICIENT_SIZE", "BAD_PARAM"};
  return std::ranges::any_of(kAsking, nameHas) && std::ranges::none_of(kLookUps, nameHas) &&
         std::ranges::any_of(kRefusals, resultIs) && !asksForExportTable(call);
}

void TraceSummary::add(const TracedCall& call) {
  const uint64_t times = std::max<uint64_t>(call.repeats, 1);
  const auto count = [&](Total& total) {
    total.calls += times;
    total.microseconds += call.duration;
  };
  calls_ += times;
  count(functions_[call.function]);
  if (!call.kernel.empty()) count(kernels_[lastKernel_[call.process] = call.kernel]);
  if (call.result.empty()) (isInChild(call) ? unfinishedInChildren_ : unfinished_).push_back(call.function);
  if (!call.failed) return;
  // A refused question did no harm to a program that succeeded.
  if (isHarmless(call) || (isQuestion(call) && !run_.outcome.empty() && run_.succeeded)) {
    harmless_ += times;
    return;
  }
  const std::string key = format("{} {} {}", call.function, call.result, isInChild(call));
  const auto [place, isFresh] = failurePlaces_.emplace(key, failures_.size());
  if (isFresh) failures_.push_back({call, lastKernel_[call.process]});
  failures_[place->second].count += times;
}

// A shell or a job launcher fails because its child did, but it does not crash for that reason. Nor does a refused
// question explain a crash inside a later call.
bool TraceSummary::isToBlame(const TracedCall& call) const {
  if (isInChild(call)) return !run_.crashed;
  return !isQuestion(call) || run_.succeeded || unfinished_.empty();
}

Json TraceSummary::json(bool isComplete) const {
  std::vector<Failure> failures = failures_;
  std::ranges::stable_sort(failures, {}, [&](const Failure& failure) {
    return std::tuple(!isToBlame(failure.call), isQuestion(failure.call), isInChild(failure.call));
  });
  Json errors = Json::array();
  for (const auto& [call, lastKernel, count] : failures) {
    errors.push_back({{"function", call.function},
                      {"result", call.result},
                      {"message", call.message},
                      {"module", call.module},
                      {"last_kernel", isComplete ? lastKernel : ""},
                      {"count", count},
                      {"in_child", isInChild(call)}});
  }
  return {{"first_error", !failures.empty() && isToBlame(failures[0].call) ? errors[0] : Json()},
          {"outcome", run_.outcome},
          {"succeeded", run_.succeeded},
          {"unfinished", unfinished_},
          {"unfinished_in_children", unfinishedInChildren_},
          {"errors", errors},
          {"calls", calls_},
          {"complete", isComplete},
          {"harmless_misses", harmless_},
          {"functions", byTime(functions_)},
          {"kernels", byTime(kernels_)}};
}

Json TraceSummary::byTime(const std::map<std::string, Total>& totals) {
  std::multimap<double, Json, std::greater<>> sorted;
  for (const auto& [name, total] : totals) {
    sorted.emplace(total.microseconds,
                   Json{{"name", name}, {"calls", total.calls}, {"seconds", total.microseconds / 1e6}});
  }
  Json rows = Json::array();
  for (const auto& [time, row] : sorted) rows.push_back(row);
  return rows;
}

std::string traceHeadline(const Json& summary, bool withCause) {
  if (!summary["first_error"].is_null()) return "First error: " + errorText(summary["first_error"], withCause);
  const std::string outcome = summary["outcome"];
  if (summary["calls"] == 0)
    return format("The program made no call to CUDA{}.", summary["succeeded"] ? "" : ", and " + outcome);
  if (summary["succeeded"]) return "";
  if (!summary["unfinished"].empty())
    return format("The program {} inside {}.", outcome, stringOf(summary["unfinished"].back()));
  if (summary["errors"].empty()) return format("No call failed, but the program {}.", outcome);
  return format("The program {}, though none of its own calls failed.", outcome);
}

std::string summaryText(const Json& summary) {
  const std::string headline = traceHeadline(summary);
  std::string text = (headline.empty() ? "No call failed in a way that matters." : headline) + "\n";
  const Json& first = summary["first_error"];
  if (!first.is_null()) {
    if (!stringOf(first["last_kernel"]).empty())
      text += format("  Last kernel launched: {}\n", shortName(first["last_kernel"]));
    if (!stringOf(first["module"]).empty()) text += format("  PTX: {}\n", stringOf(first["module"]));
  }
  for (size_t i = first.is_null() ? 0 : 1; i < summary["errors"].size() && i < kRowsShown; ++i) {
    // After a kernel's fault, every call gives the same message.
    const Json& error = summary["errors"][i];
    text += format("Also: {}\n", errorText(error, first.is_null() || error["message"] != first["message"]));
  }
  if (const Json& open = summary["unfinished_in_children"]; !open.empty())
    text += format("A child process had not returned from {}.\n", stringOf(open.back()));
  if (!stringOf(summary["outcome"]).empty()) text += format("The program {}.\n", stringOf(summary["outcome"]));
  text += format("{} in all.\n", countText(summary["calls"], "call"));
  if (!summary["complete"]) {
    text +=
        "The log reached its limit, and from there on has only each function's first call with each status. Raise "
        "REWARP_TRACE_LIMIT for more.\n";
  }
  return text + tableText("Function", summary["functions"]) + tableText("Kernel", summary["kernels"]);
}

}  // namespace rewarp::cli
