// Thrust, CUB and CUDA's C++ library, whose names are known by their namespace.
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kSameInStandardLibrary =
    "array tuple pair get make_pair make_tuple tie move forward swap declval numeric_limits size_t ptrdiff_t min max "
    "plus minus multiplies less greater equal_to true_type false_type integral_constant bool_constant conditional "
    "enable_if decay integer_sequence index_sequence make_index_sequence initializer_list byte";

/// Without a width, CUB's warp algorithms span the hardware's warp.
void fixWarpWidth(Job& job, Index name) {
  const Source& source = job.source;
  const std::string_view word = source[name];
  const size_t before = isAmong(word, "WarpReduce WarpScan")          ? 1
                        : isAmong(word, "WarpExchange WarpMergeSort") ? 2
                        : isAmong(word, "WarpLoad WarpStore")         ? 3
                                                                      : 0;
  const Index close = before != 0 && source[name + 1] == "<" ? source.closingAngle(name + 1) : kNone;
  if (close == kNone || source.isMember(name)) return;
  const size_t given = source.splitAtCommas({name + 2, close}).size();
  if (given > before) return;
  const std::string_view algorithm = word == "WarpLoad" ? ", hipcub::WARP_LOAD_DIRECT" : ", hipcub::WARP_STORE_DIRECT";
  job.draft.insertAfter(source.tokens[close - 1].end(), format("{}, 32", given < before ? algorithm : ""));
  job.changed(name, "warp", format("{} was given a width of 32 lanes", word));
}

void portCub(Job& job, Index i) {
  const Source& source = job.source;
  if (source[i + 1] != "::" && source[i - 1] != "namespace" && !(source[i - 1] == "=" && source[i - 3] == "namespace"))
    return;
  job.rename(i, "hipcub");
  if (source[i + 1] == "::" && findName(format("cub::{}", source[i + 2])) != nullptr) {
    job.left(i, "no-counterpart", format("hipCUB has no counterpart of cub::{} for warps of 32 lanes", source[i + 2]));
  }
}

void portCudaLibrary(Job& job, Index i) {
  const Source& source = job.source;
  const bool standard = source[i + 2] == "std";
  const std::string_view member = source[i + 3] == "::" && standard ? source[i + 4] : source[i + 2];
  const Name* name = findName(format("cuda::{}", member));
  if (name == nullptr && standard) name = findName(format("cuda::std::{}", member));
  const Range qualifier{i, standard ? i + 3 : i + 1};
  const bool isTrait = member.starts_with("is_") || member.starts_with("remove_") || member.ends_with("_t");
  if (name != nullptr) {
    job.replace(qualifier, "rewarp_cuda");
    job.need(name->provision->section, i);
  } else if (standard && (isTrait || isAmong(member, kSameInStandardLibrary))) {
    job.replace(qualifier, "std");
  } else {
    return job.left(i, "no-counterpart",
                    format("HIP has no counterpart of {}::{}", source.spelling(qualifier), member));
  }
  job.changed(i, "name", format("{}::{} moved to another namespace", source.spelling(qualifier), member));
}

}  // namespace

void portNamespaces(Job& job) {
  const Source& source = job.source;
  bool usesCub = job.facts.includes("cub");
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (!job.isCandidate(i)) continue;
    const std::string_view word = source[i];
    if (word == "cub") {
      usesCub = true;
      portCub(job, i);
    } else if (usesCub && word.starts_with("Warp") && (!isQualified(source, i) || source[i - 2] == "cub")) {
      fixWarpWidth(job, i);
    } else if (word == "rewarp_cuda") {
      job.need(sectionNamed("library"), i);
    } else if (word != "cuda" && word != "cuda_cub") {
      continue;
    } else if (isQualified(source, i)) {
      const bool inThrust = source[i - 2] == "thrust" || (source[i - 2] == "system" && source[i - 4] == "thrust");
      if (inThrust) job.rename(i, word == "cuda" ? "hip" : "hip_rocprim");
    } else if (source[i + 1] == "::" && (job.facts.includes("libcu++") || source[i + 2] == "std")) {
      portCudaLibrary(job, i);
    }
  }
}

}  // namespace rewarp::port
