#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// The raw log that REWARP_TRACE asks for: calls.jsonl in that folder, one JSON object a line, shared by all processes.
/// Each line is with the operating system when the call returns, so a crash loses none. Takes no locks.
namespace rewarp {

inline constexpr const char *kTraceLogName = "calls.jsonl", *kTraceModulesName = "modules";

bool tracing();

/// `fields` is JSON members, each with a leading comma. The event's kind, time, process and thread are added.
/// `time` is that of `nanosecondsNow`, or zero for now.
void traceEvent(std::string_view kind, std::string_view fields, uint64_t time = 0);

/// Whether the log has reached REWARP_TRACE_LIMIT. Callers then write only what they cannot do without.
bool traceIsFull();

/// Whether `traceEvent` wrote this line, which may have been cut short.
bool isTraceLine(std::string_view line);

/// Keeps a copy of a PTX module in the folder.
void traceModule(std::string_view name, std::string_view text);

/// As a JSON string. Bytes outside ASCII that are not UTF-8 are replaced.
std::string jsonString(std::string_view text);

/// Reads memory that may not be there, and returns how many bytes were.
size_t peek(const void* source, void* destination, size_t bytes);

}  // namespace rewarp
