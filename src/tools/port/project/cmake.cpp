// Converts CMake's CUDA language, the packages CUDAToolkit and CUDA, and their targets and variables.
#include <algorithm>
#include <set>
#include <utility>

#include "support/format.h"
#include "tools/port/project/build_files.h"

namespace rewarp::port {
namespace {

struct Word {
  uint32_t begin = 0, end = 0;
  std::string_view text;
};

struct Call {
  Word name;
  std::vector<Word> arguments;
  uint32_t end = 0;  ///< Past its ")".
};

constexpr std::pair<std::string_view, std::string_view> kVariables[] = {
    {"CUDAToolkit_FOUND CUDA_FOUND", "hip_FOUND"},
    {"CUDAToolkit_INCLUDE_DIRS CUDA_INCLUDE_DIRS CUDA_TOOLKIT_INCLUDE CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES",
     "hip_INCLUDE_DIRS"},
    {"CUDA_LIBRARIES CUDA_CUDART_LIBRARY CUDA_CUDA_LIBRARY", "hip_LIBRARIES"},
    {"CUDAToolkit_LIBRARY_DIR", "hip_LIB_INSTALL_DIR"},
    {"CUDAToolkit_BIN_DIR", "hip_BIN_INSTALL_DIR"},
    {"CUDAToolkit_NVCC_EXECUTABLE CUDA_NVCC_EXECUTABLE", "CMAKE_HIP_COMPILER"},
    {"CUDA_TOOLKIT_ROOT_DIR CUDAToolkit_ROOT CUDAToolkit_LIBRARY_ROOT", "CMAKE_HIP_COMPILER_ROCM_ROOT"},
    {"CUDA_NVCC_FLAGS", "HIP_HIPCC_FLAGS"},
};

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text) {}

  std::vector<Call> calls() {
    std::vector<Call> calls;
    if (text_.starts_with("\xEF\xBB\xBF")) at_ = 3;
    while (skipBlanks()) {
      Call call{word()};
      if (!skipBlanks() || text_[at_] != '(') continue;
      for (int depth = 0; skipBlanks();) {
        depth += static_cast<int>(text_[at_] == '(') - static_cast<int>(text_[at_] == ')');
        const Word next = word();
        if (depth == 0) break;
        if (next.text != "(" && next.text != ")") call.arguments.push_back(next);
      }
      call.end = at_;
      calls.push_back(std::move(call));
    }
    return calls;
  }

 private:
  bool skipBracket(size_t open) {
    const size_t second = text_.find_first_not_of('=', open + 1);
    if (text_.substr(open, 1) != "[" || second == kNowhere || text_[second] != '[') return false;
    const std::string closer = "]" + std::string(second - open - 1, '=') + "]";
    at_ = std::min(text_.find(closer, second), text_.size() - closer.size()) + closer.size();
    return true;
  }

  bool skipBlanks() {
    while (at_ < text_.size() && (isSpace(text_[at_]) || text_[at_] == '#')) {
      if (text_[at_] != '#') {
        ++at_;
      } else if (!skipBracket(at_ + 1)) {
        at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
      }
    }
    return at_ < text_.size();
  }

  Word word() {
    const uint32_t begin = at_;
    if (text_[at_] == '(' || text_[at_] == ')') {
      ++at_;
    } else if (!skipBracket(at_)) {
      for (bool quoted = false;
           at_ < text_.size() && (quoted || !(isSpace(text_[at_]) || contains("()", text_.substr(at_, 1)))); ++at_) {
        if (text_[at_] == '"') quoted = !quoted;
        if (text_[at_] == '\\' && at_ + 1 < text_.size()) ++at_;
      }
    }
    return {begin, at_, text_.substr(begin, at_ - begin)};
  }

  std::string_view text_;
  uint32_t at_ = 0;
};

class Converter {
 public:
  Converter(std::string_view path, std::string_view text, const FlagContext& context)
      : path_(path), text_(text), context_(context), draft_(text) {}

  Ported run() {
    for (const Call& call : Reader(text_).calls()) convert(call);
    return {draft_.result(), draft_.takeFindings()};
  }

 private:
  void change(uint32_t begin, uint32_t end, std::string text) {
    draft_.note(Verdict::Changed, begin, "build",
                format("{} became {}", text_.substr(begin, std::min(end - begin, 60U)), text));
    draft_.replace(begin, end, std::move(text));
  }
  void change(const Word& word, std::string text) { change(word.begin, word.end, std::move(text)); }

  std::string lineBreakBefore(const Call& call) const {
    uint32_t begin = call.name.begin;
    while (begin > 0 && (text_[begin - 1] == ' ' || text_[begin - 1] == '\t')) --begin;
    return "\n" + std::string(text_.substr(begin, call.name.begin - begin));
  }

  /// A macro or a function runs with its caller's CMAKE_CURRENT_LIST_DIR, so the path is noted where it is defined.
  std::string moduleCall() {
    const std::string path = format("\"${{CMAKE_CURRENT_LIST_DIR}}/{}{}\"", wayUpFrom(path_), kCMakeModuleName);
    if (openDefinitions_.empty()) return format("include({})", path);
    if (!std::exchange(notedModule_, true))
      draft_.insertBefore(openDefinitions_.front(), format("set(REWARP_HIP_MODULE {} CACHE INTERNAL \"\")\n", path));
    return "include(\"${REWARP_HIP_MODULE}\")";
  }

  void require(const Call& call, std::string_view package) {
    if (packages_.insert(package).second)
      draft_.insertBefore(call.name.begin, format("find_package({} REQUIRED){}", package, lineBreakBefore(call)));
  }

  std::string targetFor(const Call& call, const Library& library) {
    require(call, library.package);
    if (library.cuda != "cuda_driver" || !context_.needsHiprtc) return std::string(library.target);
    require(call, "hiprtc");
    return "hip::host hiprtc::hiprtc";
  }

  void convertPackage(const Call& call) {
    const std::string_view whole = text_.substr(call.name.begin, call.end - call.name.begin);
    std::string text = format("find_package(hip{}{})", contains(whole, "QUIET") ? " QUIET" : "",
                              contains(whole, "REQUIRED") ? " REQUIRED" : "");
    if (call.arguments[0].text == "CUDA")
      text += format("{0}if(hip_FOUND){0}  enable_language(HIP){0}endif()", lineBreakBefore(call));
    change(call.name.begin, call.end, hasModule_ ? text : text + lineBreakBefore(call) + moduleCall());
    packages_.insert("hip");
  }

  void convert(const Call& call) {
    const std::string command = lowerCase(call.name.text);
    const std::string_view first = call.arguments.empty() ? "" : call.arguments[0].text;
    if (isAmong(command, "macro function")) openDefinitions_.push_back(call.name.begin);
    if (isAmong(command, "endmacro endfunction") && !openDefinitions_.empty()) openDefinitions_.pop_back();
    if (command == "find_package" && isAmong(first, "CUDA CUDAToolkit")) return convertPackage(call);
    if ((command == "set" && first == "CMAKE_CUDA_ARCHITECTURES") ||
        (command == "list" && call.arguments.size() > 1 && call.arguments[1].text == "CMAKE_CUDA_ARCHITECTURES")) {
      return change(call.name.begin, call.end,
                    "# The GPUs to build for are in CMAKE_HIP_ARCHITECTURES: by default, this machine's.");
    }
    const bool hasOptions =
        std::ranges::any_of(call.arguments, [](const Word& word) { return word.text == "OPTIONS"; });
    if (command == "cuda_compile" || (hasOptions && isAmong(command, "cuda_add_executable cuda_add_library"))) {
      change(call.name, "rewarp_" + command.substr(5));
    } else if (isAmong(command, "cuda_add_executable cuda_add_library cuda_include_directories")) {
      change(call.name, command.substr(5));
    } else if (command.starts_with("cuda_") &&
               isAmong(command.substr(5),
                       "compile_ptx wrap_srcs select_nvcc_arch_flags add_cufft_to_target add_cublas_to_target")) {
      draft_.note(Verdict::Left, call.name.begin, "build", format("HIP has no counterpart of {}()", command));
    }
    const std::string_view whole = text_.substr(call.name.begin, call.end - call.name.begin);
    context_.variableIsGpu |= command == "foreach" && contains(whole, "CMAKE_CUDA_ARCHITECTURES");
    context_.mentionsNvcc = contains(whole, "CUDA") || contains(lowerCase(whole), "nvcc");
    for (size_t i = 0; i < call.arguments.size(); ++i) convertNames(call, call.arguments[i]);
    if (command != "message") portFlags(text_, call.name.end, call.end - 1, context_, draft_);
    for (size_t i = 0; i < call.arguments.size(); ++i) convertArgument(call, command, i);
  }

  void convertArgument(const Call& call, const std::string& command, size_t index) {
    const Word& argument = call.arguments[index];
    const std::string_view before = index > 0 ? call.arguments[index - 1].text : "";
    const std::string value = replaceAll(argument.text, "\"", "");
    const bool enables = (command == "project" && index > 0) || command == "enable_language";
    if (value == "CUDA" && (enables || command == "check_language" || isAmong(before, "LANGUAGE LINKER_LANGUAGE"))) {
      change(argument, "HIP");
      hasModule_ |= command == "project";
      if (enables) draft_.insertAfter(call.end, lineBreakBefore(call) + moduleCall());
    } else if (before == "CUDA_ARCHITECTURES") {
      const uint32_t end = command == "set_property" ? call.arguments.back().end : argument.end;
      change(argument.begin, end, "\"${CMAKE_HIP_ARCHITECTURES}\"");
    } else if (context_.needsCpp17 && (before.ends_with("CUDA_STANDARD") || before.ends_with("CXX_STANDARD")) &&
               isAmong(value, "11 14")) {
      change(argument, "17");
    } else if (before == "CMAKE_CUDA_COMPILER" && command == "set") {
      change(call.name.begin, call.end, "# CMake finds HIP's compiler by itself.");
    } else if (const Library* library = findLibrary(value);
               library != nullptr && index > 0 && command == "target_link_libraries" && value != "toolkit") {
      change(argument, targetFor(call, *library));
    }
  }

  void convertNames(const Call& call, const Word& argument) {
    for (uint32_t begin = argument.begin, end = 0; begin < argument.end; begin = end + 1) {
      for (end = begin; end < argument.end && isWordCharacter(text_[end]);) ++end;
      if (text_.substr(begin).starts_with("CUDA::")) {
        for (end += 2; end < argument.end && isWordCharacter(text_[end]);) ++end;
      }
      if (end > begin) convertName(call, {begin, end, text_.substr(begin, end - begin)});
    }
  }

  void convertName(const Call& call, const Word& word) {
    const std::string_view name = word.text, before = text_.substr(0, word.begin);
    for (const auto& [cuda, hip] : kVariables) {
      if (isAmong(name, cuda)) return change(word, std::string(hip));
    }
    const bool isLibraryVariable = name.starts_with("CUDA_") && before.ends_with("${") &&
                                   (name.ends_with("_LIBRARIES") || name.ends_with("_LIBRARY"));
    const std::string libraryName = name.starts_with("CUDA::") ? std::string(name.substr(6))
                                    : isLibraryVariable        ? lowerCase(name.substr(5, name.rfind('_') - 5))
                                                               : "";
    if (const Library* library = findLibrary(libraryName)) {
      return change(word.begin - (isLibraryVariable ? 2 : 0), word.end + (isLibraryVariable ? 1 : 0),
                    targetFor(call, *library));
    }
    const std::string_view property = name.substr(name.starts_with("CMAKE_") ? 6 : 0);
    const bool isLanguages =
        isAmong(property,
                "CUDA_STANDARD CUDA_STANDARD_REQUIRED CUDA_EXTENSIONS CUDA_ARCHITECTURES CUDA_VISIBILITY_PRESET") ||
        name.starts_with("CMAKE_CUDA_FLAGS") ||
        isAmong(name, "CMAKE_CUDA_COMPILER CMAKE_CUDA_COMPILER_LAUNCHER CMAKE_CUDA_COMPILER_LOADED");
    const bool inExpression = name == "CUDA" && (before.ends_with("LANGUAGE:") || before.ends_with("_AND_ID:") ||
                                                 (before.ends_with(",") && contains(text_.substr(word.end, 1), ">")));
    if (isLanguages || inExpression) return change(word, replaceAll(name, "CUDA", "HIP"));
    if (name == "NVIDIA" && before.ends_with("CUDA,")) return change(word, "Clang");
    if (name.starts_with("cuda_std_"))
      return change(word, context_.needsCpp17 && isAmong(name.substr(9), "11 14")
                              ? "hip_std_17"
                              : "hip" + std::string(name.substr(4)));
    const bool isVersion = name.starts_with("CUDA_VERSION") || name.starts_with("CMAKE_CUDA_COMPILER_");
    if ((name.starts_with("CUDA::") || name.starts_with("CUDAToolkit_") || isVersion) &&
        lowerCase(call.name.text) != "message") {
      draft_.note(Verdict::Left, word.begin, "build", format("HIP has no counterpart of {}", name));
    }
  }

  std::string_view path_, text_;
  FlagContext context_;
  Draft draft_;
  std::set<std::string_view> packages_;
  std::vector<uint32_t> openDefinitions_;  ///< Where the macros and functions around the current call begin.
  bool hasModule_ = false, notedModule_ = false;
};

}  // namespace

Ported portCMake(std::string_view path, std::string_view text, FlagContext context) {
  context.forHipcc = false;
  return Converter(path, text, context).run();
}

}  // namespace rewarp::port
