#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "compiler/codegen/cpu/lower.h"
#include "driver/device/cpu/code.h"
#include "driver/device/cpu/script.h"
#include "support/error.h"

namespace rewarp::device::cpu {

/// Whether a debugger should be able to stop at the kernel's lines, for which it must be compiled.
bool showsLines(const ir::Interface& kernel);

/// A kernel's body or one of its callees, for one geometry. Each part starts in the interpreter, and is compiled in the
/// background once that is worth it, so the parts of a large kernel that never run cost nothing.
///
/// Costs are estimates in nanoseconds, from counting instructions, so they do not depend on how busy the machine is.
/// Safe on any thread.
class Part : public std::enable_shared_from_this<Part> {
 public:
  /// What launching needs to know, even of a part that is never interpreted.
  struct Traits {
    uint32_t length = 0;  ///< In instructions.
    bool hasLoops = false, polls = false;
  };

  /// `identity` names the kernel and the geometry for memos. Without one, the cache is not asked.
  Part(std::shared_ptr<const ir::Kernel> kernel, const Geometry& geometry, uint32_t callee, std::string identity);

  const Traits& traits() const { return traits_; }
  /// Made when first asked for.
  const Script& script();

  /// Null until it is there.
  const CompiledCode* code() const { return code_.load(std::memory_order_acquire); }
  /// Roughly what compiling takes.
  uint64_t compileCost() const;
  /// Interpreting for so long justifies compiling, since the code also serves later runs.
  uint64_t patience() const { return compileCost() / 8; }

  /// Notes that interpreting has cost `spent` more, and will cost about `ahead`. It may start compiling.
  void charge(uint64_t spent, uint64_t ahead = 0);
  /// If it is `required`, a failure is left for `requireCode` to tell.
  void startCompiling(bool required = false);
  bool hasStartedCompiling() const { return started_; }
  /// Waits for what has been started, but not much longer than that should take in all.
  void awaitBriefly();
  /// Waits for as long as it takes, and throws if compiling has failed.
  void requireCode();

  /// For a block that is under way, where `code` has interleaved warps. Starts compiling it, and is null until it is
  /// there.
  const CompiledCode* codeWithinBlock();

  /// Starts compiling a continuation from the first of two loops that has none, unless one is under way.
  void startContinuation(ir::BlockId preferred, ir::BlockId otherwise);
  /// Waits for it, unless the part has a few already.
  void forceContinuation(ir::BlockId header);
  /// Null unless it is ready.
  const CompiledCode* continuation(ir::BlockId header);
  /// The header of the latest that is ready, or kNone.
  ir::BlockId latestContinuation() const { return latestContinuation_.load(std::memory_order_relaxed); }

 private:
  const std::string& name() const { return callee_ == ir::kNone ? kernel_->name : kernel_->callees[callee_].name; }
  void dump(const std::string& suffix, const std::function<std::string()>& text) const;
  bool recallCode();
  /// Needs the lock.
  std::shared_future<void> order(Start start);
  void accept(std::unique_ptr<CompiledCode> code);
  /// Needs the lock.
  void reject(const Error& error);

  const std::shared_ptr<const ir::Kernel> kernel_;
  const Geometry geometry_;
  const uint32_t callee_;
  const std::string identity_;
  Traits traits_;

  std::mutex scriptMutex_;
  ir::Function function_;
  std::optional<Script> script_;
  std::atomic<bool> hasScript_{false};

  std::atomic<uint64_t> spent_{0};
  std::atomic<bool> started_{false}, required_{false}, continuationPending_{false};
  std::atomic<const CompiledCode*> code_{nullptr};
  std::atomic<ir::BlockId> latestContinuation_{ir::kNone};

  std::mutex mutex_;
  /// By the loop that they start at, or kNone. Null while it is being compiled.
  std::map<ir::BlockId, std::unique_ptr<CompiledCode>> codes_;
  std::optional<std::unique_ptr<CompiledCode>> codeWithinBlock_;  ///< Likewise.
  std::shared_future<void> compiled_;
  uint64_t waitUntil_ = 0;  ///< A time.
  std::optional<Error> failure_;
};

}  // namespace rewarp::device::cpu
