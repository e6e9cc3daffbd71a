// Recurrent layers, in the interface of cuDNN 8 and later.

#include "math/recurrent.h"

#include "api/cudnn/library.h"

namespace rewarp::api {
namespace {

using Role = math::Network::Role;

struct NetworkDescriptor : Object, math::Network {
  static constexpr const char* kNoun = "RNN descriptor";

  /// The dropout descriptor is read each time that the network is used.
  math::Network current() const {
    math::Network network = *this;
    if (dropoutDescriptor != nullptr) network.dropout = *dropoutDescriptor;
    return network;
  }

  cudnnDataType_t dataType = CUDNN_DATA_FLOAT;
  std::shared_ptr<const DropoutDescriptor> dropoutDescriptor;
};

struct SequencesDescriptor : Object, math::Sequences {
  static constexpr const char* kNoun = "RNN data descriptor";

  Type type = Type::F32;
  int64_t features = 0;
};

math::Sequences sequencesOf(const math::Network& network, const SequencesDescriptor& descriptor, int64_t layer,
                            const void* data) {
  require(descriptor.type == network.type && descriptor.features == network.inputsOf(layer),
          "data of the network's type and size");
  require(data != nullptr, "the sequences' data, not null");
  math::Sequences sequences = descriptor;
  sequences.data = data;
  return sequences;
}

void requireSameLengths(const math::Sequences& x, const math::Sequences& y) {
  require(x.steps == y.steps && std::ranges::equal(x.rows, y.rows, [](int a, int b) { return (a < 0) == (b < 0); }),
          "input and output sequences of the same lengths");
}

/// A descriptor may be null if none of its arrays is given.
void checkState(const math::Network& network, const math::Sequences& x, const void* handle, int64_t features,
                bool used) {
  if (!used) return;
  const auto given = resolve<TensorDescriptor>(handle);
  const Tensor wanted = Tensor::packed(network.type, {network.layers * network.directions, x.count, features}, 2);
  require(given->type == wanted.type && given->count() == wanted.count() && given->bytes() == wanted.bytes(),
          "packed states for each layer, direction and sequence");
}

void checkStates(const math::Network& network, const math::Sequences& x, const void* hidden, const void* memory,
                 math::States first, math::States last) {
  checkState(network, x, hidden, network.width, first.hidden != nullptr || last.hidden != nullptr);
  checkState(network, x, memory, network.hidden,
             network.cell == math::Cell::Lstm && (first.memory != nullptr || last.memory != nullptr));
}

void checkWeights(const math::Network& network, const void* weights, size_t bytes) {
  require(weights != nullptr && static_cast<int64_t>(bytes) >= network.weightCount() * bytesOf(network.type),
          "the room that cudnnGetRNNWeightSpaceSize asks for");
}

void* checkedRecord(const math::Network& network, const math::Sequences& x, bool training, void* record, size_t bytes) {
  require(record != nullptr && static_cast<int64_t>(bytes) >= recordBytes(network, x, training),
          "the room that cudnnGetRNNTempSpaceSizes asks for");
  return record;
}

void describeWeights(const NetworkDescriptor& network, const void* space, math::Network::Weights weights,
                     const void* handle, void** address) {
  const char* start = static_cast<const char*>(space) + weights.offset * bytesOf(network.type);
  storeIfWanted(address, weights.rows > 0 ? const_cast<char*>(start) : nullptr);
  if (handle == nullptr) return;
  const auto descriptor = resolve<TensorDescriptor>(handle);
  descriptor->dataType = network.dataType;
  static_cast<Tensor&>(*descriptor) =
      weights.rows > 0 ? Tensor::packed(network.type, {1, weights.rows, weights.columns}, 2) : Tensor{network.type};
}

}  // namespace

constexpr auto cudnnCreateRNNDescriptor = create<NetworkDescriptor, cudnnRNNDescriptor_t>;
constexpr auto cudnnDestroyRNNDescriptor = destroyIfAny<NetworkDescriptor>;
constexpr auto cudnnCreateRNNDataDescriptor = create<SequencesDescriptor, cudnnRNNDataDescriptor_t>;
constexpr auto cudnnDestroyRNNDataDescriptor = destroyIfAny<SequencesDescriptor>;

void cudnnSetRNNDescriptor_v8(NetworkDescriptor& descriptor, cudnnRNNAlgo_t /*algorithm*/, cudnnRNNMode_t cell,
                              cudnnRNNBiasMode_t biases, cudnnDirectionMode_t direction, cudnnRNNInputMode_t input,
                              cudnnDataType_t type, cudnnDataType_t /*precision*/, cudnnMathType_t /*mathType*/,
                              int inputs, int hidden, int width, int layers, const void* dropoutHandle,
                              uint32_t /*allowsPadding*/) {
  require(static_cast<unsigned>(cell) <= CUDNN_GRU && static_cast<unsigned>(biases) <= CUDNN_RNN_SINGLE_REC_BIAS &&
              static_cast<unsigned>(direction) <= CUDNN_BIDIRECTIONAL,
          "known modes");
  require(inputs > 0 && layers > 0 && width > 0 && width <= hidden,
          "positive sizes, and a projection within the hidden size");
  require(width == hidden || cell == CUDNN_LSTM, "a projection in an LSTM only");
  if (input != CUDNN_LINEAR_INPUT || isInteger(typeOf(type)))
    fail(Status::NotSupported, "integers, and layers without input weights, are not supported");
  descriptor.dropoutDescriptor = dropoutHandle != nullptr ? resolve<DropoutDescriptor>(dropoutHandle) : nullptr;
  descriptor.dataType = type;
  static_cast<math::Network&>(descriptor) = {
      .cell = static_cast<math::Cell>(cell),
      .type = typeOf(type),
      .inputs = inputs,
      .hidden = hidden,
      .width = width,
      .layers = layers,
      .directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1,
      .inputBias = biases == CUDNN_RNN_DOUBLE_BIAS || biases == CUDNN_RNN_SINGLE_INP_BIAS,
      .recurrentBias = biases == CUDNN_RNN_DOUBLE_BIAS || biases == CUDNN_RNN_SINGLE_REC_BIAS};
}

void cudnnSetRNNDataDescriptor(SequencesDescriptor& descriptor, cudnnDataType_t type, cudnnRNNDataLayout_t layout,
                               int steps, int count, int features, const int* given, void* padding) {
  require(static_cast<unsigned>(layout) <= CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED, "a known layout");
  require(steps > 0 && count > 0 && features > 0, "positive sizes");
  if (1. * steps * count * features > INT32_MAX) fail(Status::NotSupported, "the data have 2^31 elements or more");
  const std::span<const int> lengths = arrayOf(given, count);
  const bool packed = layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
  require(std::ranges::min(lengths) >= 0 && std::ranges::max(lengths) <= steps, "lengths up to the greatest");
  require(!packed || std::ranges::is_sorted(lengths, std::greater()), "the longest sequences first");
  descriptor.type = typeOf(type);
  descriptor.features = features;
  static_cast<math::Sequences&>(descriptor) = {
      .steps = steps, .count = count, .padding = padding != nullptr ? hostScalar(padding, descriptor.type).re : 0};
  for (int time = 0, next = 0; time < steps; ++time) {
    for (int sequence = 0; sequence < count; ++sequence) {
      const int row = packed                                               ? next
                      : layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED ? time * count + sequence
                                                                           : sequence * steps + time;
      const bool active = time < lengths[sequence];
      descriptor.rows.push_back(active ? row : packed ? math::kNoRow : ~row);
      next += active;
    }
  }
}

void cudnnGetRNNWeightSpaceSize(Session&, NetworkDescriptor& network, size_t& bytes) {
  bytes = network.weightCount() * bytesOf(network.type);
}

void cudnnGetRNNTempSpaceSizes(Session&, NetworkDescriptor& descriptor, cudnnForwardMode_t mode, SequencesDescriptor& x,
                               size_t* workspace, size_t* reserve) {
  const math::Network network = descriptor.current();
  const bool training = mode == CUDNN_FWD_MODE_TRAINING;
  storeIfWanted(workspace, training ? 0 : recordBytes(network, x, false));
  storeIfWanted(reserve, training ? recordBytes(network, x, true) : 0);
}

// The gates of the input come first, then those of the state, and then an LSTM's projection.
void cudnnGetRNNWeightParams(Session&, NetworkDescriptor& network, int part, size_t, const void* space, int index,
                             const void* matrix, void** matrixAddress, const void* bias, void** biasAddress) {
  const int gates = gatesOf(network.cell);
  require(part >= 0 && part < network.layers * network.directions, "one of the network's layers");
  require(index >= 0 && index < 2 * gates + (network.cell == math::Cell::Lstm), "one of the layer's matrices");
  const auto gateOf = [&](Role role) {
    const auto [offset, rows, columns] = network.weights(part, role);
    return math::Network::Weights{
        .offset = offset + index % gates * rows / gates * columns, .rows = rows / gates, .columns = columns};
  };
  const bool projection = index == 2 * gates, input = index < gates;
  describeWeights(network, space,
                  projection ? network.weights(part, Role::Projection) : gateOf(input ? Role::Input : Role::Recurrent),
                  matrix, matrixAddress);
  describeWeights(network, space,
                  projection ? math::Network::Weights{} : gateOf(input ? Role::InputBias : Role::RecurrentBias), bias,
                  biasAddress);
}

// The lengths on the device repeat those of the data descriptors, so they are not read.
void cudnnRNNForward(Session& session, NetworkDescriptor& descriptor, cudnnForwardMode_t mode,
                     const int32_t* /*lengths*/, SequencesDescriptor& x, const void* xData, SequencesDescriptor& y,
                     void* yData, const void* hShape, const void* hx, void* hy, const void* cShape, const void* cx,
                     void* cy, size_t weightBytes, const void* weights, size_t workspaceBytes, void* workspace,
                     size_t reserveBytes, void* reserve) {
  const math::Network network = descriptor.current();
  const bool training = mode == CUDNN_FWD_MODE_TRAINING;
  const math::States first{.hidden = hx, .memory = cx}, last{.hidden = hy, .memory = cy};
  requireSameLengths(x, y);
  checkStates(network, x, hShape, cShape, first, last);
  checkWeights(network, weights, weightBytes);
  const bool drops = training && network.layers > 1 && network.dropout.probability > 0;
  require(!drops || network.dropout.state != nullptr, "a state for dropout");
  void* record =
      checkedRecord(network, x, training, training ? reserve : workspace, training ? reserveBytes : workspaceBytes);
  const math::Recurrence work{.stream = session.stream, .network = network, .weights = weights, .record = record};
  work.forward(sequencesOf(network, x, 0, xData), first, sequencesOf(network, y, network.layers, yData), last,
               training);
}

// The reserve holds all that the forward pass read and wrote, so these two do not read x, y and the states again.
void cudnnRNNBackwardData_v8(Session& session, NetworkDescriptor& descriptor, const int32_t* /*lengths*/,
                             SequencesDescriptor& y, const void* /*yData*/, const void* dy, SequencesDescriptor& x,
                             void* dx, const void* hShape, const void* /*hx*/, const void* dhy, void* dhx,
                             const void* cShape, const void* /*cx*/, const void* dcy, void* dcx, size_t weightBytes,
                             const void* weights, size_t /*workspaceBytes*/, void* /*workspace*/, size_t reserveBytes,
                             void* reserve) {
  const math::Network network = descriptor.current();
  const math::States first{.hidden = dhx, .memory = dcx}, last{.hidden = dhy, .memory = dcy};
  requireSameLengths(x, y);
  checkStates(network, x, hShape, cShape, first, last);
  checkWeights(network, weights, weightBytes);
  void* record = checkedRecord(network, x, /*training=*/true, reserve, reserveBytes);
  const math::Recurrence work{.stream = session.stream, .network = network, .weights = weights, .record = record};
  work.backward(sequencesOf(network, y, network.layers, dy), last, sequencesOf(network, x, 0, dx), first);
}

void cudnnRNNBackwardWeights_v8(Session& session, NetworkDescriptor& descriptor, cudnnWgradMode_t mode,
                                const int32_t* /*lengths*/, SequencesDescriptor& x, const void* /*xData*/,
                                const void* /*hShape*/, const void* /*hx*/, const void* /*y*/, const void* /*yData*/,
                                size_t weightBytes, void* gradients, size_t /*workspaceBytes*/, void* /*workspace*/,
                                size_t reserveBytes, void* reserve) {
  const math::Network network = descriptor.current();
  if (mode != CUDNN_WGRAD_MODE_ADD) fail(Status::NotSupported, "gradients can only be added");
  checkWeights(network, gradients, weightBytes);
  void* record = checkedRecord(network, x, /*training=*/true, reserve, reserveBytes);
  const math::Recurrence work{.stream = session.stream, .network = network, .weights = gradients, .record = record};
  work.addWeightGradients(x);
}

}  // namespace rewarp::api

#include "recurrent.exports"
