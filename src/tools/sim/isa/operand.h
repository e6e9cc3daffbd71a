#pragma once

#include "tools/sim/isa/wave.h"

namespace rewarp::sim {

/// How an instruction reads an operand. `Mask` is one bit for each lane; `HalfBits` is an f16 left as it is.
enum class Type : uint8_t { None, B16, HalfBits, Bf16, F16, B32, F32, B64, I64, F64, Mask, LaneIndex };

constexpr unsigned widthOf(Type type) {
  if (type >= Type::B16 && type <= Type::F16) return 16;
  return type >= Type::B64 && type <= Type::F64 ? 64 : 32;
}

struct Operand {
  enum class Kind : uint8_t { Off, Vector, Scalar, Constant, Scc };

  Kind kind = Kind::Off;
  Type type = Type::None;
  uint16_t index = 0;
  uint16_t count = 1;
  // The bits of a 32-bit register that are meant.
  uint8_t offset = 0;
  uint8_t width = 32;
  bool signExtends = false;
  bool absolute = false;
  bool negated = false;
  bool widensHalf = false;  ///< An f16 in place of an f32.
  uint64_t constant = 0;

  bool isVector() const { return kind == Kind::Vector; }
  void selectHalf(bool high) {
    offset = high ? 16 : 0;
    width = 16;
  }

  RegisterSpan span() const {
    if (kind != Kind::Vector && kind != Kind::Scalar) return {};
    const uint16_t halves =
        (offset < 16 ? RegisterSpan::kLowHalf : 0) | (offset + width > 16 ? RegisterSpan::kHighHalf : 0);
    return {static_cast<uint16_t>(index + (isVector() ? RegisterSpan::kFirstVector : 0)), count, halves};
  }

  /// For all but vector registers. One that is off or null reads as zero and drops what is written.
  uint64_t read(const Wave& wave) const {
    if (kind == Kind::Scalar) return count == 1 ? wave.scalars[index] : wave.scalarPair(index);
    return kind == Kind::Scc ? wave.scc : constant;
  }
  void write(Wave& wave, uint64_t value) const {
    if (kind != Kind::Scalar) return;
    wave.scalars[index] = value;
    if (count > 1) wave.scalars[index + 1] = value >> 32;
  }

  /// One or two whole registers of any kind, as one lane sees them.
  uint64_t read(Wave& wave, unsigned lane) const {
    if (!isVector()) return read(wave);
    return wave.row(index)[lane] | (count > 1 ? uint64_t{wave.row(index + 1)[lane]} << 32 : 0);
  }
};

inline Operand scalarRegister(unsigned index, unsigned count) {
  return {.kind = Operand::Kind::Scalar, .index = static_cast<uint16_t>(index), .count = static_cast<uint16_t>(count)};
}

inline Operand constantOperand(uint64_t bits) { return {.kind = Operand::Kind::Constant, .constant = bits}; }

}  // namespace rewarp::sim
