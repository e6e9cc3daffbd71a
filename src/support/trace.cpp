#include "support/trace.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <filesystem>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/hash.h"
#include "support/lifetime.h"
#include "support/log.h"

namespace rewarp {
namespace {

// Never destroyed, because exit handlers still make calls.
const std::string& folder() {
  static const std::string& path = *[] {
    std::error_code ignored;
    const auto given = environment("REWARP_TRACE");
    if (given) createPrivateFolder(*given + "/modules");
    return new std::string(given ? std::filesystem::absolute(*given, ignored).string() : "");
  }();
  return path;
}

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

void traceEvent(std::string_view kind, std::string_view fields) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  const std::string line = format("{{\"event\":\"{}\",\"ns\":{},\"pid\":{},\"tid\":{}{}}}\n", kind, now.count(),
                                  processId(), systemThreadId(), fields);
  // Opened each time: the host may close a descriptor that we kept, and then reuse its number for a file of its own.
  const Descriptor file = Descriptor::forAppending(folder() + "/calls.jsonl");
  if (!file || !file.writeAll(line)) complainOnce(lastSystemError());
}

void traceModule(std::string_view name, std::string_view text) {
  const std::string file = format("modules/{}.ptx", hashOf(text)), path = folder() + "/" + file;
  try {
    if (!factsOf(path)) writeFileAtomically(path, text, 0600);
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
