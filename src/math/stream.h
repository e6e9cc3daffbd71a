#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "math/portable/element.h"

struct CUgraph_st;
struct CUstream_st;

/// The mathematics behind the replacement libraries. It reaches the device through the driver's public API alone, so
/// its work is ordered on streams and can be captured in graphs like any application's.
namespace rewarp::math {

using Stream = CUstream_st*;

/// Makes the first device's primary context current if the thread has none, as the CUDA runtime would.
void enterContext();

int processorCount();

/// Whether REWARP_MATH=portable, which leaves to kernels all that they can do.
bool portableOnly();

/// Whether the CPU's libraries should do the work, on the device's memory directly.
bool prefersHost();

void synchronize(Stream stream);

/// `rows` runs of `bytes`, between any two kinds of memory.
void copyRows(Stream stream, void* to, size_t toPitch, const void* from, size_t fromPitch, size_t bytes, size_t rows);
void copyBytes(Stream stream, void* to, const void* from, size_t bytes);

/// Runs `work` on a thread of the driver, in stream order, and again at each launch of a graph that captured it. If
/// it throws, the next synchronisation fails.
void enqueue(Stream stream, std::function<void()> work);

/// Keeps `object` for as long as the graph, or a copy of it, exists. It is let go on a thread that may not call the
/// driver.
void giveToGraph(CUgraph_st* graph, std::shared_ptr<void> object);

/// The PTX of a file in portable/.
using Code = std::string_view (*)();
std::string_view productPtx(), vectorPtx(), convolutionPtx(), neuralPtx(), fourierPtx(), sparsePtx(), recurrentPtx(),
    samplingPtx();

/// The name of a kernel's variant for `type`.
std::string variant(const char* kernel, Type type);

void launchBlocks(Stream stream, Code code, const std::string& kernel, int64_t blocks, int threads,
                  const void* argument);

/// Starts at least `items` threads of a kernel that has one parameter.
template <class Argument>
void launch(Stream stream, Code code, const std::string& kernel, int64_t items, const Argument& argument) {
  launchBlocks(stream, code, kernel, piecesOf(items, kThreads), kThreads, &argument);
}

/// Device memory for the work that is put on a stream during this object's life. In a capture it belongs to the graph.
class Scratch {
 public:
  Scratch(Stream stream, size_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  void* data() const { return data_; }

 private:
  Stream stream_;
  void* data_ = nullptr;
  std::shared_ptr<void> captured_;
};

/// Throws unless the driver's result is success.
void check(int result, const char* action);

bool isCapturing(Stream stream);

}  // namespace rewarp::math
