#pragma once

#include <functional>
#include <string>
#include <vector>

namespace rewarp::codegen {

inline constexpr unsigned kOldestCompiler = 19;

/// Everything that decides the code, apart from the compiler itself.
struct Job {
  std::string name;  ///< For messages only.
  std::string text;  ///< LLVM IR.
  /// clang's target, optimisation level and kind of output: {"--target=x86_64-linux-gnu", "-O2", "-c"}.
  std::vector<std::string> flags;
  bool link = false;                          ///< Make a shared object of clang's output, with lld.
  unsigned oldestCompiler = kOldestCompiler;  ///< The first version whose code is right for the target.
};

struct Compiler {
  std::string path;
  unsigned version = 0;  ///< Zero where the installation does not show it.
  std::string identity;  ///< Changes when the compiler is replaced.

  /// The compiler's output. Needs no disk. Throws Internal with the compiler's first complaint.
  std::string run(const Job& job) const;
};

/// Writes a file for a kernel if REWARP_DUMP_DIR is set.
void dumpIfAsked(const std::string& kernel, const std::string& suffix, const std::function<std::string()>& text);

}  // namespace rewarp::codegen
