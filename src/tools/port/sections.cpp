#include "tools/port/sections.h"

#include <algorithm>
#include <array>
#include <map>

#include "support/error.h"
#include "tools/port/resources.h"
#include "tools/port/source/source.h"

namespace rewarp::port {
namespace {

/// A section comes after those that it needs.
constexpr auto kNames = std::to_array<std::string_view>(
    {"version",     "base",       "preference",   "barriers",    "thrust",    "errors",  "warp",   "either",
     "votes",       "properties", "runtime",      "compilation", "modules",   "launch",  "groups", "arrays",
     "textures",    "packed",     "memory",       "rounding",    "overloads", "updates", "narrow", "half",
     "library",     "ptx",        "instructions", "tiles",       "matrix",    "minimum", "turns",  "conversions",
     "maths",       "extremes",   "vectors",      "wide",        "atomics",   "clocks",  "nvml",   "dnn",
     "convolution", "layers",     "fp8",          "descriptors", "draws",     "order"});

constexpr Sections bitOf(size_t section) { return Sections{1} << section; }

void expandBraces(std::string_view pattern, std::vector<std::string>& names) {
  const size_t open = pattern.find('{'), close = pattern.find('}');
  if (open == kNowhere) {
    names.emplace_back(pattern);
    return;
  }
  for (size_t begin = open + 1; begin <= close;) {
    const size_t end = pattern.find_first_of(",}", begin);
    expandBraces(
        format("{}{}{}", pattern.substr(0, open), pattern.substr(begin, end - begin), pattern.substr(close + 1)),
        names);
    begin = end + 1;
  }
}

std::string ourName(std::string_view name) {
  if (name.starts_with("cuda::")) return "rewarp_cuda::" + std::string(name.substr(name.rfind(':') + 1));
  name = name.substr(name.find_first_not_of('_'));
  name = name.substr(0, name.find_last_not_of('_') + 1);
  return (upperCase(name) == name ? "REWARP_" : "rewarp_") + std::string(name);
}

std::string guardOf(size_t section) { return "REWARP_HIP_" + upperCase(kNames[section]); }

struct Catalogue {
  std::array<std::string, kNames.size()> code;
  std::array<Sections, kNames.size()> needs{};
  std::map<std::string, Provision> provisions;
  std::map<std::string, Sections, std::less<>> declarations;
  std::vector<std::string> conditionWords;

  Catalogue() {
    for (size_t section = 0; section < kNames.size(); ++section) read(section);
    declarations["rewarp_launch"] = sectionNamed("launch");
    declarations["REWARP_EARLY_ON_HOST"] = sectionNamed("order");
    declarations["REWARP_OWN"] = sectionNamed("preference");
    declarations["REWARP_EITHER"] = sectionNamed("either");
    declarations["rewarp_braced"] = sectionNamed("vectors");
    declarations["REWARP_AFTER_WAITING_WHILE"] = sectionNamed("turns");
  }

  void read(size_t section) {
    std::vector<std::string> when;
    std::string_view text = resource(std::string(kNames[section]) + ".h");
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n') + 1);
      text.remove_prefix(line.size());
      const std::vector<std::string_view> words = split(line.substr(0, line.size() - 1), ' ');
      if (words.size() < 3 || words[0] != "//" || !isAmong(words[1], "Needs: When: Replaces: Extends: Keeps: Wraps:")) {
        code[section] += line;
        continue;
      }
      std::vector<std::string> names;
      for (size_t i = 2; i < words.size(); ++i) expandBraces(words[i], names);
      for (const std::string& name : names) declare(section, words[1], name, when);
    }
  }

  void declare(size_t section, std::string_view verb, const std::string& name, std::vector<std::string>& when) {
    if (verb == "Needs:") {
      needs[section] |= sectionNamed(name);
    } else if (verb == "When:") {
      when.push_back(name);
      conditionWords.push_back(name);
    } else if (verb == "Wraps:") {
      code[section] += format("#ifndef {0}\n#define {0}(...) rewarp_noted({0}(__VA_ARGS__))\n#endif\n", name);
    } else if (verb == "Keeps:") {
      provisions[name] = {Provision::Keeps, bitOf(section), name, when};
    } else {
      provisions[name] = {verb == "Extends:" ? Provision::Extends : Provision::Replaces, bitOf(section), ourName(name),
                          when};
      declarations[ourName(name)] = bitOf(section);
    }
  }
};

const Catalogue& catalogue() {
  static const Catalogue instance;
  return instance;
}

constexpr std::string_view kHiding = "#pragma push_macro(";

/// Hides the macros whose names the code uses, such as T or N, until its end.
std::string shielded(const std::string& code, const MacroNames& macros) {
  const Source source("", code);
  MacroNames clashing;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    const std::string_view word = source[i];
    const bool isMeant = word.starts_with('_') || lowerCase(word).starts_with("hip") || word.starts_with("REWARP_");
    if (macros.contains(word) && !isMeant) clashing.emplace(word);
  }
  std::string before, after;
  for (const std::string& name : clashing) {
    before += format("{0}\"{1}\")\n#undef {1}\n", kHiding, name);
    after += format("#pragma pop_macro(\"{}\")\n", name);
  }
  return before + code + after;
}

}  // namespace

const std::map<std::string, Provision>& provisions() { return catalogue().provisions; }

Sections sectionDeclaring(std::string_view name) {
  const auto found = catalogue().declarations.find(name);
  return found == catalogue().declarations.end() ? 0 : found->second;
}

const std::vector<std::string>& conditionWords() { return catalogue().conditionWords; }

Sections sectionNamed(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  ensure(found != kNames.end(), "the support header has the section");
  return bitOf(found - kNames.begin());
}

bool suitC(Sections sections) {
  static const Sections kForC =
      sectionNamed("version") | sectionNamed("base") | sectionNamed("errors") | sectionNamed("properties");
  return (sections & ~kForC) == 0;
}

std::string supportCode(Sections sections, Sections present) {
  for (size_t i = kNames.size(); i-- > 0;) sections |= (sections >> i & 1) != 0 ? catalogue().needs[i] : 0;
  std::string code;
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (((sections & ~present) >> i & 1) == 0) continue;
    // The header may be included from inside extern "C".
    const bool needsCpp = !suitC(bitOf(i));
    code += format("#if !defined({0}){1}\n#define {0}\n", guardOf(i), needsCpp ? " && defined(__cplusplus)" : "");
    code += needsCpp ? format("extern \"C++\" {{\n{}}}\n", catalogue().code[i]) : catalogue().code[i];
    code += format("#endif  // {}\n\n", guardOf(i));
  }
  return code;
}

std::string supportHeader(Sections sections, const MacroNames& macros) {
  return "// What this program needs of CUDA that HIP lacks. `rewarp port` wrote it; you may use it as you wish.\n\n" +
         shielded(supportCode(sections), macros);
}

std::string extendSupportHeader(const std::string& header, std::string_view wanted) {
  return header + shielded(supportCode(sectionsIn(wanted), sectionsIn(header)), macrosHiddenIn(wanted));
}

MacroNames macrosHiddenIn(std::string_view header) {
  MacroNames names;
  for (const std::string_view line : split(header, '\n')) {
    if (line.starts_with(kHiding) && split(line, '"').size() == 3) names.emplace(split(line, '"')[1]);
  }
  return names;
}

Sections sectionsIn(std::string_view text) {
  Sections sections = 0;
  for (size_t i = 0; i < kNames.size(); ++i) sections |= contains(text, "#define " + guardOf(i)) ? bitOf(i) : 0;
  return sections;
}

}  // namespace rewarp::port
