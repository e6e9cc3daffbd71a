#include "support/user_folder.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/error.h"
#include "support/folder.h"
#include "support/hash.h"
#include "support/platform.h"

namespace rewarp {
namespace {

namespace fs = std::filesystem;

template <class Take>
void readInPieces(const std::string& path, Take take) {
  char buffer[1 << 16];
  std::ifstream file(fs::path(path), std::ios::binary);
  while (file.read(buffer, sizeof buffer) || file.gcount() > 0) take(std::string_view(buffer, file.gcount()));
  if (!file.eof()) fail(Status::OperatingSystem, "cannot read {}: {}", path, lastSystemError());
}

/// What `hashOf` gives for its content.
std::string hashOfFile(const std::string& path) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  readInPieces(path, [&](std::string_view piece) { XXH3_128bits_update(&state, piece.data(), piece.size()); });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// Beside the file, so that it is on the same file system, and always the same, so that a later run finds it.
std::string unfinishedNameOf(const std::string& path) {
  const size_t name = path.rfind('/') + 1;
  return format("{}.rewarp-new-{}", path.substr(0, name), hashOf(path.substr(name)));
}

void removeIfPresent(const std::string& path) {
  if (entryAt(path).kind != EntryKind::Absent) removeEntry(path);
}

void writeNewFile(const std::string& path, const Content& content, int mode, const std::string& shownPath) {
  Descriptor file = createFile(path, mode);
  const auto check = [&](bool written) {
    if (!written) fail(Status::OperatingSystem, "cannot write {}: {}", shownPath, lastSystemError());
  };
  const auto write = [&](std::string_view piece) { check(file.writeAll(piece)); };
  content.kind == Content::Copy ? readInPieces(std::string(content.data), write) : write(content.data);
  if (content.durable) flushFile(file, shownPath);
  check(file.close());
}

void replaceEntry(const std::string& path, const Content& content) {
  constexpr int kPrivate = 0600;
  const EntryKind old = entryAt(path).kind;
  if (content.kind == Content::Folder) {
    removeIfPresent(path);
    return createFolder(path, content.mode);
  }
  const std::string unfinished = unfinishedNameOf(path);
  removeIfPresent(unfinished);
  try {
    if (content.kind == Content::Link) {
      createLink(unfinished, std::string(content.data));
    } else {
      writeNewFile(unfinished, content, old == EntryKind::File ? kPrivate : content.mode, path);
      if (old == EntryKind::File) copyAccess(path, unfinished);
    }
    if (old == EntryKind::Folder) removeEntry(path);
    moveEntry(unfinished, path);
  } catch (const Error&) {
    removeFile(unfinished);
    throw;
  }
}

}  // namespace

Fingerprint fingerprintAt(const std::string& path) {
  switch (entryAt(path).kind) {
    case EntryKind::Absent: return kAbsent;
    case EntryKind::File: return "file:" + hashOfFile(path);
    case EntryKind::Link: return "link:" + hashOf(linkTargetOf(path));
    case EntryKind::Folder: return kFolder;
    default: return kSpecial;
  }
}

Fingerprint Content::fingerprint() const {
  switch (kind) {
    case Text: return "file:" + hashOf(data);
    case Copy: return "file:" + hashOfFile(std::string(data));
    case Link: return "link:" + hashOf(data);
    default: return kFolder;
  }
}

UserFolder::UserFolder(const std::string& path) : path_(path), lock_(path) {}

std::string UserFolder::pathOf(const std::string& path) const {
  if (!staysInside(path)) fail(Status::InvalidValue, "{} lies outside {}", path, path_);
  return path_ + (path_.ends_with('/') ? "" : "/") + path;
}

std::optional<std::string> UserFolder::obstacleTo(const std::string& path) const {
  for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    const EntryKind kind = entryAt(pathOf(path.substr(0, end))).kind;
    if (kind != EntryKind::Folder && kind != EntryKind::Absent) return path.substr(0, end);
  }
  return std::nullopt;
}

Fingerprint UserFolder::fingerprintOf(const std::string& path) const {
  return obstacleTo(path) ? kAbsent : fingerprintAt(pathOf(path));
}

std::vector<std::string> UserFolder::namesIn(const std::string& path) const {
  std::vector<std::string> names;
  if (!path.empty() && (obstacleTo(path) || entryAt(pathOf(path)).kind != EntryKind::Folder)) return names;
  for (const fs::directory_entry& entry : fs::directory_iterator(pathOf(path)))
    names.push_back(entry.path().filename().string());
  std::ranges::sort(names);
  return names;
}

void UserFolder::prepare(const std::string& path, const Fingerprint& expected) const {
  if (const auto obstacle = obstacleTo(path))
    fail(Status::IllegalState, "cannot write {}: {} is a link or a file", pathOf(path), pathOf(*obstacle));
  if (fingerprintOf(path) != expected)
    fail(Status::IllegalState, "{} is not as Rewarp last saw it, so it was kept", pathOf(path));
  if (const size_t name = path.rfind('/'); name != std::string::npos) ensureFolder(pathOf(path.substr(0, name)));
}

void UserFolder::put(const std::string& path, const Content& content, const Fingerprint& expected) const {
  prepare(path, expected);
  replaceEntry(pathOf(path), content);
}

void UserFolder::move(const std::string& from, const std::string& to, const Fingerprint& expected) const {
  if (obstacleTo(from)) fail(Status::IllegalState, "{} lies behind a link", pathOf(from));
  prepare(to, expected);
  moveEntry(pathOf(from), pathOf(to));
}

void UserFolder::remove(const std::string& path, const Fingerprint& expected) const {
  if (expected == kAbsent) return;
  prepare(path, expected);
  removeEntry(pathOf(path));
}

void UserFolder::removeIfEmpty(const std::string& path) const {
  if (fingerprintOf(path) == kFolder && namesIn(path).empty()) removeEntry(pathOf(path));
}

void UserFolder::removeUnfinished(const std::string& path) const {
  if (!obstacleTo(path)) removeIfPresent(unfinishedNameOf(pathOf(path)));
}

bool staysInside(std::string_view path) {
  if (kOnWindows && path.find_first_of("\\:") != std::string_view::npos) return false;
  return !path.starts_with('/') && format("/{}/", path).find("/../") == std::string::npos;
}

bool liesWithin(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder.ends_with('/') || path[folder.size()] == '/');
}

const std::string& ensureFolder(const std::string& path, int mode) {
  std::error_code absent;
  if (fs::is_directory(path, absent)) return path;
  const fs::path given = path, parent = (given.has_filename() ? given : given.parent_path()).parent_path();
  if (parent.has_relative_path()) ensureFolder(parent.string());
  try {
    createFolder(path, mode);
  } catch (const Error&) {
    // Commands that run side by side, as under make -j, may all set out to create it.
    if (!fs::is_directory(path, absent)) throw;
  }
  return path;
}

void writeOutput(const std::string& path, std::string_view text, int mode) {
  // The links in /dev and /proc stand for files that are open, which their readers would not see replaced.
  const bool namesStream = path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
  const bool namesWindowsDevice = kOnWindows && (path.starts_with(R"(\\.\)") || path == "NUL" || path == "nul");
  const std::string real = realPath(path);
  const EntryKind kind = namesStream || namesWindowsDevice ? EntryKind::Other : entryAt(real).kind;
  if (kind == EntryKind::File || kind == EntryKind::Absent) return replaceEntry(real, {.data = text, .mode = mode});
  Descriptor output = openForOutput(path);
  if (!output.writeAll(text) || !output.close())
    fail(Status::OperatingSystem, "cannot write {}: {}", path, lastSystemError());
}

}  // namespace rewarp
