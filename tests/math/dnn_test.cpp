#include <cudnn.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "math/harness.h"

namespace {

using Sizes = std::vector<int>;

cudnnDataType_t dataTypeOf(Kind kind) {
  return kind.letter == 'D'   ? CUDNN_DATA_DOUBLE
         : kind.letter == 'H' ? CUDNN_DATA_HALF
         : kind.letter == 'B' ? CUDNN_DATA_BFLOAT16
                              : CUDNN_DATA_FLOAT;
}

int productOf(const Sizes& sizes) { return std::accumulate(sizes.begin(), sizes.end(), 1, std::multiplies()); }

void eachIndex(const Sizes& sizes, const std::function<void(const Sizes&)>& visit) {
  Sizes index(sizes.size());
  for (int step = productOf(sizes); step > 0; --step) {
    visit(index);
    for (size_t d = sizes.size(); d-- > 0 && ++index[d] == sizes[d];) index[d] = 0;
  }
}

/// Random data, described both as a tensor and as a filter.
struct Tensor : Array {
  Tensor(Kind kind, const Sizes& sizes, bool channelsLast = false)
      : Array(Array::random(kind, productOf(sizes))), sizes(sizes), strides(sizes.size(), 1) {
    int stride = channelsLast ? sizes[1] : 1;
    for (size_t d = sizes.size(); d-- > 0;) {
      if (d != 1 || !channelsLast) strides[d] = std::exchange(stride, stride * sizes[d]);
    }
    cudnnCreateTensorDescriptor(&d);
    cudnnCreateFilterDescriptor(&filter);
    EXPECT_EQ(cudnnSetTensorNdDescriptor(d, dataTypeOf(kind), sizes.size(), sizes.data(), strides.data()), 0);
    cudnnSetFilterNdDescriptor(filter, dataTypeOf(kind), channelsLast ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                               sizes.size(), sizes.data());
  }
  Tensor(const Tensor&) = delete;
  ~Tensor() {
    cudnnDestroyTensorDescriptor(d);
    cudnnDestroyFilterDescriptor(filter);
  }

  int offset(const Sizes& index) const { return std::inner_product(index.begin(), index.end(), strides.begin(), 0); }
  double operator()(const Sizes& index) const { return host[offset(index)].real(); }

  Sizes sizes, strides;
  cudnnTensorDescriptor_t d = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
};

struct Shape {
  Sizes x, w, padding, strides, dilations;
  bool flipped = false;

  int groups() const { return x[1] / w[1]; }

  Sizes y() const {
    Sizes sizes{x[0], w[0]};
    for (size_t d = 0; d < strides.size(); ++d)
      sizes.push_back((x[d + 2] + 2 * padding[d] - (w[d + 2] - 1) * dilations[d] - 1) / strides[d] + 1);
    return sizes;
  }

  /// The three passes, from the tensors' first contents.
  std::array<Numbers, 3> reference(const Tensor& in, const Tensor& filter, const Tensor& out) const {
    Numbers result(out.host.size()), dx(in.host.size()), dw(filter.host.size());
    Sizes taps = w, source = x;
    taps[0] = 1;
    eachIndex(y(), [&](const Sizes& o) {
      eachIndex(taps, [&](const Sizes& t) {
        source[0] = o[0];
        source[1] = o[1] / (w[0] / groups()) * w[1] + t[1];
        for (size_t d = 2; d < x.size(); ++d) {
          source[d] = o[d] * strides[d - 2] - padding[d - 2] + (flipped ? w[d] - 1 - t[d] : t[d]) * dilations[d - 2];
          if (source[d] < 0 || source[d] >= x[d]) return;
        }
        const int i = in.offset(source), f = filter.offset(t) + o[1] * filter.strides[0], r = out.offset(o);
        result[r] += in.host[i].real() * filter.host[f].real();
        dx[i] += out.host[r].real() * filter.host[f].real();
        dw[f] += out.host[r].real() * in.host[i].real();
      });
    });
    return {result, dx, dw};
  }
};

Numbers blended(Numbers values, double alpha, const Array& old, double beta) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = alpha * values[i] + beta * old.host[i];
  return values;
}

class Dnn : public testing::Test {
 protected:
  void SetUp() override {
    OK(cudnnCreate(&h));
    OK(cudnnCreateConvolutionDescriptor(&convolution));
    OK(cudnnCreateActivationDescriptor(&activation));
  }

  void TearDown() override {
    for (const auto descriptor : backend) OK(cudnnBackendDestroyDescriptor(descriptor));
    OK(cudnnDestroyActivationDescriptor(activation));
    OK(cudnnDestroyConvolutionDescriptor(convolution));
    OK(cudnnDestroy(h));
  }

  void describe(const Shape& s, Kind kind) {
    OK(cudnnSetConvolutionNdDescriptor(convolution, s.strides.size(), s.padding.data(), s.strides.data(),
                                       s.dilations.data(), s.flipped ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION,
                                       kind.letter == 'D' ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
    OK(cudnnSetConvolutionGroupCount(convolution, s.groups()));
  }

  struct Attribute {
    template <class T>
    Attribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const std::vector<T>& values)
        : name(name),
          type(type),
          count(values.size()),
          bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)) {}
    Attribute(cudnnBackendAttributeName_t name, const Sizes& values)
        : Attribute(name, CUDNN_TYPE_INT64, std::vector<int64_t>(values.begin(), values.end())) {}
    Attribute(cudnnBackendAttributeName_t name, void* descriptor)
        : Attribute(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{descriptor}) {}

    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    std::string bytes;
  };

  /// Finalised, unless it has no attributes.
  void* node(cudnnBackendDescriptorType_t type, const std::vector<Attribute>& attributes) {
    EXPECT_EQ(cudnnBackendCreateDescriptor(type, &backend.emplace_back()), 0);
    for (const Attribute& a : attributes)
      EXPECT_EQ(cudnnBackendSetAttribute(backend.back(), a.name, a.type, a.count, a.bytes.data()), 0) << a.name;
    finalized = attributes.empty() ? 0 : cudnnBackendFinalize(backend.back());
    // The heuristics may offer engines that no plan can be made of.
    EXPECT_TRUE(finalized == 0 || type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) << type << " gave " << finalized;
    return backend.back();
  }

  void* tensorNode(const Tensor& t, int id, char isVirtual = 0) {
    return node(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{dataTypeOf(t.kind)}},
                 {CUDNN_ATTR_TENSOR_DIMENSIONS, t.sizes},
                 {CUDNN_ATTR_TENSOR_STRIDES, t.strides},
                 {CUDNN_ATTR_TENSOR_UNIQUE_ID, Sizes{id}},
                 {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Sizes{16}},
                 {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, std::vector{isVirtual}}});
  }

  void* convolutionNode(const Shape& s) {
    return node(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT}},
                 {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, std::vector{CUDNN_CROSS_CORRELATION}},
                 {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Sizes{2}},
                 {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, s.padding},
                 {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, s.padding},
                 {CUDNN_ATTR_CONVOLUTION_DILATIONS, s.dilations},
                 {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, s.strides}});
  }

  /// Runs the first plan that the heuristics lead to. The tensors' ids count from 1.
  void execute(const std::vector<void*>& operations, const std::vector<void*>& data) {
    SCOPED_TRACE(testing::Message() << "a graph of " << operations.size() << " operations");
    void* graph = node(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                       {{CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations},
                        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{h}}});
    void* heuristics = node(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                            {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph},
                             {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{CUDNN_HEUR_MODE_A}}});
    int64_t count = 0, bytes = 0;
    OK(cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count,
                                nullptr));
    std::vector<void*> configurations(count);
    for (void*& configuration : configurations) configuration = node(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {});
    OK(cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, &count,
                                configurations.data()));
    void* plan = nullptr;
    for (int i = 0; i < count && (i == 0 || finalized != 0); ++i) {
      plan = node(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                  {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, std::vector{h}},
                   {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configurations[i]}});
    }
    ASSERT_TRUE(plan != nullptr && finalized == 0) << "no plan from " << count << " engines: " << finalized;
    OK(cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, &bytes));
    const Array space(kZ, Numbers(bytes / 16 + 1));
    Sizes ids(data.size());
    std::iota(ids.begin(), ids.end(), 1);
    OK(cudnnBackendExecute(
        h, plan,
        node(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
             {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids},
              {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, data},
              {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, std::vector<void*>{space}}})));
    space.read();
  }

  static constexpr size_t kSpace = 1 << 20;
  const Array workspace{kZ, Numbers(kSpace / 16)};
  const float one = 1, zero = 0, half = 0.5;
  cudnnHandle_t h = nullptr;
  cudnnConvolutionDescriptor_t convolution = nullptr;
  cudnnActivationDescriptor_t activation = nullptr;
  std::vector<void*> backend;
  int finalized = 0;
};

TEST_F(Dnn, ConvolutionInThreePasses) {
  struct Case {
    Kind kind;
    bool channelsLast;
    Shape shape;
    double beta, alpha = 1;
  };
  for (const Case& c : {Case{kS, false, {{2, 10, 7, 9}, {12, 10, 3, 2}, {1, 0}, {1, 2}, {1, 1}}, 0.5, 2},
                        {kS, false, {{2, 3, 7, 9}, {4, 3, 3, 2}, {1, 0}, {1, 2}, {1, 1}}, 0, 2},
                        {kS, true, {{2, 6, 9, 8}, {4, 3, 3, 3}, {2, 1}, {2, 1}, {2, 1}}, 0},
                        {kS, false, {{1, 4, 8, 8}, {4, 1, 3, 3}, {1, 1}, {3, 3}, {1, 1}}, 0},
                        {kS, false, {{2, 3, 4, 5, 6}, {2, 3, 2, 3, 1}, {1, 1, 0}, {1, 2, 1}, {1, 1, 1}}, 0},
                        {kH, true, {{2, 8, 1, 20}, {16, 8, 1, 5}, {0, 2}, {1, 1}, {1, 1}}, 0.5},
                        {kB, true, {{1, 8, 5, 5}, {8, 8, 1, 1}, {0, 0}, {2, 2}, {1, 1}}, 0},
                        {kD, false, {{1, 2, 6, 5}, {3, 2, 3, 2}, {1, 1}, {1, 1}, {1, 1}, true}, 0.5, 2}}) {
    const Shape& s = c.shape;
    SCOPED_TRACE(testing::PrintToString(s.x));
    const Tensor x(c.kind, s.x, c.channelsLast), w(c.kind, s.w, c.channelsLast), y(c.kind, s.y(), c.channelsLast);
    const auto result = [&](const Tensor& like) {
      return c.beta == 0 ? Array::ofNaNs(c.kind, like.host.size()) : Array(c.kind, like.host);
    };
    const Array out = result(y), dx = result(x), dw = result(w);
    const Value alpha(c.kind.letter == 'D' ? kD : kS, c.alpha), beta(alpha.kind, c.beta);
    describe(s, c.kind);
    Sizes sizes(s.x.size());
    OK(cudnnGetConvolutionNdForwardOutputDim(convolution, x.d, w.filter, sizes.size(), sizes.data()));
    EXPECT_EQ(sizes, s.y());
    OK(cudnnConvolutionForward(h, alpha, x.d, x, w.filter, w, convolution,
                               CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, workspace, kSpace, beta, y.d, out));
    OK(cudnnConvolutionBackwardData(h, alpha, w.filter, w, y.d, y, convolution, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                                    workspace, kSpace, beta, x.d, dx));
    OK(cudnnConvolutionBackwardFilter(h, alpha, x.d, x, y.d, y, convolution, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
                                      workspace, kSpace, beta, w.filter, dw));
    const auto wanted = s.reference(x, w, y);
    EXPECT_TRUE(holds(out, blended(wanted[0], c.alpha, y, c.beta)));
    EXPECT_TRUE(holds(dx, blended(wanted[1], c.alpha, x, c.beta)));
    EXPECT_TRUE(holds(dw, blended(wanted[2], c.alpha, w, c.beta)));
  }
}

TEST_F(Dnn, TheAlgorithmsOnOfferWork) {
  const Shape s{{2, 4, 6, 6}, {8, 4, 3, 3}, {1, 1}, {1, 1}, {1, 1}};
  const Tensor x(kS, s.x), w(kS, s.w), y(kS, s.y());
  const auto wanted = s.reference(x, w, y);
  describe(s, kS);
  OK(cudnnSetConvolutionMathType(convolution, CUDNN_FMA_MATH));
  const auto check = [&]<class Choice>(Choice, const std::string& pass, void* ofFirst, const Array& first,
                                       void* ofSecond, const Array& second, void* ofResult, const Numbers& values) {
    for (const bool timed : {false, true}) {
      const Array result = Array::ofNaNs(kS, values.size());
      Choice best{};
      int count = 0;
      size_t bytes = 0;
      OK(timed ? call("cudnnFindConvolution" + pass + "AlgorithmEx", kS, h, ofFirst, first, ofSecond, second,
                      convolution, ofResult, result, 1, &count, &best, workspace, kSpace)
               : call("cudnnGetConvolution" + pass + "Algorithm_v7", kS, h, ofFirst, ofSecond, convolution, ofResult, 1,
                      &count, &best));
      ASSERT_TRUE(count == 1 && OK(best.status)) << pass << timed;
      OK(call("cudnnGetConvolution" + pass + "WorkspaceSize", kS, h, ofFirst, ofSecond, convolution, ofResult,
              best.algo, &bytes));
      OK(call("cudnnConvolution" + pass, kS, h, &one, ofFirst, first, ofSecond, second, convolution, best.algo,
              Array(kZ, Numbers(bytes / 16 + 1)), bytes, &zero, ofResult, result));
      // NVIDIA's may choose Winograd's algorithm, which is less exact.
      EXPECT_TRUE(isClose(result.read(), values, 1e-3)) << pass << timed;
    }
  };
  check(cudnnConvolutionFwdAlgoPerf_t{}, "Forward", x.d, x, w.filter, w, y.d, wanted[0]);
  check(cudnnConvolutionBwdDataAlgoPerf_t{}, "BackwardData", w.filter, w, y.d, y, x.d, wanted[1]);
  check(cudnnConvolutionBwdFilterAlgoPerf_t{}, "BackwardFilter", x.d, x, y.d, y, w.filter, wanted[2]);
}

TEST_F(Dnn, SettingsAreKept) {
  const Tensor x(kH, {2, 3, 4, 5}, true);
  Sizes sizes(4), strides(4), filterSizes(4);
  cudnnDataType_t type{};
  cudnnTensorFormat_t format{};
  int rank = 0;
  OK(cudnnGetTensorNdDescriptor(x.d, 4, &type, &rank, sizes.data(), strides.data()));
  EXPECT_TRUE(type == CUDNN_DATA_HALF && rank == 4 && sizes == x.sizes && strides == x.strides);
  OK(cudnnGetFilterNdDescriptor(x.filter, 4, &type, &format, &rank, filterSizes.data()));
  EXPECT_TRUE(format == CUDNN_TENSOR_NHWC && filterSizes == x.sizes);
  CUstream stream = nullptr, kept = nullptr;
  OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  OK(cudnnSetStream(h, stream));
  OK(cudnnGetStream(h, &kept));
  EXPECT_EQ(kept, stream);
  OK(cudnnSetStream(h, nullptr));
  OK(cuStreamDestroy(stream));
  EXPECT_EQ(cudnnGetVersion() / 10000, 9U);
  EXPECT_GE(cudnnGetCudartVersion(), 12000U);
  EXPECT_STREQ(cudnnGetErrorString(CUDNN_STATUS_BAD_PARAM), "CUDNN_STATUS_BAD_PARAM");
}

TEST_F(Dnn, BadConvolutionsAreRefused) {
  const Shape s{{1, 4, 6, 6}, {2, 4, 3, 3}, {0, 0}, {1, 1}, {1, 1}};
  const Tensor x(kS, s.x), w(kS, s.w), y(kS, {1, 3, 4, 4});
  describe(s, kS);
  EXPECT_EQ(
      cudnnConvolutionForward(h, &one, x.d, x, w.filter, w, convolution, {}, workspace, kSpace, &zero, y.d, y) / 1000,
      CUDNN_STATUS_BAD_PARAM / 1000);
  char reason[256] = {};
  cudnnGetLastErrorString(reason, sizeof reason);
  EXPECT_STRNE(reason, "");
  EXPECT_EQ(cudnnSetConvolution2dDescriptor(convolution, 0, 0, 0, 1, 1, 1, CUDNN_CONVOLUTION, CUDNN_DATA_FLOAT) / 1000,
            CUDNN_STATUS_BAD_PARAM / 1000);
  EXPECT_TRUE(holds(y, y.host));
}

TEST_F(Dnn, FusedConvolutionByBothInterfaces) {
  const Shape s{{2, 8, 6, 5}, {8, 8, 3, 3}, {1, 1}, {1, 1}, {1, 1}};
  const Tensor x(kS, s.x, true), w(kS, s.w, true), z(kS, s.y(), true), bias(kS, {1, 8, 1, 1}, true), y(kS, s.y(), true),
      again(kS, s.y(), true);
  const auto passes = s.reference(x, w, z);
  Numbers wanted = blended(passes[0], 1, z, 0.5);
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = std::fmax((wanted[i] + bias.host[i % 8]).real(), 0);
  describe(s, kS);
  OK(cudnnSetActivationDescriptor(activation, CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN, 0));
  OK(cudnnConvolutionBiasActivationForward(h, &one, x.d, x, w.filter, w, convolution,
                                           CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, workspace, kSpace, &half,
                                           z.d, z, bias.d, bias, activation, y.d, y));
  EXPECT_TRUE(holds(y, wanted));

  const auto pointwise = [&](cudnnPointwiseMode_t mode, void* from, void* other, float scale, void* to) {
    void* function = node(CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                          {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, std::vector{mode}},
                           {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT}}});
    std::vector<Attribute> attributes{{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function},
                                      {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, from},
                                      {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, to},
                                      {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, std::vector{one}},
                                      {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, std::vector{scale}}};
    if (other != nullptr) attributes.emplace_back(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, other);
    return node(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, attributes);
  };
  void* between[] = {tensorNode(y, 10, 1), tensorNode(y, 11, 1), tensorNode(y, 12, 1)};
  const auto fuse = [&](float scale, void* addend) {
    execute({node(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                  {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, tensorNode(x, 1)},
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, tensorNode(w, 2)},
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, between[0]},
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, std::vector{one}},
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, std::vector{zero}},
                   {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolutionNode(s)}}),
             pointwise(CUDNN_POINTWISE_ADD, between[0], tensorNode(z, 3), scale, between[1]),
             pointwise(CUDNN_POINTWISE_ADD, between[1], tensorNode(bias, 4), 1, between[2]),
             pointwise(CUDNN_POINTWISE_RELU_FWD, between[2], nullptr, 1, tensorNode(again, 5))},
            {x, w, addend, bias, again});
  };
  fuse(0.5, z);
  EXPECT_TRUE(holds(again, wanted));
  // TensorFlow passes no addend when its scale is zero.
  fuse(0, nullptr);
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = std::fmax((passes[0][i] + bias.host[i % 8]).real(), 0);
  EXPECT_TRUE(holds(again, wanted));

  const Array dx = Array::ofNaNs(kS, x.host.size()), dw = Array::ofNaNs(kS, w.host.size());
  execute({node(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, tensorNode(x, 1)},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, tensorNode(w, 2)},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, tensorNode(z, 3)},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, std::vector{one}},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, std::vector{zero}},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, convolutionNode(s)}})},
          {dx, w, z});
  execute({node(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, tensorNode(x, 1)},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, tensorNode(w, 2)},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, tensorNode(z, 3)},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, std::vector{one}},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, std::vector{zero}},
                 {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, convolutionNode(s)}})},
          {x, dw, z});
  EXPECT_TRUE(holds(dx, passes[1]));
  EXPECT_TRUE(holds(dw, passes[2]));
}

TEST_F(Dnn, BatchNormalization) {
  for (const bool channelsLast : {false, true}) {
    const Sizes sizes{3, 4, 9, 11}, each{1, 4, 1, 1};
    const Tensor x(kS, sizes, channelsLast), y(kS, sizes, channelsLast), dy(kS, sizes, channelsLast),
        dx(kS, sizes, channelsLast), inferred(kS, sizes, channelsLast);
    const Tensor scale(kS, each), bias(kS, each), mean(kS, each), saved(kS, each), inverse(kS, each), dScale(kS, each),
        dBias(kS, each);
    const Array variance(kS, Numbers(4, 2));
    const double count = 3 * 9 * 11, epsilon = 1e-3;
    const auto mode = CUDNN_BATCHNORM_SPATIAL;
    OK(cudnnBatchNormalizationForwardInference(h, mode, &one, &zero, x.d, x, y.d, inferred, scale.d, scale, bias, mean,
                                               variance, epsilon));
    OK(cudnnBatchNormalizationForwardTraining(h, mode, &one, &zero, x.d, x, y.d, y, scale.d, scale, bias, 0.25, mean,
                                              variance, epsilon, saved, inverse));
    OK(cudnnBatchNormalizationBackward(h, mode, &one, &zero, &one, &zero, x.d, x, dy.d, dy, dx.d, dx, scale.d, scale,
                                       dScale, dBias, epsilon, channelsLast ? nullptr : saved.memory.get(),
                                       channelsLast ? nullptr : inverse.memory.get()));
    Numbers means(4), variances(4), byScale(4), byBias(4), wantedY(x.host), wantedDx(x.host), wantedInferred(x.host);
    const auto normal = [&](const Sizes& i) { return (x(i) - means[i[1]]) / std::sqrt(variances[i[1]] + epsilon); };
    eachIndex(sizes, [&](const Sizes& i) { means[i[1]] += x(i) / count; });
    eachIndex(sizes, [&](const Sizes& i) { variances[i[1]] += std::norm(x(i) - means[i[1]]) / count; });
    eachIndex(sizes, [&](const Sizes& i) { byBias[i[1]] += dy(i), byScale[i[1]] += dy(i) * normal(i); });
    eachIndex(sizes, [&](const Sizes& i) {
      const int c = i[1];
      wantedInferred[x.offset(i)] = (x(i) - mean.host[c]) / std::sqrt(2 + epsilon) * scale.host[c] + bias.host[c];
      wantedY[x.offset(i)] = normal(i) * scale.host[c] + bias.host[c];
      wantedDx[x.offset(i)] =
          scale.host[c] / std::sqrt(variances[c] + epsilon) * (dy(i) - (byBias[c] + normal(i) * byScale[c]) / count);
    });
    EXPECT_TRUE(holds(inferred, wantedInferred));
    EXPECT_TRUE(holds(y, wantedY));
    EXPECT_TRUE(holds(mean, blended(means, 0.25, mean, 0.75)));
    EXPECT_TRUE(holds(variance, blended(variances, 0.25 * count / (count - 1), variance, 0.75)));
    EXPECT_TRUE(holds(dx, wantedDx));
    EXPECT_TRUE(holds(dScale, byScale) && holds(dBias, byBias));

    // The forms that PyTorch calls.
    const Array again = Array::ofNaNs(kS, x.host.size()), gradient(kS, again.host);
    const auto alone = CUDNN_BATCHNORM_OPS_BN;
    size_t forward = 0, backward = 0, kept = 0;
    OK(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(h, mode, alone, x.d, nullptr, y.d, scale.d, nullptr,
                                                                &forward));
    OK(cudnnGetBatchNormalizationBackwardExWorkspaceSize(h, mode, alone, x.d, x.d, dy.d, nullptr, dx.d, scale.d,
                                                         nullptr, &backward));
    OK(cudnnGetBatchNormalizationTrainingExReserveSpaceSize(h, mode, alone, nullptr, x.d, &kept));
    const Array space(kZ, Numbers(std::max(forward, backward) / 16 + 1)), reserve(kZ, Numbers(kept / 16 + 1));
    OK(cudnnBatchNormalizationForwardTrainingEx(h, mode, alone, &one, &zero, x.d, x, nullptr, nullptr, y.d, again,
                                                scale.d, scale, bias, 0.25, mean, variance, epsilon, saved, inverse,
                                                nullptr, space, forward, reserve, kept));
    OK(cudnnBatchNormalizationBackwardEx(h, mode, alone, &one, &zero, &one, &zero, x.d, x, nullptr, nullptr, dy.d, dy,
                                         nullptr, nullptr, dx.d, gradient, scale.d, scale, nullptr, dScale, dBias,
                                         epsilon, saved, inverse, nullptr, space, backward, reserve, kept));
    EXPECT_TRUE(holds(again, wantedY));
    EXPECT_TRUE(holds(gradient, wantedDx));
  }
}

TEST_F(Dnn, Pooling) {
  cudnnPoolingDescriptor_t pooling = nullptr;
  OK(cudnnCreatePoolingDescriptor(&pooling));
  for (const auto mode : {CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
                          CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING}) {
    const Tensor x(kS, {2, 3, 7, 6}), y(kS, {2, 3, 4, 5}), dy(kS, y.sizes), dx(kS, x.sizes);
    OK(cudnnSetPooling2dDescriptor(pooling, mode, CUDNN_PROPAGATE_NAN, 3, 2, 1, 0, 2, 1));
    OK(cudnnPoolingForward(h, pooling, &one, x.d, x, &zero, y.d, y));
    OK(cudnnPoolingBackward(h, pooling, &one, y.d, y, dy.d, dy, x.d, x, &half, dx.d, dx));
    Numbers wantedY(y.host.size()), wantedDx(x.host.size());
    eachIndex(y.sizes, [&](const Sizes& o) {
      Sizes window;
      eachIndex({3, 2}, [&](const Sizes& t) {
        if (const int row = o[2] * 2 - 1 + t[0]; row >= 0 && row < 7)
          window.push_back(x.offset({o[0], o[1], row, o[3] + t[1]}));
      });
      if (mode == CUDNN_POOLING_MAX_DETERMINISTIC)
        window = {*std::max_element(window.begin(), window.end(),
                                    [&](int a, int b) { return x.host[a].real() < x.host[b].real(); })};
      const double divisor = mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? 6 : window.size();
      for (const int i : window) wantedY[y.offset(o)] += x.host[i] / divisor, wantedDx[i] += dy(o) / divisor;
    });
    EXPECT_TRUE(holds(y, wantedY)) << mode;
    EXPECT_TRUE(holds(dx, blended(wantedDx, 1, dx, 0.5))) << mode;
  }
  OK(cudnnDestroyPoolingDescriptor(pooling));
}

TEST_F(Dnn, ActivationsAndTheirGradients) {
  const std::function<double(double)> functions[] = {
      [](double x) { return 1 / (1 + std::exp(-x)); }, [](double x) { return std::fmax(x, 0); },
      [](double x) { return std::tanh(x); }, [](double x) { return std::fmin(std::fmax(x, 0), 0.7); },
      [](double x) { return x > 0 ? x : 0.7 * std::expm1(x); }};
  for (const Kind kind : {kS, kD}) {
    for (int mode = 0; mode < 5; ++mode) {
      const Tensor y(kind, {1, 2, 2, 2}), dy(kind, y.sizes), dx(kind, y.sizes);
      const Array x(kind, {-800, -3.25, -0.5, -0x1p-20, 0.125, 0.5, 6, 20});
      const Value alpha(kind, 1), beta(kind, 0);
      OK(cudnnSetActivationDescriptor(activation, static_cast<cudnnActivationMode_t>(mode), CUDNN_PROPAGATE_NAN, 0.7));
      OK(cudnnActivationForward(h, activation, alpha, y.d, x, beta, y.d, y));
      OK(cudnnActivationBackward(h, activation, alpha, y.d, y, y.d, dy, y.d, x, beta, y.d, dx));
      const auto f = [&](int i, double shift) { return functions[mode](x.host[i].real() + shift); };
      EXPECT_TRUE(holds(y, tabulate(8, 1, [&](int i, int) { return f(i, 0); }))) << mode;
      EXPECT_TRUE(isClose(
          dx.read(), tabulate(8, 1, [&](int i, int) { return dy.host[i] * (f(i, 1e-7) - f(i, -1e-7)) / 2e-7; }), 1e-5))
          << mode;
    }
  }
}

TEST_F(Dnn, SoftmaxAndItsGradient) {
  for (const bool logarithmic : {false, true}) {
    const Tensor x(kS, {2, 150, 1, 3}), y(kS, x.sizes), dy(kS, x.sizes), dx(kS, x.sizes);
    const auto algorithm = logarithmic ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
    const auto mode = logarithmic ? CUDNN_SOFTMAX_MODE_INSTANCE : CUDNN_SOFTMAX_MODE_CHANNEL;
    OK(cudnnSoftmaxForward(h, algorithm, mode, &one, x.d, x, &zero, y.d, y));
    OK(cudnnSoftmaxBackward(h, algorithm, mode, &one, y.d, y, dy.d, dy, &zero, dx.d, dx));
    double totals[6] = {}, weighted[6] = {};
    const auto group = [&](const Sizes& i) { return i[0] * 3 + (logarithmic ? 0 : i[3]); };
    const auto share = [&](const Sizes& i) { return std::exp(x(i)) / totals[group(i)]; };
    Numbers wantedY, wantedDx;
    eachIndex(x.sizes, [&](const Sizes& i) { totals[group(i)] += std::exp(x(i)); });
    eachIndex(x.sizes, [&](const Sizes& i) { weighted[group(i)] += dy(i) * (logarithmic ? 1 : share(i)); });
    eachIndex(x.sizes, [&](const Sizes& i) {
      wantedY.emplace_back(logarithmic ? std::log(share(i)) : share(i));
      wantedDx.emplace_back(dy(i) * (logarithmic ? 1 : share(i)) - share(i) * weighted[group(i)]);
    });
    EXPECT_TRUE(isClose(y.read(), wantedY, 1e-6));
    EXPECT_TRUE(holds(dx, wantedDx));
  }
}

TEST_F(Dnn, TransformAddAndReduce) {
  const Tensor x(kS, {2, 3, 4, 5}), y(kS, x.sizes, true), bias(kS, {1, 3, 1, 1}), sums(kS, bias.sizes),
      peaks(kS, {2, 1, 4, 1});
  cudnnReduceTensorDescriptor_t reduction = nullptr;
  OK(cudnnCreateReduceTensorDescriptor(&reduction));
  OK(cudnnSetReduceTensorDescriptor(reduction, CUDNN_REDUCE_TENSOR_MIN, CUDNN_DATA_FLOAT, CUDNN_PROPAGATE_NAN,
                                    CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_32BIT_INDICES));
  OK(cudnnTransformTensor(h, &half, x.d, x, &zero, y.d, y));
  OK(cudnnAddTensor(h, &one, bias.d, bias, &half, y.d, y));
  OK(cudnnConvolutionBackwardBias(h, &one, x.d, x, &zero, sums.d, sums));
  OK(cudnnReduceTensor(h, reduction, nullptr, 0, workspace, kSpace, &one, x.d, x, &zero, peaks.d, peaks));
  Numbers wanted(y.host), wantedSums(3), wantedPeaks(8, 9);
  eachIndex(x.sizes, [&](const Sizes& i) {
    wanted[y.offset(i)] = x(i) / 4 + bias.host[i[1]];
    wantedSums[i[1]] += x(i);
    wantedPeaks[i[0] * 4 + i[2]] = std::fmin(wantedPeaks[i[0] * 4 + i[2]].real(), x(i));
  });
  EXPECT_TRUE(holds(y, wanted) && holds(sums, wantedSums) && holds(peaks, wantedPeaks));
  OK(cudnnDestroyReduceTensorDescriptor(reduction));
}

TEST_F(Dnn, DropoutDrawsANewMaskEachTime) {
  const Tensor y(kS, {1, 1, 40, 100}), next(kS, y.sizes), dx(kS, y.sizes);
  const Array ones(kS, Numbers(4000, 1));
  cudnnDropoutDescriptor_t dropout = nullptr;
  size_t bytes = 0;
  OK(cudnnCreateDropoutDescriptor(&dropout));
  OK(cudnnDropoutGetStatesSize(h, &bytes));
  const Array state(kZ, Numbers(bytes / 16 + 1));
  OK(cudnnSetDropoutDescriptor(dropout, h, 0.75, state, bytes, 7));
  OK(cudnnDropoutForward(h, dropout, y.d, ones, y.d, y, workspace, kSpace));
  OK(cudnnDropoutBackward(h, dropout, y.d, ones, y.d, dx, workspace, kSpace));
  OK(cudnnRestoreDropoutDescriptor(dropout, h, 0.75, state, bytes, 7));
  OK(cudnnDropoutForward(h, dropout, y.d, ones, y.d, next, workspace, kSpace));
  const Numbers kept = y.read();
  EXPECT_NEAR(std::count(kept.begin(), kept.end(), 4.), 1000, 150);
  EXPECT_TRUE(holds(dx, kept));
  EXPECT_FALSE(holds(next, kept));
  OK(cudnnDestroyDropoutDescriptor(dropout));
}

}  // namespace
