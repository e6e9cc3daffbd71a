// rocFFT. As the real one may, it spoils the input and the gaps of the output.

#include <cmath>
#include <cstring>
#include <vector>

#include "stand_in.h"

namespace {

using Result = rocfft_status;
using Sizes = std::vector<size_t>;
constexpr Result kFailure{1};
constexpr size_t kWorkspace = 64;
bool started = false;

struct Side {
  rocfft_array_type type;
  Sizes strides;
  size_t distance;
};

}  // namespace

struct rocfft_plan_description_object {
  Side in, out;
};

struct rocfft_plan_object : rocfft_plan_description_object {
  bool inPlace, inverse, wide;
  Sizes lengths;
  size_t batches;

  size_t points() const {
    size_t count = batches;
    for (const size_t length : lengths) count *= length;
    return count;
  }

  View viewOf(const Side& side, const void* data) const {
    const Type type = wide ? Type::C64 : Type::C32;
    return {data, side.type == rocfft_array_type_real ? realOf(type) : type, 1, 0};
  }

  bool isMirrored(const Side& side, size_t point) const {
    return side.type == rocfft_array_type_hermitian_interleaved && point % lengths[0] > lengths[0] / 2;
  }

  size_t offsetOf(const Side& side, size_t point) const {
    const bool mirrored = isMirrored(side, point);
    size_t offset = 0;
    for (size_t d = 0; d < lengths.size(); point /= lengths[d++])
      offset += (mirrored ? lengths[d] - point % lengths[d] : point) % lengths[d] * side.strides[d];
    return offset + point * side.distance;
  }

  void spoil(const Side& side, void* data) const {
    size_t last = 0;
    for (size_t point = 0; point < points(); ++point) last = std::max(last, offsetOf(side, point));
    std::memset(reach(data), 0x55, (last + 1) * bytesOf(viewOf(side, data).type));
  }
};

struct rocfft_execution_info_object {
  void *stream = nullptr, *workspace = nullptr;
};

Result rocfft_setup() {
  started = true;
  return {};
}

Result rocfft_plan_description_create(rocfft_plan_description* out) { return create<Result>(out); }
Result rocfft_plan_description_destroy(rocfft_plan_description description) { return destroy<Result>(description); }
Result rocfft_execution_info_create(rocfft_execution_info* out) { return create<Result>(out); }
Result rocfft_execution_info_destroy(rocfft_execution_info info) { return destroy<Result>(info); }

Result rocfft_plan_description_set_data_layout(rocfft_plan_description description, rocfft_array_type inType,
                                               rocfft_array_type outType, const size_t* inOffsets,
                                               const size_t* outOffsets, size_t inRank, const size_t* inStrides,
                                               size_t inDistance, size_t outRank, const size_t* outStrides,
                                               size_t outDistance) {
  REQUIRE(inOffsets == nullptr && outOffsets == nullptr && inDistance > 0 && outDistance > 0);
  *description = {{inType, Sizes(inStrides, inStrides + inRank), inDistance},
                  {outType, Sizes(outStrides, outStrides + outRank), outDistance}};
  return {};
}

Result rocfft_plan_create(rocfft_plan* out, rocfft_result_placement placement, rocfft_transform_type type,
                          rocfft_precision precision, size_t rank, const size_t* lengths, size_t batches,
                          rocfft_plan_description layout) {
  if (!accepts(__func__)) return kFailure;
  const bool fromReal = type == rocfft_transform_type_real_forward, toReal = type == rocfft_transform_type_real_inverse;
  const auto expected = [](bool real, bool hermitian) {
    return real        ? rocfft_array_type_real
           : hermitian ? rocfft_array_type_hermitian_interleaved
                       : rocfft_array_type_complex_interleaved;
  };
  REQUIRE(layout->in.type == expected(fromReal, toReal) && layout->out.type == expected(toReal, fromReal));
  REQUIRE(started && layout->in.strides.size() == rank && layout->out.strides.size() == rank);
  const bool inPlace = placement == rocfft_placement_inplace;
  REQUIRE(!inPlace || layout->in.distance * (1 + toReal) == layout->out.distance * (1 + fromReal));
  return create<Result>(out, *layout, inPlace, toReal || type == rocfft_transform_type_complex_inverse,
                        precision == rocfft_precision_double, Sizes(lengths, lengths + rank), batches);
}

Result rocfft_plan_destroy(rocfft_plan plan) {
  accepts(__func__);
  return destroy<Result>(plan);
}

Result rocfft_plan_get_work_buffer_size(rocfft_plan, size_t* bytes) {
  *bytes = kWorkspace;
  return {};
}

Result rocfft_execution_info_set_work_buffer(rocfft_execution_info info, void* buffer, size_t bytes) {
  REQUIRE(bytes >= kWorkspace);
  info->workspace = buffer;
  return {};
}

Result rocfft_execution_info_set_stream(rocfft_execution_info info, void* stream) {
  info->stream = stream;
  return {};
}

Result rocfft_execute(rocfft_plan plan, void** inputs, void** outputs, rocfft_execution_info info) {
  const Turn turn(static_cast<hipStream_t>(info->stream));
  requirePlace(info->workspace, true);
  void* const output = plan->inPlace ? inputs[0] : outputs[0];
  std::vector<Number> data(plan->points());
  for (size_t i = 0; i < data.size(); ++i)
    data[i] = conjugate(plan->viewOf(plan->in, inputs[0])(plan->offsetOf(plan->in, i)), plan->isMirrored(plan->in, i));
  size_t inner = 1;
  for (const size_t n : plan->lengths) {
    std::vector<Number> next(data.size());
    for (size_t step = 0; step < data.size() * n; ++step) {
      const size_t i = step / n, j = step % n, k = i / inner % n;
      const double angle = (plan->inverse ? 2 : -2) * M_PI * (j * k % n) / n;
      next[i] = next[i] + data[i + (j - k) * inner] * Number{std::cos(angle), std::sin(angle)};
    }
    data = next;
    inner *= n;
  }
  plan->spoil(plan->in, inputs[0]);
  plan->spoil(plan->out, output);
  for (size_t i = 0; i < data.size(); ++i) {
    if (!plan->isMirrored(plan->out, i)) plan->viewOf(plan->out, output).set(plan->offsetOf(plan->out, i), 0, data[i]);
  }
  return {};
}
