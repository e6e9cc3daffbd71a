#include "tools/cli/verdict.h"

#include <algorithm>
#include <cctype>

#include "compiler/twin/store.h"
#include "driver/runtime/limits.h"
#include "support/format.h"
#include "support/platform.h"
#include "tools/cli/installation.h"
#include "tools/cli/libraries.h"
#include "tools/cli/output.h"

namespace rewarp::cli {
namespace {

constexpr const char *kShouldRun = "should-run", *kMayRun = "may-run", *kWillNotRun = "will-not-run",
                     *kNoCuda = "no-cuda", *kUnknown = "unknown";

std::string fileNameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }
std::string versionText(int version) { return format("{}.{}", version / 1000, version % 1000 / 10); }

bool isServedProduct(const std::string& product) {
  static const std::vector<std::string> names = servedLibraries();
  return std::ranges::any_of(names, [&](const std::string& name) {
    return vendorLibraryNamed(name).value_or(VendorLibrary()).product == product;
  });
}

/// Whether libcublasLt, say, has the functions of the interface "cublaslt".
bool provides(const VendorLibrary& library, const Interface& interface) {
  std::string stem = library.stem == "nvidia-ml" ? "nvml" : library.stem;
  for (char& c : stem) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return stem.starts_with(interface.library);
}

/// The runtime passes many calls to the newest version of the driver's function of the same name.
std::string servedAs(const std::string& function, const Interface& interface) {
  if (!function.starts_with("cuda")) return function;
  const std::string name = "cu" + function.substr(4);
  for (const char* version : {"_v4", "_v3", "_v2"}) {
    if (interface.parameters.contains(name + version)) return name + version;
  }
  return name;
}

std::string listed(const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) text += (i == 0 ? "" : i + 1 < names.size() ? ", " : " and ") + names[i];
  return text;
}

Verdict verdictOnAll(const std::map<std::string, Verdict>& packages) {
  std::map<std::string, std::vector<std::string>> byWord;
  for (const auto& [name, verdict] : packages) byWord[verdict.word].push_back(name);
  std::string sentence;
  for (const auto& [word, phrase] : {std::pair{kWillNotRun, "will not run"},
                                     {kMayRun, "may run"},
                                     {kUnknown, "could not be read"},
                                     {kShouldRun, "should run"}}) {
    if (byWord.contains(word))
      sentence += format("{} {} {}", sentence.empty() ? "" : ";", listed(byWord[word]), phrase);
  }
  return {byWord.size() == 1 ? byWord.begin()->first : kMayRun, format("Package by package:{}.", sentence)};
}

/// A package that links to a library of one that will not run cannot be sure to run itself.
void addNeeds(const Survey& found, std::map<std::string, Findings>& packages) {
  std::set<std::string> failing;
  for (const auto& [name, findings] : packages) {
    if (findings.verdict().word == kWillNotRun) failing.insert(name);
  }
  std::map<std::string, std::string> owners;
  for (const SurveyedFile& file : found.files) {
    if (file.machineCodeModules > 0 && failing.contains(file.package)) owners[fileNameOf(file.path)] = file.package;
  }
  for (const SurveyedFile& file : found.files) {
    for (const std::string& library : file.imports.libraries) {
      if (owners.contains(library) && owners[library] != file.package)
        packages[file.package].neededPackages.insert(owners[library]);
    }
  }
}

}  // namespace

void Findings::add(const SurveyedFile& file, const std::vector<Interface>& interfaces) {
  ++files;
  unreadFiles += file.problem.empty() ? 0 : 1;
  ptxModules += file.ptxModules;
  machineCodeModules += file.machineCodeModules;
  kernels += file.kernels;
  failedKernels += file.failedKernels;
  warnings += file.warnings.size();
  runtimeVersion = std::max(runtimeVersion, file.toolkitVersion);
  if (file.machineCodeModules > mostWithoutPtx_) {
    mostWithoutPtx_ = file.machineCodeModules;
    withoutPtx_ = file.path;
    architectures_ = file.machineArchitectures;
  }
  bool isCudaFile = file.ptxModules + file.machineCodeModules > 0;
  for (const std::string& name : file.imports.libraries) {
    const auto library = vendorLibraryNamed(name);
    if (!library) continue;
    isCudaFile = importsCuda_ = true;
    runtimeVersion = std::max(runtimeVersion, runtimeVersionOf(name));
    if (!library->served() && !library->worksAsItIs) unservedLibraries[name] = library->product;
  }
  for (const std::string& name : file.openedByName) {
    name.find("cuda") != name.npos ? void(openedByName.emplace(name, file.path)) : addUnserved(name);
  }
  // Large packages have plug-ins for other software that is not installed, which is no concern of ours.
  for (const std::string& name : isCudaFile || file.isRequired ? file.missingLibraries : std::vector<std::string>()) {
    missingLibraries.emplace(name, file.path);
    if (file.isRequired) requiredLibrary_ = name;
  }
  addMissingFunctions(file, interfaces);
  isForeign_ |= file.ptxModules > 0 && (kOnWindows ? !file.windows && !file.imports.libraries.empty() : file.windows);
}

// One that is shipped and not imported is loaded at run time.
void Findings::add(const VendorFile& file) {
  runtimeVersion = std::max(runtimeVersion, runtimeVersionOf(file.path));
  addUnserved(fileNameOf(file.path));
}

void Findings::addUnserved(const std::string& name) {
  const VendorLibrary library = vendorLibraryNamed(name).value();
  const bool isListed =
      std::ranges::any_of(unservedLibraries, [&](const auto& entry) { return entry.second == library.product; });
  if (!library.worksAsItIs && !isServedProduct(library.product) && !isListed) unservedLibraries[name] = library.product;
}

void Findings::addMissingFunctions(const SurveyedFile& file, const std::vector<Interface>& interfaces) {
  std::vector<VendorLibrary> libraries;
  for (const std::string& name : file.imports.libraries) {
    if (const auto library = vendorLibraryNamed(name); library && library->served()) libraries.push_back(*library);
  }
  // FFTW itself exports the same names as cuFFTW.
  const bool usesCufftw =
      std::ranges::any_of(libraries, [](const VendorLibrary& each) { return each.stem == "cufftw"; });
  for (const std::string& function : file.imports.functions) {
    const bool mayBeNvidias = function.starts_with("cu") || function.starts_with("nv") || function.starts_with("nccl");
    if (!mayBeNvidias && !(usesCufftw && function.starts_with("fftw"))) continue;
    const auto exports = [&](const Interface& each) { return each.parameters.contains(function); };
    for (const Interface& interface : interfaces) {
      const auto providesIt = [&](const VendorLibrary& library) { return provides(library, interface); };
      if (const std::string served = servedAs(function, interface); interface.unsupported.contains(served)) {
        missingFunctions[function] = interface.unsupported.at(served);
      } else if (interface.covers(function) && std::ranges::any_of(libraries, providesIt) &&
                 std::ranges::none_of(interfaces, exports)) {
        missingFunctions[function] = "not exported";
      }
    }
  }
}

std::string Findings::text() const {
  constexpr size_t kShown = 12;
  std::string text;
  for (const auto& [name, user] : missingLibraries)
    text += format("Not on this machine: {}, which {} needs.{}\n", name, user, wayToGet(name));
  if (runtimeVersion > runtime::kDriverVersion) {
    text += format("Too new: it uses CUDA {}, and Rewarp serves runtimes up to {}\n", versionText(runtimeVersion),
                   versionText(runtime::kDriverVersion));
  }
  for (const auto& [name, user] : usesDriverUnseen() ? openedByName : decltype(openedByName)())
    text +=
        format("Not seen: {} opens {} by name, so its calls and its kernels are known only when it runs\n", user, name);
  for (const auto& [name, product] : unservedLibraries) text += format("Not served: {} ({})\n", product, name);
  size_t shown = 0;
  for (const auto& [name, reason] : missingFunctions) {
    if (++shown > kShown)
      return text + format("and {} more functions, which --json lists\n", missingFunctions.size() - kShown);
    text += format("Not supported: {} ({})\n", name, reason);
  }
  return text;
}

/// Why it will not run. Empty if nothing is certain to stop it.
std::string Findings::obstacle() const {
  if (machineCodeModules > ptxModules) {
    return format("{} of its kernels are NVIDIA machine code without PTX. {}", kernels == 0 ? "all" : "most",
                  twin::wayToPtx(withoutPtx_, architectures_));
  }
  if (kernels > 0 && failedKernels == kernels) return "none of its kernels translates.";
  if (isForeign_ && kOnWindows) return "it is a Linux program, and this is Rewarp for Windows.";
  if (isForeign_) return "it is a Windows program, and this is Rewarp for Linux.";
  // A runtime accepts an older driver of its own major version.
  if (runtimeVersion / 1000 > runtime::kDriverVersion / 1000)
    return format("it needs a driver for CUDA {}. Get a build for an earlier one.", runtimeVersion / 1000);
  if (!requiredLibrary_.empty()) return format("the loader does not find {}.", requiredLibrary_);
  return "";
}

/// What may stop it, each in a few words.
std::vector<std::string> Findings::doubts() const {
  std::set<std::string> libraries;
  for (const auto& [name, product] : unservedLibraries) libraries.insert(product);
  for (const auto& [name, user] : missingLibraries) {
    if (!unservedLibraries.contains(name)) libraries.insert(name);
  }
  std::vector<std::string> doubts(libraries.begin(), libraries.end());
  if (machineCodeModules > 0) doubts.push_back(countText(machineCodeModules, "module") + " without PTX");
  if (failedKernels + warnings > 0) doubts.emplace_back("code that does not translate");
  if (!missingFunctions.empty()) doubts.push_back(countText(missingFunctions.size(), "unsupported function"));
  if (runtimeVersion > runtime::kDriverVersion) doubts.push_back("CUDA " + versionText(runtimeVersion));
  if (usesDriverUnseen()) doubts.emplace_back("calls that could not be seen");
  if (unreadFiles > 0 && (usesCuda() || !doubts.empty())) doubts.push_back(countText(unreadFiles, "unread path"));
  return doubts;
}

Verdict Findings::verdict() const {
  if (const std::string cause = obstacle(); !cause.empty()) return {kWillNotRun, "It will not run: " + cause};
  if (!neededPackages.empty())
    return {kMayRun,
            format("It may run, if it uses no kernel of {}.", listed({neededPackages.begin(), neededPackages.end()}))};
  if (const std::vector<std::string> causes = doubts(); !causes.empty())
    return {kMayRun, format("It may run, if it can do without what is listed above: {}.", listed(causes))};
  if (usesCuda()) return {kShouldRun, "It should run: nothing that Rewarp lacks was found."};
  if (unreadFiles > 0)
    return {kUnknown, format("It cannot be judged: {} could not be read.", countText(unreadFiles, "path"))};
  if (files == 0) {
    return {kUnknown,
            "It cannot be judged: no program or library was found, other than NVIDIA's own. For a script, scan "
            "the environment that it runs in."};
  }
  return {kNoCuda, "No CUDA code was found. If the program loads plug-ins, scan its whole folder."};
}

Judgement judge(const Survey& found) {
  const std::vector<Interface> interfaces = loadInterfaces();
  Judgement judgement;
  std::map<std::string, Findings> packages;
  for (const SurveyedFile& file : found.files) {
    judgement.whole.add(file, interfaces);
    packages[file.package].add(file, interfaces);
  }
  for (const VendorFile& file : found.vendorFiles) {
    judgement.whole.add(file);
    if (packages.contains(file.package)) packages[file.package].add(file);
  }
  if (packages.size() > 1) {
    addNeeds(found, packages);
    for (const auto& [name, findings] : packages) {
      const Verdict verdict = findings.verdict();
      if (verdict.word != kNoCuda) judgement.packages[name.empty() ? "(other files)" : name] = verdict;
    }
  }
  judgement.verdict = judgement.packages.empty() ? judgement.whole.verdict() : verdictOnAll(judgement.packages);
  return judgement;
}

}  // namespace rewarp::cli
