#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/port/ptx/printer.h"

/// PTX to C++, by way of the IR. What cannot be translated throws an Error that gives the cause.
namespace rewarp::port {

struct AsmOperand {
  char constraint = 'r';  ///< "n" stands for a constant that the PTX can hold as it is.
  bool read = false, written = false;
  std::string expression;  ///< It may be evaluated any number of times.
};

struct Translation : Statements {
  Sections sections = 0;
};

/// Puts `spell(N)` in place of each %N of an asm statement's template, which has `count` operands.
std::string replaceOperands(std::string_view text, size_t count, const std::function<std::string(size_t)>& spell);

/// `text` is the template of an asm statement, with %0 for the first operand.
Translation translateAssembly(const std::string& text, const std::vector<AsmOperand>& operands);

/// HIP source with the same kernels and variables, which the support header's loader compiles.
std::string translateModule(const std::string& text);
constexpr std::string_view kTranslatedModuleMark = "// HIP translated from PTX";

}  // namespace rewarp::port
