#include "math/rocm/installation.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "support/environment.h"
#include "support/error.h"
#include "support/folder.h"
#include "support/log.h"
#include "support/rocm.h"

namespace rewarp::math::rocm {
namespace {

struct Names {
  const char* files[3];            ///< Of ROCm 7 and 6, and on Windows.
  const char *kernels, *variable;  ///< The folder beside it with files for each GPU, and what can name another.
};

// The others call rocBLAS or are built for the same GPUs, but for rocFFT, which compiles its kernels when it plans.
constexpr const char* kBlasVariable = "ROCBLAS_TENSILE_LIBPATH";
constexpr Names kNames[] = {
    {{"librocblas.so.5", "librocblas.so.4", "rocblas.dll"}, "rocblas", kBlasVariable},
    {{"libhipblaslt.so.1", "libhipblaslt.so.0", "libhipblaslt.dll"}, "hipblaslt", "HIPBLASLT_TENSILE_LIBPATH"},
    {{"libMIOpen.so.1", "MIOpen.dll"}, "rocblas", kBlasVariable},
    {{"librocfft.so.0", "rocfft.dll"}},
    {{"librocsolver.so.0", "rocsolver.dll"}, "rocblas", kBlasVariable},
    {{"librocsparse.so.1", "rocsparse.dll"}, "rocblas", kBlasVariable}};

/// Distributions add a folder for the version, and newer releases one for the GPU. Other files name the GPU too, but
/// the libraries can do nothing without Tensile's.
bool mentions(const std::string& folder, const std::string& architecture, int depth = 3) {
  const std::vector<FileFacts> entries = listFolder(folder);
  const auto servesGpu = [&](const FileFacts& entry) {
    return entry.name == architecture ||
           (entry.name.starts_with("TensileLibrary") && entry.name.find(architecture) != std::string::npos);
  };
  return std::ranges::any_of(entries, servesGpu) ||
         (depth > 1 && std::ranges::any_of(entries, [&](const FileFacts& entry) {
            return mentions(folder + "/" + entry.name, architecture, depth - 1);
          }));
}

Library load(const Names& names, const std::string& folder, const char* file, const device::Loan& loan) {
  // rocBLAS ends the process if it has no kernels for the GPU.
  if (names.kernels != nullptr) {
    const std::string kernels = environment(names.variable).value_or(folder + "/" + names.kernels);
    if (!mentions(kernels, loan.architecture))
      fail(Status::NotSupported, "{} has no kernels for {}", kernels, loan.architecture);
  }
  Library library(folder + "/" + file);
  // Where a symbol is also sought in what a library depends on, this tells whether it has brought a second HIP.
  const void* theirs = library.find("hipSetDevice");
  if (theirs != nullptr && theirs != Library(loan.runtime).find("hipSetDevice"))
    fail(Status::NotSupported, "it belongs to another version of HIP");
  return library;
}

const Library* search(const Names& names, const device::Loan& loan) {
  for (const std::string& folder : rocmLibraryFolders(loan.runtime)) {
    for (const char* file : names.files) {
      if (file == nullptr || !factsOf(folder + "/" + file)) continue;
      try {
        const auto* library = new Library(load(names, folder, file, loan));
        debug(format("using {}", library->path()));
        return library;
      } catch (const Error& error) {
        warnOnce(format("not using {}/{}: {}", folder, file, error.what()));
      }
    }
  }
  debug(format("going on without {}", names.files[0]));
  return nullptr;
}

}  // namespace

const Library* libraryFor(Part part, const device::Loan& loan) {
  struct Known {
    std::mutex mutex;
    std::map<std::pair<Part, const void*>, const Library*> libraries;
  };
  static Known& known = *new Known;
  const std::lock_guard lock(known.mutex);
  const auto [place, isNew] = known.libraries.try_emplace({part, loan.gpu});
  if (isNew) place->second = search(kNames[static_cast<int>(part)], loan);
  return place->second;
}

}  // namespace rewarp::math::rocm
