// Converts a Makefile line by line: nvcc, its flags, and the toolkit's folders.
#include <algorithm>

#include "support/format.h"
#include "tools/port/project/build_files.h"
#include "tools/port/project/dual.h"
#include "tools/port/project/guards.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kToolkit = "/usr/local/cuda";
constexpr std::string_view kToolkitVariables = "CUDA_PATH CUDA_HOME CUDA_ROOT";
constexpr std::string_view kHipccFlags = "HIPCC_COMPILE_FLAGS_APPEND";

class Converter {
 public:
  Converter(std::string_view path, std::string_view text, const FlagContext& context)
      : path_(path), text_(text), context_(context), draft_(text) {}

  Ported run() {
    const uint32_t start = text_.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    for (uint32_t begin = start, end = 0; begin < text_.size(); begin = end + 1) {
      end = std::min(text_.find('\n', begin), text_.size());
      convertLine(begin, std::min(text_.find_first_of("#\n", begin), text_.size()));
    }
    // nvcc shows its headers to C files too, and hipcc does not.
    const bool servesC = usesNvcc_ && context_.hasCudaInC;
    if ((usesRoot_ || servesC) && !setsRoot_ && !contains(text_, "ROCM_PATH"))
      draft_.insertAfter(start, "ROCM_PATH ?= /opt/rocm\n");
    if (usesNvcc_ && !contains(text_, kHipccFlags)) {
      draft_.insertAfter(start, format("export {} += {}{}\n", kHipccFlags, kAsLenientAsNvcc,
                                       servesC ? " -I$(ROCM_PATH)/include -D__HIP_PLATFORM_AMD__" : ""));
      // nvcc finds out by itself that it must link device code.
      if (contains(draft_.result(), "-fgpu-rdc"))
        draft_.insertAfter(start, "export HIPCC_LINK_FLAGS_APPEND += -fgpu-rdc\n");
      if (context_.dual) {
        draft_.insertAfter(start,
                           format("export CPATH := $(abspath $(dir $(lastword $(MAKEFILE_LIST))){}{})$(CPATH:%=:%)\n",
                                  wayUpFrom(path_), kStandInFolder));
      }
    }
    return context_.dual ? forBothVendors() : outcomeOf(draft_);
  }

 private:
  std::string_view firstWordAt(uint32_t line) const {
    const size_t begin = std::min(text_.find_first_not_of(" \t", line), text_.size());
    return text_.substr(begin, text_.find_first_of(" \t\r\n(", begin) - begin);
  }

  Ported forBothVendors() {
    // A conditional in the text of a variable is no conditional.
    std::vector<uint32_t> cuts;
    int definitions = 0;
    for (const uint32_t line : logicalLinesOf(text_)) {
      if (definitions == 0) cuts.push_back(line);
      definitions += static_cast<int>(firstWordAt(line) == "define") - static_cast<int>(firstWordAt(line) == "endef");
    }
    Draft both(text_);
    std::vector<Edit> edits;
    for (const Edit& edit : draft_.edits()) {
      const auto after = std::ranges::upper_bound(cuts, edit.begin);
      const std::string_view word = after == cuts.begin() || edit.text.ends_with('\n') ? "" : firstWordAt(after[-1]);
      if (!isAmong(word, "ifeq ifneq ifdef ifndef else")) {
        edits.push_back(edit);
      } else if (edit.text != "ROCM_PATH") {
        both.note(Verdict::Left, edit.begin, "build", format("with USE_HIP=1, this test should say {}", edit.text));
      }
    }
    guardEdits(text_, edits, {}, cuts, {"ifeq ($(USE_HIP),1)", "else  # CUDA", "endif  # HIP or CUDA"}, both);
    for (const Finding& finding : draft_.takeFindings())
      both.note(finding.verdict, finding.offset, finding.rule, finding.message);
    return outcomeOf(both);
  }

  void change(uint32_t begin, uint32_t end, std::string text) {
    draft_.note(Verdict::Changed, begin, "build", format("{} became {}", text_.substr(begin, end - begin), text));
    draft_.replace(begin, end, std::move(text));
  }

  /// `end` follows the toolkit's folder, and `begin` is where its word starts.
  void convertSubfolder(uint32_t begin, uint32_t end) {
    const std::string_view rest = text_.substr(end);
    if (rest.starts_with("/lib64")) change(end + 1, end + 6, "lib");
    const bool isSubfolder = rest.starts_with("/include") && rest.substr(8, 1) != "/";
    const bool isWhole = contains(text_.substr(begin, end - begin), "INC") && (rest.empty() || isSpace(rest[0]));
    const std::string_view before = text_.substr(0, text_.find_last_not_of(' ', begin - 1) + 1);
    // Compilers other than hipcc must be told the platform.
    if ((isSubfolder || isWhole) && (before.ends_with("-I") || before.ends_with("-isystem")))
      draft_.insertAfter(isSubfolder ? end + 8 : end, " -D__HIP_PLATFORM_AMD__");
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
      if (isAmong(word, "nvc pgcc") || text_.substr(at).starts_with("pgc++"))
        draft_.note(Verdict::Left, at, "build", "this builds with NVIDIA's HPC compilers, which are not converted");
      if (word == "nvcc") change(at, next, "hipcc"), usesNvcc_ = true;
      if (isAmong(word, kToolkitVariables)) change(at, next, "ROCM_PATH"), usesRoot_ = true;
      if (contains(word, "CUDA") && at >= 2 && next < end && text_[at - 2] == '$' &&
          !contains(text_, "__HIP_PLATFORM_AMD__"))
        convertSubfolder(at - 2, next + 1);
    }
    portFlags(text_, begin, end, context_, draft_);
  }

  std::string_view path_, text_;
  FlagContext context_;
  Draft draft_;
  bool usesRoot_ = false, setsRoot_ = false, usesNvcc_ = false;
};

}  // namespace

Ported portMakefile(std::string_view path, std::string_view text, FlagContext context) {
  context.needsCpp17 = context.needsCpp17 && contains(lowerCase(text), "nvcc");
  return Converter(path, text, context).run();
}

}  // namespace rewarp::port
