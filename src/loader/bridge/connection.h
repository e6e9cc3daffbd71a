#pragma once

#include <string_view>

#include "loader/bridge/protocol.h"

// The 32-bit program's end.
namespace rewarp::bridge {

/// Sends the request on this thread's pipes, replaces it with the reply, and gives the reply's code. The first call
/// starts the host. Once the host has gone, every call fails.
Word exchange(Message& message);

/// Writes "rewarp: TEXT" to stderr, unless it has been written before.
void sayOnce(const std::string& text);

}  // namespace rewarp::bridge
