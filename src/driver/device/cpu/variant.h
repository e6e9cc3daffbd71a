#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "compiler/codegen/compiler.h"
#include "compiler/codegen/cpu/lower.h"
#include "driver/device/cpu/loader.h"
#include "driver/device/cpu/routines.h"
#include "driver/device/cpu/script.h"

namespace rewarp::device::cpu {

/// REWARP_TIER.
enum class Tier : uint8_t { Auto, Compile, Interpret };

struct CompiledCode {
  LoadedObject object;
  Entry entry = nullptr;
  FrameLayout frame;
  /// The index of the site at each position of the script that has one.
  std::unordered_map<uint32_t, uint32_t> siteAt;
};

/// A kernel specialised for one geometry, with its machine code once that is worth having.
class Variant {
 public:
  Variant(std::shared_ptr<const ir::Kernel> kernel, const Geometry& geometry);

  const ir::Kernel& kernel() const { return *kernel_; }
  const Script& script() const { return script_; }
  const Geometry& geometry() const { return geometry_; }

  /// The code for a launch of so many blocks, or null to interpret it. Only with Tier::Compile is it an error if
  /// compiling fails.
  const CompiledCode* chooseCode(Tier tier, uint64_t blocks);

  /// The same, once a launch has been interpreted for `patience`.
  const CompiledCode* codeForLongLaunch();
  uint64_t patience() const;

  void recordLaunch(uint64_t blocks, uint64_t nanoseconds, bool interpreted);
  /// From the latest launch. Very large before the first.
  uint64_t nanosecondsPerBlock() const { return nanosecondsPerBlock_; }

 private:
  const CompiledCode* tryCode(bool mayCompile);
  bool worthCompiling(uint64_t blocks) const;
  void obtainCode(bool mayCompile);

  std::shared_ptr<const ir::Kernel> kernel_;
  Geometry geometry_;
  ir::Function body_;
  Script script_;
  std::atomic<uint64_t> interpretedNanoseconds_{0}, nanosecondsPerBlock_{UINT32_MAX};

  std::mutex mutex_;
  std::unique_ptr<CompiledCode> code_;
  bool lookedUp_ = false, failed_ = false;
};

}  // namespace rewarp::device::cpu
