// Converts a Makefile line by line: nvcc, its flags, and the toolkit's folders.
#include "support/format.h"
#include "tools/port/project/build_files.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kToolkit = "/usr/local/cuda";
constexpr std::string_view kToolkitVariables = "CUDA_PATH CUDA_HOME CUDA_ROOT";

class Converter {
 public:
  Converter(std::string_view text, const FlagContext& context) : text_(text), context_(context), draft_(text) {}

  Ported run() {
    const uint32_t start = text_.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    for (uint32_t begin = start, end = 0; begin < text_.size(); begin = end + 1) {
      end = std::min(text_.find('\n', begin), text_.size());
      convertLine(begin, std::min(text_.find_first_of("#\n", begin), text_.size()));
    }
    if (usesRoot_ && !setsRoot_ && !contains(text_, "ROCM_PATH")) draft_.insertAfter(start, "ROCM_PATH ?= /opt/rocm\n");
    return {draft_.result(), draft_.takeFindings()};
  }

 private:
  void change(uint32_t begin, uint32_t end, std::string text) {
    draft_.note(Verdict::Changed, begin, "build", format("{} became {}", text_.substr(begin, end - begin), text));
    draft_.replace(begin, end, std::move(text));
  }

  /// `end` follows the toolkit's folder, and `begin` is where its word starts.
  void convertSubfolder(uint32_t begin, uint32_t end) {
    const std::string_view rest = text_.substr(end);
    if (rest.starts_with("/lib64")) change(end + 1, end + 6, "lib");
    // Compilers other than hipcc must be told the platform.
    if (rest.starts_with("/include") && rest.substr(8, 1) != "/" && text_.substr(0, begin).ends_with("-I"))
      draft_.insertAfter(end + 8, " -D__HIP_PLATFORM_AMD__");
  }

  void convertLine(uint32_t begin, uint32_t end) {
    const std::string_view line = text_.substr(begin, end - begin);
    const std::string lower = lowerCase(line);
    context_.mentionsNvcc =
        contains(lower, "nvcc") || contains(lower, "cuda") || contains(lower, "cuflags") || contains(lower, "nvflags");
    const bool setsRoot = !line.empty() && isAmong(line.substr(0, line.find_first_of(" \t?:=")), kToolkitVariables);
    setsRoot_ |= setsRoot;
    for (uint32_t at = begin, next = 0; at < end; at = std::max(next, at + 1)) {
      next = at;
      if (text_.substr(at).starts_with(kToolkit)) {
        next = std::min(text_.find_first_not_of("-.0123456789", at + kToolkit.size()), text_.size());
        change(at, next, setsRoot ? "/opt/rocm" : "$(ROCM_PATH)");
        convertSubfolder(at, next);
        usesRoot_ = true;
        continue;
      }
      while (next < end && isWordCharacter(text_[next])) ++next;
      const std::string_view word = text_.substr(at, next - at);
      if (word == "nvcc") change(at, next, "hipcc");
      if (isAmong(word, kToolkitVariables)) change(at, next, "ROCM_PATH"), usesRoot_ = true;
      if (word.starts_with("CUDA") && at >= 2 && text_[at - 2] == '$' && !contains(text_, "__HIP_PLATFORM_AMD__"))
        convertSubfolder(at - 2, next + 1);
    }
    portFlags(text_, begin, end, context_, draft_);
  }

  std::string_view text_;
  FlagContext context_;
  Draft draft_;
  bool usesRoot_ = false, setsRoot_ = false;
};

}  // namespace

Ported portMakefile(std::string_view text, FlagContext context) {
  context.needsCpp17 = context.needsCpp17 && contains(text, "nvcc");
  return Converter(text, context).run();
}

}  // namespace rewarp::port
