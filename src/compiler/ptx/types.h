#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "compiler/ir/ir.h"

namespace rewarp::ptx {

enum class TypeKind : uint8_t { Predicate, Bits, Unsigned, Signed, Float, Opaque };

/// One of PTX's types, as in a declaration or an instruction's suffix.
struct DataType {
  std::string_view name = "b32";
  TypeKind kind = TypeKind::Bits;
  uint8_t bits = 32;  ///< Of the whole, if it is packed.
  uint8_t lanes = 1;

  bool is(std::string_view other) const { return name == other; }
  bool isSigned() const { return kind == TypeKind::Signed; }
  bool isFloat() const { return kind == TypeKind::Float; }
  bool isBfloat() const { return name.starts_with("bf16"); }
  unsigned bytes() const { return (bits + 7U) / 8; }
  /// A 128-bit value is two B64.
  ir::Type irType() const;
  /// The type of one lane of a packed type.
  DataType element() const;
};

/// `name` has no leading dot.
std::optional<DataType> findType(std::string_view name);
DataType typeNamed(std::string_view name);

ir::Type typeOfWidth(unsigned bits);

enum class StateSpace : uint8_t { Register, Global, Constant, Shared, Local, Param };

}  // namespace rewarp::ptx
