#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/codegen/compiler_choice.h"

/// Compiled code on disk. Safe on any thread and between processes. A disk that fails only costs time.
namespace rewarp::codegen {

/// The code for a job, from REWARP_BUNDLE or the cache. Never compiles. A cache entry that another compiler made counts
/// only where there is no compiler.
std::optional<std::string> lookUp(const Job& job);

/// Compiles and stores. Throws as `requireCompiler` and `Compiler::run` do.
std::string compileAndStore(const Job& job);

inline std::string lookUpOrCompile(const Job& job) {
  auto code = lookUp(job);
  return code ? std::move(*code) : compileAndStore(job);
}

/// REWARP_CACHE_DIR, else rewarp in XDG_CACHE_HOME or ~/.cache. Empty if there is no home.
std::string cacheFolder();

struct CacheUsage {
  uint64_t entries = 0, bytes = 0;
  uint64_t limit = 0;  ///< REWARP_CACHE_SIZE.
};

CacheUsage cacheUsage();

/// Removes the least recently used entries until at most `bytes` remain. Other files in the folder are left alone.
void trimCache(uint64_t bytes);

}  // namespace rewarp::codegen
