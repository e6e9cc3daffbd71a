// MIOpen.

#include <vector>

#include "stand_in.h"

struct miopenHandle_t_object : Context {};

struct miopenTensorDescriptor_t_object {
  Type type = Type::F32;
  std::vector<int> sizes, strides;
};

struct miopenConvolutionDescriptor_t_object {
  std::vector<int> padding, strides, dilations;
  int groups = 1;
};

namespace {

using Result = miopenStatus_t;
using Tensor = miopenTensorDescriptor_t;
using Shape = miopenConvolutionDescriptor_t;
using Index = std::vector<int>;
enum Operand : uint8_t { kX, kW, kY };
constexpr Result kNotImplemented{6};
constexpr size_t kWorkspace = 256;

int offsetOf(Tensor tensor, const Index& index) {
  int offset = 0;
  for (size_t d = 0; d < index.size(); ++d) offset += index[d] * tensor->strides[d];
  return offset;
}

int countOf(const Index& sizes) {
  int count = 1;
  for (const int size : sizes) count *= size;
  return count;
}

Index indexOf(const Index& sizes, int number) {
  Index index(sizes.size());
  for (size_t d = 0; d < sizes.size(); number /= sizes[d++]) index[d] = number % sizes[d];
  return index;
}

Result choose(Operand result, Shape shape, Tensor x, Tensor w, Tensor y, size_t* count, miopenConvSolution_t* best) {
  REQUIRE(x->sizes.size() == shape->strides.size() + 2 && x->sizes[0] == y->sizes[0] && y->sizes[1] == w->sizes[0]);
  REQUIRE(x->sizes[1] == w->sizes[1] * shape->groups && x->type == w->type && x->type == y->type);
  for (size_t d = 0; d < shape->strides.size(); ++d) {
    const int slack = x->sizes[d + 2] + 2 * shape->padding[d] - (w->sizes[d + 2] - 1) * shape->dilations[d] - 1;
    REQUIRE(y->sizes[d + 2] == slack / shape->strides[d] + 1);
  }
  *count = 1;
  *best = {.workspace_size = kWorkspace, .solution_id = result + 7u};
  return {};
}

/// Each pass adds up the products of two operands' elements in the third.
Result convolve(const char* name, miopenHandle_t handle, Operand result, Shape shape, std::vector<Tensor> tensors,
                std::vector<const void*> data, const void* workspace, size_t bytes, uint64_t solution) {
  if (!accepts(name)) return kNotImplemented;
  const Turn turn(handle->stream);
  REQUIRE(solution == result + 7u && bytes >= kWorkspace);
  requirePlace(workspace, true);
  const Tensor x = tensors[kX], w = tensors[kW], y = tensors[kY];
  const auto view = [&](int operand) { return View{data[operand], x->type, 1, 0}; };
  std::vector<Number> sums(countOf(tensors[result]->sizes));
  Index taps = w->sizes;
  taps[0] = 1;
  for (int step = 0; step < countOf(y->sizes) * countOf(taps); ++step) {
    const Index out = indexOf(y->sizes, step / countOf(taps));
    Index tap = indexOf(taps, step), in = out;
    tap[0] = out[1];
    in[1] = out[1] / (y->sizes[1] / shape->groups) * taps[1] + tap[1];
    bool inside = true;
    for (size_t d = 2; d < in.size(); ++d) {
      in[d] = out[d] * shape->strides[d - 2] - shape->padding[d - 2] + tap[d] * shape->dilations[d - 2];
      inside &= in[d] >= 0 && in[d] < x->sizes[d];
    }
    if (!inside) continue;
    const int at[] = {offsetOf(x, in), offsetOf(w, tap), offsetOf(y, out)}, p = (result + 1) % 3, q = (result + 2) % 3;
    sums.at(at[result]) = sums.at(at[result]) + view(p)(at[p]) * view(q)(at[q]);
  }
  for (size_t i = 0; i < sums.size(); ++i) view(result).set(i, 0, sums[i]);
  return {};
}

}  // namespace

Result miopenCreateWithStream(miopenHandle_t* out, hipStream_t stream) { return create<Result>(out, Context{stream}); }
Result miopenCreateTensorDescriptor(Tensor* out) { return create<Result>(out); }
Result miopenDestroyTensorDescriptor(Tensor tensor) { return destroy<Result>(tensor); }
Result miopenCreateConvolutionDescriptor(Shape* out) { return create<Result>(out); }
Result miopenDestroyConvolutionDescriptor(Shape shape) { return destroy<Result>(shape); }
Result miopenSetConvolutionAttribute(Shape, miopenConvolutionAttrib_t, int) { return {}; }

Result miopenSetTensorDescriptor(Tensor tensor, miopenDataType_t type, int rank, int* sizes, int* strides) {
  REQUIRE(rank == 4 || rank == 5);
  *tensor = {type == miopenFloat  ? Type::F32
             : type == miopenHalf ? Type::F16
                                  : Type::BF16,
             Index(sizes, sizes + rank), Index(strides, strides + rank)};
  return {};
}

Result miopenInitConvolutionNdDescriptor(Shape shape, int rank, const int* padding, const int* strides,
                                         const int* dilations, miopenConvolutionMode_t mode) {
  REQUIRE(mode == miopenConvolution);
  *shape = {Index(padding, padding + rank), Index(strides, strides + rank), Index(dilations, dilations + rank)};
  return {};
}

Result miopenSetConvolutionGroupCount(Shape shape, int groups) {
  shape->groups = groups;
  return {};
}

Result miopenConvolutionForwardGetSolution(miopenHandle_t, Tensor w, Tensor x, Shape shape, Tensor y, size_t,
                                           size_t* count, miopenConvSolution_t* solutions) {
  return choose(kY, shape, x, w, y, count, solutions);
}

Result miopenConvolutionBackwardDataGetSolution(miopenHandle_t, Tensor dy, Tensor w, Shape shape, Tensor dx, size_t,
                                                size_t* count, miopenConvSolution_t* solutions) {
  return choose(kX, shape, dx, w, dy, count, solutions);
}

Result miopenConvolutionBackwardWeightsGetSolution(miopenHandle_t, Tensor dy, Tensor x, Shape shape, Tensor dw, size_t,
                                                   size_t* count, miopenConvSolution_t* solutions) {
  return choose(kW, shape, x, dw, dy, count, solutions);
}

Result miopenConvolutionForwardImmediate(miopenHandle_t handle, Tensor ofW, const void* w, Tensor ofX, const void* x,
                                         Shape shape, Tensor ofY, const void* y, void* space, size_t bytes,
                                         uint64_t id) {
  return convolve(__func__, handle, kY, shape, {ofX, ofW, ofY}, {x, w, y}, space, bytes, id);
}

Result miopenConvolutionBackwardDataImmediate(miopenHandle_t handle, Tensor ofY, const void* dy, Tensor ofW,
                                              const void* w, Shape shape, Tensor ofX, const void* dx, void* space,
                                              size_t bytes, uint64_t id) {
  return convolve(__func__, handle, kX, shape, {ofX, ofW, ofY}, {dx, w, dy}, space, bytes, id);
}

Result miopenConvolutionBackwardWeightsImmediate(miopenHandle_t handle, Tensor ofY, const void* dy, Tensor ofX,
                                                 const void* x, Shape shape, Tensor ofW, const void* dw, void* space,
                                                 size_t bytes, uint64_t id) {
  return convolve(__func__, handle, kW, shape, {ofX, ofW, ofY}, {x, dw, dy}, space, bytes, id);
}
