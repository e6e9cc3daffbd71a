#include "tools/check/oracle/value.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "support/bits.h"

namespace rewarp::oracle {
namespace {

constexpr size_t kPairedEdges = 24;

/// The C++ standard fixes this engine's output, but not that of its distributions.
using Random = std::mt19937_64;

int biasOf(const ValueType& type) { return (1 << (type.exponentBits - 1)) - 1; }
uint64_t signOf(const ValueType& type) { return uint64_t{1} << (type.laneBits - 1); }
uint64_t infinityOf(const ValueType& type) { return lowBits(type.exponentBits) << type.fractionBits(); }

/// Toward zero. What is too small to be normal becomes zero, and what is too large the largest finite value.
uint64_t encode(const ValueType& type, double value) {
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);
  const int biased = exponent - 1 + biasOf(type);
  if (value == 0 || biased <= 0) return 0;
  const auto significand = static_cast<uint64_t>(std::ldexp(fraction, static_cast<int>(type.fractionBits()) + 1));
  const uint64_t bits = (static_cast<uint64_t>(biased - 1) << type.fractionBits()) + significand;
  return std::min(bits, infinityOf(type) - 1) | (value < 0 ? signOf(type) : 0);
}

double decode(const ValueType& type, uint64_t bits) {
  const auto biased = static_cast<int>((bits & infinityOf(type)) >> type.fractionBits());
  const uint64_t significand = (bits & lowBits(type.fractionBits())) | uint64_t{biased != 0} << type.fractionBits();
  const int exponent = std::max(biased, 1) - biasOf(type) - static_cast<int>(type.fractionBits());
  const double size = std::ldexp(static_cast<double>(significand), exponent);
  return bits & signOf(type) ? -size : size;
}

std::vector<uint64_t> floatEdges(const ValueType& type) {
  const uint64_t sign = signOf(type), infinity = infinityOf(type), normal = uint64_t{1} << type.fractionBits();
  const uint64_t one = encode(type, 1),
                 halfUlp = encode(type, std::ldexp(1, -static_cast<int>(type.fractionBits()) - 1));
  std::vector<uint64_t> edges = {infinity | normal / 2, sign | infinity | 1, one + 1, one - 1, halfUlp,
                                 encode(type, 3)};
  const auto addBothSigns = [&](uint64_t bits) { edges.insert(edges.end(), {bits, bits | sign}); };
  for (const uint64_t bits : {uint64_t{0}, uint64_t{1}, normal - 1, normal, encode(type, 0.5), one, encode(type, 2.5),
                              infinity - 1, infinity}) {
    addBothSigns(bits);
  }
  // The limits of the integers and of the narrower floats.
  for (const double value :
       {1.5,     127.5,   255.5,   448.0,           464.0,    32767.5,  57344.0,    61440.0,        65504.0,
        65520.0, 65535.5, 0x1p31,  0x1p32,          0x1p63,   0x1p64,   0x1.ffp127, 0x1.ffffffp127, 0x1p-10,
        0x1p-14, 0x1p-17, 0x1p-25, 0x1.ffffffp-127, 0x1p-126, 0x1p-134, 0x1p-150}) {
    const uint64_t bits = std::max<uint64_t>(encode(type, value), 2);
    for (const uint64_t near : {bits - 1, bits, bits + 1}) addBothSigns(near);
  }
  return edges;
}

std::vector<uint64_t> integerEdges(unsigned bits) {
  const uint64_t sign = uint64_t{1} << (bits - 1), half = uint64_t{1} << bits / 2, ones = ~uint64_t{0};
  std::vector<uint64_t> edges = {0,    1,        2,        3,    7,        8,     15,       16,
                                 31,   32,       33,       0x80, 0xff,     ones,  ones - 1, ones / 3,
                                 sign, sign - 1, sign + 1, half, half - 1, -half, sign / 2, 0x807f80ff7f0180fe};
  for (unsigned power = 0; power < bits; ++power) {
    const uint64_t value = uint64_t{1} << power;
    edges.insert(edges.end(), {value - 1, value, -value, -value - 1});
  }
  return edges;
}

/// Short significands and their neighbours make ties and near ties.
uint64_t randomDigits(Random& random, unsigned bits) {
  const uint64_t digits = random() & lowBits(bits);
  if (random() % 2 == 0) return digits;
  const uint64_t rounded = digits & ~lowBits(random() % bits);
  return (rounded + random() % 3 - 1) & lowBits(bits);
}

uint64_t randomFloat(Random& random, const ValueType& type) {
  static constexpr std::pair<int, int> kExponents[] = {{-3, 3}, {-3, 3},    {-3, 3},      {-12, 17},
                                                       {0, 65}, {-26, -12}, {-152, -120}, {-1023, 1023}};
  const auto [least, most] = kExponents[random() % std::size(kExponents)];
  const int exponent = least + static_cast<int>(random() % (most - least + 1));
  const uint64_t biased = static_cast<uint64_t>(exponent + biasOf(type)) % lowBits(type.exponentBits);
  const uint64_t sign = random() % 2 * signOf(type);
  return sign | biased << type.fractionBits() | randomDigits(random, type.fractionBits());
}

uint64_t randomInteger(Random& random, unsigned bits) {
  if (random() % 2 == 0) return random();
  const uint64_t size = randomDigits(random, 1 + random() % bits);
  return random() % 2 == 0 ? size : -size;
}

uint64_t randomInRange(Random& random, const ValueType& type, const Range& range) {
  const double unit = std::ldexp(static_cast<double>(random() >> 11), -53);
  const double value = range.least + unit * (range.most - range.least + range.whole);
  if (type.exponentBits == 0) return static_cast<uint64_t>(static_cast<int64_t>(std::floor(value)));
  return encode(type, range.whole ? std::floor(value) : value);
}

bool lanesAgree(const ValueType& type, uint64_t expected, uint64_t actual, const Tolerance& tolerance) {
  if (expected == actual) return true;
  const uint64_t sign = signOf(type), infinity = infinityOf(type);
  const uint64_t expectedSize = expected & ~sign, actualSize = actual & ~sign;
  if (expectedSize > infinity || actualSize > infinity) return expectedSize > infinity && actualSize > infinity;
  const bool sameSign = ((expected ^ actual) & sign) == 0;
  const uint64_t steps = std::max(expectedSize, actualSize) - std::min(expectedSize, actualSize);
  if (sameSign && static_cast<double>(steps) <= tolerance.ulps) return true;
  const bool zeroAndLeastNormal = std::min(expectedSize, actualSize) == 0 && steps == uint64_t{1}
                                                                                          << type.fractionBits();
  if (sameSign && tolerance.underflow && zeroAndLeastNormal) return true;
  if (expectedSize == infinity || actualSize == infinity) return false;
  const double wanted = decode(type, expected),
               bound = std::max(tolerance.absolute, tolerance.relative * std::abs(wanted));
  return bound > 0 && std::abs(decode(type, actual) - wanted) <= bound;
}

}  // namespace

std::optional<ValueType> parseValueType(std::string_view name) {
  static constexpr std::pair<std::string_view, ValueType> kNamed[] = {
      {"f16", {16, 1, 5}}, {"bf16", {16, 1, 8}}, {"f32", {32, 1, 8}}, {"f64", {64, 1, 11}}, {"tf32", {32, 1, 8, 13}},
      {"e4m3", {8, 1, 4}}, {"e5m2", {8, 1, 5}},  {"pred", {1}},       {"8", {8}},           {"16", {16}},
      {"32", {32}},        {"64", {64}}};
  const unsigned lanes = name.ends_with("x2") ? 2 : name.ends_with("x4") ? 4 : 1;
  if (lanes > 1) name.remove_suffix(2);
  if (name.find_first_of("bsu") == 0 && name != "bf16") name.remove_prefix(1);
  for (auto [known, type] : kNamed) {
    type.lanes = lanes;
    if (known == name && type.laneBits * lanes <= 64) return type;
  }
  return std::nullopt;
}

std::vector<uint64_t> generateInputs(const ValueType& type, const std::optional<Range>& range, size_t position,
                                     bool onlyInput) {
  Random random(position + 1);
  const std::vector<uint64_t> edges = type.exponentBits ? floatEdges(type) : integerEdges(type.laneBits);
  const auto laneValue = [&](size_t thread, size_t lane) {
    if (type.isPredicate()) return random();
    if (range) return randomInRange(random, type, *range);
    if (onlyInput && thread < edges.size()) return edges[(thread + 7 * lane) % edges.size()];
    if (!onlyInput && thread < kPairedEdges * kPairedEdges) {
      const size_t index = position == 0 ? thread : position == 1 ? thread / kPairedEdges : random();
      return edges[(index + 7 * lane) % kPairedEdges];
    }
    return type.exponentBits ? randomFloat(random, type) : randomInteger(random, type.laneBits);
  };
  std::vector<uint64_t> values(kThreads);
  for (size_t thread = 0; thread < kThreads; ++thread) {
    for (size_t lane = 0; lane < type.lanes; ++lane) {
      values[thread] |= (laneValue(thread, lane) & lowBits(type.laneBits) & ~lowBits(type.unusedBits))
                        << lane * type.laneBits;
    }
  }
  return values;
}

bool agrees(const ValueType& type, uint64_t expected, uint64_t actual, const Tolerance& tolerance) {
  if (type.exponentBits == 0) return expected == actual;
  for (unsigned lane = 0; lane < type.lanes; ++lane) {
    const auto part = [&](uint64_t bits) { return bits >> lane * type.laneBits & lowBits(type.laneBits); };
    if (!lanesAgree(type, part(expected), part(actual), tolerance)) return false;
  }
  return true;
}

}  // namespace rewarp::oracle
