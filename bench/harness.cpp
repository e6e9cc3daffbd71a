// Checks and times jobs. On its own it prints a table; with --serve, run.py tells it what to do and when.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "job.h"

namespace bench {
namespace {

constexpr const char* kUsage = "usage: [--size tiny|cpu|gpu] [--runs N] [--list] [--serve] [PART_OF_NAME...]";

struct Options {
  Size size = Size::Cpu;
  int runs = 5;
  bool list = false, serve = false;
  std::vector<std::string> filters;
};

Size sizeNamed(const std::string& name) {
  if (name != "tiny" && name != "cpu" && name != "gpu") throw std::runtime_error(kUsage);
  return name == "tiny" ? Size::Tiny : name == "cpu" ? Size::Cpu : Size::Gpu;
}

Options parse(int count, char** words) {
  Options options;
  for (int i = 1; i < count; ++i) {
    const std::string word = words[i];
    if (word == "--size" && i + 1 < count) {
      options.size = sizeNamed(words[++i]);
    } else if (word == "--runs" && i + 1 < count) {
      options.runs = std::max(1, std::atoi(words[++i]));
    } else if (word == "--list") {
      options.list = true;
    } else if (word == "--serve") {
      options.serve = true;
    } else if (word[0] == '-') {
      throw std::runtime_error(kUsage);
    } else {
      options.filters.push_back(word);
    }
  }
  return options;
}

template <class T>
std::string differenceOf(const Job& job, Buffer& actual, Buffer& expected) {
  const size_t count = expected.bytes.size() / sizeof(T);
  size_t wrong = 0, first = 0;
  for (size_t i = 0; i < count; ++i) {
    const double value = actual.as<T>()[i], wanted = expected.as<T>()[i];
    const bool close = std::abs(value - wanted) <= job.tolerance * (1 + std::abs(wanted));
    if (!close && wrong++ == 0) first = i;
  }
  if (wrong <= job.strays * count) return "";
  return std::to_string(wrong) + " of " + std::to_string(count) + " differ; element " + std::to_string(first) + " is " +
         std::to_string(double(actual.as<T>()[first])) + ", not " + std::to_string(double(expected.as<T>()[first]));
}

/// A loaded job and the result that its OpenMP version gives.
class Trial {
 public:
  Trial(Backend& backend, Job job) : backend_(backend), job_(std::move(job)) {
    Job reference = job_;
    reference.openmp(reference);
    expected_ = std::move(reference.buffers.back());
    backend_.load(job_);
  }

  double bestMilliseconds(int runs) {
    double best = INFINITY;
    for (int i = 0; i < runs; ++i) {
      const auto start = std::chrono::steady_clock::now();
      backend_.run();
      best =
          std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    }
    return best;
  }

  /// "ok", or what is wrong with the latest result.
  std::string verdict() {
    backend_.fetchResult();
    const std::string text = difference(job_.buffers.back());
    return text.empty() ? "ok" : "WRONG: " + text;
  }

 private:
  std::string difference(Buffer& actual) {
    switch (actual.element) {
      case Element::Byte: return differenceOf<unsigned char>(job_, actual, expected_);
      case Element::Int: return differenceOf<int>(job_, actual, expected_);
      case Element::Half: return differenceOf<_Float16>(job_, actual, expected_);
      case Element::Float: return differenceOf<float>(job_, actual, expected_);
      default: return differenceOf<double>(job_, actual, expected_);
    }
  }

  Backend& backend_;
  Job job_;
  Buffer expected_;
};

// Answers each line of input with a time: "t" runs the job, and anything else ends it and gets the verdict.
bool serve(Trial& trial, int runs) {
  for (char line[16]; std::fgets(line, sizeof line, stdin) != nullptr;) {
    if (line[0] != 't') return true;
    std::printf("%.6f\n", trial.bestMilliseconds(runs));
    std::fflush(stdout);
  }
  return false;
}

bool selected(const Options& options, const std::string& name) {
  return options.filters.empty() || std::any_of(options.filters.begin(), options.filters.end(),
                                                [&](auto& part) { return name.find(part) != std::string::npos; });
}

int runSelected(Backend& backend, const Options& options) {
  int failures = 0, chosen = 0;
  for (const JobMaker& maker : allJobs()) {
    if (!selected(options, maker.name)) continue;
    ++chosen;
    if (options.list) {
      std::puts(maker.name);
      continue;
    }
    Job job = maker.make(options.size);
    if (!backend.supports(job)) {
      std::fprintf(stderr, "%s: skipped, since this build has no kernel for it\n", maker.name);
      continue;
    }
    Trial trial(backend, std::move(job));
    if (!options.serve) {
      std::printf("%-18s %10.4f ms  ", maker.name, trial.bestMilliseconds(options.runs));
    } else if (!serve(trial, options.runs)) {
      return 1;
    }
    const std::string verdict = trial.verdict();
    failures += verdict != "ok";
    std::puts(verdict.c_str());
    std::fflush(stdout);
  }
  if (chosen == 0) throw std::runtime_error("no job has such a name; see --list");
  return failures != 0;
}

}  // namespace

int runBenchmarks(Backend& backend, int count, char** words) {
  try {
    return runSelected(backend, parse(count, words));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", words[0], error.what());
    return 1;
  }
}

}  // namespace bench
