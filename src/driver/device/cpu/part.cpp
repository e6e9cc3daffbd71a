#include "driver/device/cpu/part.h"

#include "compiler/codegen/archive.h"
#include "compiler/codegen/background.h"
#include "compiler/codegen/cache.h"
#include "compiler/codegen/cpu/debug_lines.h"
#include "compiler/codegen/cpu/vectorize.h"
#include "compiler/codegen/memo.h"
#include "compiler/codegen/progress.h"
#include "compiler/ir/print.h"
#include "support/debugger.h"
#include "support/log.h"
#include "support/stack.h"
#include "support/threads.h"

namespace rewarp::device::cpu {
namespace {

using ir::kNone;

constexpr uint64_t kCompilerStart = 40'000'000, kCompiledStep = 200'000;
/// LLVM's time for each instruction grows with the function, and has doubled at about this length.
constexpr uint64_t kDoublingLength = 10000;

/// All that it takes to run a part without lowering or vectorising it.
struct Memo {
  Part::Traits traits;
  FrameLayout frame;
  std::string jobKey;
};

}  // namespace

bool showsLines(const ir::Interface& kernel) { return isDebugged() && hasSourceLines(kernel); }

Part::Part(std::shared_ptr<const ir::Kernel> kernel, const Geometry& geometry, uint32_t callee, std::string identity)
    : kernel_(std::move(kernel)),
      geometry_(geometry),
      callee_(callee),
      identity_(identity.empty() ? "" : format("{} {}", identity, callee)) {
  if (!identity_.empty() && recallCode()) return;
  const Script& own = script();
  traits_ = {.length = static_cast<uint32_t>(own.length()), .hasLoops = own.hasLoops(), .polls = own.polls()};
}

bool Part::recallCode() {
  const std::optional<std::string> bytes = codegen::recall(identity_);
  if (!bytes) return false;
  Memo memo = codegen::archive::unpack<Memo>(*bytes);
  const std::optional<std::string> object = codegen::lookUpByKey(memo.jobKey);
  if (!object) return false;
  traits_ = memo.traits;
  accept(std::make_unique<CompiledCode>(*object, memo.jobKey, std::move(memo.frame)));
  started_ = true;
  return true;
}

void Part::dump(const std::string& suffix, const std::function<std::string()>& text) const {
  const ir::Dim3 size = geometry_.block;
  const std::string callee = callee_ == kNone ? "" : format(".callee{}", callee_);
  codegen::dumpIfAsked(kernel_->name, format("{}x{}x{}{}.{}", size.x, size.y, size.z, callee, suffix), text);
}

const Script& Part::script() {
  if (hasScript_.load(std::memory_order_acquire)) return *script_;
  const std::lock_guard lock(scriptMutex_);
  if (script_) return *script_;
  runOnOwnStack([&] {
    function_ = lowerForCpu(*kernel_, geometry_, callee_);
    dump("ir", [&] { return ir::print(function_); });
    script_.emplace(function_);
  });
  hasScript_ = true;
  return *script_;
}

uint64_t Part::compileCost() const {
  const uint64_t length = traits_.length;
  return kCompilerStart + length * (kCompiledStep + kCompiledStep * length / kDoublingLength);
}

void Part::charge(uint64_t spent, uint64_t ahead) {
  if (!started_.load(std::memory_order_relaxed) && (spent_ += spent) + ahead > patience()) startCompiling();
}

void Part::startCompiling(bool required) {
  if (started_) return;
  required_ = required;
  std::unique_lock lock(mutex_);
  if (started_) return;
  compiled_ = order({.isCallee = callee_ != kNone});
  waitUntil_ = nanosecondsNow() + 3 * compileCost();
  started_ = true;
  lock.unlock();
  // The order can then only look in the cache, and its warning must come before the program ends.
  if (compiled_.valid() && !codegen::findCompiler(codegen::kOldestCompiler)) compiled_.wait();
}

void Part::awaitBriefly() {
  if (!started_ || code() != nullptr || !compiled_.valid()) return;
  if (const uint64_t now = nanosecondsNow(); now < waitUntil_)
    codegen::awaitCompilation(compiled_, name(), std::chrono::nanoseconds(waitUntil_ - now));
}

void Part::requireCode() {
  if (code() != nullptr) return;
  startCompiling(true);
  if (compiled_.valid()) codegen::awaitCompilation(compiled_, name());
  const std::lock_guard lock(mutex_);
  if (failure_) throw Error(*failure_);
}

const CompiledCode* Part::codeWithinBlock() {
  const std::lock_guard lock(mutex_);
  if (!codeWithinBlock_) {
    codeWithinBlock_.emplace();
    order({.isWithinBlock = true});
  }
  return codeWithinBlock_->get();
}

void Part::startContinuation(ir::BlockId preferred, ir::BlockId otherwise) {
  const std::lock_guard lock(mutex_);
  const ir::BlockId header = codes_.contains(preferred) ? otherwise : preferred;
  if (continuationPending_ || failure_ || !codes_.emplace(header, nullptr).second) return;
  continuationPending_ = true;
  order({.isCallee = callee_ != kNone, .loop = header});
}

void Part::forceContinuation(ir::BlockId header) {
  constexpr size_t kFew = 3;
  std::unique_lock lock(mutex_);
  if (codes_.size() == kFew || !codes_.emplace(header, nullptr).second) return;
  const std::shared_future<void> done = order({.isCallee = callee_ != kNone, .loop = header});
  lock.unlock();
  if (done.valid()) done.wait();
  lock.lock();
  if (failure_) throw Error(*failure_);
}

const CompiledCode* Part::continuation(ir::BlockId header) {
  if (latestContinuation() == kNone) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = codes_.find(header);
  return found == codes_.end() ? nullptr : found->second.get();
}

std::shared_future<void> Part::order(Start start) try {
  const auto self = shared_from_this();
  const auto memo = std::make_shared<Memo>(Memo{.traits = traits_});
  const auto describe = [self, memo, start] {
    Vectorized vectorized = vectorize(self->script().function(), self->geometry_, start,
                                      showsLines(*self->kernel_) ? self->kernel_.get() : nullptr);
    self->dump(start.continues() ? format("loop{}.ll", start.loop) : "ll", [&] { return vectorized.job.text; });
    memo->frame = std::move(vectorized.frame);
    memo->jobKey = codegen::keyOf(vectorized.job);
    return std::move(vectorized.job);
  };
  const auto accept = [self, memo, start](const std::string& object) {
    auto code = std::make_unique<CompiledCode>(object, memo->jobKey, memo->frame);
    if (!start.continues() && !start.isWithinBlock) codegen::remember(self->identity_, codegen::archive::pack(*memo));
    self->accept(std::move(code));
  };
  const auto reject = [self](const Error& error) {
    const std::lock_guard lock(self->mutex_);
    self->reject(error);
  };
  return codegen::compileInBackground(
      {.describe = describe, .accept = accept, .reject = reject, .onlyFunction = kEntryName});
} catch (const Error& error) {
  reject(error);
  return {};
}

void Part::accept(std::unique_ptr<CompiledCode> code) {
  const std::lock_guard lock(mutex_);
  if (code->frame.start.isWithinBlock) {
    codeWithinBlock_ = std::move(code);
    return;
  }
  const ir::BlockId header = code->frame.start.loop;
  const CompiledCode* kept = (codes_[header] = std::move(code)).get();
  if (header == kNone) return code_.store(kept, std::memory_order_release);
  latestContinuation_ = header;
  continuationPending_ = false;
}

void Part::reject(const Error& error) {
  failure_ = error;
  if (!required_) warnOnce(format("{}; interpreting instead, which is much slower", error.what()));
}

}  // namespace rewarp::device::cpu
