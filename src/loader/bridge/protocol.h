#pragma once

#include <windows.h>

#include <algorithm>
#include <cstdint>
#include <string>

/// How the 32-bit nvcuda.dll talks to rewarp-host.exe, which runs the real driver for it. Each thread of the program
/// has a pair of pipes and a thread in the host, so that each has its own current context and waits alone.
namespace rewarp::bridge {

/// Every argument of the 32-bit interface is one.
using Word = uint32_t;

enum class Call : Word {
#define CALL(count, name, signature) name,
#define CALL_V2 CALL
#include "loader/bridge/calls.def"
  LoadModule,      ///< The data is the image.
  LoadAsLibrary,   ///< Likewise.
  Launch,          ///< Function, grid, block, shared bytes and stream; the data is the parameters.
  ListParameters,  ///< The reply's data is an offset and a size for each of a function's.
  Copy,            ///< A Copy, and a stream. The data is the host's side, with no gaps.
};

/// CUDA_MEMCPY3D as a 32-bit program has it.
struct Copy {
  struct Side {
    Word x, y, z, level, memoryType, host, device, array, reserved, pitch, height;
  } source, target;
  Word width, height, depth;
};
inline constexpr Word kHostMemory = 1;

/// A request, whose code is a Call, or its reply, whose code is a CUresult.
struct Message {
  Word code = 0;
  Word words[sizeof(Copy) / sizeof(Word) + 1] = {};
  std::string data;
};

/// What the program sends to the host's standard input for each of its threads: handles that are valid in the host.
struct Introduction {
  Word requests, replies;
};

inline bool receiveBytes(HANDLE pipe, void* start, size_t bytes) {
  for (DWORD count = 0; bytes > 0; start = static_cast<char*>(start) + count, bytes -= count) {
    if (!ReadFile(pipe, start, static_cast<DWORD>(bytes), &count, nullptr) || count == 0) return false;
  }
  return true;
}

inline bool sendBytes(HANDLE pipe, const void* start, size_t bytes) {
  DWORD count = 0;
  return bytes == 0 || (WriteFile(pipe, start, static_cast<DWORD>(bytes), &count, nullptr) && count == bytes);
}

struct Header {
  Word code, words[sizeof Message::words / sizeof(Word)], dataBytes;
};

/// Both give false if the other process has gone.
inline bool send(HANDLE pipe, const Message& message) {
  Header header{message.code, {}, static_cast<Word>(message.data.size())};
  std::ranges::copy(message.words, header.words);
  return sendBytes(pipe, &header, sizeof header) && sendBytes(pipe, message.data.data(), message.data.size());
}

inline bool receive(HANDLE pipe, Message& message) {
  Header header;
  if (!receiveBytes(pipe, &header, sizeof header)) return false;
  message.code = header.code;
  std::ranges::copy(header.words, message.words);
  message.data.resize(header.dataBytes);
  return receiveBytes(pipe, message.data.data(), header.dataBytes);
}

}  // namespace rewarp::bridge
