#include "tools/sim/isa/syntax.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "tools/sim/isa/half.h"

namespace rewarp::sim {
namespace {

using Kind = Operand::Kind;

struct NamedRegister {
  std::string_view name;
  unsigned index;
};

constexpr NamedRegister kPairs[] = {{"vcc", kVcc}, {"exec", kExec}, {"flat_scratch", 102}};

/// The length of the first token. Spaces and commas inside brackets do not end it.
size_t tokenLength(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += (text[i] == '[' || text[i] == '(') - (text[i] == ']' || text[i] == ')');
    if (depth == 0 && (text[i] == ' ' || text[i] == ',')) return i;
  }
  return text.size();
}

bool isNameAndValue(std::string_view token) { return token.find(':') < token.find('['); }

bool unwrap(std::string_view& text, std::string_view opening, std::string_view closing) {
  return text.ends_with(closing) && removePrefix(text, opening) && removeSuffix(text, closing);
}

/// Reads "7" or "[4:7]".
std::optional<Operand> parseRange(std::string_view text, Kind kind, unsigned base) {
  const bool isRange = unwrap(text, "[", "]");
  const auto first = parseInteger(text.substr(0, text.find(':')));
  const auto last = isRange ? parseInteger(text.substr(text.find(':') + 1)) : first;
  if (!first || !last) return std::nullopt;
  return Operand{.kind = kind, .index = uint16_t(base + *first), .count = uint16_t(*last - *first + 1)};
}

std::optional<Operand> parseRegister(std::string_view text) {
  if (text == "off" || text == "null") return Operand{};
  if (text == "m0") return scalarRegister(kM0, 1);
  if (text == "src_scc") return Operand{.kind = Kind::Scc};
  if (text == "src_shared_base") return constantOperand(kLdsAperture);
  if (text == "src_private_base") return constantOperand(kScratchAperture);
  for (const auto& [name, index] : kPairs) {
    if (!removePrefix(text, name)) continue;
    if (text.empty()) return scalarRegister(index, 2);
    return isOneOf(text, "_lo _hi") ? std::optional(scalarRegister(index + (text == "_hi"), 1)) : std::nullopt;
  }
  if (removePrefix(text, "ttmp")) return parseRange(text, Kind::Scalar, kTrapTemporaries);
  if (removePrefix(text, "s")) return parseRange(text, Kind::Scalar, 0);
  if (removePrefix(text, "a")) return parseRange(text, Kind::Vector, kFirstAccumulator);
  if (!removePrefix(text, "v")) return std::nullopt;
  const bool high = removeSuffix(text, ".h");
  const bool isHalf = high || removeSuffix(text, ".l");
  auto operand = parseRange(text, Kind::Vector, 0);
  if (operand && isHalf) operand->selectHalf(high);
  return operand;
}

std::optional<uint64_t> parseConstant(std::string_view text, Type type) {
  if (const auto integer = parseInteger(text)) {
    const bool isLiteral = contains(text, "0x") && !(*integer >> 32);
    // A literal has 32 bits: the upper half of an f64, and the lower half of an integer.
    if (isLiteral && type == Type::F64) return uint64_t(*integer) << 32;
    if (isLiteral && type == Type::I64) return signExtend(*integer, 32);
    return widthOf(type) == 64 || type == Type::Mask ? *integer : uint32_t(*integer);
  }
  double value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr != text.end() || text.empty()) return std::nullopt;
  // 1 / (2 pi), which hardware holds one step below the nearest double.
  if (text.starts_with("0.159")) value = std::bit_cast<double>(0x3fc45f306dc9c882);
  if (widthOf(type) == 64) return std::bit_cast<uint64_t>(value);
  if (type == Type::F16 || type == Type::HalfBits) return halfFrom(value);
  return std::bit_cast<uint32_t>(static_cast<float>(value)) >> (type == Type::Bf16 ? 16 : 0);
}

}  // namespace

std::optional<int64_t> parseInteger(std::string_view text) {
  const bool negative = removePrefix(text, "-");
  const int base = removePrefix(text, "0x") ? 16 : 10;
  uint64_t value = 0;
  if (text.empty() || std::from_chars(text.begin(), text.end(), value, base).ptr != text.end()) return std::nullopt;
  return negative ? -value : value;
}

bool removePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool removeSuffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

std::vector<std::string_view> wordsOf(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

bool isOneOf(std::string_view name, std::string_view names) {
  const auto words = wordsOf(names);
  return std::find(words.begin(), words.end(), name) != words.end();
}

Syntax::Syntax(const Gpu& gpu, unsigned lanes, std::string_view text, std::span<const uint32_t> words,
               Instruction& instruction)
    : gpu_(gpu), lanes_(lanes), words_(words), instruction_(instruction) {
  if (const size_t split = text.find(" :: "); split != text.npos) {
    partner_ = text.substr(split + 4);
    text = text.substr(0, split);
  }
  mnemonic_ = text.substr(0, tokenLength(text));
  text.remove_prefix(mnemonic_.size());
  for (const char* encoding : {"_dpp", "_sdwa", "_e32", "_e64"}) removeSuffix(mnemonic_, encoding);
  for (bool expectsOperand = true; !text.empty();) {
    const std::string_view token = text.substr(0, tokenLength(text));
    if (token.empty()) {
      expectsOperand |= text[0] == ',';
      text.remove_prefix(1);
      continue;
    }
    (expectsOperand && !isNameAndValue(token) ? operands_ : modifiers_).push_back(token);
    expectsOperand = false;
    text.remove_prefix(token.size());
  }
}

std::optional<Syntax> Syntax::partner() const {
  if (partner_.empty()) return std::nullopt;
  return Syntax(gpu_, lanes_, partner_, words_, instruction_);
}

std::vector<Operand> Syntax::registers() const {
  std::vector<Operand> list;
  for (std::string_view text : operands_) {
    removePrefix(text, "-");
    unwrap(text, "neg(", ")");
    unwrap(text, "|", "|");
    list.push_back(parseRegister(text).value_or(Operand{}));
  }
  return list;
}

Operand Syntax::peel(Type type) {
  if (operandsLeft() == 0) reject("form with so few operands");
  const std::string_view whole = operands_[next_++];
  std::string_view text = whole;
  const bool signExtends = unwrap(text, "sext(", ")");
  const bool isNumber = text.size() > 1 && text[1] >= '0' && text[1] <= '9';
  const bool negated = unwrap(text, "neg(", ")") || (!isNumber && removePrefix(text, "-"));
  const bool absolute = unwrap(text, "|", "|");
  unwrap(text, "lit(", ")");
  auto operand = parseRegister(text);
  if (!operand) {
    const auto bits = parseConstant(text, type);
    if (!bits) reject(format("operand {}", whole));
    operand = constantOperand(*bits);
  }
  operand->type = type;
  operand->signExtends = signExtends;
  operand->negated = negated;
  operand->absolute = absolute;
  return *operand;
}

Operand Syntax::take(Type type) {
  const Operand operand = peel(type);
  if (operand.negated || operand.absolute || operand.signExtends || operand.width != 32) reject("operand modifier");
  return use(operand);
}

const Operand& Syntax::use(const Operand& operand) {
  if (const RegisterSpan span = operand.span(); span.count) instruction_.uses.push_back(span);
  return loadInto(operand);
}

const Operand& Syntax::loadInto(const Operand& operand) {
  if (operand.isVector()) {
    uint16_t& needed = operand.index < kFirstAccumulator ? instruction_.vectorRegisters : instruction_.accumulators;
    needed = std::max<uint16_t>(needed, operand.index % kFirstAccumulator + operand.count);
  }
  return operand;
}

std::optional<std::string_view> Syntax::modifier(std::string_view name) {
  for (auto next = modifiers_.begin(); next != modifiers_.end(); ++next) {
    std::string_view value = *next;
    if (!removePrefix(value, name) || !(value.empty() || removePrefix(value, ":"))) continue;
    modifiers_.erase(next);
    return value;
  }
  return std::nullopt;
}

int64_t Syntax::number(std::string_view name, int64_t otherwise) {
  const auto text = modifier(name);
  if (!text) return otherwise;
  const auto value = parseInteger(*text);
  if (!value) reject(format("modifier {}:{}", name, *text));
  return *value;
}

std::vector<int> Syntax::list(std::string_view name) {
  std::vector<int> digits;
  for (const char c : modifier(name).value_or("")) {
    if (c >= '0' && c <= '9') digits.push_back(c - '0');
  }
  return digits;
}

void Syntax::skipRest() {
  next_ = operands_.size();
  modifiers_.clear();
}

void Syntax::finish() const {
  if (operandsLeft()) reject(format("operand {}", operands_[next_]));
  if (!modifiers_.empty()) reject(format("modifier {}", modifiers_[0]));
}

void Syntax::reject(std::string_view what) const {
  fail(Status::IllegalInstruction, "unknown {} of {}", what, mnemonic_);
}

}  // namespace rewarp::sim
