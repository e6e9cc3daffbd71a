#include "support/managed_folder.h"

#include <charconv>

#include "support/error.h"
#include "support/file.h"

namespace rewarp {
namespace {

constexpr std::string_view kFormat = "rewarp-manifest ", kFirstLine = "rewarp-manifest 2";
constexpr size_t kHashDigits = 32, kFields = 5;

int numberIn(std::string_view digits, int base) {
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return number;
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool isSpecial = c == '%' || c == '\t' || c == '\n' || c == '\r';
    result += isSpecial ? format("%{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::vector<std::string> fieldsOf(std::string_view line) {
  std::vector<std::string> fields(1);
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\t') {
      fields.emplace_back();
    } else if (line[i] == '%') {
      fields.back() += static_cast<char>(numberIn(line.substr(i + 1, 2), 16));
      i += 2;
    } else {
      fields.back() += line[i];
    }
  }
  return fields;
}

std::string lineOf(const char* state, const std::string& path, const ManagedFolder::Record& record) {
  return format("{}\t{}\t{:o}\t{}\t{}\n", state, record.fingerprint, record.mode, escaped(record.source),
                escaped(path));
}

}  // namespace

ManagedFolder::ManagedFolder(const std::string& path, std::string manifestName)
    : folder_(path), manifestName_(std::move(manifestName)) {
  load();
}

void ManagedFolder::load() {
  const std::string path = folder_.pathOf(manifestName_);
  if (entryAt(path).kind == EntryKind::Absent) return;
  const std::string text = readFile(path);
  const bool isVersion1 = !text.starts_with(kFormat);
  // A last line without its end was cut off.
  for (size_t begin = 0, end = 0; (end = text.find('\n', begin)) != std::string::npos; begin = end + 1) {
    std::string_view line = std::string_view(text).substr(begin, end - begin);
    // Git may have changed the line ends.
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (isVersion1) {
      if (line.find(' ') != kHashDigits || !staysInside(line.substr(kHashDigits + 1))) continue;
      records_[std::string(line.substr(kHashDigits + 1))] = {format("file:{}", line.substr(0, kHashDigits))};
    } else if (begin > 0) {
      takeLine(line);
    } else if (line != kFirstLine) {
      fail(Status::NotSupported, "{} was written by a later version of Rewarp", path);
    }
  }
}

void ManagedFolder::takeLine(std::string_view line) {
  const std::vector<std::string> fields = fieldsOf(line);
  if (fields.size() != kFields || fields.back().empty() || !staysInside(fields.back())) {
    fail(Status::InvalidValue, "{} is damaged. Delete it, and the files there will count as your own",
         folder_.pathOf(manifestName_));
  }
  const std::string& path = fields.back();
  const Record record{.fingerprint = fields[1], .mode = numberIn(fields[2], 8), .source = fields[3]};
  const bool isCertain = fields[0] == "wrote";
  if (!isCertain) folder_.removeUnfinished(path);
  if (isCertain || folder_.fingerprintOf(path) == record.fingerprint) records_[path] = record;
}

bool ManagedFolder::isOurs(const std::string& path, const Fingerprint& now) const {
  const auto record = records_.find(path);
  return now == kAbsent || (record != records_.end() && record->second.fingerprint == now);
}

bool ManagedFolder::isFree(const std::string& path) const { return isOurs(path, folder_.fingerprintOf(path)); }

void ManagedFolder::announce(const std::string& path, const Record& record) {
  if (!isAppendable_) finish();
  const std::string manifest = folder_.pathOf(manifestName_);
  const Descriptor file = Descriptor::forAppending(manifest);
  if (!file || !file.writeAll(lineOf("writing", path, record)))
    fail(Status::OperatingSystem, "cannot write {}: {}", manifest, lastSystemError());
}

void ManagedFolder::followMode(const std::string& path, int mode) const {
  const auto record = records_.find(path);
  const int before = record != records_.end() ? record->second.mode : Record().mode;
  const int gained = allowedMode(mode & ~before), lost = before & ~mode;
  setMode(folder_.pathOf(path), (entryAt(folder_.pathOf(path)).mode | gained) & ~lost);
}

std::optional<std::string> ManagedFolder::put(const std::string& path, const Content& content,
                                              const std::string& source, bool force) {
  if (auto obstacle = folder_.obstacleTo(path)) {
    if (!force && !isFree(*obstacle)) return obstacle;
    folder_.remove(*obstacle, folder_.fingerprintOf(*obstacle));
    records_.erase(*obstacle);
  }
  const Record record{.fingerprint = content.fingerprint(), .mode = content.mode, .source = source};
  const Fingerprint now = folder_.fingerprintOf(path);
  const bool isUpToDate = now == record.fingerprint;
  const bool mayReplace = (force || isOurs(path, now)) && (now != kFolder || folder_.namesIn(path).empty());
  if (!isUpToDate && !mayReplace) return path;

  const bool staysFile = now.starts_with("file:") && record.fingerprint.starts_with("file:");
  if (staysFile || (now == kFolder && isUpToDate)) followMode(path, content.mode);
  if (!isUpToDate) {
    announce(path, record);
    folder_.put(path, content, now);
  }
  records_[path] = record;
  return std::nullopt;
}

bool ManagedFolder::remove(const std::string& path) {
  const Fingerprint now = folder_.fingerprintOf(path);
  if (!isOurs(path, now)) return false;
  now == kFolder ? folder_.removeIfEmpty(path) : folder_.remove(path, now);
  records_.erase(path);
  return true;
}

void ManagedFolder::finish() {
  std::string text = format("{}\n", kFirstLine);
  for (const auto& [path, record] : records_) text += lineOf("wrote", path, record);
  folder_.put(manifestName_, {.data = text}, folder_.fingerprintOf(manifestName_));
  isAppendable_ = true;
}

}  // namespace rewarp
