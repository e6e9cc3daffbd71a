#include "math/epilogue.h"

#include "math/dense.h"

namespace rewarp::math {

std::string_view epiloguePtx();

void multiplyForTraining(Stream stream, Product product, const Training& training) {
  using Kind = EpilogueStep::Kind;
  using enum Training::Step;
  using enum Training::Summed;
  const int64_t m = product.m, n = product.n;
  const auto run = [&](EpilogueStep step) {
    step.batches = product.batches;
    launch(stream, epiloguePtx, variant("epilogue", product.compute), step.down() * step.across() * step.batches, step);
  };
  const auto sumRows = [&](const Matrix& values, int64_t rows, int64_t columns) {
    run({.kind = Kind::SumRows, .m = rows, .n = columns, .values = values, .result = training.biasGradient});
  };
  if (training.summed == A) sumRows(product.a, m, product.k);
  if (training.summed == B) sumRows(product.b.transposed(), n, product.k);
  if (training.step == None) return multiplyOverlapping(stream, product);

  // The steps see the values before they are rounded to the result's type.
  const Scratch scratch(stream, m * n * product.batches * bytesOf(product.compute));
  const Matrix exact{.data = scratch.data(), .type = product.compute, .columnStride = m, .batchStride = m * n};
  const Matrix result = product.d;
  (training.step == WriteMask ? product.beforeActivation : product.d) = exact;
  multiplyOverlapping(stream, product);
  run({.kind = training.step == WriteMask      ? Kind::WriteMask
               : training.step == ReluGradient ? Kind::ReluGradient
                                               : Kind::GeluGradient,
       .m = m,
       .n = n,
       .values = exact,
       .input = training.geluInput,
       .result = result,
       .mask = training.mask});
  if (training.summed == Result) sumRows(exact, m, n);
}

}  // namespace rewarp::math
