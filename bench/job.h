#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

/// A job is described once and run three ways: by CUDA kernels, by OpenCL kernels of the same names, and by OpenMP.
namespace bench {

/// Tiny suits simulators and interpreters.
enum class Size { Tiny, Cpu, Gpu };

enum class Element { Byte, Int, Half, Float, Double };

struct Buffer {
  Element element = Element::Float;
  std::vector<char> bytes;
  bool accumulates = false;  ///< For a result: each run starts by zeroing it.

  template <class T>
  T* as() {
    return reinterpret_cast<T*>(bytes.data());
  }
};

using Shape = std::array<int, 3>;

/// One launch. The kernel takes all of the job's buffers, then all of its numbers.
struct Pass {
  std::string kernel;
  Shape grid, block;
};

struct Job {
  std::vector<Buffer> buffers;  ///< The last is the result.
  std::vector<int> numbers;
  std::vector<Pass> passes;
  std::function<void(Job&)> openmp;
  double tolerance = 0;            ///< Relative to 1 plus the expected value's magnitude.
  double strays = 0;               ///< The share of elements that may differ, for a chaotic computation.
  std::vector<Pass> openclPasses;  ///< Only where they differ from `passes`.
};

struct JobMaker {
  const char* name;
  Job (*make)(Size);
};

const std::vector<JobMaker>& allJobs();

/// One of the three ways.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual bool supports(const Job&) const { return true; }
  /// The job outlives its use.
  virtual void load(Job& job) = 0;
  /// Returns when the work is done.
  virtual void run() = 0;
  /// Into the job's last buffer.
  virtual void fetchResult() = 0;
};

/// The main function of each of the three programs.
int runBenchmarks(Backend& backend, int count, char** words);

}  // namespace bench
