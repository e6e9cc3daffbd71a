#pragma once

#include "compiler/ir/ir.h"

namespace rewarp::ir {

enum class Products : uint8_t {
  None,
  Plain,  ///< See Product in immediates.h.
  All,
};

enum class Copies : uint8_t {
  AtOnce,      ///< A load and a store.
  Overlapped,  ///< A load now and a store at the wait, for hardware that goes on while a load is under way.
  Native,
};

/// Which of the IR's larger operations a consumer takes as they are. The default is none of them.
struct Capabilities {
  bool halfPairs = false;    ///< PairAdd to PairFromSingles, on halves.
  bool bfloatPairs = false;  ///< The same on bfloats.
  bool halfDots = false;     ///< Dot2, which the expansion of a product then uses.
  Products products = Products::None;
  bool doubleProducts = false;  ///< DoubleProduct, where it rounds to nearest.
  bool matrixLoads = false;     ///< LoadMatrix and TransposeMatrix.
  bool matrixStores = false;
  Copies copies = Copies::AtOnce;
  bool matchAndReduce = false;
  bool tanh = false;
  bool directedRounding = false;  ///< Of FDiv, FSqrt and the conversions.
  bool floatAtomics = false;
};

/// Every operation on single numbers, and plain products. Memory is then touched only by Load, Store and the atomics.
/// The CPU and the porter take this, and so should a pass that must see each access.
inline constexpr Capabilities kScalarCapabilities{
    .products = Products::Plain, .matchAndReduce = true, .tanh = true, .directedRounding = true, .floatAtomics = true};

/// Replaces whatever `capabilities` lack with its portable expansion. If there is any such thing, the function ends up
/// simplified and in SSA form, and otherwise as it was. Without `matchAndReduce`, the members of a collective must run
/// together: a GPU makes the dispatch form first.
void expandMissing(Function& function, const Capabilities& capabilities);

/// The same for the body and each callee.
void expandMissing(Kernel& kernel, const Capabilities& capabilities);

}  // namespace rewarp::ir
