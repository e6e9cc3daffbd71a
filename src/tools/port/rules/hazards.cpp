// Finds code that would compile as HIP and then misbehave, and that no rule can mend.
#include "tools/port/rules/rules.h"

namespace rewarp::port {

void findHazards(Job& job) {
  const Source& source = job.source;
  const bool loadsLibraries = contains(source.text, "dlopen") || contains(source.text, "LoadLibrary");
  for (Index i = 1; i < source.tokens.size(); ++i) {
    const std::string_view word = source[i];
    if (source.tokens[i].forAmd) continue;
    if (word == "pipeline_role" && source[i + 2] == "producer") {
      job.left(i, "lockstep",
               "producers and consumers that share a wave of 64 lanes would wait for each other for ever");
    }
    const bool asksNvml =
        word.starts_with("nvmlDeviceGet") || word.starts_with("nvmlDeviceSet") || word.starts_with("nvmlSystem");
    if (asksNvml && job.facts.includes("nvml") && findName(word) == nullptr)
      job.left(i, "no-counterpart", format("HIP has no counterpart of {}", word));
    const bool isCompared = isAmong(source[i - 1], "== !=") || isAmong(source[i + 1], "== !=");
    if (word == "cudaErrorAssert" && isCompared)
      job.left(i, "no-counterpart", "ROCm ends the process on a failed assertion, so this error never comes");
    if (word == "__cluster_dims__" || word == "this_cluster")
      job.left(i, "no-counterpart", "AMD's GPUs have no clusters of blocks");
    if (loadsLibraries && source.is(i, TokenKind::String) &&
        (contains(word, "libcuda") || contains(word, "nvcuda.dll"))) {
      job.left(i, "loading", "this loads NVIDIA's library by name; link to HIP and call it directly");
    }
  }
}

}  // namespace rewarp::port
