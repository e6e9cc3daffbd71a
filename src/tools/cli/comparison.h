#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/replay.h"
#include "support/supervise.h"
#include "tools/cli/command.h"
#include "tools/cli/difference.h"

namespace rewarp::cli {

/// --tolerance, --ignore, --file, --file-type, --outputs-only and --timeout.
std::vector<Option> comparisonOptions();

/// Runs a program in two ways, and holds the outputs to each other.
class Comparison {
 public:
  struct Side {
    std::string device;
    std::string folder;  ///< Where it runs. Empty for the current one.
    bool isHip = false;  ///< It makes no calls of CUDA that could show its kernels.
    Supervision supervision;
    std::vector<double> seconds;
    uint64_t peakBytes = 0;

    bool isNative() const { return device == "native"; }
    double median() const;
  };

  /// Takes the program and the options above from `arguments`. Each of the two sides needs no more than its first three
  /// members.
  Comparison(const Arguments& arguments, std::vector<Side> sides);

  /// Throws unless each side is what its name says.
  void requireDevices() const;
  /// Throws if the outputs are equal only because there is nothing in them. With files, standard output may be empty.
  void requireSubstance() const;
  /// Runs each side once, and holds the outputs to the first run's. A failed run throws.
  void round(bool timed);

  std::vector<Side> sides;
  std::optional<std::string> difference;

 private:
  /// Standard output, then each --file.
  using Outputs = std::vector<std::string>;

  std::string nameOfOutput(size_t index) const { return index == 0 ? "standard output" : files_[index - 1]; }
  Outcome runWatched(const Side& side) const;
  Outputs runOnce(Side& side, bool timed) const;

  std::vector<std::string> program_, files_;
  bool needsKernels_;
  std::shared_ptr<InputReplay> input_ = std::make_shared<InputReplay>();
  Likeness text_, data_;
  Outputs reference_;
};

}  // namespace rewarp::cli
