#pragma once

#include <string>
#include <string_view>

// Paths are UTF-8 strings, which keeps <filesystem> out of most headers. Those that we give out have forward slashes.
namespace rewarp {

/// Throws FileNotFound or OperatingSystem, naming the path.
std::string readFile(const std::string& path);

/// Readers see the old content or the new, never a part. The folder must exist. Throws OperatingSystem.
void writeFileAtomically(const std::string& path, std::string_view content, int permissions = 0644);

inline std::string folderOf(const std::string& path) { return path.substr(0, path.rfind('/')); }

/// The program or shared library that `address` was loaded from. Empty for other memory.
std::string binaryHolding(const void* address);

/// The one that holds this copy of Rewarp's code.
inline std::string ownBinaryPath() { return binaryHolding(reinterpret_cast<const void*>(&binaryHolding)); }

/// A private folder that is removed with all its content.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace rewarp
