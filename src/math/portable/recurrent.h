#pragma once

#include "math/portable/tensor.h"

// The arguments of the kernels for recurrent layers. A sample is one sequence at one time. Arrays hold the features of
// each sample together, in the type of the arithmetic.
namespace rewarp::math {

enum class Cell : uint8_t { Relu, Tanh, Lstm, Gru };

REWARP_INLINE int32_t gatesOf(Cell cell) { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }

/// An active sample has its row in the caller's array. Any other has ~row if that is padding, or this if it has no row.
inline constexpr int32_t kNoRow = INT32_MIN;

/// Moves samples between the caller's array and ours.
struct Resample {
  Elements outer;
  void* inner;
  const int32_t* rows;
  int32_t samples, features;
  bool outward;
  bool isState = false;  ///< Then each sequence has one row, which is padding if the sequence is empty.
  double padding = 0;
};

/// One time step of one direction. Each array starts at that step's samples, and the states have one for each sequence.
struct CellStep {
  enum class Kind : uint8_t {
    Activate,          ///< From both terms to `unprojected`. It leaves the activated values in `gates`.
    Advance,           ///< From `projected` to `state` and `output`.
    AdvanceGradient,   ///< From `state` and `output`, which are gradients now, to `projected`.
    ActivateGradient,  ///< From `unprojected`, a gradient now, to those of the gates.
  };

  Kind kind;
  Cell cell;
  int32_t sequences, hidden, width, outputPitch;  ///< `width` is that of the state.
  const int32_t* rows;
  void *gates, *recurrentTerms, *previousState, *previousMemory;
  void *unprojected, *projected, *output;
  void *state, *memory;
  void *inputTermGradients, *recurrentTermGradients;
};

}  // namespace rewarp::math
