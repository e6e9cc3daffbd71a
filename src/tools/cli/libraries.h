#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace rewarp::cli {

/// One of NVIDIA's libraries.
struct VendorLibrary {
  std::string product;       ///< Such as "cuBLAS".
  std::string stem;          ///< Such as "cublasLt", for libcublasLt.so.13 and cublasLt64_13.dll alike.
  std::string major;         ///< Empty if the name gives none.
  bool worksAsItIs = false;  ///< It has no kernels, or has them as PTX.

  /// Whether this installation replaces that version of it.
  bool served() const;
};

std::optional<VendorLibrary> vendorLibraryNamed(const std::string& fileName);

/// The libraries that come with NVIDIA's driver and whose names are in a program's constants, as `dlopen` needs them.
std::set<std::string> driverLibrariesNamedIn(std::string_view constants);

/// The version of the CUDA runtime with that path or name, as in 13050. Its minor part is zero if nothing tells it.
/// Zero for any other file.
int runtimeVersionOf(const std::string& path);

std::optional<std::string> findLibraryIn(const std::vector<std::string>& folders, const std::string& name);

/// Where the loader finds a library that the program's own search paths do not lead to.
std::optional<std::string> findSystemLibrary(const std::string& name);

/// A sentence, after a space, on how to install one of NVIDIA's libraries. Empty if there is no advice.
std::string wayToGet(const std::string& name);

}  // namespace rewarp::cli
