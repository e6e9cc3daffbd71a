#include "compiler/ptx/constant.h"

#include <bit>
#include <charconv>

#include "support/bits.h"

namespace rewarp::ptx {
namespace {

using Kind = Constant::Kind;

Constant fromDouble(double value) { return {Kind::Double, std::bit_cast<uint64_t>(value)}; }
Constant fromBool(bool value) { return {Kind::Signed, value}; }

template <class Number, class... Base>
std::optional<Number> readWhole(std::string_view text, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<Constant> readLiteral(std::string_view text) {
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (prefix == 'f' || prefix == 'd') {
    const auto bits = readWhole<uint64_t>(text.substr(2), 16);
    if (!bits || text.size() != (prefix == 'f' ? 10 : 18)) return std::nullopt;
    return Constant{prefix == 'f' ? Kind::Single : Kind::Double, *bits};
  }
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    const auto value = readWhole<double>(text);
    return value ? std::optional(fromDouble(*value)) : std::nullopt;
  }
  const bool marked = text.ends_with('U');
  if (marked) text.remove_suffix(1);
  const auto bits = prefix == 'x' || prefix == 'b' ? readWhole<uint64_t>(text.substr(2), prefix == 'x' ? 16 : 2)
                                                   : readWhole<uint64_t>(text, text[0] == '0' ? 8 : 10);
  if (!bits) return std::nullopt;
  return Constant{marked || *bits >> 63 ? Kind::Unsigned : Kind::Signed, *bits};
}

Constant parseLiteral(Lexer& lexer) {
  if (lexer.at(TokenKind::Word) && lexer.peek().text == "WARP_SZ") {
    lexer.take();
    return {Kind::Signed, ir::kWarpSize};
  }
  if (!lexer.at(TokenKind::Number)) lexer.rejectExpecting("a number");
  const std::optional<Constant> value = readLiteral(lexer.peek().text);
  if (!value) lexer.reject("'{}' is not a valid number", lexer.peek().text.substr(0, 80));
  lexer.take();
  return *value;
}

uint64_t integerOf(const Lexer& lexer, Constant value) {
  if (!value.isInteger()) lexer.reject("expected an integer, found a floating-point number");
  return value.bits;
}

Constant parseUnary(Lexer& lexer) {
  if (!lexer.at(TokenKind::Punctuation)) return parseLiteral(lexer);
  const Lexer::Nested nested(lexer);
  if (lexer.accept('+')) return parseUnary(lexer);
  if (lexer.accept('!')) return fromBool(integerOf(lexer, parseUnary(lexer)) == 0);
  if (lexer.accept('~')) return {Kind::Unsigned, ~integerOf(lexer, parseUnary(lexer))};
  if (lexer.accept('-')) {
    const Constant value = parseUnary(lexer);
    if (value.isInteger()) return {value.kind, -value.bits};
    return {value.kind, value.bits ^ uint64_t{1} << (value.kind == Kind::Single ? 31 : 63)};
  }
  if (!lexer.accept('(')) lexer.rejectExpecting("a number");
  if (lexer.atSuffix("s64") || lexer.atSuffix("u64")) {
    const Kind kind = lexer.take().text == "s64" ? Kind::Signed : Kind::Unsigned;
    lexer.expect(')');
    return {kind, integerOf(lexer, parseUnary(lexer))};
  }
  const Constant value = parseConstant(lexer);
  lexer.expect(')');
  return value;
}

/// Zero for anything but a binary operator.
int precedenceOf(const Token& token) {
  static constexpr std::pair<std::string_view, int> kOperators[] = {
      {"||", 1}, {"&&", 2}, {"|", 3},  {"^", 4},  {"&", 5}, {"==", 6}, {"!=", 6}, {"<", 7},  {">", 7},
      {"<=", 7}, {">=", 7}, {"<<", 8}, {">>", 8}, {"+", 9}, {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};
  if (token.kind != TokenKind::Punctuation || token.text == "," || token.text == ";") return 0;
  for (const auto& [text, precedence] : kOperators) {
    if (text == token.text) return precedence;
  }
  return 0;
}

template <class Number>
std::optional<Constant> compare(std::string_view op, Number a, Number b) {
  if (op == "==") return fromBool(a == b);
  if (op == "!=") return fromBool(a != b);
  if (op == "<") return fromBool(a < b);
  if (op == ">") return fromBool(a > b);
  if (op == "<=") return fromBool(a <= b);
  if (op == ">=") return fromBool(a >= b);
  return std::nullopt;
}

Constant applyToFloats(const Lexer& lexer, std::string_view op, double a, double b) {
  if (const auto result = compare(op, a, b)) return *result;
  if (op == "+") return fromDouble(a + b);
  if (op == "-") return fromDouble(a - b);
  if (op == "*") return fromDouble(a * b);
  if (op == "/") return fromDouble(a / b);
  lexer.reject("'{}' needs integers", op);
}

Constant apply(const Lexer& lexer, std::string_view op, Constant left, Constant right) {
  if (!left.isInteger() || !right.isInteger()) return applyToFloats(lexer, op, left.asDouble(), right.asDouble());
  const Kind kind = std::max(left.kind, right.kind);
  const uint64_t a = left.bits, b = right.bits;
  const auto signedA = static_cast<int64_t>(a), signedB = static_cast<int64_t>(b);
  if (const auto result = kind == Kind::Signed ? compare(op, signedA, signedB) : compare(op, a, b)) return *result;
  if (op == "||") return fromBool(a || b);
  if (op == "&&") return fromBool(a && b);
  if (op == "<<") return {left.kind, a << (b & 63)};
  if (op == ">>") return {left.kind, left.kind == Kind::Signed ? signedA >> (b & 63) : a >> (b & 63)};
  switch (op[0]) {
    case '|': return {Kind::Unsigned, a | b};
    case '^': return {Kind::Unsigned, a ^ b};
    case '&': return {Kind::Unsigned, a & b};
    case '+': return {kind, a + b};
    case '-': return {kind, a - b};
    case '*': return {kind, a * b};
    default: break;
  }
  if (b == 0) lexer.reject("division by zero in a constant expression");
  if (op == "%") return {Kind::Signed, a % b};
  return {kind, kind == Kind::Unsigned ? a / b : signedB == -1 ? -a : signedA / signedB};
}

Constant parseBinary(Lexer& lexer, int above) {
  Constant left = parseUnary(lexer);
  for (int precedence; (precedence = precedenceOf(lexer.peek())) > above;) {
    const std::string_view op = lexer.take().text;
    left = apply(lexer, op, left, parseBinary(lexer, precedence));
  }
  return left;
}

}  // namespace

double Constant::asDouble() const {
  switch (kind) {
    case Kind::Signed: return static_cast<double>(static_cast<int64_t>(bits));
    case Kind::Unsigned: return static_cast<double>(bits);
    case Kind::Single: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    default: return std::bit_cast<double>(bits);
  }
}

std::optional<uint64_t> Constant::as(const DataType& type) const {
  if (isInteger() && type.kind == TypeKind::Predicate) return bits != 0;
  if (isInteger() && !type.is("f32") && !type.is("f64")) return bits & lowBits(type.bits);
  if (type.lanes != 1 || !(type.isFloat() || type.kind == TypeKind::Bits)) return std::nullopt;
  if (type.bits == 64) return std::bit_cast<uint64_t>(asDouble());
  if (type.bits != 32) return std::nullopt;
  return kind == Kind::Single ? bits : std::bit_cast<uint32_t>(static_cast<float>(asDouble()));
}

Constant parseConstant(Lexer& lexer) {
  const Constant condition = parseBinary(lexer, 0);
  if (!lexer.accept('?')) return condition;
  const Lexer::Nested nested(lexer);
  const Constant ifTrue = parseConstant(lexer);
  lexer.expect(':');
  const Constant ifFalse = parseConstant(lexer);
  return integerOf(lexer, condition) ? ifTrue : ifFalse;
}

int64_t parseInteger(Lexer& lexer) { return static_cast<int64_t>(integerOf(lexer, parseConstant(lexer))); }

uint64_t parseCount(Lexer& lexer, uint64_t most) {
  const Position position = lexer.position();
  const uint64_t count = integerOf(lexer, parseLiteral(lexer));
  if (count > most) position.reject(format("{} is too large: the limit here is {}", count, most));
  return count;
}

}  // namespace rewarp::ptx
