#include "support/stand_in.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"

namespace rewarp {

std::vector<std::string> ownCommand() {
  const std::string words = readFile("/proc/self/cmdline");
  std::vector<std::string> command;
  for (size_t at = 0; at < words.size(); at += command.back().size() + 1) command.emplace_back(&words[at]);
  command.at(0) = realPath("/proc/self/exe");
  return command;
}

bool isOrdinaryFile(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

void overwriteFile(const std::string& path, std::string_view content) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  const bool written = file != nullptr && std::fwrite(content.data(), 1, content.size(), file) == content.size();
  if (file == nullptr || std::fclose(file) != 0 || !written) {
    fail(Status::OperatingSystem, "cannot write {}: {}", path, std::strerror(errno));
  }
}

}  // namespace rewarp
