// The cells of recurrent layers. math/recurrent.cpp explains the words.

#include "math/portable/recurrent.h"

#include "math/portable/kernel.h"

namespace rewarp::math {
namespace {

/// The gates of each kind of cell, in the order of their weights.
enum PlainGate { kOnly };
enum LstmGate { kInput, kForget, kCandidate, kOutput };
enum GruGate { kReset, kUpdate, kNew };

template <class T>
REWARP_INLINE T& at(void* array, int64_t index) {
  return static_cast<T*>(array)[index];
}

template <class T>
REWARP_INLINE void resample(const Resample& work) {
  const int64_t sample = item() / work.features, feature = item() % work.features;
  if (sample >= work.samples) return;
  const bool active = work.rows[sample] >= 0;
  const int32_t row = !work.isState ? work.rows[sample] : active ? sample : ~sample;
  T& inner = at<T>(work.inner, item());
  if (!work.outward) {
    inner = active ? work.outer.get<T>(row * work.features + feature) : 0;
  } else if (row != kNoRow) {
    const T value = inner, padding = work.padding;
    work.outer.blend((active ? row : ~row) * work.features + feature, active ? value : padding);
  }
}

/// One hidden unit of one sample. Below, h is its state, c an LSTM's memory, and a prime marks the new value.
template <class T>
struct Unit {
  const CellStep& step;
  int64_t index = item();
  int64_t firstGate = index / step.hidden * step.hidden * gatesOf(step.cell) + index % step.hidden;

  REWARP_INLINE T& ofGate(void* array, int which) const { return at<T>(array, firstGate + which * step.hidden); }
  /// The input term until the gate is activated, and then its value.
  REWARP_INLINE T& gate(int which) const { return ofGate(step.gates, which); }
  REWARP_INLINE T recurrentTerm(int which) const { return ofGate(step.recurrentTerms, which); }
  REWARP_INLINE T sum(int which) const { return gate(which) + recurrentTerm(which); }

  /// h' = (1 - update) new + update h
  REWARP_INLINE T activateGru() const {
    gate(kReset) = sigmoid(sum(kReset));
    gate(kUpdate) = sigmoid(sum(kUpdate));
    gate(kNew) = hyperbolicTangent(gate(kNew) + gate(kReset) * recurrentTerm(kNew));
    return (1 - gate(kUpdate)) * gate(kNew) + gate(kUpdate) * at<T>(step.state, index);
  }

  /// c' = forget c + input candidate, and h' = output tanh(c')
  REWARP_INLINE T activateLstm() const {
    gate(kInput) = sigmoid(sum(kInput));
    gate(kForget) = sigmoid(sum(kForget));
    gate(kCandidate) = hyperbolicTangent(sum(kCandidate));
    gate(kOutput) = sigmoid(sum(kOutput));
    T& memory = at<T>(step.memory, index);
    at<T>(step.previousMemory, index) = memory;
    memory = gate(kForget) * memory + gate(kInput) * gate(kCandidate);
    return gate(kOutput) * hyperbolicTangent(memory);
  }

  /// Gives h'.
  REWARP_INLINE T activate() const {
    if (step.cell == Cell::Relu) {
      // This gate keeps its sum, because a sum of exactly zero passes the gradient on, as in cuDNN.
      gate(kOnly) = sum(kOnly);
      return gate(kOnly) < 0 ? 0 : gate(kOnly);
    }
    if (step.cell == Cell::Tanh) return gate(kOnly) = hyperbolicTangent(sum(kOnly));
    return step.cell == Cell::Gru ? activateGru() : activateLstm();
  }

  // The derivatives of the activations, from their values.
  static REWARP_INLINE T sigmoidSlope(T value) { return value * (1 - value); }
  static REWARP_INLINE T tanhSlope(T value) { return 1 - value * value; }

  /// The two terms of a sum have its gradient.
  REWARP_INLINE void setSumGradient(int which, T value) const {
    ofGate(step.inputTermGradients, which) = ofGate(step.recurrentTermGradients, which) = value;
  }

  REWARP_INLINE void differentiateGru(T byState) const {
    const T byNew = byState * (1 - gate(kUpdate)) * tanhSlope(gate(kNew));
    const T previous = at<T>(step.previousState, index);
    setSumGradient(kReset, byNew * recurrentTerm(kNew) * sigmoidSlope(gate(kReset)));
    setSumGradient(kUpdate, byState * (previous - gate(kNew)) * sigmoidSlope(gate(kUpdate)));
    ofGate(step.inputTermGradients, kNew) = byNew;
    ofGate(step.recurrentTermGradients, kNew) = byNew * gate(kReset);
    // Only in a GRU does h reach h' other than through the recurrent terms.
    at<T>(step.state, index) = byState * gate(kUpdate);
  }

  REWARP_INLINE void differentiateLstm(T byState) const {
    const T previous = at<T>(step.previousMemory, index);
    const T squashed = hyperbolicTangent(gate(kForget) * previous + gate(kInput) * gate(kCandidate));
    const T byMemory = at<T>(step.memory, index) + byState * gate(kOutput) * tanhSlope(squashed);
    setSumGradient(kInput, byMemory * gate(kCandidate) * sigmoidSlope(gate(kInput)));
    setSumGradient(kForget, byMemory * previous * sigmoidSlope(gate(kForget)));
    setSumGradient(kCandidate, byMemory * gate(kInput) * tanhSlope(gate(kCandidate)));
    setSumGradient(kOutput, byState * squashed * sigmoidSlope(gate(kOutput)));
    at<T>(step.memory, index) = byMemory * gate(kForget);
  }

  /// Takes the gradient of h'.
  REWARP_INLINE void differentiate(T byState) const {
    if (step.cell == Cell::Relu) return setSumGradient(kOnly, gate(kOnly) >= 0 ? byState : 0);
    if (step.cell == Cell::Tanh) return setSumGradient(kOnly, byState * tanhSlope(gate(kOnly)));
    step.cell == Cell::Gru ? differentiateGru(byState) : differentiateLstm(byState);
  }
};

/// A sequence that has ended, or has not begun, keeps its state and gives zeros.
template <class T>
REWARP_INLINE void stepCells(const CellStep& step) {
  using enum CellStep::Kind;
  const bool beforeProjection = step.kind == Activate || step.kind == ActivateGradient;
  const int32_t features = beforeProjection ? step.hidden : step.width;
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
    for (int which = 0; which < gatesOf(step.cell); ++which) unit.setSumGradient(which, 0);
  }
}

}  // namespace

REAL_KERNELS(resample, Resample)
REAL_KERNELS(stepCells, CellStep)

}  // namespace rewarp::math
