#include "driver/runtime/condition.h"

#include <map>

#include "driver/runtime/stream.h"

namespace rewarp::runtime {
namespace {

std::mutex mutex;
auto& conditions = *new std::map<Address, std::weak_ptr<Condition>>;

uint32_t& wordAt(Address address) { return *static_cast<uint32_t*>(pointerTo(address)); }

}  // namespace

std::shared_ptr<Condition> Condition::create(Device& device, std::optional<uint32_t> launchValue) {
  auto condition = std::make_shared<Condition>(device, launchValue);
  const std::lock_guard lock(mutex);
  conditions[condition->handle()] = condition;
  return condition;
}

std::shared_ptr<Condition> Condition::claim(Address handle) {
  std::unique_lock lock(mutex);
  const auto found = conditions.find(handle);
  auto condition = found != conditions.end() ? found->second.lock() : nullptr;
  lock.unlock();
  if (!condition || condition->claimed_.exchange(true)) {
    fail(Status::InvalidValue, "{:#x} is not an unused conditional handle", handle);
  }
  return condition;
}

Condition::Condition(Device& device, std::optional<uint32_t> launchValue)
    : word_(device, sizeof(uint32_t), MemoryKind::Pinned), launchValue_(launchValue) {
  wordAt(handle()) = 0;
}

Condition::~Condition() {
  const std::lock_guard lock(mutex);
  conditions.erase(handle());
}

void Condition::reset(Stream& stream) const {
  if (launchValue_) run(stream, FillOperation{{handle(), *launchValue_, sizeof(uint32_t), 1}});
}

uint32_t Condition::read(Stream& stream) const {
  stream.enqueue([](device::Queue&) {});
  stream.wait();
  stream.context().check();
  return wordAt(handle());
}

// The host decides, so the call that launches the graph returns only after its last decision.
void run(Stream& stream, const ConditionalOperation& conditional) {
  using Kind = ConditionalOperation::Kind;
  const auto& [kind, condition, bodies] = conditional;
  if (kind == Kind::While) {
    while (condition->read(stream) != 0) run(stream, ChildOperation{bodies.front()});
    return;
  }
  const uint32_t value = condition->read(stream);
  const size_t chosen = kind == Kind::Switch ? value : value == 0;
  if (chosen < bodies.size()) run(stream, ChildOperation{bodies[chosen]});
}

}  // namespace rewarp::runtime
