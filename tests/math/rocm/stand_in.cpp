#include "stand_in.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <vector>

extern "C" int hipStreamSynchronize(hipStream_t stream);
extern "C" int hipMemGetAddressRange(void** base, size_t* bytes, const void* address);
extern "C" int hipMemcpyDtoH(void* to, void* from, size_t bytes);
extern "C" int hipMemcpyHtoD(void* to, const void* from, size_t bytes);

namespace {

struct Copy {
  std::vector<char> before, now;
};

std::map<char*, Copy> copies;  // Of whole allocations.
std::set<std::string> asked;

bool isInMode(std::string_view name) {
  const char* mode = std::getenv("ROCM_STAND_IN");
  return mode != nullptr && mode == name;
}

}  // namespace

/// For the tests.
EXPORT bool wasAsked(const char* function) { return asked.contains(function); }

void require(bool condition, const char* source) {
  if (condition) return;
  std::fprintf(stderr, "ROCm's stand-in expected %s\n", source);
  std::abort();
}

bool accepts(const char* function) {
  asked.insert(function);
  // A library that refused the small test with which Rewarp starts would be asked for nothing else.
  static std::set<std::string> tests = {"rocblas_gemm_strided_batched_ex",   "hipblasLtMatmul",
                                        "miopenConvolutionForwardImmediate", "rocfft_plan_create",
                                        "rocsolver_spotrf_strided_batched",  "rocsparse_scsrmv"};
  return !isInMode("refuse") || tests.erase(function) != 0;
}

Turn::Turn(hipStream_t stream) { REQUIRE(stream != nullptr && hipStreamSynchronize(stream) == 0); }

Turn::~Turn() {
  for (const auto& [base, copy] : copies) {
    if (copy.now != copy.before && !isInMode("idle"))
      REQUIRE(hipMemcpyHtoD(base, copy.now.data(), copy.now.size()) == 0);
  }
  copies.clear();
}

void* reach(const void* address) {
  const char* byte = static_cast<const char*>(address);
  for (auto& [base, copy] : copies) {
    if (byte >= base && byte < base + copy.now.size()) return &copy.now[byte - base];
  }
  void* base = nullptr;
  size_t bytes = 0;
  REQUIRE(hipMemGetAddressRange(&base, &bytes, address) == 0);
  std::vector<char> content(bytes);
  REQUIRE(hipMemcpyDtoH(content.data(), base, bytes) == 0);
  copies[static_cast<char*>(base)] = {content, content};
  return reach(address);
}

void requirePlace(const void* address, bool onDevice) {
  void* base = nullptr;
  size_t bytes = 0;
  REQUIRE(address != nullptr && (hipMemGetAddressRange(&base, &bytes, address) == 0) == onDevice);
}

Number Context::factor(const void* address, Type type) const {
  requirePlace(address, factorsOnDevice);
  return rewarp::math::load<Number>(factorsOnDevice ? reach(address) : address, type);
}

View View::of(const void* data, Type type, int64_t leading, int64_t rows, int64_t columns, int operation) {
  requirePlace(data, true);
  REQUIRE(operation >= 111 && operation <= 113 && leading >= (operation == 111 ? rows : columns));
  return operation == 111 ? View{data, type, 1, leading} : View{data, type, leading, 1, operation == 113};
}

Number View::operator()(int64_t i, int64_t j) const {
  return conjugate(rewarp::math::load<Number>(reach(data), type, i * rowStride + j * columnStride), conjugated);
}

void View::set(int64_t i, int64_t j, Number value) const {
  store(reach(data), type, i * rowStride + j * columnStride, value);
}

void gemm(int64_t m, int64_t n, int64_t k, Number alpha, const std::function<Number(int64_t, int64_t)>& a, View b,
          Number beta, View c, const std::function<void(int64_t, int64_t, Number)>& store) {
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < m; ++i) {
      Number sum{};
      for (int64_t l = 0; l < k; ++l) sum = sum + a(i, l) * b(l, j);
      store(i, j, alpha * sum + (beta == Number{} ? beta : beta * c(i, j)));
    }
  }
}
