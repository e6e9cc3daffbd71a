#include "driver/device/gpu/holding.h"

#include "driver/device/backlog.h"
#include "support/poll.h"

namespace rewarp::device::gpu {
namespace {

std::atomic<int> pendingHostFunctions = 0;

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

  void copy(const Copy& copy) override {
    backlog_.submit([this, copy] { inner_->copy(copy); });
  }

  void fill(const Fill& fill) override {
    backlog_.submit([this, fill] { inner_->fill(fill); });
  }

  void launch(Kernel& kernel, const Launch& launch) override {
    const std::shared_ptr<GpuKernel>& own = static_cast<SharedKernel&>(kernel).kernel;
    if (!backlog_.isHeld()) return inner_->launch(*own, launch);
    // A kernel that does not compile is for the caller to hear of.
    own->moduleFor(launch);
    backlog_.submit([this, own, later = launch,
                     parameters = std::vector(launch.parameters.begin(), launch.parameters.end()),
                     variables = std::vector(launch.variables.begin(), launch.variables.end())]() mutable {
      later.parameters = parameters;
      later.variables = variables;
      inner_->launch(*own, later);
    });
  }

  void replay(std::span<const SeriesStep> steps, std::shared_ptr<Recording>& recording) override {
    backlog_.isHeld() ? Queue::replay(steps, recording) : inner_->replay(steps, recording);
  }

  void call(std::function<void()> function) override {
    backlog_.submit([this, function = std::move(function)]() mutable {
      ++pendingHostFunctions;
      const std::shared_ptr<void> pending(nullptr, [](void*) { --pendingHostFunctions; });
      inner_->call([pending, function = std::move(function)] { function(); });
    });
  }

  std::shared_ptr<Event> record(bool timed) override {
    auto event = std::make_shared<HeldEvent>();
    backlog_.submit([this, event, timed] {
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
    if (!own->submitted()) backlog_.hold([own] { return own->submitted(); });
    backlog_.submit([this, own] {
      if (own->inner()) inner_->wait(own->inner());
    });
  }

  void await(std::function<bool()> condition) override {
    holdUntilIdle();
    backlog_.hold([this, condition = std::move(condition)] { return failure() != Status::Ok || condition(); });
  }

  void returnToHost(Address address, size_t bytes) override {
    if (!driver_->info.migratesManagedMemory) return;
    holdUntilIdle();
    backlog_.submit([this, address, bytes] {
      if (!anyHostFunctionIsPending()) driver_->migrate(address, bytes, Driver::kHost);
    });
  }

  bool idle() override {
    throwFailure();
    return !backlog_.isHeld() && inner_->idle();
  }

  void synchronize() override {
    backlog_.drain();
    inner_->synchronize();
    throwFailure();
  }

  Status failure() noexcept override {
    const Error* own = backlog_.failure();
    return own != nullptr ? own->status() : inner_->failure();
  }

  /// Work that a library added to the vendor's stream would overtake the backlog.
  Loan lend() override { return backlog_.isHeld() ? Loan{} : inner_->lend(); }

 private:
  void holdUntilIdle() {
    backlog_.hold([this] { return inner_->idle(); });
  }

  void throwFailure() const {
    if (const Error* own = backlog_.failure()) throw Error(*own);
  }

  const std::unique_ptr<Queue> inner_;
  const std::shared_ptr<const Driver> driver_;
  Backlog backlog_;
};

}  // namespace

std::unique_ptr<Queue> holdable(std::unique_ptr<Queue> inner, std::shared_ptr<const Driver> driver) {
  return std::make_unique<HoldableQueue>(std::move(inner), std::move(driver));
}

bool anyHostFunctionIsPending() { return pendingHostFunctions != 0; }

}  // namespace rewarp::device::gpu
