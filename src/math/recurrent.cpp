#include "math/recurrent.h"

#include <algorithm>
#include <utility>

#include "math/dense.h"
#include "math/host.h"
#include "math/neural.h"

namespace rewarp::math {
namespace {

using Role = Network::Role;
using Kind = CellStep::Kind;

/// Our arrays, with a column for each sample.
struct Samples {
  char* data = nullptr;
  Type type = Type::F32;
  int64_t features = 0, count = 0;

  Samples part(int64_t index, int64_t size) const {
    return {data + index * size * features * bytesOf(type), type, features, size};
  }
  Matrix matrix() const { return {data, type, 1, features}; }
  Tensor tensor() const { return {type, {count, features}, {features, 1}, data}; }
};

/// Where everything lies in the record. Without training, the parts share their arrays.
struct Record {
  struct Part {
    Samples gates, recurrent, previousState, previousMemory, unprojected;
    Samples gateGradients, recurrentGradients, projectedGradients;
  };

  Record(const Network& n, const Sequences& x, bool training, void* start)
      : real(arithmeticOf(n.type)), samples(x.steps * x.count), start_(reinterpret_cast<uintptr_t>(start)) {
    const int64_t gates = gatesOf(n.cell) * n.hidden, kept = training ? samples : 0;
    rows = take(Type::I32, 1, samples);
    state = take(real, n.width, x.count);
    memory = take(real, n.hidden, x.count);
    spare = take(real, n.hidden, x.count);
    for (int64_t layer = 0; layer <= n.layers; ++layer) {
      inputs.push_back(take(real, n.inputsOf(layer), samples));
      gradients.push_back(take(real, n.inputsOf(layer), kept));
      masks.push_back(take(Type::U8, n.inputsOf(layer), layer > 0 && layer < n.layers && n.dropout > 0 ? kept : 0));
    }
    while (std::ssize(parts) < n.layers * n.directions) {
      parts.push_back(!training && !parts.empty()
                          ? parts[0]
                          : Part{take(real, gates, samples), take(real, gates, samples), take(real, n.width, samples),
                                 take(real, n.hidden, samples), take(real, n.hidden, samples), take(real, gates, kept),
                                 take(real, gates, kept), take(real, n.width, kept)});
    }
  }

  Type real;
  int64_t samples, bytes = 0;
  Samples rows, state, memory, spare;
  std::vector<Samples> inputs, gradients, masks;  ///< Of each layer. The last are the network's output.
  std::vector<Part> parts;

 private:
  Samples take(Type type, int64_t features, int64_t count) {
    constexpr int64_t kAlignment = 256;
    const int64_t offset =
        std::exchange(bytes, bytes + piecesOf(features * count * bytesOf(type), kAlignment) * kAlignment);
    return {reinterpret_cast<char*>(start_ + offset), type, features, count};
  }

  uintptr_t start_;
};

class Pass {
 public:
  Pass(const Recurrence& work, const Sequences& x, bool training)
      : stream_(work.stream),
        n_(work.network),
        weights_(work.weights),
        steps_(x.steps),
        count_(x.count),
        record_(n_, x, training, work.record) {}

  void forward(const Sequences& x, States first, const Sequences& y, States last) const {
    resample(x, record_.inputs.front(), false);
    for (int64_t layer = 0; layer < n_.layers; ++layer) {
      if (const Samples& mask = record_.masks[layer]; mask.count > 0) {
        drawMask(stream_, {reinterpret_cast<uint8_t*>(mask.data), static_cast<uint64_t*>(n_.dropoutState),
                           mask.features * mask.count, n_.dropout});
        drop(record_.inputs[layer], mask);
      }
      for (int64_t part = layer * n_.directions; part < (layer + 1) * n_.directions; ++part) {
        moveStates(first, part, false);
        runPart(part);
        moveStates(last, part, true);
      }
    }
    resample(y, record_.inputs.back(), true);
  }

  void backward(const Sequences& y, States last, const Sequences& x, States first) const {
    resample(y, record_.gradients.back(), false);
    for (int64_t layer = n_.layers - 1; layer >= 0; --layer) {
      for (int64_t direction = 0; direction < n_.directions; ++direction) {
        const int64_t part = layer * n_.directions + direction;
        moveStates(last, part, false);
        differentiatePart(part);
        moveStates(first, part, true);
        transform(matrix(part, Role::Input).transposed(), record_.parts[part].gateGradients, record_.gradients[layer],
                  {}, direction > 0);
      }
      if (record_.masks[layer].count > 0) drop(record_.gradients[layer], record_.masks[layer]);
    }
    resample(x, record_.gradients.front(), true);
  }

  void addWeightGradients() const {
    for (int64_t part = 0; part < std::ssize(record_.parts); ++part) {
      const Record::Part& p = record_.parts[part];
      addProduct(part, Role::Input, p.gateGradients, record_.inputs[part / n_.directions]);
      addProduct(part, Role::Recurrent, p.recurrentGradients, p.previousState);
      addProduct(part, Role::Projection, p.projectedGradients, p.unprojected);
      addSum(part, Role::InputBias, p.gateGradients);
      addSum(part, Role::RecurrentBias, p.recurrentGradients);
    }
  }

 private:
  bool projects() const { return n_.width < n_.hidden; }

  /// A bias repeats its one column. Weights that the network lacks have no data.
  Matrix matrix(int64_t part, Role role) const {
    const auto [offset, rows, columns] = n_.weights(part, role);
    if (rows == 0) return {};
    return {static_cast<const char*>(weights_) + offset * bytesOf(n_.type), n_.type, columns, role < Role::InputBias};
  }

  void transform(const Matrix& weights, const Samples& from, const Samples& to, const Matrix& bias = {},
                 bool adding = false) const {
    multiply(stream_, {.m = to.features,
                       .n = to.count,
                       .k = from.features,
                       .beta = {adding ? 1. : 0.},
                       .a = weights,
                       .b = from.matrix(),
                       .c = to.matrix(),
                       .d = to.matrix(),
                       .bias = bias,
                       .compute = record_.real});
  }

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

  void addSum(int64_t part, Role role, const Samples& gradients) const {
    const Tensor sum{n_.type, {1, gradients.features}, {gradients.features, 1}, matrix(part, role).data};
    if (sum.data != nullptr) apply(stream_, Grouped{.beta = 1}, 1, {sum, gradients.tensor()});
  }

  void drop(const Samples& values, const Samples& mask) const {
    const double scale = n_.dropout < 1 ? 1 / (1. - n_.dropout) : 0;
    apply(stream_, {.kind = Pointwise::Kind::Multiply, .alpha = scale},
          {values.tensor(), values.tensor(), mask.tensor()});
  }

  void resample(const Sequences& outer, const Samples& inner, bool outward) const {
    runOnHost(stream_, {written({record_.rows.data, Type::I32, record_.samples})},
              [rows = outer.rows](const Regions& r) { std::ranges::copy(rows, r[0].at<int32_t>()); });
    launch(stream_, recurrentPtx, variant("resample", record_.real), inner.count * inner.features,
           Resample{{outer.data, n_.type},
                    inner.data,
                    reinterpret_cast<int32_t*>(record_.rows.data),
                    static_cast<int32_t>(inner.count),
                    static_cast<int32_t>(inner.features),
                    outward,
                    outer.padding});
  }

  void moveState(const void* all, int64_t part, const Samples& ours, bool outward) const {
    if (all == nullptr) return outward ? void() : apply(stream_, {.kind = Pointwise::Kind::Constant}, {ours.tensor()});
    const Tensor theirs =
        Samples{static_cast<char*>(const_cast<void*>(all)), n_.type, ours.features}.part(part, count_).tensor();
    apply(stream_, Pointwise{}, outward ? std::vector{theirs, ours.tensor()} : std::vector{ours.tensor(), theirs});
  }

  void moveStates(States states, int64_t part, bool outward) const {
    moveState(states.hidden, part, record_.state, outward);
    if (n_.cell == Cell::Lstm) moveState(states.memory, part, record_.memory, outward);
  }

  /// The step that a part takes after `done` others.
  int64_t timeOf(int64_t part, int64_t done) const { return part % n_.directions == 0 ? done : steps_ - 1 - done; }

  void step(Kind kind, int64_t part, int64_t time, const Samples& unprojected, const Samples& projected) const {
    const Record::Part& p = record_.parts[part];
    const auto now = [&](const Samples& all) { return all.part(time, count_).data; };
    const Samples& output = (kind == Kind::Advance ? record_.inputs : record_.gradients)[part / n_.directions + 1];
    const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
    launch(stream_, recurrentPtx, variant("stepCells", record_.real), count_ * n_.hidden,
           CellStep{kind, n_.cell, narrow(count_), narrow(n_.hidden), narrow(n_.width), narrow(output.features),
                    reinterpret_cast<int32_t*>(now(record_.rows)), now(p.gates), now(p.recurrent), now(p.previousState),
                    now(p.previousMemory), unprojected.data, projected.data,
                    now(output) + part % n_.directions * n_.width * bytesOf(record_.real), record_.state.data,
                    record_.memory.data, now(p.gateGradients), now(p.recurrentGradients)});
  }

  void runPart(int64_t part) const {
    const Record::Part& p = record_.parts[part];
    transform(matrix(part, Role::Input), record_.inputs[part / n_.directions], p.gates, matrix(part, Role::InputBias));
    for (int64_t done = 0; done < steps_; ++done) {
      const int64_t time = timeOf(part, done);
      const Samples unprojected = p.unprojected.part(time, count_);
      const Samples projected = projects() ? Samples{record_.spare.data, record_.real, n_.width, count_} : unprojected;
      transform(matrix(part, Role::Recurrent), record_.state, p.recurrent.part(time, count_),
                matrix(part, Role::RecurrentBias));
      step(Kind::Activate, part, time, unprojected, projected);
      if (projects()) transform(matrix(part, Role::Projection), unprojected, projected);
      step(Kind::Advance, part, time, unprojected, projected);
    }
  }

  void differentiatePart(int64_t part) const {
    const Record::Part& p = record_.parts[part];
    for (int64_t done = steps_ - 1; done >= 0; --done) {
      const int64_t time = timeOf(part, done);
      const Samples projected = p.projectedGradients.part(time, count_);
      const Samples unprojected = projects() ? record_.spare : projected;
      step(Kind::AdvanceGradient, part, time, unprojected, projected);
      if (projects()) transform(matrix(part, Role::Projection).transposed(), projected, unprojected);
      step(Kind::ActivateGradient, part, time, unprojected, projected);
      transform(matrix(part, Role::Recurrent).transposed(), p.recurrentGradients.part(time, count_), record_.state, {},
                true);
    }
  }

  Stream stream_;
  const Network& n_;
  const void* weights_;
  int64_t steps_, count_;
  Record record_;
};

}  // namespace

Network::Weights Network::weights(int64_t part, Role role) const {
  const int64_t gates = gatesOf(cell) * hidden;
  int64_t offset = 0;
  for (const bool biases : {false, true}) {
    for (int64_t each = 0; each < layers * directions; ++each) {
      const std::pair<int64_t, int64_t> shapes[] = {{gates, inputsOf(each / directions)},
                                                    {gates, width},
                                                    {width < hidden ? width : 0, hidden},
                                                    {inputBias ? gates : 0, 1},
                                                    {recurrentBias ? gates : 0, 1}};
      for (int index = 0; index < std::ssize(shapes); ++index) {
        if ((static_cast<Role>(index) >= Role::InputBias) != biases) continue;
        const auto [rows, columns] = shapes[index];
        if (each == part && static_cast<Role>(index) == role) return {offset, rows, columns};
        offset += rows * columns;
      }
    }
  }
  return {offset, 0, 0};
}

int64_t Network::weightCount() const { return weights(layers * directions, Role::Input).offset; }

void Recurrence::forward(const Sequences& x, States first, const Sequences& y, States last, bool training) const {
  Pass(*this, x, training).forward(x, first, y, last);
}

void Recurrence::backward(const Sequences& y, States last, const Sequences& x, States first) const {
  Pass(*this, x, true).backward(y, last, x, first);
}

void Recurrence::addWeightGradients(const Sequences& x) const { Pass(*this, x, true).addWeightGradients(); }

int64_t recordBytes(const Network& network, const Sequences& x, bool training) {
  return Record(network, x, training, nullptr).bytes;
}

}  // namespace rewarp::math
