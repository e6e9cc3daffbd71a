#pragma once

#include <map>
#include <string>
#include <vector>

// This process as a whole. These are for Rewarp's own programs: a library inside an application must not use them.
namespace rewarp {

/// The words after the program's name, as UTF-8, from the arguments of `main`.
std::vector<std::string> commandWords(int count, char** words);

void setEnvironment(const std::string& name, const std::string& value);

/// Becomes `command`, which is looked for as a shell would. Throws FileNotFound or OperatingSystem.
[[noreturn]] void replaceProcess(const std::vector<std::string>& command);

/// Ends this process as `signal` ended a child that it stood in for, but leaves no core file.
[[noreturn]] void dieBySignal(int signal);

/// Unlike the others, a library may use this one.
std::map<std::string, std::string> wholeEnvironment();

struct Surroundings {
  std::string kernel, machine, host, user, home;
  unsigned cores = 1;  ///< That this process may use.
};

Surroundings surroundings();

}  // namespace rewarp
