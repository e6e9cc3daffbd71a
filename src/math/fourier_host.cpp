// Fourier transforms on the CPU device, through pocketfft. Its own threads would outlive the work, so each pass along
// one dimension is divided here.

#include "math/fourier.h"

#ifdef REWARP_HAS_POCKETFFT
#define POCKETFFT_NO_MULTITHREADING
#include <pocketfft_hdronly.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "math/operands.h"
#include "math/provider.h"
#include "support/threads.h"

namespace rewarp::math {
namespace {

using pocketfft::shape_t, pocketfft::stride_t;

/// The batch is dimension 0.
constexpr size_t kLast = 3;
/// Starting a thread pays from so many points on.
constexpr size_t kPointsForThread = 1 << 15;

struct View {
  char* data;
  stride_t strides;  ///< In bytes.

  template <class T>
  T* at(size_t dimension, size_t index) const {
    return reinterpret_cast<T*>(data + static_cast<ptrdiff_t>(index) * strides[dimension]);
  }
};

View viewOf(const Signal& signal) {
  const ptrdiff_t size = bytesOf(signal.type);
  return {static_cast<char*>(signal.data),
          {size * signal.batchStride, size * signal.strides[0], size * signal.strides[1], size * signal.strides[2]}};
}

/// Calls `pass(part, dimension, first)` for parts that cover `shape` and are whole along `axis`.
template <class Pass>
void inParts(const shape_t& shape, size_t axis, const Pass& pass) {
  size_t widest = axis == 0 ? 1 : 0;
  for (size_t dimension = 0; dimension <= kLast; ++dimension) {
    if (dimension != axis && shape[dimension] > shape[widest]) widest = dimension;
  }
  static const size_t cores = usableCores();
  const size_t points = shape[0] * shape[1] * shape[2] * shape[3];
  const size_t count = std::min({cores, shape[widest], 1 + points / kPointsForThread});
  std::vector<std::exception_ptr> failures(count);
  const auto run = [&](size_t index) {
    try {
      shape_t part = shape;
      const size_t first = shape[widest] * index / count;
      part[widest] = shape[widest] * (index + 1) / count - first;
      pass(part, widest, first);
    } catch (...) {
      failures[index] = std::current_exception();
    }
  };
  std::vector<Thread> threads;
  threads.reserve(count);
  for (size_t index = 1; index < count; ++index) {
    try {
      threads.push_back(startThread("rewarp-fft", [&, index] { run(index); }));
    } catch (const std::exception&) {
      run(index);
    }
  }
  run(0);
  for (Thread& thread : threads) thread.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

template <class R>
class HostTransform {
 public:
  explicit HostTransform(const Fourier& work)
      : work_(work),
        shape_{size_t(work.batches), size_t(work.sizes[0]), size_t(work.sizes[1]), size_t(work.sizes[2])},
        spectrum_(shape_) {
    if (work.input.halved || work.output.halved) spectrum_[kLast] = shape_[kLast] / 2 + 1;
  }

  void run() {
    requireSignal(work_.input, Use::Read);
    requireSignal(work_.output, Use::Write);
    View from = viewOf(work_.input);
    const View to = viewOf(work_.output);
    // In place, a line may be written over others that are still to be read.
    const bool collides = from.data == to.data && (work_.input.type != work_.output.type || from.strides != to.strides);
    const View middle = collides || work_.input.halved ? temporary() : to;
    if (work_.output.halved) {
      inParts(shape_, kLast, [&](const shape_t& part, size_t along, size_t first) {
        pocketfft::r2c(part, from.strides, middle.strides, kLast, true, from.at<R>(along, first),
                       middle.at<C>(along, first), R{1});
      });
    } else if (!work_.input.halved) {
      transform(kLast, from, middle);
    }
    if (!work_.input.halved) from = middle;
    for (const size_t axis : {2, 1}) {
      // A pass of length 1 copies.
      const View& next = axis == 1 && !work_.input.halved ? to : middle;
      if (shape_[axis] > 1 || (axis == 1 && from.data != next.data)) transform(axis, std::exchange(from, next), next);
    }
    if (!work_.input.halved) return;
    inParts(shape_, kLast, [&](const shape_t& part, size_t along, size_t first) {
      pocketfft::c2r(part, from.strides, to.strides, kLast, false, from.at<C>(along, first), to.at<R>(along, first),
                     R{1});
    });
  }

 private:
  using C = std::complex<R>;

  void requireSignal(const Signal& signal, Use use) const {
    const shape_t& sizes = signal.halved ? spectrum_ : shape_;
    Axis axes[kLast];
    for (size_t d = 0; d < kLast; ++d) axes[d] = {static_cast<int64_t>(sizes[d + 1]), signal.strides[d]};
    requireMemory(signal.data, signal.type, axes, {work_.batches, signal.batchStride}, use);
  }

  View temporary() {
    stride_t strides(kLast + 1, sizeof(C));
    for (size_t dimension = kLast; dimension > 0; --dimension)
      strides[dimension - 1] = strides[dimension] * static_cast<ptrdiff_t>(spectrum_[dimension]);
    storage_ = std::make_unique_for_overwrite<char[]>(strides[0] * spectrum_[0]);
    return {storage_.get(), strides};
  }

  void transform(size_t axis, const View& from, const View& to) const {
    inParts(spectrum_, axis, [&](const shape_t& part, size_t along, size_t first) {
      pocketfft::c2c(part, from.strides, to.strides, {axis}, !work_.inverse, from.at<C>(along, first),
                     to.at<C>(along, first), R{1});
    });
  }

  const Fourier& work_;
  const shape_t shape_;
  shape_t spectrum_;
  std::unique_ptr<char[]> storage_;
};

}  // namespace

bool transformOnHost(Stream stream, const Fourier& work) {
  const Type real = realOf(work.input.type);
  if (!prefersHost() || real > Type::F64) return false;
  servedBy("pocketfft");
  enqueue(stream, [=] { real == Type::F32 ? HostTransform<float>(work).run() : HostTransform<double>(work).run(); });
  return true;
}

}  // namespace rewarp::math
#else
bool rewarp::math::transformOnHost(Stream /*stream*/, const Fourier& /*work*/) { return false; }
#endif
