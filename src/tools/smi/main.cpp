// Its options have forms, such as -lms, and its mistakes have texts and statuses, that scripts take from NVIDIA's
// program and no library of options would give.

#include <algorithm>
#include <cstdio>
#include <deque>
#include <map>
#include <sstream>
#include <thread>

#include "driver/runtime/identity.h"
#include "support/environment.h"
#include "support/self.h"
#include "tools/smi/views.h"

namespace rewarp::smi {
namespace {

enum class Takes : uint8_t { Nothing, Value, MaybeNumber };

struct Option {
  std::string_view name, shortName;
  Takes takes;
  std::string_view help;
};

constexpr Option kOptions[] = {
    {"--list-gpus", "-L", Takes::Nothing, "One line for each device"},
    {"--query", "-q", Takes::Nothing, "A full report"},
    {"--xml-format", "-x", Takes::Nothing, "With -q: as XML"},
    {"--display", "-d", Takes::Value, "With -q: only these sections, such as MEMORY,PIDS"},
    {"--query-gpu", "", Takes::Value, "These fields of each device"},
    {"--query-compute-apps", "", Takes::Value, "These fields of each process"},
    {"--format", "", Takes::Value, "csv, and optionally noheader and nounits"},
    {"--id", "-i", Takes::Value, "Only these devices, by index, UUID or PCI address"},
    {"--loop", "-l", Takes::MaybeNumber, "Repeat after so many seconds (default 5)"},
    {"--loop-ms", "-lms", Takes::Value, "Repeat after so many milliseconds"},
    {"--filename", "-f", Takes::Value, "Write to this file"},
    {"--version", "", Takes::Nothing, "The versions that Rewarp reports"},
    {"--help-query-gpu", "", Takes::Nothing, "The fields of a device"},
    {"--help-query-compute-apps", "", Takes::Nothing, "The fields of a process"},
    {"--help", "-h", Takes::Nothing, "This text"},
};

/// By each option's long name.
using Given = std::map<std::string_view, std::string>;

bool isNumber(std::string_view text) {
  constexpr size_t kMostDigits = 9;
  return !text.empty() && text.size() <= kMostDigits && text.find_first_not_of("0123456789") == std::string_view::npos;
}

Given parse(const Words& words) {
  Given given;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    const Option* option = std::ranges::find_if(
        kOptions, [&](const Option& each) { return !name.empty() && (each.name == name || each.shortName == name); });
    if (option == std::end(kOptions)) {
      throw Refusal(Refusal::kOther, format("ERROR: Option {} is not recognized. Please run 'nvidia-smi -h'.\n", name));
    }
    std::string& value = given[option->name];
    const bool hasNext = i + 1 < words.size();
    if (equals != std::string::npos) {
      value = words[i].substr(equals + 1);
    } else if (hasNext &&
               (option->takes == Takes::Value || (option->takes == Takes::MaybeNumber && isNumber(words[i + 1])))) {
      value = words[++i];
    }
    if (option->takes == Takes::Value && value.empty()) {
      throw Refusal(Refusal::kInvalidArgument,
                    format("Missing value for {} argument. Please run 'nvidia-smi -h'.", name));
    }
  }
  return given;
}

/// The value of an option, split at its commas and without spaces.
Words listOf(const Given& given, std::string_view option) {
  Words words;
  std::istringstream text(given.contains(option) ? given.at(option) : "");
  for (std::string word; std::getline(text, word, ',');) {
    std::erase(word, ' ');
    words.push_back(word);
  }
  return words;
}

std::string inCapitals(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return text;
}

bool isNamedBy(const monitor::Gpu& gpu, const std::string& id) {
  const bool isAddress = id.find(':') != std::string::npos && gpu.busId().ends_with(inCapitals(id));
  return isAddress || id == std::to_string(gpu.index()) || id == runtime::uuidTextOf(gpu.info());
}

Subjects choose(std::deque<monitor::Gpu>& gpus, const Words& ids) {
  Subjects subjects;
  const auto add = [&](monitor::Gpu& gpu) {
    subjects.push_back({.gpu = gpu, .gpuCount = gpus.size(), .memory = gpu.memory()});
  };
  if (ids.empty()) std::ranges::for_each(gpus, add);
  for (const std::string& id : ids) {
    const auto found = std::ranges::find_if(gpus, [&](const monitor::Gpu& gpu) { return isNamedBy(gpu, id); });
    if (found == gpus.end()) throw Refusal(Refusal::kNotFound, "No devices were found");
    add(*found);
  }
  return subjects;
}

CsvOptions csvOptionsOf(const Given& given, bool isFirst) {
  CsvOptions options{.header = isFirst};
  for (const std::string& word : listOf(given, "--format")) {
    if (word != "csv" && word != "noheader" && word != "nounits") {
      throw Refusal(Refusal::kInvalidArgument, "Format modifier is not recognized.");
    }
    options.header &= word != "noheader";
    options.units &= word != "nounits";
  }
  return options;
}

std::string view(const Given& given, const Subjects& gpus, bool isFirst) {
  if (given.contains("--list-gpus")) return list(gpus);
  if (given.contains("--query-gpu")) {
    return csv(gpus, gpuFields(), listOf(given, "--query-gpu"), csvOptionsOf(given, isFirst));
  }
  if (given.contains("--query-compute-apps")) {
    Subjects processes;
    for (const Subject& gpu : gpus) std::ranges::copy(processesOf(gpu), std::back_inserter(processes));
    return csv(processes, processFields(), listOf(given, "--query-compute-apps"), csvOptionsOf(given, isFirst));
  }
  if (!given.contains("--query")) return table(gpus);
  Words sections = listOf(given, "--display");
  std::ranges::transform(sections, sections.begin(), inCapitals);
  return given.contains("--xml-format") ? xmlReport(gpus) : report(gpus, sections);
}

/// What needs no device. Empty if none of that is asked for.
std::string help(const Given& given) {
  std::string text;
  if (given.contains("--version")) {
    text = format(
        "NVIDIA-SMI version  : {0}\nNVML version        : {0}\nDRIVER version      : {0}\nCUDA Version        : {1}\n",
        monitor::kDriverRelease, cudaVersion());
  } else if (given.contains("--help")) {
    text = "Rewarp's stand-in for nvidia-smi. It reports on Rewarp's devices, and changes no setting.\n\n";
    for (const Option& option : kOptions)
      text += format("  {:<4} {:<26} {}\n", option.shortName, option.name, option.help);
  } else if (given.contains("--help-query-gpu") || given.contains("--help-query-compute-apps")) {
    for (const Field& field : given.contains("--help-query-gpu") ? gpuFields() : processFields()) {
      text += format("\"{}\"{}\n\n", field.name, field.alias.empty() ? "" : format(" or \"{}\"", field.alias));
    }
  }
  return text;
}

std::optional<std::chrono::milliseconds> pauseOf(const Given& given) {
  const bool inSeconds = given.contains("--loop");
  if (!inSeconds && !given.contains("--loop-ms")) return std::nullopt;
  const std::string& text = given.at(inSeconds ? "--loop" : "--loop-ms");
  if (!text.empty() && (!isNumber(text) || std::stoi(text) == 0)) {
    throw Refusal(Refusal::kInvalidArgument,
                  format("The time between loops must be a positive number, not '{}'.", text));
  }
  return std::chrono::milliseconds((text.empty() ? 5 : std::stoll(text)) * (inSeconds ? 1000 : 1));
}

void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    fail(Status::OperatingSystem, "cannot write the output");
  }
}

void run(const Words& words) {
  if (words == Words{monitor::kListOption}) return print(encode(monitor::listHere()));
  const Given given = parse(words);
  if (const std::string text = help(given); !text.empty()) return print(text);
  const auto pause = pauseOf(given);
  std::deque<monitor::Gpu> gpus;
  for (const monitor::Listing& listing : monitor::listHere())
    gpus.emplace_back(listing, gpus.size(), monitor::listHere);
  for (bool isFirst = true; isFirst || pause; isFirst = false) {
    if (!isFirst) std::this_thread::sleep_for(*pause);
    const std::string text = view(given, choose(gpus, listOf(given, "--id")), isFirst);
    if (isFirst && given.contains("--filename") &&
        std::freopen(given.at("--filename").c_str(), "w", stdout) == nullptr) {
      fail(Status::OperatingSystem, "cannot write {}", given.at("--filename"));
    }
    print(text);
  }
}

}  // namespace
}  // namespace rewarp::smi

int main(int count, char** words) {
  using rewarp::smi::Refusal;
  // Scripts merge its two streams before they parse them, so it does not say which device `auto` came to.
  if (rewarp::environment("REWARP_LOG") != "debug") rewarp::setEnvironment("REWARP_LOG", "quiet");
  try {
    rewarp::smi::run(rewarp::commandWords(count, words));
    return 0;
  } catch (const Refusal& refusal) {
    std::puts(refusal.what());
    return refusal.status;
  } catch (const rewarp::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.status() == rewarp::Status::NoDevice ? Refusal::kNoDriver : Refusal::kOther;
  }
}
