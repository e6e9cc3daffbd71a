#pragma once

#include <array>
#include <memory>

#include "driver/runtime/event.h"
#include "driver/runtime/memory.h"

// Memory and events that several processes use. A ticket is what the application carries from one to another.
namespace rewarp::runtime {

using Ticket = std::array<std::byte, 64>;

/// For the start of plain or pooled device memory. The first export of each waits until the device is idle.
Ticket exportMemory(Allocation& allocation);

/// Importing the same memory again gives the same address, and needs one more `closeMemory`.
Address importMemory(Context& context, const Ticket& ticket);
void closeMemory(Address address);

/// The result is freed as the pool's own memory is.
Address importPoolMemory(Device& device, Handle pool, const Ticket& ticket);

Ticket exportEvent(Event& event);
std::shared_ptr<Event> importEvent(Context& context, const Ticket& ticket);

}  // namespace rewarp::runtime
