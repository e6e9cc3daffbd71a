// The cells of recurrent layers. An LSTM's gates are input, forget, new and output; a GRU's are reset, update and new.

#include "math/portable/recurrent.h"

#include "math/portable/kernel.h"

namespace rewarp::math {
namespace {

template <class T>
REWARP_INLINE T& at(void* array, int64_t index) {
  return static_cast<T*>(array)[index];
}

template <class T>
REWARP_INLINE void resample(const Resample& work) {
  const int64_t sample = item() / work.features, feature = item() % work.features;
  if (sample >= work.samples) return;
  const int32_t row = work.rows[sample];
  T& inner = at<T>(work.inner, item());
  if (!work.outward) {
    inner = row >= 0 ? work.outer.get<T>(row * work.features + feature) : 0;
  } else if (row != kNoRow) {
    const T value = inner, padding = work.padding;
    work.outer.blend((row >= 0 ? row : ~row) * work.features + feature, row >= 0 ? value : padding);
  }
}

/// One hidden unit of one sample.
template <class T>
struct Unit {
  const CellStep& step;
  int64_t index = item(), first = index / step.hidden * step.hidden * gatesOf(step.cell) + index % step.hidden;

  REWARP_INLINE T& gate(void* array, int which) const { return at<T>(array, first + which * step.hidden); }
  REWARP_INLINE T& gate(int which) const { return gate(step.gates, which); }
  REWARP_INLINE T sum(int which) const { return gate(which) + gate(step.recurrent, which); }

  REWARP_INLINE T activate() const {
    if (step.cell == Cell::Relu) return gate(0) = sum(0) < 0 ? 0 : sum(0);
    if (step.cell == Cell::Tanh) return gate(0) = hyperbolicTangent(sum(0));
    gate(0) = sigmoid(sum(0));
    gate(1) = sigmoid(sum(1));
    if (step.cell == Cell::Gru) {
      gate(2) = hyperbolicTangent(gate(2) + gate(0) * gate(step.recurrent, 2));
      return (1 - gate(1)) * gate(2) + gate(1) * at<T>(step.state, index);
    }
    gate(2) = hyperbolicTangent(sum(2));
    gate(3) = sigmoid(sum(3));
    T& memory = at<T>(step.memory, index);
    at<T>(step.previousMemory, index) = memory;
    memory = gate(1) * memory + gate(0) * gate(2);
    return gate(3) * hyperbolicTangent(memory);
  }

  REWARP_INLINE void setGradient(int which, T value) const {
    gate(step.gateGradients, which) = gate(step.recurrentGradients, which) = value;
  }

  REWARP_INLINE void setSigmoidGradient(int which, T value) const {
    setGradient(which, value * gate(which) * (1 - gate(which)));
  }

  REWARP_INLINE void differentiate(T gradient) const {
    if (step.cell == Cell::Relu) return setGradient(0, gate(0) > 0 ? gradient : 0);
    if (step.cell == Cell::Tanh) return setGradient(0, gradient * (1 - gate(0) * gate(0)));
    if (step.cell == Cell::Gru) {
      const T fresh = gradient * (1 - gate(1)) * (1 - gate(2) * gate(2));
      setSigmoidGradient(0, fresh * gate(step.recurrent, 2));
      setSigmoidGradient(1, gradient * (at<T>(step.previousState, index) - gate(2)));
      gate(step.gateGradients, 2) = fresh;
      gate(step.recurrentGradients, 2) = fresh * gate(0);
      at<T>(step.state, index) = gradient * gate(1);
      return;
    }
    const T previous = at<T>(step.previousMemory, index);
    const T squashed = hyperbolicTangent(gate(1) * previous + gate(0) * gate(2));
    const T memory = at<T>(step.memory, index) + gradient * gate(3) * (1 - squashed * squashed);
    setSigmoidGradient(0, memory * gate(2));
    setSigmoidGradient(1, memory * previous);
    setGradient(2, memory * gate(0) * (1 - gate(2) * gate(2)));
    setSigmoidGradient(3, gradient * squashed);
    at<T>(step.memory, index) = memory * gate(1);
  }
};

/// A sequence that has ended, or has not begun, keeps its state and gives zeros.
template <class T>
REWARP_INLINE void stepCells(const CellStep& step) {
  using enum CellStep::Kind;
  const int32_t features = step.kind == Activate || step.kind == ActivateGradient ? step.hidden : step.width;
  const int64_t index = item(), sequence = index / features;
  if (sequence >= step.sequences) return;
  const bool active = step.rows[sequence] >= 0;
  const int64_t outputIndex = sequence * step.outputPitch + index % features;
  const Unit<T> unit{step};
  if (step.kind == Activate) {
    at<T>(step.unprojected, index) = active ? unit.activate() : 0;
  } else if (step.kind == Advance) {
    at<T>(step.previousState, index) = active ? at<T>(step.state, index) : 0;
    at<T>(step.output, outputIndex) = at<T>(step.projected, index);
    if (active) at<T>(step.state, index) = at<T>(step.projected, index);
  } else if (step.kind == AdvanceGradient) {
    at<T>(step.projected, index) = active ? at<T>(step.state, index) + at<T>(step.output, outputIndex) : 0;
    if (active) at<T>(step.state, index) = 0;
  } else if (active) {
    unit.differentiate(at<T>(step.unprojected, index));
  } else {
    for (int which = 0; which < gatesOf(step.cell); ++which) unit.setGradient(which, 0);
  }
}

}  // namespace

REAL_KERNELS(resample, Resample)
REAL_KERNELS(stepCells, CellStep)

}  // namespace rewarp::math
