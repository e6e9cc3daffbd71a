#include "tools/port/project/project.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>
#include <utility>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "tools/port/project/build_files.h"
#include "tools/port/project/dual.h"
#include "tools/port/project/tree.h"
#include "tools/port/ptx/translate.h"
#include "tools/port/resources.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

/// The folder that a file's path starts from, as the user named it.
std::string folderOfPaths(const File& file) {
  const std::string folder = file.origin.substr(0, file.origin.size() - file.path.size());
  return folder.empty() ? "." : folder;
}

/// Adds the headers that a file includes and that can be found, so that a single file brings what it needs.
void addIncludes(Project& project, size_t index, const Source& source, const Request& request) {
  for (const Directive& directive : source.directives) {
    const std::string_view spelled = source.included(directive);
    if (spelled.empty()) continue;
    const fs::path name = spelled.substr(1, spelled.size() - 2);
    std::string folder = folderOfPaths(project.files[index]);
    fs::path path = fs::path(project.files[index].path).parent_path() / name;
    std::error_code absent;
    bool found = spelled[0] == '"' && fs::is_regular_file(folder / path, absent);
    for (size_t i = 0; !found && i < request.includeFolders.size() && !findHeader(name.generic_string()); ++i) {
      folder = request.includeFolders[i], path = name;
      found = fs::is_regular_file(folder / path, absent);
    }
    if (!found) continue;
    const auto leave = [&](std::string_view rule, const std::string& message) {
      Draft draft(source.text);
      draft.note(Verdict::Left, directive.offset, rule, message);
      project.files[index].findings.push_back(draft.takeFindings()[0]);
    };
    const std::string relative = path.lexically_normal().generic_string();
    const auto namesake = std::ranges::find(project.files, relative, &File::path);
    if (relative.starts_with("../") || path.is_absolute()) {
      leave("include", format("{} lies outside this file's folder; port a folder that holds both", spelled));
    } else if (namesake == project.files.end()) {
      const File::Kind kind = kindOf(relative) == File::Support ? File::Support : File::Code;
      project.files.push_back(setAsideIfForeign(readProjectFile(folder, relative, kind)));
    } else if (realPath(namesake->origin) != realPath((folder / path).string())) {
      leave("collision", format("{} is {}, but {} already has that name; port a folder that holds both", spelled,
                                (folder / path).generic_string(), namesake->origin));
    }
  }
}

/// A file that code includes is code, whatever its name ends in. `others` holds the remaining files, by name.
void promoteIncludes(Project& project, const Source& source, std::multimap<std::string, size_t>& others,
                     std::deque<size_t>& pending) {
  for (const Directive& directive : source.directives) {
    const std::string_view spelled = source.included(directive);
    if (spelled.empty()) continue;
    const std::string name(fileNameOf(spelled.substr(1, spelled.size() - 2)));
    // <random> is not the script of that name.
    if (spelled[0] == '<' && extensionOf(name).empty()) continue;
    const auto [first, last] = others.equal_range(name);
    for (auto other = first; other != last; ++other) {
      File& file = project.files[other->second];
      file.kind = File::Code;
      file.after = file.before = readFile(file.origin);
      pending.push_back(other->second);
    }
    others.erase(first, last);
  }
}

/// A file that a Makefile includes is a Makefile too, whatever its name.
void promoteMakeIncludes(Project& project) {
  for (bool found = true; std::exchange(found, false);) {
    std::set<std::string, std::less<>> names;
    for (const File& file : project.files) {
      if (file.kind != File::Makefile) continue;
      for (const std::string_view line : split(file.before, '\n')) {
        const std::string spaced = replaceAll(replaceAll(line, "\t", " "), "\r", " ");
        const std::vector<std::string_view> words = split(spaced, ' ');
        if (words.empty() || !isAmong(words[0], "include -include sinclude")) continue;
        for (size_t i = 1; i < words.size(); ++i) names.emplace(fileNameOf(words[i]));
      }
    }
    for (File& file : project.files) {
      // NAME.inc passes for code by its name.
      const bool isUnknown = file.kind == File::Other || (file.kind == File::Code && extensionOf(file.path) == ".inc");
      if (!isUnknown || !names.contains(fileNameOf(file.path))) continue;
      file.kind = File::Makefile;
      file.after = file.before = readFile(file.origin);
      found = true;
    }
  }
}

void adopt(File& file, Ported ported) {
  file.after = std::move(ported.text);
  file.originalLines = std::move(ported.originalLines);
  file.findings.insert(file.findings.end(), ported.findings.begin(), ported.findings.end());
}

void portPtxFile(File& file, const Options& options) {
  if (!isPtxModule(file.before)) return;
  if (options.dual) return file.leave("code-in-string", "one file cannot be both PTX and HIP; port it by itself");
  try {
    adopt(file, {translateModule(file.before), {{Verdict::Changed, "code-in-string", "this PTX became HIP"}}});
  } catch (const Error& error) {
    file.findings.push_back(
        {Verdict::Left, "code-in-string", format("this PTX cannot be translated: {}", error.what())});
  }
}

/// Reports the first place at which a file that is not converted builds with nvcc.
void leaveBuildFile(File& file, std::string_view text, std::string_view reason) {
  const size_t at = std::min({text.find("nvcc"), text.find("CudaCompile"), text.find("CUDAExtension"),
                              file.kind == File::Meson ? text.find("'cuda'") : kNowhere});
  if (at == kNowhere) return;
  Draft draft(text);
  draft.note(Verdict::Left, at, "build", format("this builds with nvcc, and {}", reason));
  file.findings = draft.takeFindings();
}

void addSupportFile(Project& project, std::string_view name, std::string text) {
  const auto found = std::ranges::find(project.files, name, &File::path);
  if (found == project.files.end())
    return project.files.push_back({File::Support, std::string(name), "", "", std::move(text)});
  if (name == kSupportHeaderName && (sectionsIn(text) & ~sectionsIn(found->before)) != 0)
    found->after = extendSupportHeader(found->before, text);
  if (name.starts_with(format("{}/", kStandInFolder))) found->after = std::move(text);
}

void portBuildFile(File& file, const FlagContext& context) {
  const bool isExtension = file.kind == File::SetupPy && contains(file.before, "CUDAExtension");
  const bool isScript = isAmong(extensionOf(file.path), ".sh .bat .vcxproj .bazel .bzl .ac .am .pro") ||
                        isAmong(lowerCase(fileNameOf(file.path)), "setup.py build sconstruct");
  if (file.kind == File::CMake) {
    adopt(file, portCMake(file.path, file.before, context));
  } else if (file.kind == File::Presets) {
    adopt(file, portPresets(file.before, context));
  } else if (file.kind == File::Makefile) {
    adopt(file, portMakefile(file.path, file.before, context));
  } else if (context.dual && (isExtension || file.kind == File::Meson)) {
    leaveBuildFile(file, file.before, "--dual converts only CMake files and Makefiles");
  } else if (file.kind == File::Meson) {
    adopt(file, portMeson(file.before, context));
  } else if (isExtension) {
    adopt(file, portSetupPy(file.before, context));
  } else if (isScript && (file.kind == File::Other || file.kind == File::SetupPy)) {
    leaveBuildFile(file, readFile(file.origin), "only CMake, make, Meson and PyTorch's CUDAExtension are converted");
  }
}

void portBuildFiles(Project& project, const Facts& facts, Sections sections) {
  const auto isCudaInC = [](const File& file) { return file.usesCuda && isCFile(file.path); };
  const FlagContext context{.needsCpp17 = !suitC(sections) || facts.includes("thrust") || facts.includes("cub"),
                            .needsHiprtc = facts.has("#ptx"),
                            .hasCudaInC = std::ranges::any_of(project.files, isCudaInC),
                            .dual = facts.options.dual};
  bool needsModule = false, needsWrappers = false;
  std::vector<std::string> cudaFiles;
  for (File& file : project.files) {
    portBuildFile(file, context);
    if (file.kind == File::Ptx && facts.has("#ptx")) portPtxFile(file, facts.options);
    if (file.kind == File::Code && file.path.ends_with(".cu")) cudaFiles.push_back(file.path);
    needsModule |= file.kind == File::CMake && contains(file.after, kCMakeModuleName);
    needsWrappers |= file.kind == File::Meson && contains(file.after, format(".cu{}", kMesonSuffix));
  }
  // Beside a build that was converted, scripts are most often for continuous integration.
  const bool isConverted =
      std::ranges::any_of(project.files, [](const File& file) { return file.isBuildFile() && file.changed(); });
  for (File& file : project.files) {
    if (isConverted && file.kind == File::Other && !file.findings.empty()) file.findings[0].verdict = Verdict::Hint;
  }
  if (needsModule) addSupportFile(project, kCMakeModuleName, std::string(resource(kCMakeModuleName)));
  for (const std::string& path : cudaFiles) {
    if (needsWrappers)
      addSupportFile(project, path + std::string(kMesonSuffix), format("#include \"{}\"\n", fileNameOf(path)));
  }
}

void findLibraries(Project& project, const Facts& facts, Sections sections) {
  for (const std::string_view library : split("nvrtc cublas cublasLt cufft curand cusparse cusolver nccl cudnn", ' ')) {
    if (facts.includes(library)) project.libraries.emplace(library);
  }
  if (facts.includes("nvtx")) project.libraries.emplace("nvToolsExt");
  if (facts.includes("nvml")) project.libraries.emplace("nvidia-ml");
  if (facts.includes("driver")) project.libraries.emplace("cuda");
  if ((sections & sectionNamed("modules")) != 0) project.libraries.emplace("nvrtc");
}

/// Those that its code defines, and its build files with -D.
MacroNames macrosOf(const Project& project, const Facts& facts) {
  MacroNames names;
  for (const auto& [name, definitions] : facts.macros.definitions()) names.emplace(name);
  for (const File& file : project.files) {
    const std::string& text = file.before;
    for (size_t at = text.find("-D"); file.isBuildFile() && at != kNowhere; at = text.find("-D", at + 2)) {
      const auto name = text.begin() + static_cast<ptrdiff_t>(at) + 2;
      names.emplace(name, std::find_if_not(name, text.end(), isWordCharacter));
    }
  }
  return names;
}

/// `owners` has the file of each source. Returns what they need in the support header.
Sections portSources(Project& project, const std::deque<Source>& sources, const std::vector<size_t>& owners,
                     const Facts& facts) {
  Sections sections = 0;
  DualTree dual(facts);
  std::vector<Ported> ports;
  for (const Source& source : sources) {
    sections |= ports.emplace_back(portSource(source, facts)).sections;
    if (facts.options.dual) dual.learn(source, ports.back());
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    File& file = project.files[owners[i]];
    file.usesCuda = !ports[i].edits.empty();
    adopt(file, facts.options.dual ? dual.merge(sources[i], ports[i]) : std::move(ports[i]));
  }
  if (sections != 0) addSupportFile(project, kSupportHeaderName, supportHeader(sections, macrosOf(project, facts)));
  if (!facts.options.dual) return sections;
  for (const auto& [path, text] : dual.standIns(sections != 0)) addSupportFile(project, path, text);
  return sections;
}

Project read(const Request& request) {
  Project project{.folder = request.source, .isSingleFile = !fs::is_directory(request.source)};
  if (!project.isSingleFile) {
    project.files = readTree(request.source, request.output);
    promoteMakeIncludes(project);
    return project;
  }
  const fs::path source = request.source;
  project.folder = source.has_parent_path() ? source.parent_path().string() : ".";
  const File::Kind kind = kindOf(source.filename().string());
  project.files.push_back(readProjectFile(project.folder, source.filename().string(),
                                          File{.kind = kind}.isBuildFile() ? kind : File::Code));
  if (!asText(project.files[0].before)) fail(Status::InvalidValue, "{} is not a text file", request.source);
  return project;
}

}  // namespace

size_t Project::count(Verdict verdict) const {
  size_t total = 0;
  for (const File& file : files)
    total += std::count_if(file.findings.begin(), file.findings.end(),
                           [&](const Finding& one) { return one.verdict == verdict; });
  return total;
}

std::optional<std::string> asText(const std::string& bytes) {
  const bool little = bytes.starts_with("\xFF\xFE");
  std::string text = bytes;
  if (little || bytes.starts_with("\xFE\xFF")) {
    std::u16string units;
    for (size_t i = 0; i + 1 < bytes.size(); i += 2)
      units += static_cast<char16_t>(static_cast<uint8_t>(bytes[i + (little ? 1 : 0)]) << 8 |
                                     static_cast<uint8_t>(bytes[i + (little ? 0 : 1)]));
    try {
      const std::u8string converted = fs::path(units).u8string();
      text.assign(converted.begin(), converted.end());
    } catch (const fs::filesystem_error&) {
      return std::nullopt;
    }
  }
  if (text.find('\0') != kNowhere || text.size() >= kNone / 2) return std::nullopt;
  return text;
}

Project portProject(const Request& request) {
  Project project = read(request);
  std::deque<Source> sources;
  std::vector<const Source*> pointers;
  std::vector<size_t> owners;
  std::deque<size_t> pending;
  std::multimap<std::string, size_t> others;
  for (size_t seen = 0; seen < project.files.size() || !pending.empty();) {
    for (; seen < project.files.size(); ++seen) {
      if (project.files[seen].kind == File::Code) pending.push_back(seen);
      if (project.files[seen].kind == File::Other) others.emplace(fileNameOf(project.files[seen].path), seen);
    }
    if (pending.empty()) break;
    const size_t i = pending.front();
    pending.pop_front();
    std::optional<std::string> text = asText(project.files[i].before);
    if (!text) {
      project.files[i].findings.push_back({Verdict::Left, "binary", "this is not a text file, so it stays as it is"});
      continue;
    }
    if (text->size() != project.files[i].before.size())
      project.files[i].findings.push_back(
          {Verdict::Changed, "encoding", "UTF-16, which clang cannot read, became UTF-8"});
    pointers.push_back(&sources.emplace_back(project.files[i].path, std::move(*text)));
    owners.push_back(i);
    if (project.isSingleFile) addIncludes(project, i, sources.back(), request);
    promoteIncludes(project, sources.back(), others, pending);
  }
  const auto isPtx = [](const File& file) { return file.kind == File::Ptx; };
  const Facts facts(pointers, request.options, std::any_of(project.files.begin(), project.files.end(), isPtx));
  const Sections sections = portSources(project, sources, owners, facts);
  portBuildFiles(project, facts, sections);
  findLibraries(project, facts, sections);
  project.isDual = request.options.dual;
  project.launchesFromDevice = facts.has("#launch");
  return project;
}

}  // namespace rewarp::port
