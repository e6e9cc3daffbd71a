// Rewarp's strings are UTF-8. The std::filesystem of GCC 12 writes that, but reads through the C library's locale (GCC
// bug 95048). So the linker sends its calls of mbrtowc here, which leaves the locale of the process alone.
#include <bit>
#include <cwchar>

/// A character beyond 16 bits takes two calls, and `state` keeps the bits that the second needs.
extern "C" size_t __wrap_mbrtowc(wchar_t* out, const char* text, size_t bytes, std::mbstate_t* state) {
  constexpr size_t kInvalid = -1, kIncomplete = -2;
  if (bytes == 0) return kIncomplete;
  const auto first = static_cast<unsigned char>(text[0]);
  if (*state != 0) {
    *out = static_cast<wchar_t>(*state | (first & 0x3f));
    *state = 0;
    return 1;
  }
  const size_t length = std::countl_one(first);
  if (length == 0) return (*out = first) != 0;
  if (length == 1 || length > 4) return kInvalid;
  if (bytes < length) return kIncomplete;
  unsigned code = first & 0x7f >> length;
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return kInvalid;
    code = code << 6 | (text[i] & 0x3f);
  }
  if (length < 4) {
    *out = static_cast<wchar_t>(code);
    return length;
  }
  *out = static_cast<wchar_t>(0xd800 + ((code - 0x10000) >> 10));
  *state = static_cast<std::mbstate_t>(0xdc00 | (code & 0x3c0));
  return 3;
}
