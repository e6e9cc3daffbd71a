#include "support/ancestry.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "support/error.h"
#include "support/file.h"

namespace rewarp {

std::vector<std::vector<std::string>> commandLineage(size_t count) {
  std::vector<std::vector<std::string>> lineage;
  try {
    for (std::string process = "self"; lineage.size() < count;) {
      const std::string words = readFile(format("/proc/{}/cmdline", process));
      auto& command = lineage.emplace_back();
      for (size_t at = 0; at < words.size(); at += command.back().size() + 1) command.emplace_back(&words[at]);
      // "PID (NAME) STATE PARENT ...", where the name may hold anything.
      const std::string status = readFile(format("/proc/{}/stat", process));
      const size_t start = status.rfind(')') + 4;
      process = status.substr(start, status.find(' ', start) - start);
    }
  } catch (const Error&) {
    // The ancestor has gone, or is hidden from us.
  }
  return lineage;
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
