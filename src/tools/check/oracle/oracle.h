#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tools/check/oracle/driver.h"

/// Holds a device to results recorded on an NVIDIA GPU. NAME.cases has its recording beside it, as NAME.bits.
namespace rewarp::oracle {

struct Outcome {
  size_t passed = 0, knownFailures = 0;
  std::vector<std::string> problems;  ///< One for each case that went wrong, with some of its inputs.
};

struct CheckOptions {
  std::string device;  ///< As --device names it, for the cases that are known to fail on some.
  std::string only;    ///< Keeps the cases whose name or code contains this.
};

/// Throws only if the files cannot be read.
Outcome check(const Driver& driver, const std::string& casesPath, const CheckOptions& options = {});

/// Runs each case twice, and leaves out one whose results differ.
Outcome record(const Driver& driver, const std::string& casesPath);

}  // namespace rewarp::oracle
