#include "support/file.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/error.h"

namespace rewarp {

std::string readFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  if (file && file.readAll(content)) return content;
  const Status status = errno == ENOENT ? Status::FileNotFound : Status::OperatingSystem;
  fail(status, "cannot read {}: {}", path, lastSystemError());
}

void writeFileAtomically(const std::string& path, std::string_view content, int permissions) {
  std::string temporary = path + ".tmp-XXXXXX";
  Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  const bool created = static_cast<bool>(file);
  if (created && file.writeAll(content) && fchmod(file.number(), permissions) == 0 && file.close() &&
      rename(temporary.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = lastSystemError();
  if (created) unlink(temporary.c_str());
  fail(Status::OperatingSystem, "cannot write {}: {}", path, cause);
}

std::string binaryHolding(const void* address) {
  Dl_info info{};
  link_map* map = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) return {};
  // The loader gives the main program an empty name.
  const char* name = map != nullptr && *map->l_name != '\0' ? map->l_name : "/proc/self/exe";
  std::error_code error;
  const auto path = std::filesystem::canonical(name, error);
  return error ? name : path.string();
}

TemporaryFolder::TemporaryFolder() : path_(environment("TMPDIR").value_or("/tmp") + "/rewarp-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail(Status::OperatingSystem, "cannot create {}: {}", path_, lastSystemError());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace rewarp
