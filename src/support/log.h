#pragma once

#include <string_view>

namespace rewarp {

/// Writes "rewarp: MESSAGE" as one line to stderr, unless REWARP_LOG=quiet. Safe on any thread.
void warn(std::string_view message);

/// As `warn`, but a message that was already written is not repeated.
void warnOnce(std::string_view message);

/// Whether REWARP_LOG=debug.
bool debugging();

/// As `warn`, but only when `debugging()`.
void debug(std::string_view message);

}  // namespace rewarp
