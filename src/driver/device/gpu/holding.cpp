#include "driver/device/gpu/holding.h"

#include <condition_variable>
#include <cstdlib>
#include <deque>

#include "support/poll.h"
#include "support/threads.h"

namespace rewarp::device::gpu {
namespace {

std::atomic<bool> exiting = false;
std::atomic<int> runningSteps = 0, pendingHostFunctions = 0;

/// An event whose record may still be in a backlog.
class HeldEvent final : public Event {
 public:
  /// Null if the record failed, in which case the event counts as reached.
  void submit(std::shared_ptr<Event> inner) {
    inner_ = std::move(inner);
    submitted_ = true;
  }
  bool submitted() const { return submitted_; }
  const std::shared_ptr<Event>& inner() const { return inner_; }

  bool reached() override { return submitted() && (!inner_ || inner_->reached()); }

  void wait() override {
    pollUntil([this] { return submitted(); });
    if (inner_) inner_->wait();
  }

  double millisecondsSince(Event& start) override {
    const auto& earlier = static_cast<HeldEvent&>(start).inner_;
    if (!inner_ || !earlier) fail(Status::InvalidHandle, "the event could not be recorded");
    return inner_->millisecondsSince(*earlier);
  }

 private:
  std::shared_ptr<Event> inner_;
  std::atomic<bool> submitted_ = false;
};

class HoldableQueue final : public Queue {
 public:
  HoldableQueue(std::unique_ptr<Queue> inner, std::shared_ptr<const Driver> driver)
      : inner_(std::move(inner)), driver_(std::move(driver)) {}

  ~HoldableQueue() override {
    if (!worker_.joinable()) return;
    std::unique_lock lock(mutex_);
    closing_ = true;
    lock.unlock();
    changed_.notify_all();
    worker_.join();
  }

  void copy(const Copy& copy) override {
    submit([this, copy] { inner_->copy(copy); });
  }

  void fill(const Fill& fill) override {
    submit([this, fill] { inner_->fill(fill); });
  }

  void launch(Kernel& kernel, const Launch& launch) override {
    const std::shared_ptr<GpuKernel>& own = static_cast<SharedKernel&>(kernel).kernel;
    if (!held_) return inner_->launch(*own, launch);
    // A kernel that does not compile is for the caller to hear of.
    own->moduleFor(launch);
    submit([this, own, later = launch, parameters = std::vector(launch.parameters.begin(), launch.parameters.end()),
            variables = std::vector(launch.variables.begin(), launch.variables.end())]() mutable {
      later.parameters = parameters;
      later.variables = variables;
      inner_->launch(*own, later);
    });
  }

  void call(std::function<void()> function) override {
    submit([this, function = std::move(function)]() mutable {
      ++pendingHostFunctions;
      const std::shared_ptr<void> pending(nullptr, [](void*) { --pendingHostFunctions; });
      inner_->call([pending, function = std::move(function)] { function(); });
    });
  }

  std::shared_ptr<Event> record(bool timed) override {
    auto event = std::make_shared<HeldEvent>();
    submit([this, event, timed] {
      try {
        event->submit(inner_->record(timed));
      } catch (const Error&) {
        event->submit(nullptr);
        throw;
      }
    });
    return event;
  }

  void wait(std::shared_ptr<Event> event) override {
    const auto own = std::static_pointer_cast<HeldEvent>(std::move(event));
    if (!own->submitted()) hold([own] { return own->submitted(); });
    submit([this, own] {
      if (own->inner()) inner_->wait(own->inner());
    });
  }

  void await(std::function<bool()> condition) override {
    holdUntilIdle();
    hold([this, condition = std::move(condition)] { return failure() != Status::Ok || condition(); });
  }

  void returnToHost(Address address, size_t bytes) override {
    if (!driver_->info.migratesManagedMemory) return;
    holdUntilIdle();
    submit([this, address, bytes] {
      if (!anyHostFunctionIsPending()) driver_->migrate(address, bytes, Driver::kHost);
    });
  }

  bool idle() override {
    throwFailure();
    return !held_ && inner_->idle();
  }

  void synchronize() override {
    if (held_) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this, count = finished_ + backlog_.size()] { return finished_ >= count; });
    }
    inner_->synchronize();
    throwFailure();
  }

  Status failure() noexcept override { return failed_ ? error_->status() : inner_->failure(); }

  /// Work that a library added to the vendor's stream would overtake the backlog.
  Loan lend() override { return held_ ? Loan{} : inner_->lend(); }

 private:
  /// Tried until it returns true.
  using Step = std::function<bool()>;

  template <class Work>
  void submit(Work work) {
    if (!held_) return work();
    hold([work = std::move(work)]() mutable { return work(), true; });
  }

  void holdUntilIdle() {
    hold([this] { return inner_->idle(); });
  }

  void hold(Step step) {
    const std::lock_guard lock(mutex_);
    if (!worker_.joinable()) worker_ = startThread("rewarp-backlog", [this] { work(); });
    backlog_.push_back(std::move(step));
    held_ = true;
    changed_.notify_all();
  }

  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return closing_ || !backlog_.empty(); });
      if (backlog_.empty()) return;
      Step step = std::move(backlog_.front());
      lock.unlock();
      pollUntil([&] { return attempt(step); });
      lock.lock();
      backlog_.pop_front();
      ++finished_;
      held_ = !backlog_.empty();
      changed_.notify_all();
    }
  }

  /// Also destroys a step that is over, since that may call the vendor's runtime too.
  bool attempt(Step& step) noexcept {
    bool over = true;
    ++runningSteps;
    try {
      over = !exiting && step();
    } catch (const Error& error) {
      keep(error);
    } catch (const std::exception& error) {
      keep(Error(Status::Internal, error.what()));
    }
    if (over) step = nullptr;
    --runningSteps;
    return over;
  }

  void keep(const Error& error) {
    if (failed_) return;
    error_ = error;
    failed_ = true;
  }

  void throwFailure() const {
    if (failed_) throw Error(*error_);
  }

  const std::unique_ptr<Queue> inner_;
  const std::shared_ptr<const Driver> driver_;
  std::optional<Error> error_;  ///< The first of the backlog's, written once before `failed_`.
  std::atomic<bool> failed_ = false, held_ = false;

  std::mutex mutex_;  ///< For all that follows.
  std::condition_variable changed_;
  std::deque<Step> backlog_;  ///< The first stays while it runs.
  uint64_t finished_ = 0;
  bool closing_ = false;
  Thread worker_;
};

}  // namespace

std::unique_ptr<Queue> holdable(std::unique_ptr<Queue> inner, std::shared_ptr<const Driver> driver) {
  return std::make_unique<HoldableQueue>(std::move(inner), std::move(driver));
}

bool anyHostFunctionIsPending() { return pendingHostFunctions != 0; }

void stopBacklogsAtExit() {
  std::atexit([] {
    exiting = true;
    // A step may be stuck behind a kernel that never ends, and Windows has ended its thread already.
    const uint64_t deadline = nanosecondsNow() + 2'000'000'000;
    pollUntil([&] { return runningSteps == 0 || nanosecondsNow() > deadline; });
  });
}

}  // namespace rewarp::device::gpu
