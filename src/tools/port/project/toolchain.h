#pragma once

#include <string>
#include <vector>

namespace rewarp::port {

/// What HIP is compiled for where the user has named no GPU and has none.
constexpr const char* kDefaultGpu = "gfx1100";

/// HIP's headers and libraries, and the clang that compiles against them.
class Toolchain {
 public:
  /// Throws CompilerNotFound if either is missing.
  Toolchain();

  /// What every compilation for that GPU needs.
  std::vector<std::string> flags(const std::string& gpu) const;
  std::vector<std::string> linkFlags() const;

  const std::string root, compiler;
};

}  // namespace rewarp::port
