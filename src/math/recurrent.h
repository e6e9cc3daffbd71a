#pragma once

#include <vector>

#include "math/dropout.h"
#include "math/portable/recurrent.h"

// Recurrent layers. recurrent.cpp opens with the words and an example.
namespace rewarp::math {

/// A stack of recurrent layers. A part is one direction of one layer, and they are numbered layer by layer.
struct Network {
  Cell cell = Cell::Relu;
  Type type = Type::F32;
  int64_t inputs = 0, hidden = 0, width = 0;  ///< A `width` below `hidden` means that the state is projected.
  int64_t layers = 0, directions = 1;
  bool inputBias = false, recurrentBias = false;
  Dropout dropout;  ///< Between the layers, in training.

  enum class Role { Input, Recurrent, Projection, InputBias, RecurrentBias };
  static bool isBias(Role role) { return role == Role::InputBias || role == Role::RecurrentBias; }

  /// The gates' weights follow each other, each by rows. One that the network lacks has no rows.
  struct Weights {
    int64_t offset = 0, rows = 0, columns = 0;
  };

  /// All the matrices come first, and then all the biases.
  Weights weights(int64_t part, Role role) const;
  int64_t weightCount() const;
  int64_t parts() const { return layers * directions; }
  bool projects() const { return width < hidden; }
  int64_t inputsOf(int64_t layer) const { return layer == 0 ? inputs : directions * width; }
};

/// A batch of sequences in the caller's memory.
struct Sequences {
  int64_t steps = 0, count = 0;
  std::vector<int32_t> rows;  ///< For each step and sequence. See kNoRow.
  double padding = 0;
  const void* data = nullptr;
};

/// The hidden state and an LSTM's memory, by part and sequence. Null stands for zeros, or for a result that is
/// unwanted.
struct States {
  const void *hidden = nullptr, *memory = nullptr;
};

/// The three passes over one batch. Each leaves in `record` what the later ones need.
struct Recurrence {
  Stream stream;
  const Network& network;
  const void* weights;
  void* record;

  void forward(const Sequences& x, States first, const Sequences& y, States last, bool training) const;
  /// All of these are gradients.
  void backward(const Sequences& y, States last, const Sequences& x, States first) const;
  /// Here `weights` is their gradient.
  void addWeightGradients(const Sequences& x) const;
};

int64_t recordBytes(const Network& network, const Sequences& x, bool training);

}  // namespace rewarp::math
