#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/status.h"

/// Turns a bad memory access by a kernel into a result. Faults anywhere else go to the host's own handler.
namespace rewarp {

struct Fault {
  Status status = Status::IllegalAddress;
  uint64_t address = 0;
};

/// The cause, for a message.
std::string describe(const Fault& fault);

/// Installs our signal handlers, or installs them again if the host has replaced them since.
void claimFaults();

/// Runs `body(context)`. A fault leaves it at once, without running destructors, so it must hold no lock.
std::optional<Fault> runGuarded(void (*body)(void*), void* context);

template <class Body>
std::optional<Fault> runGuarded(Body body) {
  return runGuarded([](void* context) { (*static_cast<Body*>(context))(); }, &body);
}

/// Leaves the enclosing `runGuarded` as a fault would. Unlike an exception, this can pass through generated code.
[[noreturn]] void abandon(Fault fault);

}  // namespace rewarp
