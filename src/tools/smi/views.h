#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "tools/smi/fields.h"

/// Scripts read this output by column and by pattern, so its layout is that of NVIDIA's release 580.
namespace rewarp::smi {

using Subjects = std::vector<Subject>;
using Words = std::vector<std::string>;

/// Ends the program with one of the statuses of NVIDIA's manual.
struct Refusal : std::runtime_error {
  enum Status : uint8_t { kInvalidArgument = 2, kNotFound = 6, kNoDriver = 9, kOther = 255 };

  Refusal(Status status, const std::string& message) : std::runtime_error(message), status(status) {}

  Status status;
};

/// With no option.
std::string table(const Subjects& gpus);

/// -L
std::string list(const Subjects& gpus);

/// -q, with only the `sections` that -d names, if any.
std::string report(const Subjects& gpus, const Words& sections);

/// -q -x
std::string xmlReport(const Subjects& gpus);

struct CsvOptions {
  bool header = true, units = true;
};

/// --query-gpu and --query-compute-apps
std::string csv(const Subjects& rows, std::span<const Field> known, const Words& names, CsvOptions options);

}  // namespace rewarp::smi
