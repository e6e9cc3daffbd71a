// The way in for 64-bit programs. From CUDA 13 on, NVIDIA's runtime for Windows is a stub. It has the driver load this
// library, asks for every function by the number that CUPTI gives it, and then passes each call on unchanged.
#include <array>
#include <string_view>
#include <utility>

#include "api/cudart/entries.h"
#include "support/error.h"
#include "support/library.h"
#include "support/log.h"
#include "support/platform.h"

namespace rewarp::cudart {
namespace {

constexpr int kMajor = CUDART_VERSION / 1000, kMinors = 16;

/// A process may hold stubs of several versions.
thread_local int callersVersion = CUDART_VERSION;

void* entryNamed(std::string_view name) {
  for (const Entry& entry : entries()) {
    if (entry.name == name) return entry.address;
  }
  return nullptr;
}

/// The functions whose answers depend on that version. None takes more than four words.
constexpr const char* kVersioned[] = {"cudaRuntimeGetVersion", "cudaGetDriverEntryPoint",
                                      "cudaGetDriverEntryPoint_ptsz"};
using Versioned = cudaError_t(void*, void*, void*, void*);

template <size_t index>
cudaError_t callAsVersion(void* first, void* second, void* third, void* fourth) {
  static auto* const entry = reinterpret_cast<Versioned*>(entryNamed(kVersioned[index / kMinors]));
  callersVersion = 1000 * kMajor + 10 * (index % kMinors);
  return entry(first, second, third, fourth);
}

template <size_t... indexes>
constexpr auto listVersions(std::index_sequence<indexes...>) {
  return std::array{callAsVersion<indexes>...};
}

struct Request {
  size_t bytes;  ///< Of this structure.
  uint64_t number;
  int version;
};

void* functionFor(const Request& request) {
  const int minor = request.version % 1000 / 10;
  if (request.version / 1000 != kMajor || minor >= kMinors) {
    warnOnce(format("this program was built with CUDA {}.{}, but Rewarp's runtime for Windows is for CUDA {}",
                    request.version / 1000, minor, kMajor));
    return nullptr;
  }
  static constexpr auto kVersions = listVersions(std::make_index_sequence<std::size(kVersioned) * kMinors>());
  for (const Entry& entry : entries()) {
    if (entry.number != request.number) continue;
    for (size_t i = 0; i < std::size(kVersioned); ++i) {
      if (std::string_view(entry.name) == kVersioned[i]) return reinterpret_cast<void*>(kVersions[i * kMinors + minor]);
    }
    return entry.address;
  }
  return nullptr;
}

}  // namespace

void* findInDriver(const std::string& name) try {
  static const Library& driver = *new Library(kDriverFile);
  return driver.find(name.c_str());
} catch (const Error& error) {
  warnOnce(error.what());
  throw Failure{cudaErrorInsufficientDriver};
}

void sayOnce(const std::string& text) { warnOnce(text); }

int runtimeVersion() { return callersVersion; }

cudaError_t numberForProgram(cudaError_t code) { return code; }

// CUDA 13 has no texture references, whose settings would have to be passed on.
void prepareLaunch() {}

}  // namespace rewarp::cudart

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

extern "C" EXPORT void* __cudaGetProcAddress(const void* given) try {
  const auto* request = static_cast<const rewarp::cudart::Request*>(given);
  return request != nullptr && request->bytes >= sizeof *request ? rewarp::cudart::functionFor(*request) : nullptr;
} catch (const std::bad_alloc&) {
  return nullptr;
}
