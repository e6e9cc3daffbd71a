#include "tools/cli/trace.h"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/trace.h"
#include "tools/cli/call_log.h"
#include "tools/cli/commands.h"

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
    {"cuGetExportTable", ""},
    {"cuPointerGetAttribute", "CUDA_ERROR_INVALID_VALUE"},
    {"cuCtxGet", "CUDA_ERROR_INVALID_CONTEXT"},
    {"cuCtxGet", "CUDA_ERROR_NOT_INITIALIZED"},
    {"cuModuleGetGlobal", "CUDA_ERROR_NOT_FOUND"},
    {"cuLibraryGetGlobal", "CUDA_ERROR_NOT_FOUND"},
    {"", "CUDA_ERROR_NOT_READY"},
    {"", "CUDA_ERROR_DEINITIALIZED"},
};

bool isHarmless(const TracedCall& call) {
  return std::any_of(std::begin(kHarmless), std::end(kHarmless), [&](const Harmless& rule) {
    return call.function.starts_with(rule.function) && (rule.result.empty() || call.result == rule.result);
  });
}

class Summary {
 public:
  void add(const TracedCall& call) {
    ++calls_;
    if (call.result.empty()) unfinished_.push_back(call.function);
    functions_[call.function].add(call);
    if (!call.kernel.empty()) kernels_[lastKernel_[call.process] = call.kernel].add(call);
    if (!call.failed) return;
    if (isHarmless(call)) {
      ++harmless_;
      return;
    }
    const auto [place, fresh] = errorPlaces_.emplace(call.function + call.result, errors_.size());
    if (fresh) {
      errors_.push_back({{"function", call.function},
                         {"result", call.result},
                         {"message", call.message},
                         {"module", call.module},
                         {"last_kernel", lastKernel_[call.process]},
                         {"count", 0}});
    }
    Json& count = errors_[place->second]["count"];
    count = count.get<uint64_t>() + 1;
  }

  Json json(const Json& run) const {
    return {{"first_error", errors_.empty() ? Json() : errors_[0]},
            {"outcome", run.value("outcome", "")},
            {"succeeded", run.value("succeeded", true)},
            {"unfinished", unfinished_},
            {"errors", errors_},
            {"calls", calls_},
            {"harmless_misses", harmless_},
            {"functions", byTime(functions_)},
            {"kernels", byTime(kernels_)}};
  }

 private:
  struct Total {
    uint64_t calls = 0;
    double microseconds = 0;

    void add(const TracedCall& call) {
      ++calls;
      microseconds += call.duration;
    }
  };

  static Json byTime(const std::map<std::string, Total>& totals) {
    std::multimap<double, Json, std::greater<>> sorted;
    for (const auto& [name, total] : totals) {
      sorted.emplace(total.microseconds,
                     Json{{"name", name}, {"calls", total.calls}, {"seconds", total.microseconds / 1e6}});
    }
    Json rows = Json::array();
    for (const auto& [time, row] : sorted) rows.push_back(row);
    return rows;
  }

  uint64_t calls_ = 0, harmless_ = 0;
  Json errors_ = Json::array();
  std::map<std::string, size_t> errorPlaces_;
  std::map<uint64_t, std::string> lastKernel_;
  std::vector<std::string> unfinished_;
  std::map<std::string, Total> functions_, kernels_;
};

std::string errorText(const Json& error) {
  const std::string message = error["message"];
  return format("{} gave {}{}{}", stringOf(error["function"]), stringOf(error["result"]), message.empty() ? "" : ": ",
                message);
}

std::string tableText(const char* title, const Json& rows) {
  std::string text = rows.empty() ? "" : format("\n{:>10} {:>12}  {}\n", "Calls", "Time in call", title);
  for (size_t i = 0; i < rows.size() && i < kRowsShown; ++i) {
    text += format("{:10} {:9.3f} ms  {:.150}\n", rows[i]["calls"].get<uint64_t>(),
                   1000 * rows[i]["seconds"].get<double>(), stringOf(rows[i]["name"]));
  }
  return text;
}

std::string summaryText(const Json& summary) {
  const std::string headline = traceHeadline(summary);
  std::string text = (headline.empty() ? "No call failed in a way that matters." : headline) + "\n";
  if (const Json& first = summary["first_error"]; !first.is_null()) {
    if (!stringOf(first["last_kernel"]).empty())
      text += format("  Last kernel launched: {}\n", stringOf(first["last_kernel"]));
    if (!stringOf(first["module"]).empty()) text += format("  PTX: {}\n", stringOf(first["module"]));
  }
  for (size_t i = 1; i < summary["errors"].size() && i < kRowsShown; ++i)
    text += format("Later: {}\n", errorText(summary["errors"][i]));
  if (!stringOf(summary["outcome"]).empty()) text += format("The program {}.\n", stringOf(summary["outcome"]));
  text += format("{} in all.\n", countText(summary["calls"], "call"));
  return text + tableText("Function", summary["functions"]) + tableText("Kernel", summary["kernels"]);
}

std::string logLine(const TracedCall& call) {
  return format("{:12.3f} ms [{}:{}] {}({}) = {} in {:.1f} us{}{}{}\n", call.start / 1000, call.process, call.thread,
                call.function, call.arguments, call.result.empty() ? "never returned" : call.result, call.duration,
                call.kernel.empty() && call.message.empty() ? "" : "  # ", call.kernel,
                call.message.empty() ? "" : " " + call.message);
}

// An event of Chrome's trace format, which Perfetto opens.
std::string timelineEvent(const TracedCall& call) {
  return format(
      R"({{"ph":"{}","name":{},"cat":{},"ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{},"args":{{"arguments":{},"result":{}}}}})",
      call.result.empty() ? "B" : "X", jsonString(call.kernel.empty() ? call.function : call.kernel),
      jsonString(call.function), call.start, call.duration, call.process, call.thread, jsonString(call.arguments),
      jsonString(call.result));
}

Json runOf(const std::string& folder) {
  return factsOf(folder + "/run.json") ? readJson(folder + "/run.json") : Json::object();
}

void storeRun(const std::string& folder, const Json& run) {
  writeFileAtomically(folder + "/run.json", jsonText(run), 0600);
}

bool isTrace(const std::string& folder) {
  return factsOf(folder + "/calls.jsonl") || runOf(folder).value("schema", "") == "rewarp.trace-run";
}

int run(const Arguments& arguments) {
  const Json summary = digestTrace(*arguments.value("DIR"));
  present(arguments, "trace", summary, summaryText(summary));
  return traceHeadline(summary).empty() ? kExitGood : kExitProblem;
}

}  // namespace

void beginTrace(const std::string& folder, const std::vector<std::string>& program) {
  if (!listFolder(folder).empty() && !isTrace(folder)) {
    fail(Status::InvalidValue, "{} holds other files: give --trace a new or empty folder, or an earlier trace", folder);
  }
  for (const char* name : {"calls.jsonl", "calls.txt", "timeline.json", "summary.txt", "summary.json", "modules"}) {
    std::filesystem::remove_all(folder + "/" + name);
  }
  createPrivateFolder(folder);
  storeRun(folder, versioned("trace-run", {{"program", program}}));
}

void recordOutcome(const std::string& folder, const Outcome& outcome) {
  Json run = runOf(folder);
  run.update({{"outcome", outcome.describe()}, {"succeeded", outcome.good()}});
  storeRun(folder, run);
}

std::vector<std::string> tracedProgram(const std::string& folder) {
  return runOf(folder).value("program", std::vector<std::string>());
}

Json digestTrace(const std::string& folder) {
  if (!isTrace(folder)) fail(Status::FileNotFound, "{} is not a trace: make one with 'rewarp run --trace'", folder);
  const std::filesystem::path place = folder;
  std::ofstream log(place / "calls.txt"), timeline(place / "timeline.json");
  Summary totals;
  const char* separator = "";
  timeline << "{\"traceEvents\":[\n";
  readCalls(folder + "/calls.jsonl", [&](const TracedCall& call) {
    totals.add(call);
    log << logLine(call);
    timeline << std::exchange(separator, ",\n") << timelineEvent(call);
  });
  timeline << "\n]}\n";
  if (!log.flush() || !timeline.flush()) fail(Status::OperatingSystem, "cannot write the trace's files in {}", folder);
  const Json summary = totals.json(runOf(folder));
  writeFileAtomically(folder + "/summary.json", jsonText(versioned("trace", summary)));
  writeFileAtomically(folder + "/summary.txt", summaryText(summary));
  return summary;
}

std::string traceHeadline(const Json& summary) {
  if (!summary["first_error"].is_null()) return "First error: " + errorText(summary["first_error"]);
  if (summary["calls"] == 0) return "The program made no call to CUDA.";
  if (summary["succeeded"]) return "";
  const std::string outcome = summary["outcome"];
  if (summary["unfinished"].empty()) return format("No call failed, but the program {}.", outcome);
  return format("The program {} inside {}.", outcome, stringOf(summary["unfinished"].back()));
}

Command traceCommand() {
  return {.name = "trace",
          .summary = "Summarise a trace, also one whose launcher was killed",
          .examples = {"rewarp run --trace /tmp/trace -- ./app; rewarp trace /tmp/trace"},
          .options = {{.name = "DIR", .help = "The folder given to --trace", .required = true}, jsonOption()},
          .run = run};
}

}  // namespace rewarp::cli
