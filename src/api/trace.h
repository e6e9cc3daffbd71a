#pragma once

#include "api/boundary.h"

/// Calls in the raw log of support/trace.h. Values go in as they are; `rewarp trace` gives them their names.
namespace rewarp::api {

void traceEntry(const Call& call) noexcept;

/// Says why the calling thread's call is about to fail.
void traceFailure(const char* message) noexcept;

/// `code` is the library's own, with zero for success.
void traceExit(const Call& call, int code) noexcept;

}  // namespace rewarp::api
