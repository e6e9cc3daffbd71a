#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/compiler.h"

/// Which of the installed compilers a job gets.
namespace rewarp::codegen {

inline constexpr unsigned kNewestTestedCompiler = 22;

/// REWARP_CLANG if that is set. Else, of those on PATH and in ROCm, the newest that is no newer than we have tested, or
/// failing that the oldest. Never one below the version `oldest`.
std::optional<Compiler> findCompiler(unsigned oldest = kOldestCompiler);

/// Throws CompilerNotFound, with what to install.
Compiler requireCompiler(unsigned oldest = kOldestCompiler);

/// Zig carries a whole clang and lld, and is the smallest way to get them on Windows.
bool isZig(const std::string& path);

/// The folders where ROCm may be installed, best first. They need not exist.
std::vector<std::string> rocmFolders();

}  // namespace rewarp::codegen
