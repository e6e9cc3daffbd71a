#include "device/cpu/variant.h"

#include <cmath>
#include <cstring>

#include "codegen/cache.h"
#include "codegen/cpu/vectorize.h"
#include "device/cpu/block.h"
#include "ir/print.h"
#include "support/bits.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/log.h"

namespace rewarp::device::cpu {
namespace {

// Rough costs on one current core, in nanoseconds.
constexpr double kInterpretedStep = 25, kCompilerStart = 60e6, kCompiledStep = 0.3e6;
/// From this many warps on, a loop is taken to be long.
constexpr double kBusyWarps = 32;

void* findRoutine(std::string_view name) {
  void* const routines[] = {reinterpret_cast<void*>(load),    reinterpret_cast<void*>(store),
                            reinterpret_cast<void*>(atomic),  reinterpret_cast<void*>(compute),
                            reinterpret_cast<void*>(shuffle), reinterpret_cast<void*>(mma),
                            reinterpret_cast<void*>(park)};
  static_assert(std::size(routines) == std::size(kRoutineNames));
  for (size_t i = 0; i < std::size(routines); ++i) {
    if (name == kRoutineNames[i]) return routines[i];
  }
  // LLVM turns some loops and vector copies into these.
  if (name == "memcpy") return reinterpret_cast<void*>(std::memcpy);
  if (name == "memmove") return reinterpret_cast<void*>(std::memmove);
  return name == "memset" ? reinterpret_cast<void*>(std::memset) : nullptr;
}

}  // namespace

Variant::Variant(std::shared_ptr<const ir::Kernel> kernel, const Geometry& geometry)
    : kernel_(std::move(kernel)), geometry_(geometry), body_(lowerForCpu(*kernel_, geometry)), script_(body_) {}

const CompiledCode* Variant::chooseCode(Tier tier, uint64_t blocks) {
  if (tier == Tier::Interpret) return nullptr;
  const std::lock_guard lock(mutex_);
  if (code_ || failed_) return code_.get();
  const bool compiles = tier == Tier::Compile || worthCompiling(blocks);
  try {
    if (compiles || !lookedUp_) obtainCode(compiles);
  } catch (const Error& error) {
    if (tier == Tier::Compile) throw;
    failed_ = true;
    warnOnce(format("{}; interpreting instead, which is much slower", error.what()));
  }
  return code_.get();
}

// Compiling pays once interpreting has cost, or is about to cost, a fair part of it: the code then also serves later
// runs.
bool Variant::worthCompiling(uint64_t blocks) const {
  const double warps =
      static_cast<double>(blocks) * static_cast<double>(divideRoundingUp(geometry_.block.count(), kWarpSize));
  const auto length = static_cast<double>(script_.length());
  const double interpreting = static_cast<double>(interpretedNanoseconds_) + warps * length * kInterpretedStep;
  return (script_.hasLoops() && warps >= kBusyWarps) || 8 * interpreting > kCompilerStart + length * kCompiledStep;
}

void Variant::obtainCode(bool mayCompile) {
  lookedUp_ = true;
  Vectorized vectorized = vectorize(body_, geometry_.block);
  if (const auto folder = environment("REWARP_DUMP_DIR")) {
    const std::string stem = format("{}/{}.{}x{}x{}", *folder, kernel_->name.substr(0, 200), geometry_.block.x,
                                    geometry_.block.y, geometry_.block.z);
    writeFileAtomically(stem + ".ir", ir::print(body_));
    writeFileAtomically(stem + ".ll", vectorized.job.text);
  }
  std::optional<std::string> object = codegen::lookUp(vectorized.job);
  if (!object && !mayCompile) return;
  LoadedObject loaded(object ? *object : codegen::compileAndStore(vectorized.job), findRoutine);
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
