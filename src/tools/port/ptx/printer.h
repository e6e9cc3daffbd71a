#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/ir.h"
#include "tools/port/ptx/expression.h"

namespace rewarp::port {

/// How the code around the statements supplies arguments and takes results.
struct Surroundings {
  /// The `type` at a byte offset of the kernel's arguments. It must be free to evaluate, any number of times.
  std::function<Expression(uint32_t offset, ir::Type type)> argument;
  /// The statement for a store to a constant address, if that address stands for a result.
  std::function<std::optional<std::string>(uint64_t address, const Expression& value)> result;
  /// Whether every stored value is computed before the first result is assigned.
  bool resultsTogether = false;
};

struct Statements {
  std::vector<std::string> lines;  ///< Indented from 0.
  bool jumps = false;              ///< They hold a goto or a return.
};

/// A prepared kernel's body as C++. A pure value with one use is written where it is used.
Statements printKernel(const ir::Kernel& kernel, Speller& speller, const Surroundings& surroundings);

}  // namespace rewarp::port
