#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/image/imports.h"
#include "compiler/ptx/program.h"

/// Finds the GPU code of an application, without running any of it.
namespace rewarp::cli {

/// Kernels that have a problem in common.
struct Trouble {
  uint64_t kernels = 0;
  std::string example;  ///< One of them, by name.
};

struct SurveyedFile {
  std::string path;  ///< Inside an archive, the archive's path and then its own.
  std::string package;
  std::string problem;  ///< Why it, or a part of it, could not be read.
  bool windows = false;
  bool isProgram = false;   ///< As opposed to a library.
  bool isRequired = false;  ///< The program that the user named does not start without its missing libraries.
  image::Imports imports;
  std::vector<std::string> missingLibraries;
  std::set<std::string> openedByName;  ///< The libraries of NVIDIA's driver whose names it holds as text.
  int toolkitVersion = 0;              ///< Of the nvcc that built it, as in 13050, if that is 13.0 or later.
  uint64_t ptxModules = 0, machineCodeModules = 0;  ///< The second counts only those that have kernels but no PTX.
  uint64_t twinModules = 0;                         ///< Those among `ptxModules` whose PTX is a twin's.
  std::set<uint32_t> machineArchitectures;
  uint64_t kernels = 0, failedKernels = 0;
  std::map<std::string, Trouble> failures, warnings;  ///< By cause.
};

/// One of NVIDIA's own libraries, which are left unread.
struct VendorFile {
  std::string path, package;
};

struct Survey {
  std::vector<SurveyedFile> files;
  std::vector<VendorFile> vendorFiles;
};

/// Fails by throwing, and otherwise returns warnings. It is called on several threads at once.
using KernelTask = std::function<std::vector<std::string>(const ptx::Program& program, const std::string& kernel)>;

/// Gives `task` every kernel in `paths`: in files, folders and archives, and in the libraries that they need.
/// It uses all cores, and shows its progress on a terminal.
Survey survey(const std::vector<std::string>& paths, const KernelTask& task);

/// The most frequent ones, as indented lines.
std::string troublesText(const std::map<std::string, Trouble>& troubles, const char* label);

}  // namespace rewarp::cli
