#pragma once

#include <optional>
#include <string>

#include "compiler/codegen/compiler.h"

/// Which of the installed compilers a job gets.
namespace rewarp::codegen {

/// Packages carry this one.
inline constexpr unsigned kNewestTestedCompiler = 22;

/// REWARP_CLANG if that is set, or else the one that the installation carries. Else, of those on PATH and in ROCm, the
/// newest that is no newer than we have tested, or failing that the oldest. Never one below the version `oldest`.
std::optional<Compiler> findCompiler(unsigned oldest = kOldestCompiler);

/// Throws CompilerNotFound, with what to install.
Compiler requireCompiler(unsigned oldest = kOldestCompiler);

/// Zig carries a whole clang and lld, in one file that needs no other.
bool isZig(const std::string& path);

}  // namespace rewarp::codegen
