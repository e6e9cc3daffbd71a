#include "tools/cli/remedies.h"

#include <sstream>
#include <vector>

#include "support/file.h"
#include "support/folder.h"
#include "support/format.h"
#include "support/platform.h"

namespace rewarp::cli {
namespace {

struct Remedy {
  Need need;
  const char* system;  ///< An ID of os-release, or "windows". Empty for all others.
  const char* command;
};

// The HIP of Debian 13 and Ubuntu 24.04 is too old, so they get AMD's.
constexpr Remedy kRemedies[] = {
    {Need::Compiler, "debian", "sudo apt install clang-19 lld-19"},
    {Need::Compiler, "fedora", "sudo dnf install clang lld"},
    {Need::Compiler, "arch", "sudo pacman -S clang lld"},
    {Need::Compiler, "suse", "sudo zypper install clang lld"},
    {Need::Compiler, "windows", "winget install zig.zig"},
    {Need::Vulkan, "debian", "sudo apt install mesa-vulkan-drivers"},
    {Need::Vulkan, "fedora", "sudo dnf install mesa-vulkan-drivers"},
    {Need::Vulkan, "arch", "sudo pacman -S vulkan-icd-loader vulkan-radeon vulkan-intel"},
    {Need::Vulkan, "suse", "sudo zypper install libvulkan_radeon libvulkan_intel"},
    {Need::Hip, "fedora", "sudo dnf install rocm-hip"},
    {Need::Hip, "arch", "sudo pacman -S hip-runtime-amd"},
    {Need::Hip, "", "pip install --index-url https://repo.amd.com/rocm/whl-multi-arch/ rocm-sdk-core"},
    {Need::Maths, "debian", "sudo apt install libopenblas0"},
    {Need::Maths, "fedora", "sudo dnf install openblas-serial"},
    {Need::Maths, "arch", "sudo pacman -S openblas"},
    {Need::Maths, "suse", "sudo zypper install libopenblas_pthreads0"},
};

const char* sentenceFor(Need need) {
  switch (need) {
    case Need::Compiler: return "Install clang and lld, version 19 or later";
    case Need::Vulkan: return "Install a graphics driver with Vulkan 1.3";
    case Need::Hip: return "Install ROCm's HIP runtime, version 6 or later";
    case Need::Maths: return "Install OpenBLAS";
  }
  return "";
}

/// The system's own name, then those of the systems that it derives from, and last the empty one.
std::vector<std::string> lineageOf(const std::string& root) {
  if (kOnWindows) return {"windows", ""};
  const std::string path = root + "/etc/os-release", text = "\n" + (factsOf(path) ? readFile(path) : "");
  std::vector<std::string> names;
  for (const std::string key : {"\nID=", "\nID_LIKE="}) {
    const size_t start = text.find(key);
    if (start == std::string::npos) continue;
    std::string value = text.substr(start + key.size(), text.find('\n', start + 1) - start - key.size());
    std::erase_if(value, [](char each) { return each == '"' || each == '\''; });
    std::istringstream words(value);
    for (std::string name; words >> name;) names.push_back(name == "ubuntu" ? "debian" : name);
  }
  names.emplace_back();
  return names;
}

}  // namespace

std::string remedyFor(Need need, const std::string& root) {
  for (const std::string& system : lineageOf(root)) {
    for (const Remedy& remedy : kRemedies) {
      if (remedy.need == need && remedy.system == system) return format("{}: {}", sentenceFor(need), remedy.command);
    }
  }
  return format("{}.", sentenceFor(need));
}

}  // namespace rewarp::cli
