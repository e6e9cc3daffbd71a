#pragma once

#include "support/error.h"

// Our maths libraries do part of their work in host functions. When one fails, its call has long returned, so the next
// synchronisation in its context fails instead. Unlike a kernel's failure, this one is reported once.
namespace rewarp::runtime {

class Context;

/// Says whose host function this thread is running.
class HostFunctionScope {
 public:
  explicit HostFunctionScope(const Context& context);
  ~HostFunctionScope();
  HostFunctionScope(const HostFunctionScope&) = delete;
  HostFunctionScope& operator=(const HostFunctionScope&) = delete;
};

/// For use inside a host function.
void failHostFunction(const Error& error);

/// Throws the first failure since the last report, if there was one.
void reportHostFailure(const Context& context);

}  // namespace rewarp::runtime
