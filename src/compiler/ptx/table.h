#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ptx/lexer.h"
#include "compiler/ptx/types.h"

/// instructions.def as data.
namespace rewarp::ptx {

class Emitter;

/// Pure: it only computes registers, so a guard becomes a selection. Missing: it traps if it is executed.
enum class Nature : uint8_t { Pure, Effect, Missing };

/// One row, as written.
struct Row {
  std::string_view name, suffixes, operands;
  Nature nature;
  void (*lower)(Emitter&);
};

std::span<const Row> instructionTable();

/// An opcode with its suffixes, matched to a row.
struct Form {
  const Row* row = nullptr;
  std::string spelling;
  std::vector<std::string_view> modifiers;  ///< In the order written.
  std::vector<DataType> types;
  std::vector<DataType> operandTypes;
  size_t leastOperands = 0, mostOperands = 0;
};

/// Rejects an unknown instruction, and suffixes that no row allows. A target with a letter has many forms that the
/// table lacks, so there those trap if they are executed.
Form matchForm(std::string_view name, const std::vector<std::string_view>& suffixes, const Position& position,
               bool targetHasLetter = false);

}  // namespace rewarp::ptx
