#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

/// The support header, rewarp_hip.h, is put together from the files in header/. Comment lines in them say how:
///
///     // Needs: SECTION...   sections that must come first
///     // Replaces: NAME...   CUDA's names that become rewarp_NAME; braces list alternatives, as in a shell
///     // Extends: NAME...    the same, but only for calls with a number of arguments that HIP does not take
///     // Keeps: NAME...      names that stay, and for which the section adds overloads
///     // Wraps: NAME...      HIP's functions whose status passes through rewarp_noted
///     // When: WORD...       limits the lines after it to projects with one of these words (see Facts::words)
namespace rewarp::port {

/// One bit for each section.
using Sections = uint64_t;

constexpr std::string_view kSupportHeaderName = "rewarp_hip.h";

struct Provision {
  enum Kind : uint8_t { Replaces, Extends, Keeps } kind = Replaces;
  Sections section = 0;
  std::string name;  ///< What the ported program says.
  std::vector<std::string> when;
};

/// By CUDA's name.
const std::map<std::string, Provision>& provisions();
/// The section that declares a name of ours, such as rewarp_shfl_sync, or 0.
Sections sectionDeclaring(std::string_view name);
const std::vector<std::string>& conditionWords();
Sections sectionNamed(std::string_view name);
/// Whether a C compiler can use them.
bool suitC(Sections sections);

/// The sections and all that they need but for those `present`, each with its own include guard.
std::string supportCode(Sections sections, Sections present = 0);

using MacroNames = std::set<std::string, std::less<>>;

/// `macros` are the project's own. The header hides those that would change its code.
std::string supportHeader(Sections sections, const MacroNames& macros);
MacroNames macrosHiddenIn(std::string_view header);
/// Appends what only the header `wanted` has, so that edits by hand and what other files need are kept.
std::string extendSupportHeader(const std::string& header, std::string_view wanted);
/// What `supportCode` put into a text.
Sections sectionsIn(std::string_view text);

}  // namespace rewarp::port
