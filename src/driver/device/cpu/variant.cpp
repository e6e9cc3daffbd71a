#include "driver/device/cpu/variant.h"

#include <array>
#include <cmath>
#include <cstring>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/cpu/vectorize.h"
#include "compiler/codegen/progress.h"
#include "compiler/ir/print.h"
#include "driver/device/cpu/block.h"
#include "support/bits.h"
#include "support/error.h"
#include "support/log.h"
#include "support/platform.h"
#include "support/stack.h"

namespace rewarp::device::cpu {
namespace {

// Rough costs on one current core, in nanoseconds.
constexpr double kInterpretedStep = 25, kCompilerStart = 60e6, kCompiledStep = 0.3e6;
/// From this many warps on, a loop is taken to be long.
constexpr double kBusyWarps = 32;
/// Beyond this many steps, a kernel takes seconds to compile, and is usually a switch over types of which a launch runs
/// one arm. Its length then says nothing of its work.
constexpr double kLongestGuessedKernel = 5000;

template <auto function, class Result, class... Parameters>
__attribute__((sysv_abi)) Result callFromSystemV(Parameters... arguments) {
  return function(arguments...);
}

/// The address at which generated code can call `function`. The argument gives its type.
template <auto function, class Result, class... Parameters>
void* addressOf(Result (*)(Parameters...)) {
  if constexpr (kOnWindows) return reinterpret_cast<void*>(callFromSystemV<function, Result, Parameters...>);
  return reinterpret_cast<void*>(function);
}

template <auto... functions>
std::array<void*, sizeof...(functions)> addressesOf() {
  return {addressOf<functions>(functions)...};
}

void* findRoutine(std::string_view name) {
  const auto routines = addressesOf<load, store, atomic, compute, shuffle, mma, park>();
  static_assert(std::size(routines) == std::size(kRoutineNames));
  for (size_t i = 0; i < std::size(routines); ++i) {
    if (name == kRoutineNames[i]) return routines[i];
  }
  // LLVM turns some loops and vector copies into these.
  const auto [copy, move, fill] = addressesOf<std::memcpy, std::memmove, std::memset>();
  return name == "memcpy" ? copy : name == "memmove" ? move : name == "memset" ? fill : nullptr;
}

}  // namespace

Variant::Variant(std::shared_ptr<const ir::Kernel> kernel, const Geometry& geometry)
    : kernel_(std::move(kernel)),
      geometry_(geometry),
      body_(onOwnStack([&] { return lowerForCpu(*kernel_, geometry); })),
      script_(body_) {}

const CompiledCode* Variant::chooseCode(Tier tier, uint64_t blocks) {
  if (tier == Tier::Interpret) return nullptr;
  const std::lock_guard lock(mutex_);
  if (tier == Tier::Compile && !code_) runOnOwnStack([&] { obtainCode(true); });
  return code_ ? code_.get() : tryCode(worthCompiling(blocks));
}

const CompiledCode* Variant::codeForLongLaunch() {
  const std::lock_guard lock(mutex_);
  return tryCode(true);
}

const CompiledCode* Variant::tryCode(bool mayCompile) {
  try {
    if (!code_ && !failed_ && (mayCompile || !lookedUp_)) runOnOwnStack([&] { obtainCode(mayCompile); });
  } catch (const Error& error) {
    failed_ = true;
    warnOnce(format("{}; interpreting instead, which is much slower", error.what()));
  }
  return code_.get();
}

uint64_t Variant::patience() const {
  return static_cast<uint64_t>(kCompilerStart + static_cast<double>(script_.length()) * kCompiledStep);
}

// Compiling pays once interpreting has cost, or is about to cost, a fair part of it: the code then also serves later
// runs.
bool Variant::worthCompiling(uint64_t blocks) const {
  const double warps =
      static_cast<double>(blocks) * static_cast<double>(divideRoundingUp(geometry_.block.count(), kWarpSize));
  const auto length = static_cast<double>(script_.length());
  const bool guesses = length <= kLongestGuessedKernel;
  const double expected = guesses ? warps * length * kInterpretedStep : 0;
  const double interpreting = static_cast<double>(interpretedNanoseconds_) + expected;
  return (guesses && script_.hasLoops() && warps >= kBusyWarps) || 8 * interpreting > static_cast<double>(patience());
}

void Variant::obtainCode(bool mayCompile) {
  lookedUp_ = true;
  Vectorized vectorized = vectorize(body_, geometry_);
  const std::string shape = format("{}x{}x{}", geometry_.block.x, geometry_.block.y, geometry_.block.z);
  codegen::dumpIfAsked(kernel_->name, shape + ".ir", [&] { return ir::print(body_); });
  codegen::dumpIfAsked(kernel_->name, shape + ".ll", [&] { return vectorized.job.text; });
  std::optional<std::string> object = codegen::lookUp(vectorized.job);
  if (!object && !mayCompile) return;
  LoadedObject loaded(object ? *object : codegen::compileForLaunch(vectorized.job), findRoutine);
  const auto entry = reinterpret_cast<Entry>(loaded.find(kEntryName));
  code_ = std::make_unique<CompiledCode>(std::move(loaded), entry, std::move(vectorized.frame));
  for (uint32_t index = 0; index < code_->frame.sites.size(); ++index) {
    const Site& site = code_->frame.sites[index];
    code_->siteAt[script_.position(site.block, site.index)] = index;
  }
  nanosecondsPerBlock_ = UINT32_MAX;
}

void Variant::recordLaunch(uint64_t blocks, uint64_t nanoseconds, bool interpreted) {
  nanosecondsPerBlock_ = std::min<uint64_t>(nanoseconds / blocks, UINT32_MAX);
  if (interpreted) interpretedNanoseconds_ += nanoseconds;
}

}  // namespace rewarp::device::cpu
