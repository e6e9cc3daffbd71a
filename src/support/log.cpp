#include "support/log.h"

#include <mutex>
#include <set>
#include <string>

#include "support/environment.h"
#include "support/format.h"
#include "support/streams.h"

namespace rewarp {

void warn(std::string_view message) {
  static const bool quiet = environment("REWARP_LOG") == "quiet";
  if (quiet) return;
  writeErrors(format("rewarp: {}\n", message));
}

void warnOnce(std::string_view message) {
  // Never destroyed: exit handlers still call the driver after static destructors have run.
  static auto& mutex = *new std::mutex;
  static auto& written = *new std::set<std::string>;
  std::unique_lock lock(mutex);
  const bool fresh = written.emplace(message).second;
  lock.unlock();
  if (fresh) warn(message);
}

bool debugging() {
  static const bool enabled = environment("REWARP_LOG") == "debug";
  return enabled;
}

void debug(std::string_view message) {
  if (debugging()) warn(message);
}

}  // namespace rewarp
