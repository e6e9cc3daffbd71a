#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/port/facts/effects.h"
#include "tools/port/facts/macros.h"
#include "tools/port/facts/ownership.h"
#include "tools/port/facts/vector_names.h"
#include "tools/port/names/names.h"

namespace rewarp::port {

struct Options {
  bool nativeTextures = false;  ///< Use HIP's textures, which need texture units.
  bool inlineSupport = false;   ///< Put support code into each file that needs it.
  bool dual = false;            ///< The result is to build for both vendors.
};

/// What a file that nvcc compiles gains in a tree for both vendors.
constexpr std::string_view kIncludeOfCuda = "#include <cuda_runtime.h>\n";

/// Where a function runs, as bits.
enum Place : unsigned { kHost = 1, kDevice = 2, kKernel = 4 };

/// What porting one file needs to know about the whole project. The sources must outlive it.
class Facts {
 public:
  Facts(std::vector<const Source*> sources, const Options& options, bool hasPtxFiles = false);

  /// Whether the project has one of `words`. Known are the support header's condition words, with "." before a
  /// member, and a few more that facts.cpp lists. "#launch" and its like stand for features.
  bool has(std::string_view word) const;
  bool applies(const Provision* provision) const;
  bool includes(std::string_view library) const { return libraries_.contains(library); }
  /// What an #include of a CUDA header names. Nothing for the project's own files and for other directives.
  std::optional<Header> headerAt(const Source& source, Index token) const;
  bool isNamedInString(std::string_view fileName) const { return filesInStrings_.contains(fileName); }
  /// Whether the name is an argument of cudaMemcpyToSymbol or its like.
  bool isSymbol(std::string_view name) const { return symbols_.contains(name); }

  unsigned placeOf(const Source& source, const Scope& function) const;
  /// Whether the token is in a function that can run on the device, or in a macro that one uses.
  bool mayRunOnDevice(const Source& source, Index token) const;
  /// Whether it is a kernel that launches others, or a function or macro through which one does.
  bool launchesChildren(std::string_view name) const { return launchers_.contains(name); }
  /// Whether it is a function or a macro through which lanes shuffle or vote.
  bool exchangesInWarp(std::string_view name) const { return exchangers_.contains(name); }
  /// Whether the file or a header calls sqrt or its like on the host without std::, which needs <math.h> for floats.
  bool callsMathsOnHost(const Source& source) const { return mathsInHeader_ || mathsIn_.contains(&source); }
  bool isKernel(std::string_view name) const { return kernels_.contains(name); }
  bool isKernelTemplate(std::string_view name) const { return isKernel(name) && kernels_.at(name); }

  const Options options;
  Effects effects;
  Macros macros;
  Ownership ownership;
  VectorNames vectors;

 private:
  void readWords(const Source& source);
  void readWord(std::string_view word, bool isMember = false);
  void readString(const Source& source, Index token);
  void findQualifierMacros();
  void findDeviceMacros();
  void findHolders();
  void findMathsOnHost(const Source& source);
  void addCallers(std::set<std::string_view>& names) const;

  std::vector<const Source*> sources_;
  std::unordered_map<std::string_view, bool> words_, memberWords_;
  std::set<std::string_view> libraries_, fileNames_, filesInStrings_, symbols_, deviceMacros_, launchers_, exchangers_;
  std::unordered_map<std::string_view, unsigned> qualifiers_;
  std::unordered_map<std::string_view, bool> kernels_;
  std::set<const Source*> mathsIn_;
  bool mathsInHeader_ = false;
};

/// Whether "<<<" starts at the token.
bool isLaunch(const Source& source, Index token);
/// Whether it is the name of a shuffle, a vote or another operation for the lanes in a mask.
bool isWarpCollective(std::string_view name);
/// Whether the text of a string is a PTX module.
bool isPtxModule(std::string_view text);

}  // namespace rewarp::port
