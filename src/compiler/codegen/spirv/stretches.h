#pragma once

#include <functional>

#include "compiler/ir/ir.h"

// A *stretch* is code that can run on a guess, and run again if the guess was wrong. It has one way in and one way out,
// changes nothing but its own values, and takes no harm from wrong ones: no load depends on them, and a loop that does
// has a branch by which it can be given up. In
//
//     for (k = 0; k < n; ++k) sum = fma(a[k], b[k], sum);
//     out[i] = sum;
//
// the whole loop is one.
namespace rewarp::codegen::spirv {

struct Stretch {
  /// Its blocks are those from `first` to `last`. The first has no phis.
  ir::BlockId first = ir::kNone, last = ir::kNone;
  ir::BlockId next = ir::kNone;  ///< Where all ways out lead.
  bool hasLoops = false;

  /// The branch that ends `block` must go to its successor `side` as soon as a guess is in doubt.
  struct Escape {
    ir::BlockId block;
    size_t side;
  };
  std::vector<Escape> escapes;
};

using InstTest = std::function<bool(const ir::Inst&)>;

/// Cuts and numbers the blocks so that each instruction which `needsStretch` is in a stretch. The results of all that
/// `mayBeWrong` are taken for guesses. Needs `structure`, and keeps SSA.
std::vector<Stretch> findStretches(ir::Function& body, const InstTest& needsStretch, const InstTest& mayBeWrong);

}  // namespace rewarp::codegen::spirv
