#include "tools/port/project/flags.h"

#include <algorithm>
#include <span>

#include "support/format.h"
#include "tools/port/names/names.h"
#include "tools/port/text.h"

namespace rewarp::port {
namespace {

constexpr Library kLibraries[] = {
    {"cudart", "amdhip64", "hip", "hip::host"},
    {"cuda", "amdhip64", "hip", "hip::host"},
    {"cuda_driver", "amdhip64", "hip", "hip::host"},
    {"toolkit", "amdhip64", "hip", "hip::host"},
    {"cudadevrt", "", "hip", "hip::host"},
    {"culibos", "", "hip", "hip::host"},
    {"nvidia-ml", "amdhip64", "hip", "hip::host"},
    {"nvrtc", "hiprtc", "hiprtc", "hiprtc::hiprtc"},
    {"cublas", "hipblas", "hipblas", "roc::hipblas"},
    {"cublasLt", "hipblaslt", "hipblaslt", "roc::hipblaslt"},
    {"cudnn", "MIOpen", "miopen", "MIOpen"},
    {"cufft", "hipfft", "hipfft", "hip::hipfft"},
    {"curand", "hiprand", "hiprand", "hip::hiprand"},
    {"cusparse", "hipsparse", "hipsparse", "roc::hipsparse"},
    {"cusolver", "hipsolver", "hipsolver", "roc::hipsolver"},
    {"nccl", "rccl", "rccl", "rccl"},
    {"nvToolsExt", "roctx64", "hip", "roctx64"},
    {"nvtx3", "roctx64", "hip", "roctx64"},
};

/// nvcc takes most options with one dash or two, and a value after "=" or a space.
struct Flag {
  std::string_view names;
  bool takesValue;
  std::string_view value;  ///< Empty for any.
  std::string_view hip;    ///< "{}" stands for the value.
};

constexpr Flag kFlags[] = {
    {"use_fast_math", false, "", "-fgpu-approx-transcendentals -fgpu-flush-denormals-to-zero"},
    {"lineinfo generate-line-info", false, "", "-gline-tables-only"},
    {"device-debug", false, "", "-g"},
    {"device-c dc", false, "", "-fgpu-rdc -c"},
    {"rdc relocatable-device-code", true, "true", "-fgpu-rdc"},
    {"default-stream", true, "per-thread", "-fgpu-default-stream=per-thread"},
    {"fmad", true, "false", "-ffp-contract=off"},
    {"ftz", true, "true", "-fgpu-flush-denormals-to-zero"},
    {"Werror", true, "all-warnings", "-Werror"},
    {"Werror", true, "cross-execution-space-call", ""},
    {"x", true, "cu", "-x hip"},
    {"expt-relaxed-constexpr expt-extended-lambda extended-lambda Wno-deprecated-gpu-targets "
     "forward-unknown-to-host-compiler "
     "res-usage resource-usage src-in-ptx allow-unsupported-compiler extra-device-vectorization",
     false, "", ""},
    {"rdc relocatable-device-code default-stream fmad ftz prec-div prec-sqrt maxrregcount ccbin compiler-bindir cudart "
     "Xptxas ptxas-options Xcudafe Xnvlink Xfatbin diag-suppress gpu-code",
     true, "", ""},
};

/// Other tools have options of these names, so they count only where the line is known to be about nvcc.
constexpr Flag kAmbiguousFlags[] = {
    {"include-path", true, "", "-I{}"},
    {"system-include", true, "", "-isystem {}"},
    {"pre-include", true, "", "-include {}"},
    {"library-path", true, "", "-L{}"},
    {"output-file", true, "", "-o {}"},
    {"optimize", true, "", "-O{}"},
    {"machine", true, "", "-m{}"},
    {"linker-options", true, "", "-Wl,{}"},
    {"dependency-output", true, "", "-MF {}"},
    {"dependency-target-name", true, "", "-MT {}"},
    {"generate-dependencies", false, "", "-M"},
    {"generate-dependencies-with-compile", false, "", "-MD"},
    {"generate-nonsystem-dependencies-with-compile", false, "", "-MMD"},
    {"disable-warnings", false, "", "-w"},
    {"keep restrict display-error-number err-no no-compress use-local-env no-host-device-initializer-list nohdinitlist "
     "no-host-device-move-forward Wdefault-stream-launch Wmissing-launch-bounds Wext-lambda-captures-this "
     "forward-unknown-to-host-linker forward-unknown-opts source-in-ptx keep-device-functions",
     false, "", ""},
    {"t threads split-compile split-compile-extended keep-dir dopt Ofc Ofast-compile compress-mode cudadevrt "
     "diag-error "
     "diag-warn Xcicc nvlink-options static-global-template-stub device-entity-has-hidden-visibility brief-diagnostics",
     true, "", ""},
};

bool endsWord(char c) { return isSpace(c) || contains("\"';)>\\", std::string_view(&c, 1)); }

class FlagPorter {
 public:
  FlagPorter(std::string_view text, uint32_t begin, const FlagContext& context, Draft& draft)
      : text_(text), context_(context), draft_(draft), begin_(begin) {}

  /// Returns where the next flag may begin.
  uint32_t port() {
    const uint32_t wordEnd = endOfWord(begin_);
    const std::string_view word = text_.substr(begin_, wordEnd - begin_);
    const size_t equals = std::min(word.find('='), word.size());
    const std::string_view name = word.substr(0, equals).substr(word.starts_with("--") ? 2 : 1);
    const uint32_t valueBegin =
        equals < word.size() ? begin_ + equals + 1 : std::min(text_.find_first_not_of(" \t;", wordEnd), text_.size());
    const uint32_t valueEnd = endOfValue(valueBegin);
    const std::string_view value = text_.substr(valueBegin, valueEnd - valueBegin);
    for (const auto flags : {std::span<const Flag>(kFlags), std::span<const Flag>(kAmbiguousFlags)}) {
      for (const Flag& flag : flags) {
        if (isAmong(name, flag.names) && (flag.value.empty() || flag.value == value))
          return change(flag.takesValue ? valueEnd : wordEnd, replaceAll(flag.hip, "{}", value));
      }
      if (!context_.mentionsNvcc) break;
    }
    const bool namesGpu = isAmong(name, "gencode generate-code gpu-architecture") ||
                          (isAmong(name, "arch code") && (equals < word.size() || value.starts_with("sm_") ||
                                                          value.starts_with("compute_") || context_.mentionsNvcc));
    if (namesGpu) {
      const size_t variable = value.rfind("${");
      return change(valueEnd, context_.variableIsGpu && variable != kNowhere
                                  ? format("--offload-arch={}", value.substr(variable))
                                  : "");
    }
    if (isAmong(name, "Xcompiler compiler-options")) {
      return value.starts_with(',')
                 ? change(wordEnd, "")
                 : change(valueEnd, replaceAll(replaceAll(replaceAll(value, "\"", ""), "'", ""), ",-", " -"));
    }
    if (word == "-std" && value.starts_with("c++"))
      return change(valueEnd,
                    format("-std={}", context_.needsCpp17 && isAmong(value, "c++11 c++14") ? "c++17" : value));
    return portWord(word, name, wordEnd);
  }

 private:
  uint32_t portWord(std::string_view word, std::string_view name, uint32_t end) {
    if (const Library* library = word.starts_with("-l") ? findLibrary(word.substr(2)) : nullptr) {
      return change(end, library->hip.empty()
                             ? ""
                             : format("-l{}{}", library->hip,
                                      library->cuda == "cuda" && context_.needsHiprtc ? " -lhiprtc" : ""));
    }
    if (const Name* macro = isAmong(word.substr(0, 2), "-D -U") ? findName(word.substr(2)) : nullptr;
        macro != nullptr && !macro->hip.empty() && macro->provision == nullptr)
      return change(end, format("{}{}", word.substr(0, 2), macro->hip));
    const bool countsThreads =
        word.size() > 2 && word.starts_with("-t") && std::ranges::all_of(word.substr(2), isDigit);
    if (context_.mentionsNvcc && countsThreads) return change(end, "");
    if (context_.mentionsNvcc && word == "-G") return change(end, "-g");
    if (isAmong(name, "fatbin cubin ptx"))
      return change(end,
                    context_.forHipcc ? "--genco" : "-x hip --cuda-device-only --offload-arch=${REWARP_HIP_GPUS} -c");
    if (context_.needsCpp17 && isAmong(name, "std") && (word.ends_with("++11") || word.ends_with("++14")))
      return change(end, "-std=c++17");
    const bool isNvidias =
        word.starts_with("-lnpp") || isAmong(word, "-lnvjpeg -lnvJitLink -lcupti -lcutensor -lcufile");
    if (isNvidias || isAmong(name, "dlink device-link dlto")) {
      draft_.note(
          Verdict::Left, begin_, "build",
          format("HIP has no counterpart of {}{}", word, isNvidias ? "" : "; link the program with hipcc -fgpu-rdc"));
    }
    return end;
  }

  /// The brackets of a variable or a generator expression belong to the word.
  uint32_t endOfWord(uint32_t at) const {
    for (int depth = 0; at < text_.size() && (depth > 0 || !endsWord(text_[at])); ++at)
      depth += static_cast<int>(text_[at] == '(' || text_.substr(at, 2) == "$<") -
               static_cast<int>(text_[at] == ')' || (text_[at] == '>' && depth > 0));
    return at;
  }

  uint32_t endOfValue(uint32_t at) const {
    while (true) {
      const size_t quote = text_.find_first_not_of('\\', at);
      const bool opens =
          quote != kNowhere && (text_[quote] == '"' || text_[quote] == '\'') && contains(" =", text_.substr(at - 1, 1));
      const size_t close = opens ? text_.find(text_[quote], quote + 1) : kNowhere;
      if (close != kNowhere) return close + 1;
      const uint32_t end = endOfWord(at);
      if (end == at || text_[end - 1] != '=') return end;
      at = end;
    }
  }

  uint32_t change(uint32_t end, std::string_view hip) {
    const std::string_view old = text_.substr(begin_, end - begin_);
    const bool spaceAfter = hip.empty() && text_.substr(end, 1) == " ";
    draft_.replace(begin_, end + (spaceAfter ? 1 : 0), std::string(hip));
    draft_.note(Verdict::Changed, begin_, "build",
                hip.empty() ? format("{} was taken out", old) : format("{} became {}", old, hip));
    return end;
  }

  std::string_view text_;
  const FlagContext& context_;
  Draft& draft_;
  uint32_t begin_;
};

}  // namespace

const Library* findLibrary(std::string_view name) {
  if (name.ends_with("_static")) name.remove_suffix(7);
  const auto* found =
      std::find_if(std::begin(kLibraries), std::end(kLibraries), [&](const Library& one) { return one.cuda == name; });
  return found == std::end(kLibraries) ? nullptr : found;
}

void portFlags(std::string_view text, uint32_t begin, uint32_t end, const FlagContext& context, Draft& draft) {
  text = text.substr(0, end);
  for (uint32_t at = begin; at < end; ++at) {
    const bool startsWord = at == begin || isSpace(text[at - 1]) || contains("\"';:=(", text.substr(at - 1, 1));
    if (text[at] == '-' && startsWord) at = FlagPorter(text, at, context, draft).port() - 1;
  }
}

}  // namespace rewarp::port
