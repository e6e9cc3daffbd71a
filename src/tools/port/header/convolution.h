// The convolutions of cuDNN, in MIOpen's immediate mode. MIOpen chooses the algorithm, and the workspace is our own.
// Needs: dnn
// Replaces: cudnnConvolution{Descriptor,Mode}_t CUDNN_{CONVOLUTION,CROSS_CORRELATION} cudnn{MathType,Determinism}_t
// Replaces: CUDNN_{DEFAULT_MATH,TENSOR_OP_MATH,TENSOR_OP_MATH_ALLOW_CONVERSION,FMA_MATH} CUDNN_{,NON_}DETERMINISTIC
// Replaces: cudnnConvolution{Fwd,BwdData,BwdFilter}Algo{,Perf}_t cudnn{Create,Destroy}ConvolutionDescriptor
// Replaces: CUDNN_CONVOLUTION_FWD_ALGO_{IMPLICIT_GEMM,IMPLICIT_PRECOMP_GEMM,GEMM,DIRECT,FFT,FFT_TILING,WINOGRAD}
// Replaces: CUDNN_CONVOLUTION_{FWD,BWD_DATA,BWD_FILTER}_ALGO_{WINOGRAD_NONFUSED,COUNT}
// Replaces: CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3
// Replaces: CUDNN_CONVOLUTION_BWD_{DATA,FILTER}_ALGO_{0,1,FFT,FFT_TILING,WINOGRAD}
// Replaces: cudnnSetConvolution{2dDescriptor,NdDescriptor,GroupCount,MathType}
// Replaces: cudnnGetConvolution{2d,Nd}ForwardOutputDim
// Replaces: cudnnConvolution{Forward,BackwardData,BackwardFilter,BackwardBias}
// Replaces: cudnnGetConvolution{Forward,BackwardData,BackwardFilter}{WorkspaceSize,Algorithm_v7,AlgorithmMaxCount}
// Replaces: cudnnFindConvolution{Forward,BackwardData,BackwardFilter}Algorithm
enum rewarp_cudnnConvolutionMode_t { REWARP_CUDNN_CONVOLUTION, REWARP_CUDNN_CROSS_CORRELATION };
enum rewarp_cudnnDeterminism_t { REWARP_CUDNN_NON_DETERMINISTIC, REWARP_CUDNN_DETERMINISTIC };
enum rewarp_cudnnMathType_t {
  REWARP_CUDNN_DEFAULT_MATH,
  REWARP_CUDNN_TENSOR_OP_MATH,
  REWARP_CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION,
  REWARP_CUDNN_FMA_MATH
};
#define REWARP_ALGO(name) REWARP_CUDNN_CONVOLUTION_##name
enum rewarp_cudnnConvolutionFwdAlgo_t {
  REWARP_ALGO(FWD_ALGO_IMPLICIT_GEMM),
  REWARP_ALGO(FWD_ALGO_IMPLICIT_PRECOMP_GEMM),
  REWARP_ALGO(FWD_ALGO_GEMM),
  REWARP_ALGO(FWD_ALGO_DIRECT),
  REWARP_ALGO(FWD_ALGO_FFT),
  REWARP_ALGO(FWD_ALGO_FFT_TILING),
  REWARP_ALGO(FWD_ALGO_WINOGRAD),
  REWARP_ALGO(FWD_ALGO_WINOGRAD_NONFUSED),
  REWARP_ALGO(FWD_ALGO_COUNT)
};
enum rewarp_cudnnConvolutionBwdDataAlgo_t {
  REWARP_ALGO(BWD_DATA_ALGO_0),
  REWARP_ALGO(BWD_DATA_ALGO_1),
  REWARP_ALGO(BWD_DATA_ALGO_FFT),
  REWARP_ALGO(BWD_DATA_ALGO_FFT_TILING),
  REWARP_ALGO(BWD_DATA_ALGO_WINOGRAD),
  REWARP_ALGO(BWD_DATA_ALGO_WINOGRAD_NONFUSED),
  REWARP_ALGO(BWD_DATA_ALGO_COUNT)
};
enum rewarp_cudnnConvolutionBwdFilterAlgo_t {
  REWARP_ALGO(BWD_FILTER_ALGO_0),
  REWARP_ALGO(BWD_FILTER_ALGO_1),
  REWARP_ALGO(BWD_FILTER_ALGO_FFT),
  REWARP_ALGO(BWD_FILTER_ALGO_3),
  REWARP_ALGO(BWD_FILTER_ALGO_WINOGRAD),
  REWARP_ALGO(BWD_FILTER_ALGO_WINOGRAD_NONFUSED),
  REWARP_ALGO(BWD_FILTER_ALGO_FFT_TILING),
  REWARP_ALGO(BWD_FILTER_ALGO_COUNT)
};
#undef REWARP_ALGO

namespace rewarp::dnn {

struct Convolution {
  Sizes padding, strides, dilations;
  int groups = 1;
  bool flips = false;  // What MIOpen calls a convolution is cuDNN's cross-correlation.
};

struct Operand {
  const Tensor* shape;
  const void* data;
};

// Reverses each filter in all its spatial dimensions, with one copy for each place in it.
inline void flip(miopenHandle_t handle, const Tensor& filter, void* to, const void* from) {
  size_t places = 1;
  for (size_t i = 2; i < filter.sizes.size(); ++i) places *= size_t(filter.sizes[i]);
  const size_t run = filter.elementBytes() * size_t(filter.isPacked(false) ? 1 : filter.sizes[1]), pitch = run * places;
  for (size_t i = 0; i < places; ++i) {
    check(hipMemcpy2DAsync(static_cast<char*>(to) + i * run, pitch,
                           static_cast<const char*>(from) + pitch - (i + 1) * run, pitch, run, filter.bytes() / pitch,
                           hipMemcpyDeviceToDevice, streamOf(handle)));
  }
}

// `choose` and `run` are MIOpen's two functions for one of the three passes.
template <class Choose, class Run>
miopenStatus_t convolve(miopenHandle_t handle, const Convolution* c, Choose choose, Run run, Operand first,
                        Operand second, const Tensor* shape, void* result) {
  require(c != nullptr && first.shape->own != nullptr && second.shape->own != nullptr);
  const auto arePacked = [&](bool last) {
    return first.shape->isPacked(last) && second.shape->isPacked(last) && shape->isPacked(last);
  };
  supports(arePacked(false) || arePacked(true));
  const auto own = make(miopenCreateConvolutionDescriptor, miopenDestroyConvolutionDescriptor);
  Convolution copy = *c;
  check(miopenInitConvolutionNdDescriptor(own.get(), int(copy.padding.size()), copy.padding.data(), copy.strides.data(),
                                          copy.dilations.data(), miopenConvolution));
  check(miopenSetConvolutionGroupCount(own.get(), c->groups));
  miopenConvSolution_t solution = {};
  size_t count = 0;
  check(choose(handle, first.shape->own.get(), second.shape->own.get(), own.get(), shape->own.get(), 1, &count,
               &solution));
  supports(count > 0);
  return run(handle, first.shape->own.get(), first.data, second.shape->own.get(), second.data, own.get(),
             shape->own.get(), result, scratch(handle, solution.workspace_size).get(), solution.workspace_size,
             solution.solution_id);
}

// The filter as MIOpen must get it.
inline std::shared_ptr<const void> turned(miopenHandle_t handle, const Convolution* c, const Tensor* filter,
                                          const void* w) {
  if (c == nullptr || !c->flips) return {w, [](const void*) {}};
  const auto copy = scratch(handle, filter->bytes());
  flip(handle, *filter, copy.get(), w);
  return copy;
}

}  // namespace rewarp::dnn

REWARP_DESCRIPTOR(Convolution, rewarp::dnn::Convolution)

inline rewarp_cudnnStatus_t rewarp_cudnnSetConvolutionNdDescriptor(rewarp::dnn::Convolution* c, int rank,
                                                                   const int* padding, const int* strides,
                                                                   const int* dilations,
                                                                   rewarp_cudnnConvolutionMode_t mode,
                                                                   rewarp_cudnnDataType_t) {
  if (rank < 2 || rank > 3) return REWARP_CUDNN_STATUS_NOT_SUPPORTED;
  for (int i = 0; i < rank; ++i) {
    if (padding[i] < 0 || strides[i] < 1 || dilations[i] < 1) return REWARP_CUDNN_STATUS_BAD_PARAM;
  }
  *c = {{padding, padding + rank},
        {strides, strides + rank},
        {dilations, dilations + rank},
        c->groups,
        mode == REWARP_CUDNN_CONVOLUTION};
  return REWARP_CUDNN_STATUS_SUCCESS;
}
inline rewarp_cudnnStatus_t rewarp_cudnnSetConvolution2dDescriptor(rewarp::dnn::Convolution* c, int padH, int padW,
                                                                   int strideH, int strideW, int dilationH,
                                                                   int dilationW, rewarp_cudnnConvolutionMode_t mode,
                                                                   rewarp_cudnnDataType_t type) {
  const int padding[] = {padH, padW}, strides[] = {strideH, strideW}, dilations[] = {dilationH, dilationW};
  return rewarp_cudnnSetConvolutionNdDescriptor(c, 2, padding, strides, dilations, mode, type);
}
inline rewarp_cudnnStatus_t rewarp_cudnnSetConvolutionGroupCount(rewarp::dnn::Convolution* c, int groups) {
  return c->groups = groups, REWARP_CUDNN_STATUS_SUCCESS;
}
// It only allows matrix units, which MIOpen uses where it can.
inline rewarp_cudnnStatus_t rewarp_cudnnSetConvolutionMathType(rewarp::dnn::Convolution*, rewarp_cudnnMathType_t) {
  return REWARP_CUDNN_STATUS_SUCCESS;
}

inline rewarp_cudnnStatus_t rewarp_cudnnGetConvolutionNdForwardOutputDim(const rewarp::dnn::Convolution* c,
                                                                         const rewarp::dnn::Tensor* x,
                                                                         const rewarp::dnn::Tensor* w, int rank,
                                                                         int* sizes) {
  const size_t count = c->padding.size() + 2;
  if (size_t(rank) != count || x->sizes.size() != count || w->sizes.size() != count)
    return REWARP_CUDNN_STATUS_BAD_PARAM;
  sizes[0] = x->sizes[0], sizes[1] = w->sizes[0];
  for (size_t i = 2; i < count; ++i) {
    const int reach = (w->sizes[i] - 1) * c->dilations[i - 2] + 1;
    sizes[i] = (x->sizes[i] + 2 * c->padding[i - 2] - reach) / c->strides[i - 2] + 1;
  }
  return REWARP_CUDNN_STATUS_SUCCESS;
}
inline rewarp_cudnnStatus_t rewarp_cudnnGetConvolution2dForwardOutputDim(const rewarp::dnn::Convolution* convolution,
                                                                         const rewarp::dnn::Tensor* x,
                                                                         const rewarp::dnn::Tensor* filter, int* n,
                                                                         int* c, int* h, int* w) {
  int sizes[4] = {};
  const rewarp_cudnnStatus_t status = rewarp_cudnnGetConvolutionNdForwardOutputDim(convolution, x, filter, 4, sizes);
  return *n = sizes[0], *c = sizes[1], *h = sizes[2], *w = sizes[3], status;
}

// To the program, each pass has one algorithm, which needs no workspace.
#define REWARP_ALGORITHMS(pass, brief)                                                                          \
  struct rewarp_cudnnConvolution##brief##AlgoPerf_t {                                                           \
    rewarp_cudnnConvolution##brief##Algo_t algo;                                                                \
    rewarp_cudnnStatus_t status;                                                                                \
    float time;                                                                                                 \
    size_t memory;                                                                                              \
    rewarp_cudnnDeterminism_t determinism;                                                                      \
    rewarp_cudnnMathType_t mathType;                                                                            \
  };                                                                                                            \
  inline rewarp_cudnnStatus_t rewarp_cudnnGetConvolution##pass##AlgorithmMaxCount(miopenHandle_t, int* count) { \
    return *count = 1, REWARP_CUDNN_STATUS_SUCCESS;                                                             \
  }                                                                                                             \
  inline rewarp_cudnnStatus_t rewarp_cudnnFindConvolution##pass##Algorithm(                                     \
      miopenHandle_t, const void*, const void*, const void*, const void*, int wanted, int* count,               \
      rewarp_cudnnConvolution##brief##AlgoPerf_t* found) {                                                      \
    if (wanted < 1) return REWARP_CUDNN_STATUS_BAD_PARAM;                                                       \
    return *count = 1, *found = {}, REWARP_CUDNN_STATUS_SUCCESS;                                                \
  }                                                                                                             \
  constexpr auto rewarp_cudnnGetConvolution##pass##Algorithm_v7 = rewarp_cudnnFindConvolution##pass##Algorithm; \
  inline rewarp_cudnnStatus_t rewarp_cudnnGetConvolution##pass##WorkspaceSize(                                  \
      miopenHandle_t, const void*, const void*, const void*, const void*, int, size_t* bytes) {                 \
    return *bytes = 0, REWARP_CUDNN_STATUS_SUCCESS;                                                             \
  }
REWARP_ALGORITHMS(Forward, Fwd)
REWARP_ALGORITHMS(BackwardData, BwdData)
REWARP_ALGORITHMS(BackwardFilter, BwdFilter)
#undef REWARP_ALGORITHMS

inline rewarp_cudnnStatus_t rewarp_cudnnConvolutionForward(miopenHandle_t handle, const void* alpha,
                                                           const rewarp::dnn::Tensor* xShape, const void* x,
                                                           const rewarp::dnn::Tensor* wShape, const void* w,
                                                           const rewarp::dnn::Convolution* c, int, void*, size_t,
                                                           const void* beta, const rewarp::dnn::Tensor* yShape,
                                                           void* y) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, yShape, y, [&](void* result) {
    return convolve(handle, c, miopenConvolutionForwardGetSolution, miopenConvolutionForwardImmediate,
                    {wShape, turned(handle, c, wShape, w).get()}, {xShape, x}, yShape, result);
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnConvolutionBackwardData(miopenHandle_t handle, const void* alpha,
                                                                const rewarp::dnn::Tensor* wShape, const void* w,
                                                                const rewarp::dnn::Tensor* dyShape, const void* dy,
                                                                const rewarp::dnn::Convolution* c, int, void*, size_t,
                                                                const void* beta, const rewarp::dnn::Tensor* dxShape,
                                                                void* dx) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, dxShape, dx, [&](void* result) {
    return convolve(handle, c, miopenConvolutionBackwardDataGetSolution, miopenConvolutionBackwardDataImmediate,
                    {dyShape, dy}, {wShape, turned(handle, c, wShape, w).get()}, dxShape, result);
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnConvolutionBackwardFilter(miopenHandle_t handle, const void* alpha,
                                                                  const rewarp::dnn::Tensor* xShape, const void* x,
                                                                  const rewarp::dnn::Tensor* dyShape, const void* dy,
                                                                  const rewarp::dnn::Convolution* c, int, void*, size_t,
                                                                  const void* beta, const rewarp::dnn::Tensor* dwShape,
                                                                  void* dw) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, dwShape, dw, [&](void* result) {
    const auto unturned = scratch(handle, c != nullptr && c->flips ? dwShape->bytes() : 0);
    const miopenStatus_t status =
        convolve(handle, c, miopenConvolutionBackwardWeightsGetSolution, miopenConvolutionBackwardWeightsImmediate,
                 {dyShape, dy}, {xShape, x}, dwShape, unturned ? unturned.get() : result);
    if (unturned) flip(handle, *dwShape, result, unturned.get());
    return status;
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnConvolutionBackwardBias(miopenHandle_t handle, const void* alpha,
                                                                const rewarp::dnn::Tensor* dyShape, const void* dy,
                                                                const void* beta, const rewarp::dnn::Tensor* dbShape,
                                                                void* db) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, dbShape, db, [&](void* result) {
    return miopenConvolutionBackwardBias(handle, &kOne, plain(dyShape), dy, &kZero, plain(dbShape), result);
  });
}
