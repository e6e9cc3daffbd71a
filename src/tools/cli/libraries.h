#pragma once

#include <optional>
#include <string>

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

}  // namespace rewarp::cli
