// Meson has no language for HIP, so its CUDA becomes C++ that hipcc compiles: `CXX=hipcc meson setup build`. Meson
// knows a file's language only by its name, so each NAME.cu is reached through a NAME.cu.c++ that includes it.
#include <algorithm>
#include <optional>
#include <set>

#include "support/format.h"
#include "tools/port/project/build_files.h"
#include "tools/port/project/script.h"

namespace rewarp::port {
namespace {

class Converter {
 public:
  Converter(std::string_view text, const FlagContext& context) : script_(text), context_(context), draft_(text) {}

  Ported run() {
    script_.portFlags(context_, true, draft_);
    for (const Script::Literal& literal : script_.literals) convert(literal);
    for (const uint32_t at : script_.placesOf("nvcc_arch_flags")) dropArchitectures(at);
    for (const uint32_t at : script_.placesOf("nvcc_arch_readable")) dropArchitectures(at);
    for (const uint32_t at : script_.placesOf("min_driver_version"))
      draft_.note(Verdict::Left, at, "build", "HIP has no counterpart of min_driver_version()");
    for (const uint32_t at : script_.placesOf("cuda_args")) convertArguments(at);
    // nvcc finds out by itself that it must link device code.
    if (contains(draft_.result(), "-fgpu-rdc") && enabledAt_ != 0)
      draft_.insertAfter(enabledAt_, "\nadd_project_link_arguments('-fgpu-rdc', language: 'cpp')");
    return outcomeOf(draft_);
  }

 private:
  void change(uint32_t begin, uint32_t end, std::string text) {
    draft_.note(Verdict::Changed, begin, "build",
                format("{:.60} became {}", script_.text.substr(begin, end - begin), text));
    draft_.replace(begin, end, std::move(text));
  }

  /// Where the call of one of these functions starts that holds the offset.
  std::optional<uint32_t> callAround(uint32_t offset, std::string_view functions) const {
    for (const std::string_view function : split(functions, ' ')) {
      for (const uint32_t at : script_.placesOf(function)) {
        if (at < offset && offset < endOfCall(at)) return at;
      }
    }
    return std::nullopt;
  }

  uint32_t endOfCall(uint32_t name) const {
    const size_t open = script_.text.find('(', name);
    return open == kNowhere || open > script_.endOfItem(name) ? name : script_.endOfBrackets(open);
  }

  void convert(const Script::Literal& literal) {
    const std::string_view value = literal.value;
    if (value.ends_with(".cu")) change(literal.begin + 1, literal.end - 1, format("{}{}", value, kMesonSuffix));
    if (value.starts_with("cuda_std=")) {
      const bool isTooOld = context_.needsCpp17 && isAmong(value.substr(9), "c++11 c++14");
      change(literal.begin + 1, literal.end - 1, format("cpp_std={}", isTooOld ? "c++17" : value.substr(9)));
    }
    if (context_.needsCpp17 && isAmong(value, "cpp_std=c++11 cpp_std=c++14"))
      change(literal.end - 3, literal.end - 1, "17");
    if (value == "nvcc") draft_.note(Verdict::Left, literal.begin, "build", "this uses nvcc itself");
    if (value != "cuda") return;
    if (const auto call = callAround(literal.begin, "dependency"); call && script_.text[literal.opener] == '(')
      return convertDependency(*call);
    const auto enabling = callAround(literal.begin, "project add_languages");
    const bool isName = enabling && script_.text[*enabling] == 'p' &&
                        script_.skipBlanks(literal.opener + 1) == literal.begin && script_.text[literal.opener] == '(';
    const bool isLanguage = callAround(literal.begin,
                                       "get_compiler add_project_arguments add_project_link_arguments "
                                       "add_global_arguments add_global_link_arguments")
                                .has_value();
    if (isLanguage || (enabling && !isName)) change(literal.begin + 1, literal.end - 1, "cpp");
    if (!enabling || isName) return;
    enabledAt_ = std::min(script_.text.find_first_of("\r\n", endOfCall(*enabling)), script_.text.size());
    draft_.insertAfter(enabledAt_,
                       format("\n# Configure with CXX=hipcc.\nadd_project_arguments('-xhip', '{}', language: 'cpp')",
                              replaceAll(kAsLenientAsNvcc, " ", "', '")));
  }

  void convertDependency(uint32_t call) {
    std::set<std::string> flags = {"'-lamdhip64'"};
    for (const Script::Literal& module : script_.literals) {
      if (module.begin < call || module.end > endOfCall(call)) continue;
      const Library* library = findLibrary(module.value);
      if (library != nullptr && !library->hip.empty()) flags.insert(format("'-l{}'", library->hip));
      if (library == nullptr && (module.value.starts_with("cu") || module.value.starts_with("n")))
        draft_.note(Verdict::Left, module.begin, "build", format("HIP has no counterpart of {}", module.value));
    }
    change(call, endOfCall(call),
           format("declare_dependency(compile_args: '-D__HIP_PLATFORM_AMD__', link_args: [{}])",
                  join({flags.begin(), flags.end()}, ", ")));
  }

  /// A target that has arguments for both languages gets one list of both.
  void convertArguments(uint32_t name) {
    const uint32_t colon = script_.skipBlanks(name + 9);
    if (script_.text.substr(colon, 1) != ":") return;
    const auto target =
        callAround(name, "executable library static_library shared_library shared_module both_libraries");
    for (const uint32_t other : script_.placesOf("cpp_args")) {
      const uint32_t otherColon = script_.skipBlanks(other + 8);
      if (!target || other < *target || other > endOfCall(*target) || script_.text.substr(otherColon, 1) != ":")
        continue;
      const uint32_t value = script_.skipBlanks(colon + 1), end = script_.endOfItem(value),
                     comma = script_.skipBlanks(end);
      const uint32_t otherValue = script_.skipBlanks(otherColon + 1);
      draft_.insertBefore(otherValue, "[");
      draft_.insertAfter(script_.endOfItem(otherValue), format(", {}]", draft_.render(value, end)));
      return change(name, script_.text.substr(comma, 1) == "," ? comma + 1 : end, "");
    }
    change(name, name + 9, "cpp_args");
  }

  /// `name` is a method of Meson's module for CUDA.
  void dropArchitectures(uint32_t name) {
    if (name == 0 || script_.text[name - 1] != '.') return;
    uint32_t begin = name - 1;
    while (begin > 0 && isWordCharacter(script_.text[begin - 1])) --begin;
    change(begin, endOfCall(name), "[]");
  }

  const Script script_;
  const FlagContext& context_;
  Draft draft_;
  uint32_t enabledAt_ = 0;  ///< The end of the line that adds the language.
};

}  // namespace

Ported portMeson(std::string_view text, const FlagContext& context) { return Converter(text, context).run(); }

}  // namespace rewarp::port
