#include "compiler/ir/floats.h"

namespace rewarp::ir {

uint64_t flushSubnormal(uint64_t bits, Type type) {
  const uint64_t sign = uint64_t{1} << (bitsOf(type) - 1);
  const unsigned fractionBits = type == Type::B16 ? 10 : type == Type::B32 ? 23 : 52;
  return (bits & ~sign) >> fractionBits == 0 ? bits & sign : bits;
}

}  // namespace rewarp::ir
