#include "math/fourier.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "math/rocm/providers.h"
#include "support/error.h"

namespace rewarp::math {
namespace {

/// Empty if the length has a prime factor above 7, or is 1.
std::vector<uint32_t> radicesOf(int64_t length) {
  std::vector<uint32_t> radices;
  for (const uint32_t radix : {4, 2, 3, 5, 7}) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<uint32_t>();
}

int64_t paddedLength(int64_t length) {
  return length == 1 || !radicesOf(length).empty() ? length : std::bit_ceil<uint64_t>(2 * length - 1);
}

int64_t pointsOf(const Fourier& work) { return work.sizes[0] * work.sizes[1] * work.sizes[2]; }

/// The elements that one transform needs at its largest.
int64_t roomFor(const Fourier& work) {
  int64_t room = 0;
  for (const int64_t length : work.sizes) room = std::max(room, pointsOf(work) / length * paddedLength(length));
  return room;
}

/// Data that move between two buffers at each step.
class Buffers {
 public:
  Buffers(Stream stream, Type real, int64_t elements)
      : stream_(stream),
        real_(real),
        scratch_(stream, 4 * elements * bytesOf(real)),
        current_(scratch_.data()),
        spare_(static_cast<char*>(current_) + 2 * elements * bytesOf(real)) {}

  void exchange(const Fourier& work, Signal signal, int64_t first, int64_t batches, bool outward) {
    signal.data = static_cast<char*>(signal.data) + first * signal.batchStride * bytesOf(signal.type);
    const uint32_t count = batches * pointsOf(work);
    launch(stream_, fourierPtx, variant("exchange", real_), count,
           Exchange{signal, current_, count, {work.sizes[0], work.sizes[1], work.sizes[2]}, work.inverse, outward});
  }

  void transform(uint32_t outer, uint32_t length, uint32_t inner) {
    if (const uint32_t padded = paddedLength(length); padded != length) return convolve(outer, length, padded, inner);
    uint32_t done = 1;
    for (const uint32_t radix : radicesOf(length)) {
      sweep(Sweep::Kind::Butterflies, outer, length / radix, inner, length, 0, radix, done);
      done *= radix;
    }
  }

 private:
  void convolve(uint32_t outer, uint32_t length, uint32_t padded, uint32_t inner) {
    Buffers filter(stream_, real_, padded);
    filter.sweep(Sweep::Kind::MakeFilter, 1, padded, 1, length, padded);
    filter.transform(1, padded, 1);
    sweep(Sweep::Kind::Spread, outer, padded, inner, length, padded);
    transform(outer, padded, inner);
    run({Sweep::Kind::ApplyFilter, filter.current_, current_, outer * padded * inner, inner, padded});
    transform(outer, padded, inner);
    sweep(Sweep::Kind::Collect, outer, length, inner, length, padded);
  }

  void sweep(Sweep::Kind kind, uint32_t outer, uint32_t along, uint32_t inner, uint32_t length, uint32_t padded,
             uint32_t radix = 0, uint32_t done = 1) {
    run({kind, current_, spare_, outer * along * inner, inner, along, length, padded, radix, done});
    std::swap(current_, spare_);
  }

  void run(const Sweep& work) const {
    launch(stream_, fourierPtx, variant(work.kind == Sweep::Kind::Butterflies ? "butterflies" : "bluestein", real_),
           work.count, work);
  }

  Stream stream_;
  Type real_;
  Scratch scratch_;
  void *current_, *spare_;
};

}  // namespace

void checkSize(const Fourier& work) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  if (static_cast<double>(work.sizes[0]) * work.sizes[1] * work.sizes[2] > kLimit || roomFor(work) > kLimit) {
    fail(Status::NotSupported, "one transform needs more than 2^30 points");
  }
}

void transform(Stream stream, const Fourier& work) {
  if (transformOnHost(stream, work) || rocm::transform(stream, work)) return;
  // A long batch goes in parts, which bounds the temporary memory.
  constexpr int64_t kPartElements = int64_t{1} << 22;
  const int64_t room = roomFor(work), part = std::clamp<int64_t>(kPartElements / room, 1, work.batches);
  Buffers buffers(stream, realOf(arithmeticOf(work.input.type)), part * room);
  for (int64_t first = 0; first < work.batches; first += part) {
    const int64_t batches = std::min(part, work.batches - first);
    buffers.exchange(work, work.input, first, batches, false);
    int64_t outer = batches, inner = pointsOf(work);
    for (const int64_t length : work.sizes) {
      inner /= length;
      buffers.transform(outer, length, inner);
      outer *= length;
    }
    buffers.exchange(work, work.output, first, batches, true);
  }
}

}  // namespace rewarp::math
