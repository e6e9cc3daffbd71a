#include "math/rocm/proof.h"

#include <cuda.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "math/rocm/providers.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/hash.h"
#include "support/log.h"

namespace rewarp::math::rocm {
namespace {

/// A few numbers in device memory.
class Operand {
 public:
  Operand(Stream stream, Type type, const std::vector<double>& values)
      : stream_(stream), type_(type), bytes_(values.size() * bytesOf(type)), memory_(stream, bytes_.size()) {
    for (size_t i = 0; i < values.size(); ++i) store(bytes_.data(), type, i, values[i]);
    copyBytes(stream, memory_.data(), bytes_.data(), bytes_.size());
  }

  void* data() const { return memory_.data(); }
  Region region(int64_t rows, int64_t columns = 1) const {
    return {.data = data(), .type = type_, .rows = rows, .columns = columns};
  }
  /// Column by column.
  Matrix matrix(int64_t rows) const { return {.data = data(), .type = type_, .columnStride = rows}; }

  /// One image of one channel.
  Volume square(int32_t side) const {
    Volume volume{};
    volume.data = data();
    volume.type = type_;
    std::ranges::copy(std::array{1, 1, 1, side, side}, volume.sizes);
    std::ranges::copy(std::array{side * side, side * side, side * side, side, 1}, volume.strides);
    return volume;
  }

  bool holds(const std::vector<double>& expected) {
    copyBytes(stream_, bytes_.data(), data(), bytes_.size());
    synchronize(stream_);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!(std::abs(load<double>(bytes_.data(), type_, i) - expected[i]) < 1e-3)) return false;
    }
    return true;
  }

 private:
  Stream stream_;
  Type type_;
  std::vector<char> bytes_;
  Scratch memory_;
};

bool multiplies(Stream stream, Part part) {
  // On Radeons, hipBLASLt has kernels for half precision only.
  const Type type = part == Part::BlasLt ? Type::F16 : Type::F32;
  Operand a(stream, type, {1, 2, 3, 4}), b(stream, type, {5, 6, 7, 8}), d(stream, type, {0, 0, 0, 0});
  Product product{.m = 2, .n = 2, .k = 2, .a = a.matrix(2), .b = b.matrix(2), .c = d.matrix(2), .d = d.matrix(2)};
  if (part == Part::BlasLt) product.activation = Activation::Relu;
  return (part == Part::BlasLt ? multiplyByBlasLt : multiplyByBlas)(stream, product) && d.holds({23, 34, 31, 46});
}

bool convolves(Stream stream) {
  Operand x(stream, Type::F32, {1, 2, 3, 4, 5, 6, 7, 8, 9}), w(stream, Type::F32, {1, 0, 2, -1});
  Operand y(stream, Type::F32, {0, 0, 0, 0});
  return rocm::convolve(stream,
                        {.x = x.square(3), .w = w.square(2), .y = y.square(2), .window = {.sizes = {1, 2, 2}}}) &&
         y.holds({4, 6, 10, 12});
}

bool transforms(Stream stream) {
  Operand values(stream, Type::F32, {1, 0, 2, 0, 4, 0, 8, 0});
  const Signal signal{.data = values.data(), .type = Type::C32, .strides = {0, 0, 1}};
  return rocm::transform(stream, {.sizes = {1, 1, 4}, .input = signal, .output = signal}) &&
         values.holds({15, 0, -3, 6, -5, 0, -3, -6});
}

bool factors(Stream stream) {
  Operand a(stream, Type::F32, {4, 2, 2, 10}), info(stream, Type::I32, {-1});
  return factorCholesky(stream, 'L', a.region(2, 2), static_cast<int*>(info.data())) && a.holds({2, 1, 2, 3}) &&
         info.holds({0});
}

bool multipliesSparse(Stream stream) {
  Operand starts(stream, Type::I32, {0, 2, 3}), columns(stream, Type::I32, {0, 2, 1}),
      values(stream, Type::F32, {1, 2, 3});
  Operand x(stream, Type::F32, {4, 5, 6}), y(stream, Type::F32, {0, 0});
  const Sparse a{.rows = 2,
                 .columns = 3,
                 .count = 3,
                 .major = starts.region(3),
                 .minor = columns.region(3),
                 .values = values.region(3)};
  return rocm::multiply(stream, {1}, a, {x.region(3)}, {}, {y.region(2)}) && y.holds({16, 15});
}

bool computes(Stream stream, Part part) {
  switch (part) {
    case Part::Dnn: return convolves(stream);
    case Part::Fft: return transforms(stream);
    case Part::Solver: return factors(stream);
    case Part::Sparse: return multipliesSparse(stream);
    default: return multiplies(stream, part);
  }
}

thread_local bool proving = false;

/// Lets the providers through, and lets this thread wait although the application is capturing a graph.
class Trial {
 public:
  Trial() { proving = true, cuThreadExchangeStreamCaptureMode(&mode_); }
  ~Trial() { proving = false, cuThreadExchangeStreamCaptureMode(&mode_); }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Empty if the library passes.
std::string faultOf(Part part) {
  const Trial trial;
  // It is never destroyed, because the library's handle is bound to it.
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  try {
    return computes(stream, part) ? "" : "it refused a small test, or got it wrong";
  } catch (const Error& error) {
    // That says nothing about the library.
    if (error.status() == Status::OutOfMemory) throw;
    return error.what();
  }
}

/// An empty file of this name stands for a success. The first word is the version of this scheme.
std::string recordName(Part part, const Library& library, const device::Loan& loan) {
  std::string description = format("1 {} {}", static_cast<int>(part), loan.architecture);
  for (const std::string& path : {realPath(library.path()), realPath(loan.runtime)}) {
    const FileFacts facts = factsOf(path).value_or(FileFacts{});
    description += format("\n{} {} {}", path, facts.bytes, facts.modified);
  }
  return hashOf(description) + ".proof";
}

bool recallOrProve(Part part, const Library& library, const device::Loan& loan) {
  const std::string folder = loan.cacheFolder, record = folder + "/" + recordName(part, library, loan);
  if (isTrustedFolder(folder) && factsOf(record)) return true;
  if (const std::string fault = faultOf(part); !fault.empty()) {
    warnOnce(format("not using {} on {}: {}", library.path(), loan.architecture, fault));
    return false;
  }
  try {
    if (!folder.empty()) createPrivateFolder(folder);
    if (isTrustedFolder(folder)) writeFileAtomically(record, "", 0600);
  } catch (const Error& error) {
    debug(error.what());
  }
  return true;
}

}  // namespace

bool isProven(Part part, const Library& library, const device::Loan& loan) {
  if (proving) return true;
  struct Verdicts {
    std::mutex mutex;
    std::map<std::pair<Part, const void*>, bool> all;
  };
  static Verdicts& verdicts = *new Verdicts;
  const std::lock_guard lock(verdicts.mutex);
  const std::pair key(part, loan.gpu);
  if (const auto found = verdicts.all.find(key); found != verdicts.all.end()) return found->second;
  const bool verdict = recallOrProve(part, library, loan);
  return verdicts.all[key] = verdict;
}

}  // namespace rewarp::math::rocm
