#include "compiler/ptx/types.h"

#include "support/error.h"

namespace rewarp::ptx {
namespace {

using enum TypeKind;

constexpr DataType kTypes[] = {
    {"b32", Bits, 32},        {"u32", Unsigned, 32},      {"s32", Signed, 32},
    {"f32", Float, 32},       {"b64", Bits, 64},          {"u64", Unsigned, 64},
    {"s64", Signed, 64},      {"f64", Float, 64},         {"b16", Bits, 16},
    {"u16", Unsigned, 16},    {"s16", Signed, 16},        {"f16", Float, 16},
    {"b8", Bits, 8},          {"u8", Unsigned, 8},        {"s8", Signed, 8},
    {"pred", Predicate, 1},   {"bf16", Float, 16},        {"f16x2", Float, 32, 2},
    {"bf16x2", Float, 32, 2}, {"f32x2", Float, 64, 2},    {"u16x2", Unsigned, 32, 2},
    {"s16x2", Signed, 32, 2}, {"tf32", Float, 32},        {"b128", Bits, 128},
    {"e4m3", Float, 8},       {"e5m2", Float, 8},         {"e4m3x2", Float, 16, 2},
    {"e5m2x2", Float, 16, 2}, {"u4", Unsigned, 4},        {"s4", Signed, 4},
    {"u2", Unsigned, 2},      {"s2", Signed, 2},          {"b1", Bits, 1},
    {"texref", Opaque, 64},   {"samplerref", Opaque, 64}, {"surfref", Opaque, 64},
};

}  // namespace

ir::Type DataType::irType() const { return kind == Predicate ? ir::Type::B1 : typeOfWidth(bits); }

DataType DataType::element() const { return lanes == 1 ? *this : typeNamed(name.substr(0, name.size() - 2)); }

std::optional<DataType> findType(std::string_view name) {
  for (const DataType& type : kTypes) {
    if (type.name == name) return type;
  }
  return std::nullopt;
}

DataType typeNamed(std::string_view name) {
  const std::optional<DataType> type = findType(name);
  ensure(type.has_value(), "a type of that name exists");
  return *type;
}

ir::Type typeOfWidth(unsigned bits) {
  return bits <= 8 ? ir::Type::B8 : bits <= 16 ? ir::Type::B16 : bits <= 32 ? ir::Type::B32 : ir::Type::B64;
}

}  // namespace rewarp::ptx
