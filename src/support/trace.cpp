#include "support/trace.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <filesystem>
#include <fstream>

#include "support/descriptor.h"
#include "support/entry.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/hash.h"
#include "support/lifetime.h"
#include "support/log.h"
#include "support/threads.h"

namespace rewarp {
namespace {

constexpr uint64_t kDefaultLimit = uint64_t{256} << 20;
/// Other processes write to the log too, so its size is asked for again after this many bytes of ours.
constexpr uint64_t kBytesBetweenChecks = 16384;
constexpr std::string_view kLineStart = R"({"event":")";

std::atomic<uint64_t> bytesSinceCheck = kBytesBetweenChecks;

/// Throws unless the trace would add only to what is a trace's.
void prepareFolder(const std::string& path) {
  const std::string log = format("{}/{}", path, kTraceLogName), modules = format("{}/{}", path, kTraceModulesName);
  if (const EntryKind kind = entryAt(log).kind; kind != EntryKind::Absent) {
    char line[128] = {};
    if (kind == EntryKind::File) std::ifstream(std::filesystem::path(log)).get(line, sizeof line);
    if (kind != EntryKind::File || !isTraceLine(line)) fail(Status::InvalidValue, "{} is not a trace's log", log);
  }
  createPrivateFolder(modules);
  if (entryAt(modules).kind != EntryKind::Folder) fail(Status::InvalidValue, "{} is not a folder", modules);
}

// Never destroyed, because exit handlers still make calls.
const std::string& folder() {
  static const std::string& path = *[] {
    try {
      if (const auto given = environment("REWARP_TRACE")) {
        prepareFolder(*given);
        return new std::string(std::filesystem::absolute(*given).string());
      }
    } catch (const std::exception& error) {
      warn(format("nothing is traced: {}", error.what()));
    }
    return new std::string;
  }();
  return path;
}

std::string logPath() { return format("{}/{}", folder(), kTraceLogName); }

void complainOnce(std::string_view cause) {
  static std::atomic<bool> complained = false;
  if (!complained.exchange(true)) warn(format("the trace in {} is incomplete: {}", folder(), cause));
}

// The length of the UTF-8 sequence that starts `text`, or zero.
size_t sequenceLength(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(first);
  if (first < 0xc2 || first > 0xf4 || text.size() < length) return 0;
  const auto second = static_cast<unsigned char>(text[1]);
  const unsigned lowest = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  const unsigned highest = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  const bool continued = std::all_of(&text[1], text.data() + length, [](char c) { return (c & 0xc0) == 0x80; });
  return continued && second >= lowest && second <= highest ? length : 0;
}

}  // namespace

bool tracing() { return !folder().empty(); }

void traceEvent(std::string_view kind, std::string_view fields, uint64_t time) {
  if (!tracing()) return;
  const std::string line = format("{}{}\",\"ns\":{},\"pid\":{},\"tid\":{}{}}}\n", kLineStart, kind,
                                  time != 0 ? time : nanosecondsNow(), processId(), systemThreadId(), fields);
  // Opened each time: the host may close a descriptor that we kept, and then reuse its number for a file of its own.
  const Descriptor file = Descriptor::forAppending(logPath());
  if (!file || !file.writeAll(line)) complainOnce(lastSystemError());
  bytesSinceCheck += line.size();
}

bool traceIsFull() {
  static const uint64_t limit = environmentNumber("REWARP_TRACE_LIMIT").value_or(kDefaultLimit);
  static std::atomic<bool> isFull = false;
  if (isFull || bytesSinceCheck < kBytesBetweenChecks) return isFull;
  bytesSinceCheck = 0;
  if (factsOf(logPath()).value_or(FileFacts()).bytes >= limit && !isFull.exchange(true)) traceEvent("limit", "");
  return isFull;
}

bool isTraceLine(std::string_view line) {
  // Each mark is followed by a value, which is made of these characters.
  constexpr std::string_view kValue = "0123456789abcdefghijklmnopqrstuvwxyz";
  for (const std::string_view mark : {kLineStart, {R"(","ns":)"}, {R"(,"pid":)"}, {R"(,"tid":)"}}) {
    if (!line.starts_with(mark)) return mark.starts_with(line);
    line.remove_prefix(std::min(line.find_first_not_of(kValue, mark.size()), line.size()));
  }
  return true;
}

void traceModule(std::string_view name, std::string_view text) {
  const std::string file = format("{}/{}.ptx", kTraceModulesName, hashOf(text)), path = folder() + "/" + file;
  try {
    if (entryAt(path).kind == EntryKind::Absent) writeFileAtomically(path, text, 0600);
  } catch (const Error& error) {
    complainOnce(error.what());
  }
  traceEvent("module", format(",\"name\":{},\"file\":\"{}\"", jsonString(name), file));
}

std::string jsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const bool plain = byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
    const size_t length = plain ? 1 : sequenceLength(text);
    json += length != 0 ? std::string(text.substr(0, length)) : format("\\u{:04x}", byte < 0x80 ? byte : 0xfffd);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return json + '"';
}

}  // namespace rewarp
