// Recurrent layers, forwards and backwards.
//
// The problem: run a stack of RNN, LSTM or GRU layers over a batch of sequences of unequal length, and keep enough to
// find every gradient afterwards.
//
// The words:
//   sample   One sequence at one time. Our arrays have one for every step of every sequence, ordered by time.
//   active   A sample that lies within its sequence's length. The others hold zeros, and leave the state alone.
//   part     One direction of one layer. It has its own weights and its own state.
//   gate     One of a cell's weighted sums: an LSTM has four, a GRU three and a plain cell one. Each is an input term,
//            W x + b, plus a recurrent term, R h + b'. They are kept apart, because a GRU scales one of them.
//   record   The caller's workspace or reserve, in which all our arrays lie.
//
// An example: sequences a and b, of lengths 3 and 1, which the caller has packed as the rows a0 b0 a1 a2.
//
//   time      0       1       2
//   samples   a0 b0   a1 --   a2 --
//   rows      0  1    2  none 3  none
//
// `resample` gathers the rows into the six samples. A part then finds the input terms of all six in one matrix product,
// and takes three steps of two samples each: a product for the recurrent terms, and a kernel for the cells. The reverse
// part starts at time 2, where b is not active, so b still has its first state when time 0 comes. That is why no
// sequence needs to be reversed on its own.
//
// The backward pass takes the same steps in the opposite order, and leaves the gradient of every gate of every sample
// in the record. The gradient of a matrix of weights is then one product over all samples.

#include "math/recurrent.h"

#include <algorithm>
#include <utility>

#include "math/dense.h"
#include "math/host.h"

namespace rewarp::math {
namespace {

using Role = Network::Role;
using Kind = CellStep::Kind;

/// Whether data move from the caller's arrays to ours, or back.
enum class Way { In, Out };

/// One of our arrays: a matrix with a column for each sample.
struct Samples {
  char* data = nullptr;
  Type type = Type::F32;
  int64_t features = 0, count = 0;

  /// Piece number `index`, where each has `size` samples.
  Samples slice(int64_t index, int64_t size) const {
    return {.data = data + index * size * features * bytesOf(type), .type = type, .features = features, .count = size};
  }
  Matrix matrix() const { return {.data = data, .type = type, .columnStride = features}; }
  Tensor tensor() const { return {.type = type, .sizes = {count, features}, .strides = {features, 1}, .data = data}; }
};

/// Where everything lies in the record. Arrays that only training needs are empty without it.
class Record {
 public:
  /// What lies between two layers. The first is the network's input, and the last its output.
  struct Boundary {
    Samples values, gradients;
    Samples mask;  ///< Empty unless dropout applies here.
  };

  struct Part {
    Samples gates;  ///< The input terms, and after each step its activated gates.
    Samples recurrentTerms;
    Samples previousState, previousMemory;  ///< As each step found them.
    Samples unprojected;                    ///< The cells' output.
    Samples inputTermGradients, recurrentTermGradients, projectedGradients;
  };

  Record(const Network& network, const Sequences& x, bool training, void* start)
      : real(arithmeticOf(network.type)), start_(reinterpret_cast<uintptr_t>(start)) {
    const int64_t gates = gatesOf(network.cell) * network.hidden;
    const int64_t samples = x.steps * x.count, trainingSamples = training ? samples : 0;
    rows = take(Type::I32, 1, samples);
    state = take(real, network.width, x.count);
    memory = take(real, network.hidden, x.count);
    spare = take(real, network.hidden, x.count);
    for (int64_t layer = 0; layer <= network.layers; ++layer) {
      const int64_t features = network.inputsOf(layer);
      const bool drops = layer > 0 && layer < network.layers && network.dropout.probability > 0;
      boundaries.push_back({.values = take(real, features, samples),
                            .gradients = take(real, features, trainingSamples),
                            .mask = take(Type::U8, features, drops ? trainingSamples : 0)});
    }
    const auto takePart = [&] {
      return Part{.gates = take(real, gates, samples),
                  .recurrentTerms = take(real, gates, samples),
                  .previousState = take(real, network.width, samples),
                  .previousMemory = take(real, network.hidden, samples),
                  .unprojected = take(real, network.hidden, samples),
                  .inputTermGradients = take(real, gates, trainingSamples),
                  .recurrentTermGradients = take(real, gates, trainingSamples),
                  .projectedGradients = take(real, network.width, trainingSamples)};
    };
    // Without training, nothing of a part is needed once it has run, so all share the first one's arrays.
    parts.push_back(takePart());
    while (std::ssize(parts) < network.parts()) parts.push_back(training ? takePart() : parts[0]);
  }

  Type real;
  int64_t bytes = 0;
  Samples rows;           ///< A copy of Sequences::rows.
  Samples state, memory;  ///< Of the part that is running, for each sequence. Going backwards, their gradients.
  Samples spare;          ///< The other side of the projection, for one step.
  std::vector<Boundary> boundaries;
  std::vector<Part> parts;

 private:
  Samples take(Type type, int64_t features, int64_t count) {
    constexpr int64_t kAlignment = 256;
    char* data = reinterpret_cast<char*>(start_ + bytes);
    bytes += piecesOf(features * count * bytesOf(type), kAlignment) * kAlignment;
    return {.data = data, .type = type, .features = features, .count = count};
  }

  uintptr_t start_;
};

/// to = weights from + bias, for each sample.
struct Linear {
  Matrix weights, bias;
  Samples from, to;
  bool adding = false;  ///< To what `to` holds.
};

/// One time step of one part.
struct Step {
  int64_t part, time;
  Samples unprojected, projected;  ///< The same array if the network has no projection.
};

class Pass {
 public:
  Pass(const Recurrence& work, const Sequences& x, bool training)
      : stream_(work.stream),
        network_(work.network),
        weights_(work.weights),
        steps_(x.steps),
        sequences_(x.count),
        record_(network_, x, training, work.record) {}

  void forward(const Sequences& x, States first, const Sequences& y, States last) const {
    resample(x, record_.boundaries.front().values, Way::In);
    for (int64_t layer = 0; layer < network_.layers; ++layer) {
      const Record::Boundary& input = record_.boundaries[layer];
      if (input.mask.count > 0)
        network_.dropout.forward(stream_, input.values.tensor(), input.values.tensor(), input.mask.data);
      for (int64_t direction = 0; direction < network_.directions; ++direction) {
        const int64_t part = layer * network_.directions + direction;
        moveStates(first, part, Way::In);
        runPart(part);
        moveStates(last, part, Way::Out, y.padding);
      }
    }
    resample(y, record_.boundaries.back().values, Way::Out);
  }

  void backward(const Sequences& y, States last, const Sequences& x, States first) const {
    resample(y, record_.boundaries.back().gradients, Way::In);
    for (int64_t layer = network_.layers - 1; layer >= 0; --layer) {
      const Record::Boundary& input = record_.boundaries[layer];
      for (int64_t direction = 0; direction < network_.directions; ++direction) {
        const int64_t part = layer * network_.directions + direction;
        moveStates(last, part, Way::In);
        differentiatePart(part);
        moveStates(first, part, Way::Out, x.padding);
        transform({.weights = matrix(part, Role::Input).transposed(),
                   .from = record_.parts[part].inputTermGradients,
                   .to = input.gradients,
                   .adding = direction > 0});
      }
      if (input.mask.count > 0)
        network_.dropout.applyMask(stream_, input.gradients.tensor(), input.gradients.tensor(), input.mask.data);
    }
    resample(x, record_.boundaries.front().gradients, Way::Out);
  }

  void addWeightGradients() const {
    for (int64_t part = 0; part < network_.parts(); ++part) {
      const Record::Part& kept = record_.parts[part];
      addProduct(part, Role::Input, kept.inputTermGradients, inputOf(part).values);
      addProduct(part, Role::Recurrent, kept.recurrentTermGradients, kept.previousState);
      addProduct(part, Role::Projection, kept.projectedGradients, kept.unprojected);
      addSum(part, Role::InputBias, kept.inputTermGradients);
      addSum(part, Role::RecurrentBias, kept.recurrentTermGradients);
    }
  }

 private:
  const Record::Boundary& inputOf(int64_t part) const { return record_.boundaries[part / network_.directions]; }
  const Record::Boundary& outputOf(int64_t part) const { return record_.boundaries[part / network_.directions + 1]; }
  bool isReverse(int64_t part) const { return part % network_.directions == 1; }

  /// The time of the step that a part takes after `done` others.
  int64_t timeOf(int64_t part, int64_t done) const { return isReverse(part) ? steps_ - 1 - done : done; }
  Samples atTime(const Samples& all, int64_t time) const { return all.slice(time, sequences_); }

  /// A bias repeats its one column. Weights that the network lacks have no data.
  Matrix matrix(int64_t part, Role role) const {
    const auto [offset, rows, columns] = network_.weights(part, role);
    if (rows == 0) return {};
    return {.data = static_cast<const char*>(weights_) + offset * bytesOf(network_.type),
            .type = network_.type,
            .rowStride = columns,
            .columnStride = Network::isBias(role) ? 0 : 1};
  }

  void transform(const Linear& linear) const {
    multiply(stream_, {.m = linear.to.features,
                       .n = linear.to.count,
                       .k = linear.from.features,
                       .beta = {linear.adding ? 1. : 0.},
                       .a = linear.weights,
                       .b = linear.from.matrix(),
                       .c = linear.to.matrix(),
                       .d = linear.to.matrix(),
                       .bias = linear.bias,
                       .compute = record_.real});
  }

  /// Adds the gradient of the matrix that turned `inputs` into the values whose `gradients` are given.
  void addProduct(int64_t part, Role role, const Samples& gradients, const Samples& inputs) const {
    const Matrix sum = matrix(part, role).transposed();
    if (sum.data == nullptr) return;
    multiply(stream_, {.m = inputs.features,
                       .n = gradients.features,
                       .k = inputs.count,
                       .beta = {1},
                       .a = inputs.matrix(),
                       .b = gradients.matrix().transposed(),
                       .c = sum,
                       .d = sum,
                       .compute = record_.real});
  }

  /// Adds the gradient of a bias.
  void addSum(int64_t part, Role role, const Samples& gradients) const {
    constexpr uint32_t kOverSamples = 1;
    const Tensor sum{.type = network_.type,
                     .sizes = {1, gradients.features},
                     .strides = {gradients.features, 1},
                     .data = matrix(part, role).data};
    if (sum.data == nullptr) return;
    apply(stream_, Grouped{.kind = Grouped::Kind::Sum, .beta = 1}, kOverSamples, {sum, gradients.tensor()});
  }

  /// `work` describes the caller's side.
  void move(const Samples& ours, Resample work) const {
    work.inner = ours.data;
    work.rows = reinterpret_cast<int32_t*>(record_.rows.data);
    work.samples = ours.count;
    work.features = ours.features;
    launch(stream_, recurrentPtx, variant("resample", record_.real), ours.count * ours.features, work);
  }

  void resample(const Sequences& theirs, const Samples& ours, Way way) const {
    runOnHost(stream_, {written({record_.rows.data, Type::I32, record_.rows.count})},
              [rows = theirs.rows](const Regions& r) { std::ranges::copy(rows, r[0].at<int32_t>()); });
    move(ours, {.outer = {theirs.data, network_.type}, .outward = way == Way::Out, .padding = theirs.padding});
  }

  /// `all` is the caller's array for every part, or null. An empty sequence ends with `padding` as its state.
  void moveState(const void* all, int64_t part, const Samples& ours, Way way, double padding) const {
    if (all == nullptr) {
      if (way == Way::In) apply(stream_, {.kind = Pointwise::Kind::Constant, .p = 0}, {ours.tensor()});
      return;
    }
    const void* own = static_cast<const char*>(all) + part * ours.count * ours.features * bytesOf(network_.type);
    move(ours, {.outer = {own, network_.type}, .outward = way == Way::Out, .isState = true, .padding = padding});
  }

  void moveStates(States states, int64_t part, Way way, double padding = 0) const {
    moveState(states.hidden, part, record_.state, way, padding);
    if (network_.cell == Cell::Lstm) moveState(states.memory, part, record_.memory, way, padding);
  }

  void stepCells(Kind kind, const Step& step) const {
    const Record::Part& kept = record_.parts[step.part];
    const auto now = [&](const Samples& all) { return atTime(all, step.time).data; };
    const Samples& output = kind == Kind::Advance ? outputOf(step.part).values : outputOf(step.part).gradients;
    // In a layer's output, the reverse part's features follow the forward part's.
    const int64_t firstFeature = isReverse(step.part) ? network_.width : 0;
    launch(stream_, recurrentPtx, variant("stepCells", record_.real), sequences_ * network_.hidden,
           CellStep{.kind = kind,
                    .cell = network_.cell,
                    .sequences = static_cast<int32_t>(sequences_),
                    .hidden = static_cast<int32_t>(network_.hidden),
                    .width = static_cast<int32_t>(network_.width),
                    .outputPitch = static_cast<int32_t>(output.features),
                    .rows = reinterpret_cast<int32_t*>(now(record_.rows)),
                    .gates = now(kept.gates),
                    .recurrentTerms = now(kept.recurrentTerms),
                    .previousState = now(kept.previousState),
                    .previousMemory = now(kept.previousMemory),
                    .unprojected = step.unprojected.data,
                    .projected = step.projected.data,
                    .output = now(output) + firstFeature * bytesOf(record_.real),
                    .state = record_.state.data,
                    .memory = record_.memory.data,
                    .inputTermGradients = now(kept.inputTermGradients),
                    .recurrentTermGradients = now(kept.recurrentTermGradients)});
  }

  void runPart(int64_t part) const {
    const Record::Part& kept = record_.parts[part];
    const Samples spare{
        .data = record_.spare.data, .type = record_.real, .features = network_.width, .count = sequences_};
    transform({.weights = matrix(part, Role::Input),
               .bias = matrix(part, Role::InputBias),
               .from = inputOf(part).values,
               .to = kept.gates});
    for (int64_t done = 0; done < steps_; ++done) {
      Step step{.part = part, .time = timeOf(part, done)};
      step.unprojected = atTime(kept.unprojected, step.time);
      step.projected = network_.projects() ? spare : step.unprojected;
      transform({.weights = matrix(part, Role::Recurrent),
                 .bias = matrix(part, Role::RecurrentBias),
                 .from = record_.state,
                 .to = atTime(kept.recurrentTerms, step.time)});
      stepCells(Kind::Activate, step);
      if (network_.projects())
        transform({.weights = matrix(part, Role::Projection), .from = step.unprojected, .to = step.projected});
      stepCells(Kind::Advance, step);
    }
  }

  /// Undoes `runPart`, line by line. Every array that is written holds gradients.
  void differentiatePart(int64_t part) const {
    const Record::Part& kept = record_.parts[part];
    for (int64_t done = steps_ - 1; done >= 0; --done) {
      Step step{.part = part, .time = timeOf(part, done)};
      step.projected = atTime(kept.projectedGradients, step.time);
      step.unprojected = network_.projects() ? record_.spare : step.projected;
      stepCells(Kind::AdvanceGradient, step);
      if (network_.projects()) {
        transform(
            {.weights = matrix(part, Role::Projection).transposed(), .from = step.projected, .to = step.unprojected});
      }
      stepCells(Kind::ActivateGradient, step);
      transform({.weights = matrix(part, Role::Recurrent).transposed(),
                 .from = atTime(kept.recurrentTermGradients, step.time),
                 .to = record_.state,
                 .adding = true});
    }
  }

  Stream stream_;
  const Network& network_;
  const void* weights_;
  int64_t steps_, sequences_;
  Record record_;
};

/// The sizes of some weights, without their offset.
Network::Weights shapeOf(const Network& network, int64_t part, Role role) {
  const int64_t gates = gatesOf(network.cell) * network.hidden;
  switch (role) {
    case Role::Input: return {.rows = gates, .columns = network.inputsOf(part / network.directions)};
    case Role::Recurrent: return {.rows = gates, .columns = network.width};
    case Role::Projection: return {.rows = network.projects() ? network.width : 0, .columns = network.hidden};
    case Role::InputBias: return {.rows = network.inputBias ? gates : 0, .columns = 1};
    default: return {.rows = network.recurrentBias ? gates : 0, .columns = 1};
  }
}

}  // namespace

Network::Weights Network::weights(int64_t part, Role role) const {
  const std::initializer_list<Role> matrices{Role::Input, Role::Recurrent, Role::Projection};
  const std::initializer_list<Role> biases{Role::InputBias, Role::RecurrentBias};
  int64_t offset = 0;
  for (const auto& roles : {matrices, biases}) {
    for (int64_t each = 0; each < parts(); ++each) {
      for (const Role eachRole : roles) {
        const Weights shape = shapeOf(*this, each, eachRole);
        if (each == part && eachRole == role) return {.offset = offset, .rows = shape.rows, .columns = shape.columns};
        offset += shape.rows * shape.columns;
      }
    }
  }
  return {.offset = offset};
}

/// A part beyond the last is never found, so its offset is the end.
int64_t Network::weightCount() const { return weights(parts(), Role::Input).offset; }

void Recurrence::forward(const Sequences& x, States first, const Sequences& y, States last, bool training) const {
  Pass(*this, x, training).forward(x, first, y, last);
}

void Recurrence::backward(const Sequences& y, States last, const Sequences& x, States first) const {
  Pass(*this, x, /*training=*/true).backward(y, last, x, first);
}

void Recurrence::addWeightGradients(const Sequences& x) const {
  Pass(*this, x, /*training=*/true).addWeightGradients();
}

int64_t recordBytes(const Network& network, const Sequences& x, bool training) {
  return Record(network, x, training, nullptr).bytes;
}

}  // namespace rewarp::math
