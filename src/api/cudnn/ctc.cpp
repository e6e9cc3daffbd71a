// The loss of connectionist temporal classification, which the host computes. Label 0 is the blank.

#include <cmath>
#include <numeric>

#include "api/cudnn/library.h"

namespace rewarp::api {
namespace {

struct Options {
  bool softmax = false;     ///< The scores are normalised first. Otherwise they are probabilities already.
  bool skipsUnfit = false;  ///< Labels that do not fit their sequence leave its gradients alone, instead of zero.
};

struct LossDescriptor : Object, Options {
  static constexpr const char* kNoun = "CTC loss descriptor";
};

using Table = std::vector<std::vector<double>>;  // Of logarithms, with a row for each time step.

double addLogarithms(double a, double b) {
  if (std::isunordered(a, b)) return NAN;  // std::min and std::max may drop it.
  return std::min(a, b) == -INFINITY ? std::max(a, b) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// The chance of all the ways to be at each place of `path` at each time, before that step's own symbol counts.
Table waysInto(const Table& chances, const std::vector<int>& path) {
  Table ways(chances.size(), std::vector<double>(path.size(), -INFINITY));
  std::fill_n(ways[0].begin(), std::min<size_t>(2, path.size()), 0);
  for (size_t time = 1; time < chances.size(); ++time) {
    for (size_t place = 0; place < path.size(); ++place) {
      // A blank may be left out between two different labels.
      const size_t stride = std::min<size_t>(place, place >= 2 && path[place] != path[place - 2] ? 2 : 1);
      for (size_t from = place - stride; from <= place; ++from)
        ways[time][place] = addLogarithms(ways[time][place], ways[time - 1][from] + chances[time - 1][path[from]]);
    }
  }
  return ways;
}

/// Each label takes a step, and so does the blank between two that are equal.
bool fit(std::span<const int> labels, int64_t steps) {
  for (size_t i = 1; i < labels.size(); ++i) steps -= labels[i] == labels[i - 1];
  return steps > 0 && std::ssize(labels) <= steps;
}

/// Replaces the chances with the gradient: by the scores if they went through a softmax, and else by the probabilities.
double lossOf(Table& chances, std::span<const int> labels, bool softmax) {
  std::vector<int> path{0};
  for (const int label : labels) path.insert(path.end(), {label, 0});
  const Table before = waysInto(chances, path);
  const Table after = waysInto({chances.rbegin(), chances.rend()}, {path.rbegin(), path.rend()});
  double total = -INFINITY;
  for (size_t time = 0; time < chances.size(); ++time) {
    std::vector<double>& row = chances[time];
    // The chance of all the ways that say each symbol now, without that of the symbol itself.
    std::vector<double> through(row.size(), -INFINITY);
    total = -INFINITY;
    for (size_t place = 0; place < path.size(); ++place) {
      const double ways = before[time][place] + after.rbegin()[time].rbegin()[place];
      through[path[place]] = addLogarithms(through[path[place]], ways);
      total = addLogarithms(total, ways + row[path[place]]);
    }
    for (size_t symbol = 0; symbol < row.size(); ++symbol) {
      const double byProbability = -std::exp(through[symbol] - total);
      // Where no way says a symbol, cuDNN gives its probability in both modes, although the derivative by that is zero.
      const bool unsaid = through[symbol] + row[symbol] == -INFINITY;
      row[symbol] = unsaid    ? std::exp(row[symbol])
                    : softmax ? std::exp(row[symbol]) * (1 + byProbability)
                              : byProbability;
    }
  }
  return -total;
}

struct Batch {
  Tensor scores, gradients;  ///< By time, sequence and symbol.
  std::vector<int> labels, labelCounts, lengths;
  Options options;
  int64_t clearedSteps = 0;  ///< Unless they are skipped, the gradients that no loss depends on are zeroed this far.

  static int64_t indexIn(const Tensor& tensor, int64_t time, int64_t sequence, int64_t symbol) {
    return time * tensor.strides[0] + sequence * tensor.strides[1] + symbol * tensor.strides[2];
  }

  Table chancesOf(const void* data, int64_t sequence) const {
    Table chances(lengths[sequence], std::vector<double>(scores.sizes[2]));
    for (int64_t time = 0; std::vector<double>& row : chances) {
      for (int64_t symbol = 0; double& value : row)
        value = math::load<double>(data, scores.type, indexIn(scores, time, sequence, symbol++));
      const double sum = std::accumulate(row.begin(), row.end(), -HUGE_VAL, addLogarithms);
      for (double& value : row) value = options.softmax ? value - sum : std::log(value);
      ++time;
    }
    return chances;
  }

  /// The regions are the scores, the losses and the gradients.
  void operator()(const math::Regions& r) const {
    const int* next = labels.data();
    for (int64_t sequence = 0; sequence < scores.sizes[1]; next += labelCounts[sequence++]) {
      Table table = chancesOf(r[0].data, sequence);
      const std::span<const int> own(next, labelCounts[sequence]);
      const bool fits = fit(own, lengths[sequence]);
      math::store(r[1].at(), scores.type, sequence, fits ? lossOf(table, own, options.softmax) : 0);
      if (r[2].data == nullptr || (!fits && options.skipsUnfit)) continue;
      if (!fits) table.clear();
      if (!options.skipsUnfit) table.resize(clearedSteps, std::vector<double>(scores.sizes[2]));
      for (int64_t time = 0; time < std::ssize(table); ++time) {
        for (int64_t symbol = 0; const double value : table[time])
          math::store(r[2].at(), gradients.type, indexIn(gradients, time, sequence, symbol++), value);
      }
    }
  }
};

std::vector<int> fetch(Session& session, const int* data, int64_t count, bool fromDevice) {
  const std::span<const int> given = arrayOf(data, count);
  if (!fromDevice) return {given.begin(), given.end()};
  std::vector<int> values(count);
  math::copyBytes(session.stream, values.data(), data, given.size_bytes());
  math::synchronize(session.stream);
  return values;
}

void computeLoss(Session& session, const LossDescriptor& descriptor, const Tensor& scores, const int* labels,
                 const int* labelCounts, const int* lengths, bool fromDevice, void* losses, const void* gradientHandle,
                 void* gradients) {
  require(scores.sizes.size() == 3 && losses != nullptr,
          "scores by time, sequence and symbol, and a place for the losses");
  const int64_t sequences = scores.sizes[1];
  Batch batch{.scores = scores,
              .labelCounts = fetch(session, labelCounts, sequences, fromDevice),
              .lengths = fetch(session, lengths, sequences, fromDevice),
              .options = descriptor};
  if (gradients != nullptr)
    requireSameSizes(batch.gradients = resolve<TensorDescriptor>(gradientHandle)->at(gradients), scores);
  require(std::ranges::min(batch.labelCounts) >= 0 && std::ranges::min(batch.lengths) >= 0 &&
              std::ranges::max(batch.lengths) <= scores.sizes[0],
          "lengths within the scores' own");
  batch.clearedSteps = fromDevice ? scores.sizes[0] : std::ranges::max(batch.lengths);
  batch.labels = fetch(session, labels, std::accumulate(batch.labelCounts.begin(), batch.labelCounts.end(), int64_t{0}),
                       fromDevice);
  for (const int label : batch.labels) require(label >= 0 && label < scores.sizes[2], "labels among the symbols");
  math::runOnHost(session.stream,
                  {spanOf(scores), math::written({losses, scores.type, sequences}),
                   gradients != nullptr ? math::written(spanOf(batch.gradients)) : Region{}},
                  batch);
}

}  // namespace

constexpr auto cudnnCreateCTCLossDescriptor = create<LossDescriptor, cudnnCTCLossDescriptor_t>;
constexpr auto cudnnDestroyCTCLossDescriptor = destroyIfAny<LossDescriptor>;

void cudnnSetCTCLossDescriptor_v9(LossDescriptor& descriptor, cudnnDataType_t compute,
                                  cudnnLossNormalizationMode_t mode, int gradientMode, int /*longestLabel*/) {
  if (compute != CUDNN_DATA_FLOAT && compute != CUDNN_DATA_DOUBLE)
    fail(Status::NotSupported, "the arithmetic must be in float or double");
  descriptor.softmax = mode == CUDNN_LOSS_NORMALIZATION_SOFTMAX;
  descriptor.skipsUnfit = gradientMode == CUDNN_CTC_SKIP_OOB_GRADIENTS;
}

/// Its gradient mode has another type, with the same meanings.
constexpr auto cudnnSetCTCLossDescriptor_v8 = cudnnSetCTCLossDescriptor_v9;

void cudnnSetCTCLossDescriptorEx(LossDescriptor& descriptor, cudnnDataType_t compute, cudnnLossNormalizationMode_t mode,
                                 int gradientMode) {
  cudnnSetCTCLossDescriptor_v9(descriptor, compute, mode, gradientMode, /*longestLabel=*/0);
}

void cudnnSetCTCLossDescriptor(LossDescriptor& descriptor, cudnnDataType_t compute) {
  cudnnSetCTCLossDescriptorEx(descriptor, compute, CUDNN_LOSS_NORMALIZATION_NONE, CUDNN_CTC_ZERO_OOB_GRADIENTS);
}

void cudnnGetCTCLossWorkspaceSize(Session&, TensorDescriptor&, const void*, const int*, const int*, const int*, int,
                                  LossDescriptor&, size_t& bytes) {
  bytes = 0;
}

void cudnnGetCTCLossWorkspaceSize_v8(Session&, int, LossDescriptor&, TensorDescriptor&, const void*, size_t& bytes) {
  bytes = 0;
}

void cudnnCTCLoss(Session& session, TensorDescriptor& scores, const void* data, const int* labels,
                  const int* labelCounts, const int* lengths, void* losses, const void* gradientHandle, void* gradients,
                  int, LossDescriptor& descriptor, void*, size_t) {
  computeLoss(session, descriptor, scores.at(data), labels, labelCounts, lengths, false, losses, gradientHandle,
              gradients);
}

void cudnnCTCLoss_v8(Session& session, int, LossDescriptor& descriptor, TensorDescriptor& scores, const void* data,
                     const int* labels, const int* labelCounts, const int* lengths, void* losses,
                     const void* gradientHandle, void* gradients, size_t, void*) {
  computeLoss(session, descriptor, scores.at(data), labels, labelCounts, lengths, true, losses, gradientHandle,
              gradients);
}

}  // namespace rewarp::api

#include "ctc.exports"
