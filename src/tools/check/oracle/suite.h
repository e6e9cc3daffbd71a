#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/check/oracle/tensor.h"
#include "tools/check/oracle/value.h"

/// A .cases file. docs/reference/oracle.md describes the format.
namespace rewarp::oracle {

struct Register {
  std::string name;
  ValueType type;
  /// For an input. Two with the same `source` have the same values.
  std::string source;
  std::vector<uint64_t> values;
};

struct Case {
  std::string name;  ///< File, line and the values of its variables.
  std::vector<Register> outputs, inputs;
  std::string code;
  /// For code that the recording GPU cannot run: older code that the manual gives the same results.
  std::string meaning;
  std::optional<Tensor> tensor;  ///< Of the register `map`.
  Tolerance tolerance;
  std::vector<std::string> failsOn;  ///< Devices, by how their names start.
  std::string key;                   ///< Of all that decides its result.
};

/// Cases that share a kernel.
struct Batch {
  std::string header;  ///< From .version to just before the kernel.
  bool isOneCluster = false;
  std::vector<Case> cases;
};

/// The batch as the recording GPU runs it.
Batch withMeanings(Batch batch);

/// Keeps the cases whose name or code contains `only`. Throws InvalidValue with the line.
std::vector<Batch> readSuite(const std::string& path, const std::string& only = {});

}  // namespace rewarp::oracle
