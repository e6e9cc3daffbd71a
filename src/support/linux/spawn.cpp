#include "support/linux/spawn.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/error.h"

namespace rewarp {

std::vector<char*> pointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The number is kept above 2 in case a standard stream is closed.
int createMemoryFile() {
  const Descriptor file(memfd_create("rewarp", MFD_CLOEXEC));
  const int number = file ? fcntl(file.number(), F_DUPFD_CLOEXEC, 3) : -1;
  if (number < 0) fail(Status::OperatingSystem, "cannot create a file in memory: {}", lastSystemError());
  return number;
}

std::string contentOf(const Descriptor& file) {
  std::string content;
  if (lseek(file.number(), 0, SEEK_SET) != 0 || !file.readAll(content)) {
    fail(Status::OperatingSystem, "cannot read a program's output: {}", lastSystemError());
  }
  return content;
}

}  // namespace rewarp
