#include "tools/port/project/toolchain.h"

#include <filesystem>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/process.h"
#include "tools/port/project/flags.h"
#include "tools/port/text.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

std::string findHip() {
  const fs::path checkout = fs::path(ownBinaryPath()).parent_path() / "../..";
  for (const fs::path& root :
       {fs::path(environment("HIP_PATH").value_or("")), fs::path(environment("ROCM_PATH").value_or("")),
        checkout / ".deps/hip", fs::path("/opt/rocm"), fs::path("/usr")}) {
    if (!root.empty() && fs::exists(root / "include/hip/hip_runtime.h")) return fs::canonical(root).generic_string();
  }
  fail(Status::CompilerNotFound,
       "HIP's headers were not found; install ROCm 6 or later and set ROCM_PATH to its folder, or to the one that "
       "scripts/install-hip.sh in Rewarp's sources makes");
}

std::string findCompiler(const std::string& root) {
  for (const char* place : {"/llvm/bin/clang++", "/lib/llvm/bin/clang++", "/bin/clang++.exe"}) {
    if (fs::exists(root + place)) return root + place;
  }
  for (const char* name : {"clang++-22", "clang++-21", "clang++-20", "clang++-19", "clang++"}) {
    if (const std::optional<std::string> found = findProgram(name)) return *found;
  }
  fail(Status::CompilerNotFound, "no clang++ was found in {} or on PATH", root);
}

}  // namespace

Toolchain::Toolchain() : root(findHip()), compiler(findCompiler(root)) {}

std::vector<std::string> Toolchain::flags(const std::string& gpu) const {
  // HIP 6's headers need the wave's size, which newer compilers no longer define.
  std::vector<std::string> words = {"--rocm-path=" + root, "-Wno-macro-redefined", "-Wno-deprecated-declarations",
                                    format("-D__AMDGCN_WAVEFRONT_SIZE={}", gpu.starts_with("gfx9") ? 64 : 32)};
  for (const std::string_view flag : split(kAsLenientAsNvcc, ' ')) words.emplace_back(flag);
  return words;
}

std::vector<std::string> Toolchain::linkFlags() const {
  return {format("-L{}/lib", root), format("-Wl,-rpath,{}/lib", root), "-lamdhip64"};
}

}  // namespace rewarp::port
