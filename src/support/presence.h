#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

// Lets a process show others that it uses something. It needs no file, and cannot outlive the process.
namespace rewarp {

/// The process shows `name`, which has no slash, until the result is dropped. Null if the system refuses.
std::shared_ptr<void> showPresence(const std::string& name);

/// Those of the processes that this user may inspect which show `name`, in ascending order.
std::vector<uint32_t> processesShowing(const std::string& name);

}  // namespace rewarp
