// Fourier transforms, through rocFFT. It may use its input, and the gaps in a strided output, as scratch memory. So it
// is given a copy of the input, and only outputs that have no gaps.

#include <algorithm>
#include <map>

#include "math/rocm/providers.h"
#include "math/rocm/session.h"

namespace rewarp::math::rocm {
namespace {

/// Dimensions come fastest first.
struct Layout {
  rocfft_array_type type;
  std::vector<size_t> strides;
  size_t distance = 0, span = 0;
  bool dense = true;

  auto operator<=>(const Layout&) const = default;
};

struct Problem {
  const void* gpu = nullptr;
  rocfft_result_placement placement;
  rocfft_transform_type type;
  rocfft_precision precision;
  std::vector<size_t> lengths;
  size_t batches;
  Layout input, output;

  auto operator<=>(const Problem&) const = default;
};

Layout layoutOf(const Fourier& work, const Signal& signal) {
  Layout layout{signal.halved            ? rocfft_array_type_hermitian_interleaved
                : isComplex(signal.type) ? rocfft_array_type_complex_interleaved
                                         : rocfft_array_type_real};
  std::vector<std::pair<size_t, size_t>> steps;  // Strides and sizes.
  for (int d = 2; d >= 0; --d) {
    if (work.sizes[d] == 1) continue;
    layout.strides.push_back(signal.strides[d]);
    steps.emplace_back(signal.strides[d], d == 2 && signal.halved ? work.sizes[d] / 2 + 1 : work.sizes[d]);
  }
  if (work.batches > 1) steps.emplace_back(signal.batchStride, work.batches);
  std::ranges::sort(steps);
  layout.span = 1;
  for (const auto& [stride, size] : steps) {
    layout.dense &= stride == layout.span;
    layout.span += (size - 1) * stride;
  }
  layout.distance = work.batches > 1 ? signal.batchStride : layout.span;
  return layout;
}

std::optional<Problem> problemOf(const Fourier& work) {
  const Type real = realOf(work.input.type);
  if (real > Type::F64 || work.sizes[2] == 1) return std::nullopt;
  const bool inPlace = work.input.data == work.output.data, fromReal = work.output.halved, toReal = work.input.halved;
  Problem problem{.placement = inPlace ? rocfft_placement_inplace : rocfft_placement_notinplace,
                  .type = fromReal       ? rocfft_transform_type_real_forward
                          : toReal       ? rocfft_transform_type_real_inverse
                          : work.inverse ? rocfft_transform_type_complex_inverse
                                         : rocfft_transform_type_complex_forward,
                  .precision = real == Type::F32 ? rocfft_precision_single : rocfft_precision_double,
                  .batches = static_cast<size_t>(work.batches),
                  .input = layoutOf(work, work.input),
                  .output = layoutOf(work, work.output)};
  for (int d = 2; d >= 0; --d) {
    if (work.sizes[d] > 1) problem.lengths.push_back(work.sizes[d]);
  }
  // rocFFT takes a distance of zero for the default.
  if (problem.input.distance == 0) return std::nullopt;
  if (!inPlace) return problem.output.dense ? std::optional(problem) : std::nullopt;
  Layout &spectrum = toReal ? problem.input : problem.output, &other = toReal ? problem.output : problem.input;
  if (work.batches == 1 && (fromReal || toReal)) other.distance = 2 * spectrum.distance;
  const bool covers = fromReal || toReal ? other.strides[0] == 1 && other.span <= 2 * spectrum.span : other == spectrum;
  return spectrum.dense && covers ? std::optional(problem) : std::nullopt;
}

rocfft_plan planFor(Session& session, const Problem& p) {
  const auto description = session.make(rocfft_plan_description_create, rocfft_plan_description_destroy);
  session.prepare(rocfft_plan_description_set_data_layout, description, p.input.type, p.output.type, nullptr, nullptr,
                  p.input.strides.size(), p.input.strides.data(), p.input.distance, p.output.strides.size(),
                  p.output.strides.data(), p.output.distance);
  rocfft_plan plan = nullptr;
  session.prepare(rocfft_plan_create, &plan, p.placement, p.type, p.precision, p.lengths.size(), p.lengths.data(),
                  p.batches, description);
  return plan;
}

/// Planning compiles kernels, so plans are kept. Hold the mutex for as long as one is in use.
class Plans {
 public:
  std::mutex mutex;

  rocfft_plan get(Session& session, Problem problem) {
    constexpr size_t kMostPlans = 512;
    problem.gpu = session.loan().gpu;
    if (const auto found = plans_.find(problem); found != plans_.end()) return found->second;
    if (!started_) session.prepare(rocfft_setup);
    started_ = true;
    if (plans_.size() >= kMostPlans) dropThoseOfTheGpu(session);
    const rocfft_plan plan = planFor(session, problem);
    return plans_[problem] = plan;
  }

 private:
  void dropThoseOfTheGpu(Session& session) {
    Library(session.loan().runtime).require<int()>("hipDeviceSynchronize")();
    for (auto place = plans_.begin(); place != plans_.end();) {
      const auto current = place++;
      if (current->first.gpu == session.loan().gpu)
        session.prepare(rocfft_plan_destroy, plans_.extract(current).mapped());
    }
  }

  std::map<Problem, rocfft_plan> plans_;
  bool started_ = false;
};

}  // namespace

bool transform(Stream stream, const Fourier& work) {
  const std::optional<Problem> problem = problemOf(work);
  return problem && attempt(stream, Part::Fft, [&](Session& session) {
           static Plans& plans = *new Plans;
           const std::lock_guard lock(plans.mutex);
           const rocfft_plan plan = plans.get(session, *problem);
           size_t bytes = 0;
           session.prepare(rocfft_plan_get_work_buffer_size, plan, &bytes);
           const size_t copied =
               problem->placement == rocfft_placement_inplace ? 0 : problem->input.span * bytesOf(work.input.type);
           const Scratch workspace(stream, bytes), copy(stream, copied);
           copyBytes(stream, copy.data(), work.input.data, copied);
           const auto info = session.make(rocfft_execution_info_create, rocfft_execution_info_destroy);
           session.prepare(rocfft_execution_info_set_stream, info, session.hipStream());
           if (bytes > 0) session.prepare(rocfft_execution_info_set_work_buffer, info, workspace.data(), bytes);
           void *input = copied > 0 ? copy.data() : work.input.data, *output = work.output.data;
           session.run(rocfft_execute, plan, &input, copied > 0 ? &output : nullptr, info);
         });
}

}  // namespace rewarp::math::rocm
