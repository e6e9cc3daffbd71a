#pragma once

#include <new>
#include <stdexcept>

#include "loader/bridge/connection.h"
#include "support/status.h"

// What the files of the 32-bit nvcuda.dll have in common. Its functions take Words, since the stack holds only those.
namespace rewarp::bridge {

constexpr Word codeOf(Status status) { return static_cast<Word>(status); }

inline constexpr Word kInvalidValue = codeOf(Status::InvalidValue);

template <class T>
T* pointerTo(Word address) {
  return reinterpret_cast<T*>(address);
}

template <class Body>
Word guarded(Body body) noexcept try {
  return body();
} catch (const std::exception&) {
  // Only allocations throw.
  return codeOf(Status::OutOfMemory);
}

}  // namespace rewarp::bridge

#define WORDS_0(prefix)
#define WORDS_1(prefix) prefix a
#define WORDS_2(prefix) WORDS_1(prefix), prefix b
#define WORDS_3(prefix) WORDS_2(prefix), prefix c
#define WORDS_4(prefix) WORDS_3(prefix), prefix d
#define WORDS_5(prefix) WORDS_4(prefix), prefix e
#define WORDS_6(prefix) WORDS_5(prefix), prefix f
#define WORDS_8(prefix) WORDS_6(prefix), prefix g, prefix h
#define WORDS_11(prefix) WORDS_8(prefix), prefix i, prefix j, prefix k

/// An export of `count` arguments, named a, b, c and so on in `expression`.
#define EXPORT(count, name, expression)                                                        \
  extern "C" __declspec(dllexport) Word __stdcall name(WORDS_##count([[maybe_unused]] Word)) { \
    return guarded([&] { return expression; });                                                \
  }

#define EXPORT_V2(count, name, expression) \
  EXPORT(count, name, expression)          \
  EXPORT(count, name##_v2, expression)
