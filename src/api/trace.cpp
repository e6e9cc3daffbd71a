#include "api/trace.h"

#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "support/bits.h"
#include "support/trace.h"

namespace rewarp::api {
namespace {

constexpr size_t kLongestText = 2048;

std::string textAt(const void* address) {
  std::string text(kLongestText, '\0');
  text.resize(peek(address, text.data(), text.size()));
  return jsonString(text.substr(0, text.find('\0')));
}

// A pointer to text becomes the text, and any other a number.
std::string valueAt(const void* address, Shape::Kind kind, unsigned bytes) {
  uint64_t bits = 0;
  if (kind == Shape::Kind::Other || bytes > sizeof bits) return "null";
  std::memcpy(&bits, address, bytes);
  if (kind == Shape::Kind::Signed) return std::to_string(signExtend(bits, 8 * bytes));
  if (kind == Shape::Kind::Text && bits != 0) return textAt(reinterpret_cast<const void*>(bits));
  if (kind != Shape::Kind::Real) return std::to_string(bits);
  const double real = bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
  return std::isfinite(real) ? format("{}", real) : format("\"{}\"", real);
}

std::string argumentOf(const void* argument, const Shape& shape) { return valueAt(argument, shape.kind, shape.bytes); }

// The pointer may be to a GPU's memory, or be wrong.
std::string resultOf(const void* argument, const Shape& shape) {
  uint64_t bits = 0;
  if (shape.resultKind == Shape::Kind::Other || shape.resultBytes > sizeof bits) return "null";
  const void* target = *static_cast<const void* const*>(argument);
  if (peek(target, &bits, shape.resultBytes) != shape.resultBytes) return "null";
  const bool characters = shape.resultKind == Shape::Kind::Signed && shape.resultBytes == 1;
  return characters ? textAt(target) : valueAt(&bits, shape.resultKind, shape.resultBytes);
}

std::string listOf(const Call& call, std::string (*describe)(const void*, const Shape&)) {
  std::string list;
  for (size_t i = 0; i < call.arguments.size(); ++i)
    list += (i == 0 ? "" : ",") + describe(call.arguments[i], call.shapes[i]);
  return "[" + list + "]";
}

template <class Fields>
void record(const char* kind, const Fields& fields) noexcept {
  const int error = errno;
  try {
    traceEvent(kind, fields());
  } catch (const std::bad_alloc&) {
    // The call matters more than its record.
  }
  errno = error;
}

}  // namespace

void traceEntry(const Call& call) noexcept {
  record("enter",
         [&] { return format(R"(,"call":{},"arguments":{})", jsonString(call.entry.name), listOf(call, argumentOf)); });
}

void traceFailure(const char* message) noexcept {
  record("failure", [&] { return format(R"(,"message":{})", jsonString(message)); });
}

void traceExit(const Call& call, int code) noexcept {
  record("exit", [&] { return format(R"(,"code":{},"results":{})", code, code == 0 ? listOf(call, resultOf) : "[]"); });
}

}  // namespace rewarp::api
