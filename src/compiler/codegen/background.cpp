#include "compiler/codegen/background.h"

#include <condition_variable>
#include <list>
#include <mutex>
#include <set>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/llvm/module.h"
#include "support/log.h"
#include "support/platform.h"
#include "support/stack.h"
#include "support/threads.h"

namespace rewarp::codegen {
namespace {

/// Starting the compiler costs as much as a small kernel does, and a tenth of what this much text does. Each kernel of
/// a batch is cached with the code of all, so batches stay small.
constexpr size_t kBatchTextBytes = 100000, kMostInBatch = 8;

struct Task {
  Order order;
  std::promise<void> done;
  std::optional<Job> job;
  std::string key;

  /// Gives false if `step` has failed, which ends the task.
  bool attempt(const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      order.reject(error);
    } catch (const std::bad_alloc&) {
      order.reject({Status::OutOfMemory, "out of memory while compiling a kernel"});
    }
    done.set_value();
    return false;
  }

  void finish(const std::string& code) {
    if (attempt([&] { order.accept(code); })) done.set_value();
  }

  /// Gives false if the task has ended with no need of the compiler.
  bool prepare() {
    if (job) return true;
    std::optional<std::string> code;
    const auto lookInCache = [&] {
      key = keyOf(job.emplace(order.describe()));
      code = lookUpByKey(key, job->oldestCompiler);
    };
    if (!attempt(lookInCache)) return false;
    if (code) finish(*code);
    return !code;
  }

  bool isSmall() const {
    return !order.onlyFunction.empty() && job->text.size() < kBatchTextBytes && llvm::canJoin(job->text);
  }
};

using Batch = std::list<Task>;

void compileAlone(Task& task) {
  std::string code;
  if (task.attempt([&] { code = compileAndStore(*task.job); })) task.finish(code);
}

/// Nothing if it fails. Each kernel is then tried alone, so that only the guilty one fails.
std::optional<std::string> compileTogether(const Batch& batch) try {
  Job job = *batch.front().job;
  std::vector<std::string> texts;
  std::set<std::string> keys;
  for (const Task& task : batch) {
    const std::string& function = task.order.onlyFunction;
    if (keys.insert(task.key).second)
      texts.push_back(llvm::renameFunction(task.job->text, function, sharedName(function, task.key)));
  }
  job.text = llvm::join(texts);
  const Compiler compiler = requireCompiler(job.oldestCompiler);
  debug(format("compiling kernel {} and {} more with {}", job.name, batch.size() - 1, compiler.path));
  const std::string code = compiler.run(job);
  for (const std::string& key : keys) storeCode(key, compiler, code);
  return code;
} catch (const std::exception&) {
  return std::nullopt;
}

class Pool {
 public:
  std::shared_future<void> submit(Order order) {
    const std::lock_guard lock(mutex_);
    try {
      if (threads_ < cores_) {
        startThread("rewarp-compile", [this] { serveOnLargeStack(); }).detach();
        ++threads_;
      }
    } catch (const Error&) {
      if (threads_ == 0) throw;
    }
    arrived_.notify_one();
    return waiting_.emplace_back(std::move(order)).done.get_future().share();
  }

 private:
  void serveOnLargeStack() {
    try {
      runOnOwnStack([this] { serve(); });
    } catch (const Error&) {
      serve();
    }
  }

  /// Returns when nothing waits, so that an idle process has no threads of ours.
  void serve() {
    for (Batch batch; take(batch, true); batch.clear()) {
      if (!batch.front().prepare()) continue;
      if (batch.front().isSmall()) fill(batch);
      const std::optional<std::string> code = batch.size() > 1 ? compileTogether(batch) : std::nullopt;
      for (Task& task : batch) code ? task.finish(*code) : compileAlone(task);
    }
  }

  bool take(Batch& batch, bool leavesIfNone) {
    std::unique_lock lock(mutex_);
    // A program often ends just after its last kernel. If a thread ends at that moment, Wine may cut the exit short and
    // lose the program's buffered output. So on Windows the threads stay.
    if (kOnWindows && leavesIfNone) arrived_.wait(lock, [&] { return !waiting_.empty(); });
    if (waiting_.empty()) {
      threads_ -= leavesIfNone ? 1 : 0;
      return false;
    }
    // A task that another core could start at once is left to it.
    if (!leavesIfNone && waiting_.size() < threads_) return false;
    batch.splice(batch.end(), waiting_, waiting_.begin());
    return true;
  }

  void fill(Batch& batch) {
    size_t bytes = batch.front().job->text.size();
    for (Batch next; bytes < kBatchTextBytes && batch.size() < kMostInBatch && take(next, false); next.clear()) {
      Task& task = next.front();
      if (!task.prepare()) continue;
      if (!task.isSmall() || task.job->flags != batch.front().job->flags) {
        const std::lock_guard lock(mutex_);
        arrived_.notify_one();
        return waiting_.splice(waiting_.begin(), next);
      }
      bytes += task.job->text.size();
      batch.splice(batch.end(), next);
    }
  }

  const unsigned cores_ = usableCores();
  std::mutex mutex_;
  std::condition_variable arrived_;
  Batch waiting_;
  unsigned threads_ = 0;
};

}  // namespace

std::string sharedName(const std::string& function, const std::string& jobKey) { return function + "." + jobKey; }

std::shared_future<void> compileInBackground(Order order) {
  // Never destroyed, because its threads may still be at work while the process exits.
  static Pool& pool = *new Pool;
  return pool.submit(std::move(order));
}

}  // namespace rewarp::codegen
