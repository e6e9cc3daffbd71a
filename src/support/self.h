#pragma once

#include <string>
#include <vector>

// Changes to this whole process. They are for Rewarp's own programs: a library inside an application must not use them.
namespace rewarp {

void setEnvironment(const std::string& name, const std::string& value);

/// Becomes `command`, which is looked for as a shell would. Throws FileNotFound or OperatingSystem.
[[noreturn]] void replaceProcess(const std::vector<std::string>& command);

}  // namespace rewarp
