#pragma once

#include <cstdint>
#include <optional>

#include "compiler/ptx/lexer.h"
#include "compiler/ptx/types.h"

namespace rewarp::ptx {

/// The value of a constant expression (PTX ISA, "Constants").
struct Constant {
  enum class Kind : uint8_t { Signed, Unsigned, Single, Double };

  Kind kind = Kind::Signed;
  uint64_t bits = 0;

  bool isInteger() const { return kind <= Kind::Unsigned; }
  double asDouble() const;
  /// Its bits as a value of `type`, or nothing if it cannot be one.
  std::optional<uint64_t> as(const DataType& type) const;
};

Constant parseConstant(Lexer& lexer);
int64_t parseInteger(Lexer& lexer);
/// One literal with no operator, as in a directive.
uint64_t parseCount(Lexer& lexer, uint64_t most);

}  // namespace rewarp::ptx
