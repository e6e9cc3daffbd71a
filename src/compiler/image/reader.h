#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "support/error.h"

namespace rewarp::image {

/// Bounds-checked access to little-endian bytes that may be damaged. Reading past the end throws InvalidImage.
class Reader {
 public:
  /// `noun` names the format in messages.
  Reader(std::string_view bytes, const char* noun) : bytes_(bytes), noun_(noun) {}

  std::string_view slice(uint64_t offset, uint64_t length) const {
    if (offset > bytes_.size() || length > bytes_.size() - offset) {
      fail(Status::InvalidImage, "damaged {}: {} bytes at offset {} lie beyond its end at {}", noun_, length, offset,
           bytes_.size());
    }
    return bytes_.substr(offset, length);
  }

  template <class T>
  T at(uint64_t offset) const {
    T value;
    std::memcpy(&value, slice(offset, sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::string_view bytes_;
  const char* noun_;
};

inline std::string_view untilNul(std::string_view text) { return text.substr(0, text.find('\0')); }

}  // namespace rewarp::image
