#pragma once

#include "compiler/ir/ir.h"
#include "support/lookup.h"

namespace rewarp::ir {

/// How Op::Reduce combines two words.
struct Reduction {
  Op op;
  uint32_t neutral;  ///< The operand that leaves the other as it is.
};

inline Reduction reductionOf(Combine combine) {
  return lookUp<Reduction>(combine, {{Combine::Add, {Op::Add, 0}},
                                     {Combine::MinS, {Op::MinS, INT32_MAX}},
                                     {Combine::MinU, {Op::MinU, UINT32_MAX}},
                                     {Combine::MaxS, {Op::MaxS, 0x80000000}},
                                     {Combine::MaxU, {Op::MaxU, 0}},
                                     {Combine::And, {Op::And, UINT32_MAX}},
                                     {Combine::Or, {Op::Or, 0}},
                                     {Combine::Xor, {Op::Xor, 0}}});
}

}  // namespace rewarp::ir
