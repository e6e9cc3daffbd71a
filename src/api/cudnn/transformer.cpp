// The spatial transformer: affine grids, and sampling images on a grid.

#include "api/cudnn/library.h"
#include "math/dense.h"
#include "math/portable/sampling.h"

namespace rewarp::api {
namespace {

using math::Sampling;

/// Describes the sampler's result.
struct TransformerDescriptor : Object, Tensor {
  static constexpr const char* kNoun = "spatial transformer descriptor";

  int64_t pixels() const {
    require(sizes.size() == 4, "a descriptor that has been set");
    return sizes[2] * sizes[3];
  }
};

/// Both directions of the grid generator are products with the pixels' own places: column, row and 1.
void multiplyByPlaces(Session& session, const TransformerDescriptor& d, const void* theta, const void* grid,
                      bool forward) {
  const Type real = arithmeticOf(d.type);
  const math::Scratch scratch(session.stream, 3 * d.pixels() * bytesOf(real));
  math::runOnHost(session.stream, {math::written({scratch.data(), real, 3 * d.pixels()})},
                  [height = d.sizes[2], width = d.sizes[3]](const math::Regions& r) {
                    const auto spread = [](int64_t i, int64_t size) { return size > 1 ? 2. * i / (size - 1) - 1 : -1; };
                    for (int64_t i = 0; i < r[0].rows; ++i) {
                      const double place[] = {spread(i / 3 % width, width), spread(i / 3 / width, height), 1};
                      math::store(r[0].at(), r[0].type, i, place[i % 3]);
                    }
                  });
  const Matrix places{scratch.data(), real, 1, 3}, maps{theta, d.type, 3, 1, 6},
      points{grid, d.type, 1, 2, 2 * d.pixels()};
  math::multiply(session.stream, {.m = 2,
                                  .n = forward ? d.pixels() : 3,
                                  .k = forward ? 3 : d.pixels(),
                                  .batches = d.sizes[0],
                                  .a = forward ? maps : points,
                                  .b = forward ? places : places.transposed(),
                                  .d = forward ? points : maps,
                                  .compute = real});
}

Sampling samplingOf(const TransformerDescriptor& d, const Tensor& x, const void* grid, const Tensor& y) {
  require(x.sizes.size() == 4 && y.sizes.size() == 4 && x.sizes[0] == y.sizes[0] && x.sizes[1] == y.sizes[1],
          "batches of images that agree in number and channels");
  require(d.pixels() == y.sizes[2] * y.sizes[3] && grid != nullptr, "a grid of the result's size");
  if (2 * d.pixels() * y.sizes[0] > INT32_MAX) fail(Status::NotSupported, "the grid has 2^31 elements or more");
  return {volumeOf(x), volumeOf(y), {grid, d.type}};
}

struct Blend {
  double alpha, beta;
};

/// `work.y` is the result's gradient.
void differentiate(const Sampling& work, const math::Volume& dx, Blend byX, math::Elements dGrid, Blend byGrid) {
  const int32_t channels = work.y.sizes[1], width = work.y.sizes[4], pixels = work.y.sizes[3] * width;
  const int32_t xWidth = dx.sizes[4], xPixels = dx.sizes[3] * xWidth;
  for (int32_t image = 0; image < work.y.sizes[0]; ++image) {
    std::vector<double> sums(size_t{1} * channels * xPixels);
    for (int32_t pixel = 0; pixel < pixels; ++pixel) {
      const int32_t point = image * pixels + pixel;
      double across = 0, down = 0;
      work.forEachNeighbour<double>(point, [&](const Sampling::Neighbour<double>& neighbour) {
        for (int32_t channel = 0; channel < channels; ++channel) {
          const auto gradient =
              work.y.get<double>(Sampling::indexIn(work.y, image, channel, pixel / width, pixel % width));
          const double value = work.valueOf(neighbour, image, channel);
          across += neighbour.slopeAcross * value * gradient;
          down += neighbour.slopeDown * value * gradient;
          if (neighbour.inside)
            sums[channel * xPixels + neighbour.row * xWidth + neighbour.column] += neighbour.weight * gradient;
        }
      });
      dGrid.blend(2 * point, across, byGrid.alpha, byGrid.beta);
      dGrid.blend(2 * point + 1, down, byGrid.alpha, byGrid.beta);
    }
    for (int32_t i = 0; i < std::ssize(sums); ++i)
      dx.blend(Sampling::indexIn(dx, image, i / xPixels, i % xPixels / xWidth, i % xWidth), sums[i], byX.alpha,
               byX.beta);
  }
}

}  // namespace

constexpr auto cudnnCreateSpatialTransformerDescriptor =
    create<TransformerDescriptor, cudnnSpatialTransformerDescriptor_t>;
constexpr auto cudnnDestroySpatialTransformerDescriptor = destroyIfAny<TransformerDescriptor>;

void cudnnSetSpatialTransformerNdDescriptor(TransformerDescriptor& descriptor, cudnnSamplerType_t sampler,
                                            cudnnDataType_t type, int rank, const int* sizes) {
  require(sampler == CUDNN_SAMPLER_BILINEAR, "the bilinear sampler");
  if (rank != 4) fail(Status::NotSupported, "only images of two dimensions are supported");
  require(std::ranges::min(arrayOf(sizes, rank)) > 0, "positive sizes");
  static_cast<Tensor&>(descriptor) = Tensor::packed(typeOf(type), numbersOf(sizes, rank), rank - 1);
}

void cudnnSpatialTfGridGeneratorForward(Session& session, TransformerDescriptor& descriptor, const void* theta,
                                        void* grid) {
  multiplyByPlaces(session, descriptor, theta, grid, true);
}

void cudnnSpatialTfGridGeneratorBackward(Session& session, TransformerDescriptor& descriptor, const void* dGrid,
                                         void* dTheta) {
  multiplyByPlaces(session, descriptor, dTheta, dGrid, false);
}

void cudnnSpatialTfSamplerForward(Session& session, TransformerDescriptor& descriptor, const void* alpha,
                                  TensorDescriptor& x, const void* xData, const void* grid, const void* beta,
                                  TensorDescriptor& y, void* yData) {
  math::launch(session.stream, math::samplingPtx, math::variant("sample", arithmeticOf(y.type)), y.count(),
               blending(samplingOf(descriptor, x.at(xData), grid, y.at(yData)), alpha, beta, y));
}

void cudnnSpatialTfSamplerBackward(Session& session, TransformerDescriptor& descriptor, const void* alpha,
                                   TensorDescriptor& x, const void* xData, const void* beta, TensorDescriptor& dx,
                                   void* dxData, const void* gridAlpha, TensorDescriptor& dy, const void* dyData,
                                   const void* grid, const void* gridBeta, void* dGrid) {
  requireSameSizes(x, dx);
  require(dGrid != nullptr, "a place for the grid's gradient, not null");
  const Sampling given = samplingOf(descriptor, x.at(xData), grid, dy.at(dyData));
  const int64_t points = 2 * descriptor.pixels() * dy.sizes[0];
  math::runOnHost(session.stream,
                  {spanOf(x.at(xData)),
                   spanOf(dy.at(dyData)),
                   {grid, descriptor.type, points},
                   math::written(spanOf(dx.at(dxData))),
                   math::written({dGrid, descriptor.type, points})},
                  [given, shape = volumeOf(dx.at(dxData)), byX = blending(Blend{}, alpha, beta, dx),
                   byGrid = blending(Blend{}, gridAlpha, gridBeta, dx)](const math::Regions& r) {
                    Sampling work = given;
                    math::Volume result = shape;
                    work.x.data = r[0].data;
                    work.y.data = r[1].data;
                    work.grid.data = r[2].data;
                    result.data = r[3].data;
                    differentiate(work, result, byX, {r[4].data, r[4].type}, byGrid);
                  });
}

}  // namespace rewarp::api

#include "transformer.exports"
