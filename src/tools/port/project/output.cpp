#include "tools/port/project/output.h"

#include <filesystem>
#include <map>

#include "support/error.h"
#include "support/file.h"
#include "support/hash.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

using Manifest = std::map<std::string, std::string>;

int permissionsOf(const std::string& path) {
  return path.empty() ? 0644 : static_cast<int>(fs::status(path).permissions()) & 0777;
}

Manifest readManifest(const fs::path& path) {
  Manifest manifest;
  const std::string text = fs::exists(path) ? readFile(path.string()) : "";
  for (const std::string_view line : split(text, '\n'))
    manifest[std::string(line.substr(line.find(' ') + 1))] = line.substr(0, line.find(' '));
  return manifest;
}

void writeManifest(const fs::path& path, const Manifest& manifest) {
  std::string text;
  for (const auto& [file, hash] : manifest) text += format("{} {}\n", hash, file);
  writeFileAtomically(path.string(), text);
}

void writeFile(File& file, const fs::path& target, Manifest& manifest, bool force) {
  fs::create_directories(target.parent_path());
  if (file.kind == File::Link) {
    if (!fs::exists(fs::symlink_status(target))) fs::copy_symlink(file.origin, target);
    return;
  }
  std::string content = file.kind == File::Other ? readFile(file.origin) : file.after;
  const std::optional<std::string> existing =
      fs::exists(target) ? std::optional(readFile(target.string())) : std::nullopt;
  const bool edited = existing && *existing != content && manifest[file.path] != hashOf(*existing);
  if (existing && file.path == kSupportHeaderName && !force) {
    // Files that were ported one by one share the header.
    content = edited ? extendSupportHeader(*existing, sectionsIn(content))
                     : supportHeader(sectionsIn(content) | sectionsIn(*existing));
  } else if (edited && !force) {
    // There is nothing to lose if porting gives what it gave last time.
    if (manifest[file.path] == hashOf(content)) return;
    return file.findings.push_back(
        {Verdict::Left, "edited",
         format("{} holds changes that were not made here, so it was kept; --force replaces it", target.string())});
  }
  if (existing != content) writeFileAtomically(target.string(), content, permissionsOf(file.origin) | 0200);
  if (!edited || force) manifest[file.path] = hashOf(content);
}

}  // namespace

void writeToFolder(Project& project, const std::string& folder, bool force) {
  std::error_code absent;
  if (fs::equivalent(folder, project.folder, absent))
    fail(Status::InvalidValue, "{} is the source's own folder; use --in-place for that", folder);
  fs::create_directories(folder);
  const fs::path manifestPath = fs::path(folder) / kManifestName;
  Manifest manifest = readManifest(manifestPath);
  for (File& file : project.files) writeFile(file, fs::path(folder) / file.path, manifest, force);
  writeManifest(manifestPath, manifest);
}

void replaceKeepingBackup(const std::string& path, std::string_view before, std::string_view after) {
  std::string backup = path + std::string(kBackupSuffix);
  for (int number = 1; fs::exists(backup) && readFile(backup) != before; ++number)
    backup = format("{}{}.{}", path, kBackupSuffix, number);
  writeFileAtomically(backup, before, permissionsOf(path));
  writeFileAtomically(fs::canonical(path).string(), after, permissionsOf(path));
}

void writeInPlace(const Project& project) {
  for (const File& file : project.files) {
    if (!file.changed()) continue;
    if (!file.origin.empty()) {
      replaceKeepingBackup(file.origin, file.before, file.after);
      continue;
    }
    const std::string path = (fs::path(project.folder) / file.path).string();
    writeFileAtomically(path,
                        fs::exists(path) ? extendSupportHeader(readFile(path), sectionsIn(file.after)) : file.after);
  }
}

}  // namespace rewarp::port
