#pragma once

#include <cstdint>
#include <span>
#include <string>

/// The one place that writes LLVM IR text. What it writes is valid for LLVM 19 to 22.
namespace rewarp::codegen::llvm {

struct Type {
  enum class Kind : uint8_t { Void, Integer, Float, Pointer, Metadata };

  Kind kind = Kind::Void;
  unsigned width = 0;   ///< Bits of an element, or the address space of a pointer.
  unsigned lanes = 0;   ///< Zero for a scalar.
  unsigned fields = 0;  ///< If not zero, a structure of so many such values, as some intrinsics return.

  static constexpr Type integer(unsigned bits) { return {Kind::Integer, bits}; }
  static constexpr Type floating(unsigned bits) { return {Kind::Float, bits}; }
  static constexpr Type pointer(unsigned addressSpace = 0) { return {Kind::Pointer, addressSpace}; }

  constexpr Type element() const { return {kind, width}; }
  /// A count of zero gives the scalar.
  constexpr Type vector(unsigned count) const { return {kind, width, count}; }
  constexpr Type structure(unsigned count) const { return {kind, width, lanes, count}; }
  /// As many lanes of another element.
  constexpr Type with(Type other) const { return other.vector(lanes); }
  constexpr Type asInteger() const { return with(integer(width)); }
  constexpr Type asFloat() const { return with(floating(width)); }

  std::string text() const;
  /// As in the names of overloaded intrinsics: "v4f32", "p1".
  std::string mangled() const;
  bool operator==(const Type&) const = default;
};

inline constexpr Type kVoid{}, kI1 = Type::integer(1), kI8 = Type::integer(8), kI16 = Type::integer(16),
                               kI32 = Type::integer(32), kI64 = Type::integer(64), kHalf = Type::floating(16),
                               kFloat = Type::floating(32), kDouble = Type::floating(64), kPointer = Type::pointer();

struct Value {
  Type type;
  std::string text;  ///< Empty for "no value".

  explicit operator bool() const { return !text.empty(); }
  /// "i32 %v1".
  std::string typed() const;
  bool operator==(const Value&) const = default;
};

/// An integer, or a float given by its bits, in every lane. The only pointer is 0.
Value constant(Type type, uint64_t bits);
/// One element for each entry of `bits`.
Value constantVector(Type element, std::span<const uint64_t> bits);
/// A float or double in every lane.
Value real(Type type, double number);
Value poison(Type type);
Value metadataString(const std::string& text);
inline Value i1(bool truth) { return constant(kI1, truth); }
inline Value i32(uint64_t bits) { return constant(kI32, bits); }
inline Value i64(uint64_t bits) { return constant(kI64, bits); }

/// `bytes` in double quotes, with LLVM's escapes.
std::string quoted(std::string_view bytes);

}  // namespace rewarp::codegen::llvm
