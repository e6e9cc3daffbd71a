#pragma once

#include <stdint.h>

// A kernel's `long` is that of its host, so the build tells the device library.
#ifndef REWARP_LONG_BYTES
#define REWARP_LONG_BYTES sizeof(long)
#endif

/// The record buffer, as both the device library and the host see it.
namespace rewarp::ptx {

/// The strings stay in device memory, so that an assert costs a kernel little code.
struct AssertRecord {
  uint64_t message, file, function;
  uint32_t line;
  uint32_t block[3], thread[3];
  uint32_t finished;
};

/// A failed assertion ends the context, so these are never reused.
inline constexpr uint32_t kAssertRecords = 1024;

/// printf's records follow it. Kernels claim room by adding to `reserved`, and the host sets that back to zero once it
/// has read all that was claimed.
///
/// A record is a run of 64-bit words: its size in bytes, written last; the format; and each argument, followed by
/// the string if it points to one. A string is its characters and a NUL, padded to whole words. The first record that
/// does not fit has the size kOverflowed.
struct RecordBuffer {
  uint64_t capacity, reserved, consumed;
  uint32_t assertsClaimed;
  AssertRecord asserts[kAssertRecords];
};

inline constexpr uint64_t kOverflowed = ~uint64_t{0};

/// CUDA's limit. Later conversions are printed as they stand.
inline constexpr int kMaxPrintArguments = 32;

/// What a conversion of printf takes from the arguments.
enum class Argument : uint8_t { None, Word, Wide, String };

/// A set of lower-case letters that costs device code one constant.
struct Letters {
  consteval Letters(const char* letters) {
    for (; *letters; ++letters) mask |= 1U << (*letters - 'a');
  }
  uint32_t mask = 0;
};

constexpr bool isLetterIn(char c, Letters set) { return c >= 'a' && c <= 'z' && (set.mask >> (c - 'a') & 1); }

/// Follows a format character by character, so that device and host agree on the arguments.
class FormatScanner {
 public:
  /// What this character consumes: it may be a conversion's last, or a '*'.
  constexpr Argument next(char c) {
    if (!inside_) {
      inside_ = c == '%';
      wide_ = afterL_ = false;
      return Argument::None;
    }
    if (c == '*') return Argument::Word;
    wide_ = wide_ || isLetterIn(c, "zjt") || (c == 'l' && (REWARP_LONG_BYTES == 8 || afterL_));
    afterL_ = c == 'l';
    if (isLetterIn(c, "lzjth") || c == 'L' || (c >= ' ' && c <= '9' && c != '%')) return Argument::None;
    inside_ = false;
    if (c == 's') return Argument::String;
    if (c == 'p' || isLetterIn(static_cast<char>(c | 0x20), "aefg")) return Argument::Wide;
    if (c == 'X' || isLetterIn(c, "cdioux")) return wide_ && c != 'c' ? Argument::Wide : Argument::Word;
    return Argument::None;
  }

  constexpr bool inside() const { return inside_; }

 private:
  bool inside_ = false, wide_ = false, afterL_ = false;
};

}  // namespace rewarp::ptx
