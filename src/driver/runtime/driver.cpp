#include "driver/runtime/driver.h"

#include <atomic>
#include <cstdlib>
#include <optional>

#include "driver/runtime/context.h"
#include "driver/runtime/identity.h"
#include "support/environment.h"
#include "support/lifetime.h"

namespace rewarp::runtime {
namespace {

enum class Phase : uint8_t { Fresh, Running, Forked, Exiting };

std::atomic<Phase> phase = Phase::Fresh;

/// Never destroyed, because kernels may still be running while the process exits.
struct Driver {
  std::vector<std::unique_ptr<Device>> devices;
  uint32_t capability = 0;
  std::optional<Error> failure;
};

Driver* driver = nullptr;

void start() {
  driver = new Driver;
  try {
    driver->capability = configuredCapability();
    for (auto& backend : visibleDevices(device::openDevices(environment("REWARP_DEVICE").value_or("auto")))) {
      driver->devices.push_back(std::make_unique<Device>(std::move(backend), deviceCount()));
    }
  } catch (const Error& error) {
    driver->failure = error;
    return;
  }
  // A child has none of our threads, and may have inherited our locks held.
  afterFork([] { phase = Phase::Forked; });
  // Registered after the devices are open, so that it runs before a vendor's runtime tears itself down.
  std::atexit([] { phase = Phase::Exiting; });
  phase = Phase::Running;
}

}  // namespace

Device::Device(std::unique_ptr<device::Device> backend, int ordinal)
    : backend_(std::move(backend)), ordinal_(ordinal), primary_(publish<Context>(*this, Context::Kind::Primary)) {}

Device::Uuid Device::uuid() const { return uuidOf(info()); }

bool Device::reaches(const Device& other) const {
  return this == &other || (info().sharesHostMemory && other.info().sharesHostMemory);
}

std::shared_ptr<Context> Device::primary() {
  const std::lock_guard lock(mutex_);
  return primary_;
}

std::shared_ptr<Context> Device::retainPrimary() {
  const std::lock_guard lock(mutex_);
  if (!primary_->active()) primary_->activate();
  ++retains_;
  return primary_;
}

bool Device::releasePrimary() {
  const std::lock_guard lock(mutex_);
  if (retains_ == 0) return false;
  if (--retains_ == 0) resetPrimary();
  return true;
}

void Device::resetPrimary() {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Context> old = primary_;
  old->end();
  primary_ = publish<Context>(*this, old->handle());
}

void initialize() {
  if (phase == Phase::Fresh) {
    static std::once_flag once;
    std::call_once(once, start);
    if (driver->failure) throw Error(*driver->failure);
  }
  requireInitialized();
}

void requireInitialized() {
  switch (phase.load(std::memory_order_acquire)) {
    case Phase::Running:
      if (!onlyThisThreadIsLeft()) return;
      [[fallthrough]];
    case Phase::Exiting: fail(Status::Deinitialized, "the process is exiting");
    case Phase::Fresh: fail(Status::NotInitialized, "cuInit has not succeeded");
    case Phase::Forked: fail(Status::NotInitialized, "CUDA cannot be used in a child forked after it was initialised");
  }
}

int deviceCount() { return static_cast<int>(driver->devices.size()); }

Device& deviceAt(int ordinal) {
  if (ordinal < 0 || ordinal >= deviceCount()) fail(Status::InvalidDevice, "there is no device {}", ordinal);
  return *driver->devices[ordinal];
}

uint32_t capability() { return driver->capability; }

}  // namespace rewarp::runtime
