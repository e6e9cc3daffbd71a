#include "api/cufftw/plan.h"

#include "math/fourier.h"

namespace rewarp::api {
namespace {

/// From the first element of one side to the end of its last.
size_t bytesOfSide(const Problem& problem, Type type, int64_t Dimension::* stride) {
  const bool halved = isComplex(type) && problem.inType != problem.outType;
  int64_t last = 0;
  for (const Dimension& dimension : problem.repeated) last += (dimension.size - 1) * dimension.*stride;
  for (const Dimension& dimension : problem.transformed) {
    last += (halved && &dimension == &problem.transformed.back() ? dimension.size / 2 : dimension.size - 1) *
            dimension.*stride;
  }
  return (last + 1) * bytesOf(type);
}

/// The last repeated dimension is its batch.
math::Fourier innermostOf(const Problem& problem) {
  const Dimension batch = problem.repeated.empty() ? Dimension{} : problem.repeated.back();
  math::Fourier work{
      .batches = batch.size,
      .input = {.type = problem.inType, .batchStride = batch.inStride, .halved = !isComplex(problem.outType)},
      .output = {.type = problem.outType, .batchStride = batch.outStride, .halved = !isComplex(problem.inType)},
      .inverse = problem.inverse};
  size_t place = 3 - problem.transformed.size();
  for (const Dimension& dimension : problem.transformed) {
    work.sizes[place] = dimension.size;
    work.input.strides[place] = dimension.inStride;
    work.output.strides[place++] = dimension.outStride;
  }
  return work;
}

void transformEach(math::Fourier work, std::span<const Dimension> repeated, char* input, char* output) {
  if (repeated.size() <= 1) {
    work.input.data = input;
    work.output.data = output;
    return math::transform(nullptr, work);
  }
  for (int64_t i = 0; i < repeated[0].size; ++i) {
    transformEach(work, repeated.subspan(1), input + i * repeated[0].inStride * bytesOf(work.input.type),
                  output + i * repeated[0].outStride * bytesOf(work.output.type));
  }
}

}  // namespace

FftwPlan::FftwPlan(Problem problem) : problem_(std::move(problem)) {
  if (problem_.transformed.size() > 3) fail(Status::NotSupported, "a transform has more than three dimensions");
  for (const Dimensions* dimensions : {&problem_.transformed, &problem_.repeated}) {
    for (const Dimension& dimension : *dimensions) {
      require(dimension.size > 0, "positive sizes");
      if (dimension.inStride < 0 || dimension.outStride < 0) fail(Status::NotSupported, "a stride is negative");
    }
  }
  math::checkSize(innermostOf(problem_));
  math::enterContext();
}

void FftwPlan::execute(void* input, void* output) const {
  require(input != nullptr && output != nullptr, "arrays, not null");
  const size_t inBytes = bytesOfSide(problem_, problem_.inType, &Dimension::inStride);
  const size_t outBytes = bytesOfSide(problem_, problem_.outType, &Dimension::outStride);
  // In place, one repeat may write what another is still to read.
  const bool direct = math::prefersHost() && (input != output || problem_.repeated.size() <= 1);
  const math::Scratch from(nullptr, direct ? 0 : inBytes), to(nullptr, direct ? 0 : outBytes);
  if (!direct) {
    math::copyBytes(nullptr, from.data(), input, inBytes);
    // The gaps between the results must come back as they are.
    math::copyBytes(nullptr, to.data(), output, outBytes);
  }
  transformEach(innermostOf(problem_), problem_.repeated, static_cast<char*>(direct ? input : from.data()),
                static_cast<char*>(direct ? output : to.data()));
  if (!direct) math::copyBytes(nullptr, output, to.data(), outBytes);
  math::synchronize(nullptr);
}

}  // namespace rewarp::api
