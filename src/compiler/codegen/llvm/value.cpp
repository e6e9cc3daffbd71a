#include "compiler/codegen/llvm/value.h"

#include <bit>

#include "support/bits.h"
#include "support/error.h"

namespace rewarp::codegen::llvm {
namespace {

// LLVM writes a float as the double of the same value. A cast would quieten a signalling NaN, and would lose a
// subnormal where the host program has turned on flushing.
uint64_t widenSingle(uint64_t bits) {
  const uint64_t sign = bits >> 31 << 63;
  const uint64_t exponent = bits >> 23 & 0xff;
  const uint64_t fraction = bits & lowBits(23);
  if (exponent == 0) return sign | std::bit_cast<uint64_t>(static_cast<double>(fraction) * 0x1p-149);
  return sign | (exponent == 0xff ? 0x7ff : exponent + 1023 - 127) << 52 | fraction << 29;
}

std::string scalarText(Type type, uint64_t bits) {
  if (type.kind == Type::Kind::Pointer) {
    ensure(bits == 0, "a constant pointer is null");
    return "null";
  }
  bits &= lowBits(type.width);
  if (type.kind == Type::Kind::Float) {
    if (type.width == 16) return format("0xH{:04X}", bits);
    return format("0x{:016X}", type.width == 32 ? widenSingle(bits) : bits);
  }
  if (type.width == 1) return bits != 0 ? "true" : "false";
  return type.width > 64 ? std::to_string(bits) : std::to_string(signExtend(bits, type.width));
}

}  // namespace

std::string Type::text() const {
  if (fields != 0) {
    const std::string field = vector(lanes).text();
    std::string list = field;
    for (unsigned i = 1; i < fields; ++i) list += ", " + field;
    return "{" + list + "}";
  }
  if (lanes != 0) return format("<{} x {}>", lanes, element().text());
  switch (kind) {
    case Kind::Integer: return "i" + std::to_string(width);
    case Kind::Float: return width == 16 ? "half" : width == 32 ? "float" : "double";
    case Kind::Pointer: return width == 0 ? "ptr" : format("ptr addrspace({})", width);
    case Kind::Metadata: return "metadata";
    default: return "void";
  }
}

std::string Type::mangled() const {
  const char letter = kind == Kind::Integer ? 'i' : kind == Kind::Float ? 'f' : 'p';
  return lanes != 0 ? format("v{}{}{}", lanes, letter, width) : format("{}{}", letter, width);
}

std::string Value::typed() const {
  ensure(!text.empty(), "an LLVM operand has a value");
  return type.text() + " " + text;
}

Value constant(Type type, uint64_t bits) {
  if (type.lanes == 0) return {type, scalarText(type, bits)};
  if (bits == 0) return {type, "zeroinitializer"};
  return {type, format("splat ({})", constant(type.element(), bits).typed())};
}

Value constantVector(Type element, std::span<const uint64_t> bits) {
  std::string list;
  for (uint64_t lane : bits) list += (list.empty() ? "" : ", ") + constant(element, lane).typed();
  return {element.vector(bits.size()), "<" + list + ">"};
}

Value real(Type type, double number) {
  ensure(type.width != 16, "a half constant is given by its bits");
  if (type.width == 32) return constant(type, std::bit_cast<uint32_t>(static_cast<float>(number)));
  return constant(type, std::bit_cast<uint64_t>(number));
}

Value poison(Type type) { return {type, "poison"}; }

Value metadataString(const std::string& text) { return {{Type::Kind::Metadata}, "!" + llvm::quoted(text)}; }

std::string quoted(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : bytes) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    text += plain ? std::string(1, byte) : format("\\{:02X}", static_cast<uint8_t>(byte));
  }
  return text + "\"";
}

}  // namespace rewarp::codegen::llvm
