#include "support/self.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "support/descriptor.h"
#include "support/error.h"

namespace rewarp {

void setEnvironment(const std::string& name, const std::string& value) {
  if (setenv(name.c_str(), value.c_str(), 1) != 0) {
    fail(Status::OperatingSystem, "cannot set {}: {}", name, lastSystemError());
  }
}

void replaceProcess(const std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
  execvp(words[0], words.data());
  const Status status = errno == ENOENT ? Status::FileNotFound : Status::OperatingSystem;
  fail(status, "cannot run {}: {}", command[0], lastSystemError());
}

}  // namespace rewarp
