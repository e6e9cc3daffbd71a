#pragma once

#include <string>

#include "support/format.h"
#include "tools/port/facts/facts.h"
#include "tools/port/source/draft.h"

namespace rewarp::port {

/// One file while it is being ported.
class Job {
 public:
  Job(const Source& source, const Facts& facts);

  /// Whether it is an identifier that the rules may change.
  bool isCandidate(Index token) const;
  /// Whether nvcc compiles it as CUDA.
  bool isCudaFile() const { return isCudaFile_; }
  /// The same, or whether it is a header that only such files include.
  bool isOnlyForNvcc() const { return isCudaFile_ || extensionOf(source.path) == ".cuh"; }
  bool inlinesSupport() const;
  /// Whether the range names threadIdx, or a variable that its function has set from that before.
  bool varies(Range range);

  /// A part of the source with the changes so far.
  std::string render(Range range) const;
  void replace(Range range, std::string text);
  void surround(Range range, std::string before, std::string after);
  void rename(Index token, std::string_view name, std::string_view rule = "name");
  /// Records that the code at `token` uses a section of the support header.
  void need(Sections section, Index token);

  void changed(Index token, std::string_view rule, std::string message);
  void hint(Index token, std::string_view rule, std::string message);
  void left(Index token, std::string_view rule, std::string message);

  const Source& source;
  const Facts& facts;
  Draft draft;
  Sections sections = 0;
  uint32_t firstNeed = kNone, lastNeed = 0;  ///< Offsets.

 private:
  std::vector<bool> own_;
  std::vector<bool> varying_;  ///< Empty until it is first needed.
  bool isCudaFile_;
};

/// What a name of CUDA's becomes in this project wherever it stands. Empty if there is no such name.
std::string_view targetOf(const Name& name, const Facts& facts);

// The rules, each in a file of its own that opens with its problem. rewrite.cpp has their order.
void portPastedNames(Job& job);
void portNames(Job& job);
void portNamespaces(Job& job);
void portVectors(Job& job);
void portArrayCasts(Job& job);
void portOrderOfArguments(Job& job);
void portHalves(Job& job);
void portLastError(Job& job);
void protectDraws(Job& job);
void portAtomics(Job& job);
void portOverloads(Job& job);
void portVariables(Job& job);
void portAssembly(Job& job);
void portLaunches(Job& job);
void portCodeInStrings(Job& job);
void portIncludes(Job& job);
void portSpinLocks(Job& job);
void portMeetings(Job& job);
void findHazards(Job& job);
void findSpeedHints(Job& job);

}  // namespace rewarp::port
