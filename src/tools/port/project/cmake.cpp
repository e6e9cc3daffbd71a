// Converts CMake's CUDA language, the packages CUDAToolkit and CUDA, and their targets and variables.
#include <algorithm>
#include <set>
#include <utility>

#include "support/format.h"
#include "tools/port/project/build_files.h"
#include "tools/port/project/cmake_calls.h"

namespace rewarp::port {
namespace {

using cmake::Call, cmake::Word;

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

class Converter {
 public:
  Converter(std::string_view path, std::string_view text, const FlagContext& context)
      : path_(path), text_(text), context_(context), draft_(text) {}

  Ported run() {
    for (const Call& call : cmake::callsIn(text_)) convert(call);
    return context_.dual ? cmake::forBothVendors(text_, draft_) : outcomeOf(draft_);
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
    if (!std::exchange(notedModule_, true) && !contains(text_, "set(REWARP_HIP_MODULE"))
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
    } else if (command == "cuda_select_nvcc_arch_flags") {
      return change(call.name.begin, call.end, format("set({} \"\")", first));
    } else if (isAmong(command, "cuda_add_cufft_to_target cuda_add_cublas_to_target")) {
      const std::string target = targetFor(call, *findLibrary(split(command, '_')[2]));
      return change(call.name.begin, call.end, format("target_link_libraries({} {})", first, target));
    } else if (isAmong(command, "cuda_compile_ptx cuda_wrap_srcs")) {
      draft_.note(Verdict::Left, call.name.begin, "build", format("HIP has no counterpart of {}()", command));
    }
    const std::string_view whole = text_.substr(call.name.begin, call.end - call.name.begin);
    context_.variableIsGpu |= command == "foreach" && contains(whole, "CMAKE_CUDA_ARCHITECTURES");
    context_.mentionsNvcc = contains(whole, "CUDA") || contains(lowerCase(whole), "nvcc");
    for (size_t i = 0; i < call.arguments.size(); ++i) convertNames(call, call.arguments[i]);
    if (command != "message") portFlags(text_, call.name.end, call.end - 1, context_, draft_);
    for (size_t i = 0; i < call.arguments.size(); ++i) convertArgument(call, command, i);
  }

  /// As in set(LIBS cublas), or in a call of a project's own add_link_library().
  static bool listsLibraries(const Call& call, const std::string& command) {
    const size_t variable = command == "list" && call.arguments.size() > 1 ? 1 : 0;
    return contains(command, "link") ||
           (isAmong(command, "set list") && contains(lowerCase(call.arguments[variable].text), "lib"));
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
    } else if (before == "CUDA_SOURCE_PROPERTY_FORMAT" && value == "OBJ") {
      change(call.arguments[index - 1].begin, argument.end, "LANGUAGE HIP");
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
    } else if (library != nullptr && !isAmong(value, "cuda toolkit") && listsLibraries(call, command)) {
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

  /// The generator expression that is open at an offset, up to there. Empty unless it holds only plain words so far.
  std::string_view innermostExpression(uint32_t offset) const {
    uint32_t begin = offset;
    while (begin > 0 && (isWordCharacter(text_[begin - 1]) || text_[begin - 1] == ':' || text_[begin - 1] == ','))
      --begin;
    return text_.substr(0, begin).ends_with("$<") ? text_.substr(begin, offset - begin) : "";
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
    const std::string_view expression = innermostExpression(word.begin);
    const bool inExpression =
        name == "CUDA" ? contains(expression, "_LANG") : name.starts_with("CUDA_COMPILER_") && before.ends_with("$<");
    if (isLanguages || inExpression) return change(word, replaceAll(name, "CUDA", "HIP"));
    if (name == "NVIDIA" && contains(expression, "CUDA")) return change(word, "Clang");
    if (name.starts_with("cuda_std_"))
      return change(word, context_.needsCpp17 && isAmong(name.substr(9), "11 14")
                              ? "hip_std_17"
                              : "hip" + std::string(name.substr(4)));
    // The module sets the variables that hold CUDA's version.
    if ((name.starts_with("CUDA::") || name.starts_with("CUDAToolkit_")) && !contains(name, "_VERSION") &&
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
