// cuDNN's recurrent layers, spatial transformer and CTC loss. Gradients are compared with differences of plain loops.

#include <cudnn.h>
#include <numeric>

#include <algorithm>
#include <array>
#include <utility>

#include "math/harness.h"

namespace {

using Reals = std::vector<double>;

/// Of `loss`, which reads `values`.
Numbers gradientOf(Numbers& values, const std::function<double()>& loss) {
  constexpr double kStep = 1e-6;
  Numbers gradient;
  for (Number& value : values) {
    const Number before = value;
    value = before + kStep;
    const double above = loss();
    value = before - kStep;
    gradient.emplace_back((above - loss()) / (2 * kStep));
    value = before;
  }
  return gradient;
}

double dot(const Numbers& a, const Numbers& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i].real() * b[i].real();
  return sum;
}

/// Off the multiples of 1/8, where a ReLU or a sampler has its corners.
Array uneven(Kind kind, size_t count) {
  Numbers values = randomNumbers(kind, count);
  for (size_t i = 0; i < count; ++i) values[i] += (i % 5 + 1) / 97.;
  return {kind, values};
}

/// Device memory with no copy on the host.
Array scratch(size_t bytes) {
  Array array(kD, {});
  CUdeviceptr address = 0;
  OK(cuMemAlloc(&address, bytes));
  array.memory.reset(reinterpret_cast<void*>(address), [address](void*) { cuMemFree(address); });
  return array;
}

class Sequences : public testing::Test {
 protected:
  void SetUp() override { OK(cudnnCreate(&h)); }
  void TearDown() override { OK(cudnnDestroy(h)); }

  cudnnTensorDescriptor_t tensor(cudnnDataType_t type, std::vector<int> sizes) {
    cudnnTensorDescriptor_t d = nullptr;
    std::vector<int> strides(sizes.size(), 1);
    for (size_t i = sizes.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * sizes[i];
    OK(cudnnCreateTensorDescriptor(&d));
    OK(cudnnSetTensorNdDescriptor(d, type, sizes.size(), sizes.data(), strides.data()));
    owned.emplace_back(d, cudnnDestroyTensorDescriptor);
    return d;
  }

  cudnnHandle_t h = nullptr;
  std::vector<std::shared_ptr<void>> owned;
  const double one = 1, zero = 0;
};

constexpr int kSteps = 4, kBatch = 3, kInputs = 3, kHidden = 4, kLayers = 2, kLengths[kBatch] = {4, 2, 1};

struct Reference {
  cudnnRNNMode_t cell;
  int directions, width;
  cudnnRNNDataLayout_t layout;
  std::vector<std::array<ptrdiff_t, 2>> places;  ///< Of each matrix and bias, nine to a direction of a layer.
  Numbers weights, x, hx, cx, y, hy, cy;

  int gates() const { return cell == CUDNN_LSTM ? 4 : cell == CUDNN_GRU ? 3 : 1; }

  int rowOf(int time, int sequence) const {
    if (layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED) return time * kBatch + sequence;
    if (layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED) return sequence * kSteps + time;
    for (const int length : kLengths) sequence += std::min(length, time);
    return sequence;
  }

  int rows() const { return layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED ? rowOf(kSteps, 0) : kSteps * kBatch; }

  double linear(int part, int matrix, int row, const Reals& input) const {
    const auto [start, bias] = places[9 * part + matrix];
    double sum = matrix < 2 * gates() ? weights[bias + row].real() : 0;
    for (size_t i = 0; i < input.size(); ++i) sum += weights[start + row * input.size() + i].real() * input[i];
    return sum;
  }

  void step(int part, const Reals& input, Reals& state, Number* memory) const {
    Reals next(kHidden);
    for (int j = 0; j < kHidden; ++j) {
      const auto sum = [&](int gate) { return linear(part, gate, j, input) + linear(part, gates() + gate, j, state); };
      const auto gate = [&](int which) { return 1 / (1 + std::exp(-sum(which))); };
      if (cell == CUDNN_LSTM) {
        memory[j] = gate(1) * memory[j] + gate(0) * std::tanh(sum(2));
        next[j] = gate(3) * std::tanh(memory[j].real());
      } else if (cell == CUDNN_GRU) {
        next[j] = (1 - gate(1)) * std::tanh(linear(part, 2, j, input) + gate(0) * linear(part, 5, j, state)) +
                  gate(1) * state[j];
      } else {
        next[j] = cell == CUDNN_RNN_TANH ? std::tanh(sum(0)) : std::fmax(sum(0), 0);
      }
    }
    for (int j = 0; j < width; ++j) state[j] = width < kHidden ? linear(part, 8, j, next) : next[j];
  }

  void run() {
    y = x, hy = hx, cy = cx;
    for (int layer = 0; layer < kLayers; ++layer) {
      const Numbers below = std::exchange(y, Numbers(rows() * directions * width));
      const size_t inputs = below.size() / rows();
      for (int each = 0; each < directions * kBatch; ++each) {
        const int direction = each / kBatch, sequence = each % kBatch, slot = layer * directions * kBatch + each;
        Reals state(width), input(inputs);
        for (int j = 0; j < width; ++j) state[j] = hx[slot * width + j].real();
        for (int done = 0; done < kLengths[sequence]; ++done) {
          const int row = rowOf(direction == 0 ? done : kLengths[sequence] - 1 - done, sequence);
          for (size_t i = 0; i < inputs; ++i) input[i] = below[row * inputs + i].real();
          step(slot / kBatch, input, state, &cy[slot * kHidden]);
          std::ranges::copy(state, &y[(row * directions + direction) * width]);
        }
        std::ranges::copy(state, &hy[slot * width]);
      }
    }
  }
};

TEST_F(Sequences, RecurrentLayersInEveryLayout) {
  for (Reference r : {Reference{CUDNN_LSTM, 2, 2, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED},
                      {CUDNN_LSTM, 1, kHidden, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED},
                      {CUDNN_GRU, 2, kHidden, CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED},
                      {CUDNN_RNN_TANH, 2, kHidden, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED},
                      {CUDNN_RNN_RELU, 1, kHidden, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED}}) {
    SCOPED_TRACE(testing::Message() << "cell " << r.cell << ", layout " << r.layout);
    const int parts = kLayers * r.directions;
    const bool remembers = r.cell == CUDNN_LSTM;
    cudnnRNNDescriptor_t network = nullptr;
    cudnnRNNDataDescriptor_t in = nullptr, out = nullptr;
    cudnnDropoutDescriptor_t dropout = nullptr;
    OK(cudnnCreateDropoutDescriptor(&dropout));
    OK(cudnnSetDropoutDescriptor(dropout, h, 0, nullptr, 0, 1));
    OK(cudnnCreateRNNDescriptor(&network));
    OK(cudnnSetRNNDescriptor_v8(network, CUDNN_RNN_ALGO_STANDARD, r.cell, CUDNN_RNN_DOUBLE_BIAS,
                                cudnnDirectionMode_t(r.directions - 1), CUDNN_LINEAR_INPUT, CUDNN_DATA_DOUBLE,
                                CUDNN_DATA_DOUBLE, CUDNN_DEFAULT_MATH, kInputs, kHidden, r.width, kLayers, dropout,
                                CUDNN_RNN_PADDED_IO_ENABLED));
    double padding = 0;
    for (const auto& [data, features] : {std::pair{&in, kInputs}, {&out, r.directions * r.width}}) {
      OK(cudnnCreateRNNDataDescriptor(data));
      OK(cudnnSetRNNDataDescriptor(*data, CUDNN_DATA_DOUBLE, r.layout, kSteps, kBatch, features, kLengths, &padding));
    }
    size_t bytes = 0;
    OK(cudnnGetRNNWeightSpaceSize(h, network, &bytes));
    const Array weights = uneven(kD, bytes / 8), x = uneven(kD, r.rows() * kInputs),
                lengths = Array::ofIntegers({kLengths, kLengths + kBatch});
    const Array hx = uneven(kD, parts * kBatch * r.width), cx = uneven(kD, parts * kBatch * kHidden);
    r.places.resize(9 * parts);
    for (int i = 0; i < 9 * parts; ++i) {
      if (i % 9 >= 2 * r.gates() + (r.width < kHidden)) continue;
      void *matrix = nullptr, *bias = nullptr;
      OK(cudnnGetRNNWeightParams(h, network, i / 9, bytes, weights, i % 9, tensor(CUDNN_DATA_DOUBLE, {1, 1, 1}),
                                 &matrix, tensor(CUDNN_DATA_DOUBLE, {1, 1, 1}), &bias));
      const double* start = weights;
      r.places[i] = {static_cast<double*>(matrix) - start, bias != nullptr ? static_cast<double*>(bias) - start : 0};
    }
    // Keras counts on this order.
    EXPECT_LT(r.places[9 * (parts - 1)][0], r.places[0][1]);
    r.weights = weights.host, r.x = x.host, r.hx = hx.host, r.cx = cx.host;
    r.run();

    const auto state = tensor(CUDNN_DATA_DOUBLE, {parts, kBatch, r.width}),
               memory = tensor(CUDNN_DATA_DOUBLE, {parts, kBatch, kHidden});
    const Array y = uneven(kD, r.y.size()), hy = uneven(kD, r.hy.size()), cy = uneven(kD, r.cy.size());
    const Array room = scratch(64 << 20), reserve = scratch(1 << 20);
    size_t roomBytes = 0, reserveBytes = 0;
    for (const auto mode : {CUDNN_FWD_MODE_INFERENCE, CUDNN_FWD_MODE_TRAINING}) {
      OK(cudnnGetRNNTempSpaceSizes(h, network, mode, in, &roomBytes, &reserveBytes));
      ASSERT_TRUE(roomBytes <= 64 << 20 && reserveBytes <= 1 << 20);
      OK(cudnnRNNForward(h, network, mode, lengths, in, x, out, y, state, hx, hy, memory, cx, cy, bytes, weights,
                         roomBytes, room, reserveBytes, reserveBytes > 0 ? passed(reserve) : nullptr));
      EXPECT_TRUE(holds(y, r.y));
      EXPECT_TRUE(holds(hy, r.hy));
      EXPECT_TRUE(!remembers || holds(cy, r.cy));
    }

    const Array dy(kD, y.host), dhy(kD, hy.host), dcy(kD, cy.host), dw(kD, Numbers(bytes / 8));
    const Array dx(kD, Numbers(x.host.size())), dhx(kD, hx.host), dcx(kD, cx.host);
    OK(cudnnRNNBackwardData_v8(h, network, lengths, out, y, dy, in, dx, state, hx, dhy, dhx, memory, cx, dcy, dcx,
                               bytes, weights, roomBytes, room, reserveBytes, reserve));
    OK(cudnnRNNBackwardWeights_v8(h, network, CUDNN_WGRAD_MODE_ADD, lengths, in, x, state, hx, out, y, bytes, dw,
                                  roomBytes, room, reserveBytes, reserve));
    const auto loss = [&] { return r.run(), dot(r.y, dy.host) + dot(r.hy, dhy.host) + dot(r.cy, dcy.host); };
    EXPECT_TRUE(isClose(dx.read(), gradientOf(r.x, loss), 1e-7));
    EXPECT_TRUE(isClose(dhx.read(), gradientOf(r.hx, loss), 1e-7));
    EXPECT_TRUE(!remembers || isClose(dcx.read(), gradientOf(r.cx, loss), 1e-7));
    EXPECT_TRUE(isClose(dw.read(), gradientOf(r.weights, loss), 1e-7));
    for (const auto data : {in, out}) OK(cudnnDestroyRNNDataDescriptor(data));
    OK(cudnnDestroyRNNDescriptor(network));
    OK(cudnnDestroyDropoutDescriptor(dropout));
  }
}

TEST_F(Sequences, DropoutBetweenLayersAppliesOneMaskBothWays) {
  cudnnDropoutDescriptor_t dropout = nullptr;
  cudnnRNNDescriptor_t network = nullptr;
  cudnnRNNDataDescriptor_t in = nullptr, out = nullptr;
  size_t stateBytes = 0, bytes = 0, roomBytes = 0, reserveBytes = 0;
  OK(cudnnDropoutGetStatesSize(h, &stateBytes));
  const Array generator = scratch(stateBytes), room = scratch(64 << 20), reserve = scratch(1 << 20);
  OK(cudnnCreateDropoutDescriptor(&dropout));
  OK(cudnnCreateRNNDescriptor(&network));
  for (const auto& [data, features] : {std::pair{&in, kInputs}, {&out, kHidden}}) {
    OK(cudnnCreateRNNDataDescriptor(data));
    OK(cudnnSetRNNDataDescriptor(*data, CUDNN_DATA_DOUBLE, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, kSteps, kBatch,
                                 features, kLengths, nullptr));
  }
  const auto reseed = [&] {
    OK(cudnnSetDropoutDescriptor(dropout, h, 0.5F, generator, stateBytes, 7));
    OK(cudnnSetRNNDescriptor_v8(network, CUDNN_RNN_ALGO_STANDARD, CUDNN_RNN_TANH, CUDNN_RNN_DOUBLE_BIAS,
                                CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_DOUBLE, CUDNN_DATA_DOUBLE,
                                CUDNN_DEFAULT_MATH, kInputs, kHidden, kHidden, kLayers, dropout, 0));
  };
  reseed();
  OK(cudnnGetRNNWeightSpaceSize(h, network, &bytes));
  const int rows = std::accumulate(kLengths, kLengths + kBatch, 0);
  const Array weights = uneven(kD, bytes / 8), lengths = Array::ofIntegers({kLengths, kLengths + kBatch});
  const Array y = Array::ofNaNs(kD, rows * kHidden), dy = uneven(kD, rows * kHidden),
              dx = Array::ofNaNs(kD, rows * kInputs);
  const auto state = tensor(CUDNN_DATA_DOUBLE, {kLayers, kBatch, kHidden});
  Numbers x = uneven(kD, rows * kInputs).host;
  const auto forward = [&](cudnnForwardMode_t mode) {
    reseed();
    OK(cudnnGetRNNTempSpaceSizes(h, network, mode, in, &roomBytes, &reserveBytes));
    const Array input(kD, x);
    OK(cudnnRNNForward(h, network, mode, lengths, in, input, out, y, state, nullptr, nullptr, state, nullptr, nullptr,
                       bytes, weights, roomBytes, room, reserveBytes, reserve));
    return y.read();
  };
  const Numbers plain = forward(CUDNN_FWD_MODE_INFERENCE);
  EXPECT_FALSE(isClose(forward(CUDNN_FWD_MODE_TRAINING), plain, 1e-3));
  OK(cudnnRNNBackwardData_v8(h, network, lengths, out, y, dy, in, dx, state, nullptr, nullptr, nullptr, state, nullptr,
                             nullptr, nullptr, bytes, weights, roomBytes, room, reserveBytes, reserve));
  EXPECT_TRUE(isClose(dx.read(), gradientOf(x, [&] { return dot(forward(CUDNN_FWD_MODE_TRAINING), dy.host); }), 1e-7));
  for (const auto data : {in, out}) OK(cudnnDestroyRNNDataDescriptor(data));
  OK(cudnnDestroyRNNDescriptor(network));
  OK(cudnnDestroyDropoutDescriptor(dropout));
}

TEST_F(Sequences, SpatialTransformer) {
  // Two images of two channels, from 4 by 5 pixels to 3 by 3.
  const std::vector<int> sizes{2, 2, 3, 3};
  const Array theta = uneven(kD, 12), x = uneven(kD, 80), dy = uneven(kD, 36);
  const Array grid = Array::ofNaNs(kD, 36), y = Array::ofNaNs(kD, 36), dGrid = Array::ofNaNs(kD, 36);
  const Array dx(kD, Numbers(80)), dTheta = Array::ofNaNs(kD, 12);
  Numbers maps = theta.host, images = x.host;
  const auto sample = [&] {
    Numbers result(36);
    for (int i = 0; i < 36; ++i) {
      const auto place = [&](int axis) {
        const Number* map = &maps[i / 18 * 6 + 3 * axis];
        return (map[0] * (i % 3 - 1.) + map[1] * (i / 3 % 3 - 1.) + map[2]).real() + 1;
      };
      for (int row = 0; row < 4; ++row) {
        for (int column = 0; column < 5; ++column) {
          result[i] += images[i / 9 * 20 + 5 * row + column] * std::fmax(0, 1 - std::abs(place(0) * 2 - column)) *
                       std::fmax(0, 1 - std::abs(place(1) * 1.5 - row));
        }
      }
    }
    return result;
  };
  const auto from = tensor(CUDNN_DATA_DOUBLE, {2, 2, 4, 5}), to = tensor(CUDNN_DATA_DOUBLE, sizes);
  cudnnSpatialTransformerDescriptor_t d = nullptr;
  OK(cudnnCreateSpatialTransformerDescriptor(&d));
  OK(cudnnSetSpatialTransformerNdDescriptor(d, CUDNN_SAMPLER_BILINEAR, CUDNN_DATA_DOUBLE, 4, sizes.data()));
  OK(cudnnSpatialTfGridGeneratorForward(h, d, theta, grid));
  OK(cudnnSpatialTfSamplerForward(h, d, &one, from, x, grid, &zero, to, y));
  OK(cudnnSpatialTfSamplerBackward(h, d, &one, from, x, &zero, from, dx, &one, to, dy, grid, &zero, dGrid));
  OK(cudnnSpatialTfGridGeneratorBackward(h, d, dGrid, dTheta));
  const auto loss = [&] { return dot(sample(), dy.host); };
  EXPECT_TRUE(isClose(y.read(), sample(), 1e-6));
  EXPECT_TRUE(isClose(dx.read(), gradientOf(images, loss), 1e-6));
  EXPECT_TRUE(isClose(dTheta.read(), gradientOf(maps, loss), 1e-6));
  OK(cudnnDestroySpatialTransformerDescriptor(d));
}

/// Tries every way to say one of three symbols at each of four steps, for one of two sequences.
double lossByCounting(const Numbers& scores, int sequence, const std::vector<int>& labels) {
  double total = 0;
  for (int way = 0; way < 81; ++way) {
    std::vector<int> said;
    double chance = 1;
    for (int time = 0, rest = way, last = 0; time < 4; ++time, last = rest % 3, rest /= 3) {
      const Number* row = &scores[(2 * time + sequence) * 3];
      chance *= (std::exp(row[rest % 3]) / (std::exp(row[0]) + std::exp(row[1]) + std::exp(row[2]))).real();
      if (rest % 3 != 0 && rest % 3 != last) said.push_back(rest % 3);
    }
    total += said == labels ? chance : 0;
  }
  return -std::log(total);
}

TEST_F(Sequences, CtcLossWithLabelsOnEitherSide) {
  const std::vector<int> labels{1, 1, 2, 1, 2}, counts{2, 3}, lengths{4, 4};
  const Array scores = Array::random(kS, 24), room = scratch(1 << 20);
  Numbers values = scores.host;
  const auto losses = [&] { return Numbers{lossByCounting(values, 0, {1, 1}), lossByCounting(values, 1, {2, 1, 2})}; };
  const auto shape = tensor(CUDNN_DATA_FLOAT, {4, 2, 3});
  cudnnCTCLossDescriptor_t d = nullptr;
  OK(cudnnCreateCTCLossDescriptor(&d));
  OK(cudnnSetCTCLossDescriptor_v9(d, CUDNN_DATA_FLOAT, CUDNN_LOSS_NORMALIZATION_SOFTMAX, CUDNN_CTC_ZERO_OOB_GRADIENTS,
                                  3));
  for (const bool onDevice : {false, true}) {
    const Array costs = Array::ofNaNs(kS, 2), gradients = Array::ofNaNs(kS, 24);
    const Array given[] = {Array::ofIntegers(labels), Array::ofIntegers(counts), Array::ofIntegers(lengths)};
    const auto algorithm = CUDNN_CTC_LOSS_ALGO_DETERMINISTIC;
    size_t bytes = 0;
    if (onDevice) {
      OK(cudnnGetCTCLossWorkspaceSize_v8(h, algorithm, d, shape, shape, &bytes));
      OK(cudnnCTCLoss_v8(h, algorithm, d, shape, scores, given[0], given[1], given[2], costs, shape, gradients, bytes,
                         room));
    } else {
      OK(cudnnGetCTCLossWorkspaceSize(h, shape, shape, labels.data(), counts.data(), lengths.data(), algorithm, d,
                                      &bytes));
      OK(cudnnCTCLoss(h, shape, scores, labels.data(), counts.data(), lengths.data(), costs, shape, gradients,
                      algorithm, d, room, bytes));
    }
    EXPECT_TRUE(holds(costs, losses()));
    EXPECT_TRUE(holds(gradients, gradientOf(values, [&] { return dot(losses(), {1, 1}); })));
  }
  OK(cudnnDestroyCTCLossDescriptor(d));
}

TEST(Own, CtcLossOfANaNIsNaN) {
  const int label = 1, count = 1, length = 3, sizes[] = {3, 1, 2}, strides[] = {2, 2, 1};
  cudnnHandle_t h = nullptr;
  cudnnTensorDescriptor_t shape = nullptr;
  cudnnCTCLossDescriptor_t d = nullptr;
  OK(cudnnCreate(&h));
  OK(cudnnCreateTensorDescriptor(&shape));
  OK(cudnnSetTensorNdDescriptor(shape, CUDNN_DATA_FLOAT, 3, sizes, strides));
  OK(cudnnCreateCTCLossDescriptor(&d));
  for (const auto normalization : {CUDNN_LOSS_NORMALIZATION_SOFTMAX, CUDNN_LOSS_NORMALIZATION_NONE}) {
    OK(cudnnSetCTCLossDescriptor_v9(d, CUDNN_DATA_FLOAT, normalization, CUDNN_CTC_ZERO_OOB_GRADIENTS, 1));
    for (int place = 0; place < 6; ++place) {
      Numbers values(6, 0.5);
      values[place] = NAN;
      const Array scores(kS, values), cost(kS, Numbers(1)), gradients(kS, Numbers(6)), room(kS, Numbers(1 << 10));
      OK(cudnnCTCLoss(h, shape, scores, &label, &count, &length, cost, shape, gradients,
                      CUDNN_CTC_LOSS_ALGO_DETERMINISTIC, d, room, 1 << 12));
      EXPECT_TRUE(std::isnan(cost.read()[0].real())) << normalization << ", " << place;
    }
  }
  OK(cudnnDestroyCTCLossDescriptor(d));
  OK(cudnnDestroyTensorDescriptor(shape));
  OK(cudnnDestroy(h));
}

}  // namespace
