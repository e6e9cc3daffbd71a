#pragma once

#include <windows.h>

#include <cstdio>
#include <cstdlib>
#include <string>

// What the test programs share. They know nothing of Rewarp.

#define EXPECT(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "line %d: expected %s\n", __LINE__, #condition), std::exit(1)))

/// Calls a library's function by name. The arguments must have the function's own types.
template <class Result = int, class... Args>
Result call(HMODULE library, const char* name, Args... args) {
  const FARPROC function = GetProcAddress(library, name);
  if (function == nullptr) std::fprintf(stderr, "%s is missing\n", name);
  EXPECT(function != nullptr);
  return reinterpret_cast<Result(WINAPI*)(Args...)>(reinterpret_cast<void*>(function))(args...);
}

inline std::string contentOf(const char* path) {
  std::FILE* file = std::fopen(path, "rb");
  EXPECT(file != nullptr);
  std::string content;
  for (int byte = 0; (byte = std::fgetc(file)) != EOF;) content += static_cast<char>(byte);
  std::fclose(file);
  return content;
}
