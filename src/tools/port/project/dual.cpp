#include "tools/port/project/dual.h"

#include <algorithm>

#include "support/format.h"
#include "support/user_folder.h"
#include "tools/port/project/guards.h"

namespace rewarp::port {
namespace {

constexpr Guard kGuard = {"#ifdef __HIP_PLATFORM_AMD__", "#else  // CUDA", "#endif  // HIP or CUDA"};
constexpr std::string_view kNamesHeader = "rewarp_names.h";

/// Finds tokens by where they stand in the text.
class Places {
 public:
  explicit Places(const Source& source) : source_(source) {
    for (Index i = 1; i < source.tokens.size(); ++i) {
      if (!source.is(i, TokenKind::End)) order_.push_back(i);
    }
    std::ranges::sort(order_, {}, [&](Index i) { return source.tokens[i].offset; });
  }

  const std::vector<Index>& inOrder() const { return order_; }

  /// The token that an edit replaces, if that is all that it does. Otherwise kNone.
  Index replacedBy(const Edit& edit) const {
    const auto found =
        std::ranges::lower_bound(order_, edit.begin, {}, [&](Index i) { return source_.tokens[i].offset; });
    const bool isExact = found != order_.end() && source_.tokens[*found].offset == edit.begin &&
                         source_.tokens[*found].end() == edit.end;
    return isExact ? *found : kNone;
  }

  /// The lines that begin neither in a token nor in a comment.
  std::vector<uint32_t> cuts() const {
    const std::string_view text = source_.text;
    std::vector<uint32_t> cuts;
    auto token = order_.begin();
    size_t at = 0;
    for (const uint32_t line : logicalLinesOf(text)) {
      while (at < line) {
        if (token != order_.end() && source_.tokens[*token].offset <= at) {
          at = std::max<size_t>(at, source_.tokens[*token++].end());
        } else if (text.substr(at, 2) == "/*") {
          at = std::min(text.find("*/", at + 2), text.size()) + 2;
        } else {
          at = text.substr(at, 2) == "//" ? std::min(text.find_first_of("\r\n", at), text.size()) : at + 1;
        }
      }
      if (at == line) cuts.push_back(line);
    }
    return cuts;
  }

 private:
  const Source& source_;
  std::vector<Index> order_;
};

bool isInCondition(const Source& source, Index token) {
  const Index directive = source.tokens[token].directive;
  return directive != kNone && isAmong(source.directives[directive].name, "if ifdef ifndef elif elifdef elifndef");
}

/// Whether a macro of the token's name would do what the edit does.
bool isPlainRenaming(const Source& source, Index token, const Edit& edit) {
  const std::string_view name = source[token];
  // Other people's headers look at these, and would take the compiler for nvcc.
  const bool tellsCompiler = name.starts_with("__CUDA") || name.starts_with("__NVCC") || name.starts_with("__cuda");
  return source.isIdentifier(token) && (findName(name) != nullptr || name == "cub") && !tellsCompiler &&
         !edit.text.empty() && std::ranges::all_of(edit.text, isWordCharacter) && source[token - 1] != "##" &&
         source[token + 1] != "##" && !source.isTestedForDefinition(token);
}

/// A condition cannot stand twice, so it asks for both names. The one that is not defined counts as zero.
void askForBoth(const Source& source, Index token, const std::string& other, Draft& draft) {
  const Directive& directive = source.directives[source.tokens[token].directive];
  if (source.mentions(directive.tokens, other)) return;
  const std::string either = format("defined({}) || defined({})", source[token], other);
  const Token& name = source.tokens[token];
  if (directive.name.ends_with("def")) {
    const auto begin = static_cast<uint32_t>(directive.name.data() - source.text.data());
    const bool isNegated = directive.name.ends_with("ndef");
    draft.replace(begin, name.end(),
                  format("{} {}", directive.name.starts_with("el") ? "elif" : "if",
                         isNegated ? format("!({})", either) : either));
  } else if (source.isTestedForDefinition(token)) {
    const Index margin = source[token - 1] == "(" ? 1 : 0;
    draft.replace(source.tokens[token - 1 - margin].offset, source.tokens[token + margin].end(),
                  format("({})", either));
  } else {
    draft.replace(name.offset, name.end(), format("({} + {})", source[token], other));
  }
}

}  // namespace

void DualTree::learn(const Source& source, const Ported& ported) {
  const Places places(source);
  auto edit = ported.edits.begin();
  for (const Index i : places.inOrder()) {
    const Token& token = source.tokens[i];
    while (edit != ported.edits.end() && edit->end <= token.offset) ++edit;
    const std::optional<Header> header = facts_.headerAt(source, i);
    const std::string name(header ? source[i].substr(1, source[i].size() - 2) : "");
    if (header && !header->hip.empty() && staysInside(name)) headers_[replaceAll(name, "\\", "/")] = header->hip;
    if (edit == ported.edits.end() || edit->begin > token.offset) {
      const bool isCondition = source.isIdentifier(i) && source.isTestedForDefinition(i);
      if (source.isIdentifier(i) && !isCondition && (findName(source[i]) != nullptr || source[i] == "cub"))
        kept_.insert(source[i]);
    } else if (places.replacedBy(*edit) == i && isPlainRenaming(source, i, *edit)) {
      ++targets_[source[i]][edit->text];
    }
  }
}

std::string_view DualTree::macroFor(std::string_view name) const {
  const auto found = targets_.find(name);
  if (found == targets_.end() || kept_.contains(name)) return "";
  return std::ranges::max_element(found->second, {}, [](const auto& target) { return target.second; })->first;
}

Ported DualTree::merge(const Source& source, const Ported& ported) const {
  const Places places(source);
  Draft draft(source.text);
  std::vector<Edit> guarded, renamings;
  for (const Edit& edit : ported.edits) {
    const Index token = places.replacedBy(edit);
    if (edit.text == kIncludeOfCuda) {
      draft.insertAfter(edit.begin, edit.text);
    } else if (token != kNone && isPlainRenaming(source, token, edit) && macroFor(source[token]) == edit.text) {
      renamings.push_back(edit);
    } else if (source.isIdentifier(token) && isInCondition(source, token)) {
      askForBoth(source, token, edit.text, draft);
    } else if (!source.is(token, TokenKind::HeaderName)) {
      guarded.push_back(edit);
    }
  }
  guardEdits(source.text, guarded, renamings, places.cuts(), kGuard, draft);
  Ported merged = outcomeOf(draft, ported.sections);
  merged.findings = ported.findings;
  return merged;
}

std::map<std::string, std::string> DualTree::standIns(bool hasSupportHeader) const {
  std::map<std::string, std::string> headers = headers_, files;
  headers.emplace("cuda_runtime.h", "hip/hip_runtime.h");
  std::set<std::string> early;
  for (const auto& [cuda, hip] : headers) {
    early.insert(format("#if __has_include(<{0}>)\n#include <{0}>\n#endif\n", hip));
    if (cuda == hip) continue;
    files[format("{}/{}", kStandInFolder, cuda)] =
        format("#include \"{}{}\"\n#include <{}>\n", wayUpFrom(cuda), kNamesHeader, hip);
  }
  std::string& names = files[format("{}/{}", kStandInFolder, kNamesHeader)];
  names = format(
      "// CUDA's names, for a build with HIP, which finds this folder's headers in place of CUDA's.\n"
      "// `rewarp port --dual` wrote it; you may use it as you wish.\n"
      "#ifndef REWARP_NAMES_H\n#define REWARP_NAMES_H\n\n"
      "#ifndef __HIP_PLATFORM_AMD__\n#define __HIP_PLATFORM_AMD__\n#endif\n"
      "#define HIPBLAS_V2\n#include <hip/hip_runtime.h>\n{}\n"
      "// AMD's headers use some of these names themselves, so they come first.\n#ifdef __HIPCC__\n#include "
      "<math.h>\n{}#endif\n\n",
      hasSupportHeader ? format("#include \"../{}\"\n", kSupportHeaderName) : "",
      join({early.begin(), early.end()}, ""));
  for (const auto& [name, counts] : targets_) {
    if (!macroFor(name).empty()) names += format("#define {} {}\n", name, macroFor(name));
  }
  names += "\n#endif\n";
  return files;
}

}  // namespace rewarp::port
