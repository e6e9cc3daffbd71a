#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/cli/interfaces.h"
#include "tools/cli/survey.h"

/// What a survey means for the user: whether the application will run.
namespace rewarp::cli {

struct Verdict {
  std::string word;  ///< Such as "should-run".
  std::string sentence;

  bool isGood() const { return word == "should-run" || word == "no-cuda"; }
};

/// The sums over some of a survey's files: all of them, or those of one package.
class Findings {
 public:
  void add(const SurveyedFile& file, const std::vector<Interface>& interfaces);
  /// Call it after the files, so that a library that is imported is not listed twice.
  void add(const VendorFile& file);

  /// The lines for what is not about a single file.
  std::string text() const;
  Verdict verdict() const;

  uint64_t files = 0, unreadFiles = 0, ptxModules = 0, machineCodeModules = 0;
  uint64_t kernels = 0, failedKernels = 0, warnings = 0;
  std::map<std::string, std::string> unservedLibraries;  ///< From file name to product.
  std::map<std::string, std::string> missingLibraries;   ///< From file name to a file that needs it.
  std::map<std::string, std::string> missingFunctions;   ///< From name to reason.
  std::map<std::string, std::string> openedByName;       ///< From file name to a file that opens it.
  std::set<std::string> neededPackages;                  ///< Those that will not run.
  int runtimeVersion = 0;                                ///< The newest, as in 13050 for 13.5.

 private:
  void addMissingFunctions(const SurveyedFile& file, const std::vector<Interface>& interfaces);
  void addUnserved(const std::string& name);
  std::string obstacle() const;
  std::vector<std::string> doubts() const;
  bool usesCuda() const { return ptxModules > 0 || importsCuda_; }
  bool usesDriverUnseen() const {
    return !openedByName.empty() && ptxModules + machineCodeModules == 0 && !importsCuda_;
  }

  bool importsCuda_ = false, isForeign_ = false;
  std::string requiredLibrary_;  ///< A missing one without which the program does not start.
  std::string withoutPtx_;       ///< The file that has the most modules without PTX.
  uint64_t mostWithoutPtx_ = 0;
  std::set<uint32_t> architectures_;
};

struct Judgement {
  Findings whole;
  /// The packages that use CUDA or could not be read, if the survey had several packages.
  std::map<std::string, Verdict> packages;
  Verdict verdict;
};

Judgement judge(const Survey& found);

}  // namespace rewarp::cli
