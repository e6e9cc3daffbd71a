#include <cmath>

#include "api/cudnn/graph.h"
#include "math/dense.h"

namespace rewarp::api {
namespace {

using math::Pointwise;
using Pass = math::Convolution::Pass;

Tensor tensorOf(const Node& node) {
  if (node.value<uint8_t>(CUDNN_ATTR_TENSOR_IS_BY_VALUE, 0) ||
      node.value<int64_t>(CUDNN_ATTR_TENSOR_VECTOR_COUNT, 1) != 1 ||
      node.value<int>(CUDNN_ATTR_TENSOR_REORDERING_MODE, 0) != 0 ||
      node.attributes.contains(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC)) {
    fail(Status::NotSupported, "a tensor is vectorised, reordered, ragged or passed by value");
  }
  const Tensor tensor{typeOf(node.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
                      node.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS), node.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
  require(!tensor.sizes.empty() && tensor.sizes.size() <= CUDNN_DIM_MAX && tensor.sizes.size() == tensor.strides.size(),
          "a stride for each of 1 to 8 dimensions");
  for (size_t d = 0; d < tensor.sizes.size(); ++d)
    require(tensor.sizes[d] > 0 && tensor.strides[d] >= 0, "positive sizes and strides");
  return tensor;
}

Pointwise functionOf(const Node& descriptor) {
  using enum Pointwise::Kind;
  const auto relu = [&](Pointwise::Kind kind) {
    return Pointwise{.kind = kind,
                     .p = descriptor.real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0),
                     .q = descriptor.real(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, INFINITY),
                     .r = descriptor.real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0)};
  };
  switch (const int mode = descriptor.value<int>(CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_ADD: return {Add};
    case CUDNN_POINTWISE_SUB: return {Subtract};
    case CUDNN_POINTWISE_MUL: return {Multiply};
    case CUDNN_POINTWISE_DIV: return {Divide};
    case CUDNN_POINTWISE_MIN: return {Minimum};
    case CUDNN_POINTWISE_MAX: return {Maximum};
    case CUDNN_POINTWISE_IDENTITY: return {Identity};
    case CUDNN_POINTWISE_NEG: return {Negate};
    case CUDNN_POINTWISE_ABS: return {Absolute};
    case CUDNN_POINTWISE_SQRT: return {SquareRoot};
    case CUDNN_POINTWISE_EXP: return {Exponential};
    case CUDNN_POINTWISE_TANH_FWD: return {Tanh};
    case CUDNN_POINTWISE_SIGMOID_FWD: return {Sigmoid};
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD: return {Gelu};
    case CUDNN_POINTWISE_ELU_FWD: return {.kind = Elu, .p = descriptor.real(CUDNN_ATTR_POINTWISE_ELU_ALPHA, 1)};
    case CUDNN_POINTWISE_SWISH_FWD: return {.kind = Swish, .p = descriptor.real(CUDNN_ATTR_POINTWISE_SWISH_BETA, 1)};
    case CUDNN_POINTWISE_RELU_FWD: return relu(Relu);
    case CUDNN_POINTWISE_RELU_BWD: return relu(OpenReluGradient);
    default: fail(Status::NotSupported, "pointwise mode {} is not supported", mode);
  }
}

/// The last two dimensions, with at most one before them that has more than one element.
Matrix batchOfMatrices(const Tensor& tensor) {
  const size_t rank = tensor.sizes.size();
  if (rank < 3 || tensor.count() != tensor.sizes[rank - 3] * tensor.sizes[rank - 2] * tensor.sizes[rank - 1]) {
    fail(Status::NotSupported, "a matrix product must have one batch dimension");
  }
  return {tensor.data, tensor.type, tensor.strides[rank - 2], tensor.strides[rank - 1],
          tensor.sizes[rank - 3] > 1 ? tensor.strides[rank - 3] : 0};
}

math::Product productOf(const std::vector<Tensor>& t) {
  math::Product product{.a = batchOfMatrices(t[1]), .b = batchOfMatrices(t[2]), .d = batchOfMatrices(t[0])};
  const auto size = [&](int tensor, int fromEnd) { return t[tensor].sizes.end()[-fromEnd]; };
  product.batches = size(0, 3);
  product.m = size(0, 2);
  product.n = size(0, 1);
  product.k = size(1, 1);
  require(size(1, 2) == product.m && size(2, 1) == product.n && size(2, 2) == product.k, "matrices whose sizes agree");
  for (const int i : {1, 2}) require(size(i, 3) == 1 || size(i, 3) == product.batches, "batches whose sizes agree");
  product.compute = isInteger(t[1].type) && isInteger(t[2].type) ? Type::I32 : arithmeticOf(t[1].type);
  return product;
}

}  // namespace

Program::Program(const Node& graph) {
  if (graph.value<uint8_t>(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, 0))
    fail(Status::NotSupported, "dynamic shapes are not supported");
  std::vector<Step> waiting;
  for (const auto& operation : graph.attribute(CUDNN_ATTR_OPERATIONGRAPH_OPS).nodes)
    waiting.push_back(stepFor(*operation));
  require(!waiting.empty(), "some operations");
  while (!waiting.empty()) {
    const auto ready = std::find_if(waiting.begin(), waiting.end(), [&](const Step& step) {
      return std::none_of(waiting.begin(), waiting.end(), [&](const Step& other) {
        return &other != &step && std::count(step.ids.begin() + 1, step.ids.end(), other.ids[0]) > 0;
      });
    });
    require(ready != waiting.end(), "a graph without cycles");
    steps_.push_back(std::move(*ready));
    waiting.erase(ready);
  }
}

Program::Step Program::stepOver(const Node& operation, std::initializer_list<int> names) {
  constexpr int64_t kAlignment = 256;
  Step step;
  for (const int name : names) {
    const Node& node = operation.child(name);
    const int64_t id = step.ids.emplace_back(node.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    const Tensor& tensor = step.tensors.emplace_back(tensorOf(node));
    if (node.value<uint8_t>(CUDNN_ATTR_TENSOR_IS_VIRTUAL, 0) && virtualOffsets_.emplace(id, workspaceBytes_).second) {
      workspaceBytes_ += math::piecesOf(tensor.bytes(), kAlignment) * kAlignment;
    }
  }
  return step;
}

Program::Step Program::convolution(const Node& operation, Pass pass, std::initializer_list<int> tensors, int descriptor,
                                   int alpha, int beta) {
  const Node& node = operation.child(descriptor);
  const Geometry geometry{
      node.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), node.list<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
      node.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), node.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
      node.value<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION};
  require(node.value<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == std::ssize(geometry.strides),
          "a stride for each spatial dimension");
  const auto describe = [=, first = operation.real(alpha, 1),
                         second = operation.real(beta, 0)](const std::vector<Tensor>& t) {
    math::Convolution work = pass == Pass::Forward ? convolutionOf(pass, geometry, t[1], t[2], t[0])
                             : pass == Pass::Data  ? convolutionOf(pass, geometry, t[0], t[1], t[2])
                                                   : convolutionOf(pass, geometry, t[1], t[0], t[2]);
    work.alpha = first;
    work.beta = second;
    return work;
  };
  Step step = stepOver(operation, tensors);
  describe(step.tensors);
  step.run = [describe](math::Stream stream, const std::vector<Tensor>& t) { math::convolve(stream, describe(t)); };
  return step;
}

Program::Step Program::pointwise(const Node& operation) {
  constexpr int kX = CUDNN_ATTR_OPERATION_POINTWISE_XDESC, kY = CUDNN_ATTR_OPERATION_POINTWISE_YDESC;
  const Node& descriptor = operation.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  Pointwise work = functionOf(descriptor);
  work.scales[0] = operation.real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1);
  work.scales[1] = operation.real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1);
  // An addend that is scaled by zero may have no data.
  if (work.kind == Pointwise::Kind::Add && work.scales[1] == 0) work.kind = Pointwise::Kind::Identity;
  // The attribute is about activations: a minimum or a maximum always prefers a number.
  const bool selects = work.kind == Pointwise::Kind::Minimum || work.kind == Pointwise::Kind::Maximum;
  work.keepsNaN = !selects && descriptor.value<int>(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN) ==
                                  CUDNN_PROPAGATE_NAN;
  Step step =
      work.kind == Pointwise::Kind::OpenReluGradient
          ? stepOver(operation, {CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, kX})
      : work.kind >= Pointwise::Kind::Add ? stepOver(operation, {kY, kX, CUDNN_ATTR_OPERATION_POINTWISE_BDESC})
                                          : stepOver(operation, {kY, kX});
  for (const Tensor& tensor : step.tensors) {
    if (tensor.sizes.size() != step.tensors[0].sizes.size())
      fail(Status::NotSupported, "pointwise operands differ in rank");
  }
  step.run = [work](math::Stream stream, const std::vector<Tensor>& t) { math::apply(stream, work, t); };
  return step;
}

Program::Step Program::matmul(const Node& operation) {
  for (const int name :
       {CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC,
        CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC}) {
    if (operation.attributes.contains(name))
      fail(Status::NotSupported, "matrix products of varying sizes are not supported");
  }
  if (operation.value<int64_t>(CUDNN_ATTR_OPERATION_MATMUL_IRREGULARLY_STRIDED_BATCH_COUNT, 0) != 0)
    fail(Status::NotSupported, "irregularly strided batches of matrix products are not supported");
  Step step = stepOver(operation, {CUDNN_ATTR_OPERATION_MATMUL_CDESC, CUDNN_ATTR_OPERATION_MATMUL_ADESC,
                                   CUDNN_ATTR_OPERATION_MATMUL_BDESC});
  productOf(step.tensors);
  step.run = [](math::Stream stream, const std::vector<Tensor>& t) { math::multiply(stream, productOf(t)); };
  return step;
}

#define OF(pass, name) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##name
#define ATTRIBUTES(pass, result, first, second) \
  {OF(pass, result), OF(pass, first), OF(pass, second)}, OF(pass, CONV_DESC), OF(pass, ALPHA), OF(pass, BETA)

Program::Step Program::stepFor(const Node& operation) {
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return convolution(operation, Pass::Forward, ATTRIBUTES(FORWARD, Y, X, W));
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return convolution(operation, Pass::Data, ATTRIBUTES(BWD_DATA, DX, W, DY));
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return convolution(operation, Pass::Filter, ATTRIBUTES(BWD_FILTER, DW, X, DY));
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return pointwise(operation);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return matmul(operation);
    default: fail(Status::NotSupported, "graphs may hold only convolutions, matrix products and pointwise operations");
  }
}

void Program::run(math::Stream stream, Addresses addresses, void* workspace) const {
  require(workspace != nullptr || workspaceBytes_ == 0, "the workspace that the plan asks for");
  for (const auto& [id, offset] : virtualOffsets_) addresses[id] = static_cast<char*>(workspace) + offset;
  for (const Step& step : steps_) {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < step.ids.size(); ++i) tensors.push_back(step.tensors[i].at(addresses[step.ids[i]]));
    step.run(stream, tensors);
  }
}

}  // namespace rewarp::api
