#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

// The simulator sends a Request over a socket. The decoder answers with a 32-bit length and that much text: one line
// for each instruction, whose first character is its size in 32-bit words as a digit. A leading '!' marks an error.
namespace rewarp::sim {

// LLVM can crash on an instruction that is cut off, so a request has this many bytes to spare.
constexpr uint32_t kLongestInstruction = 32;

struct DecodeRequest {
  char gpu[16];
  char features[64];
  uint32_t size;  ///< Instructions that start within this many bytes are wanted.
  uint8_t code[4096];
};

inline bool sendAll(int socket, const void* data, size_t size) {
  for (const char* next = static_cast<const char*>(data); size > 0;) {
    const ssize_t sent = send(socket, next, size, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent <= 0) return false;
    next += sent;
    size -= sent;
  }
  return true;
}

inline bool receiveAll(int socket, void* data, size_t size) {
  for (char* next = static_cast<char*>(data); size > 0;) {
    const ssize_t received = recv(socket, next, size, 0);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return false;
    next += received;
    size -= received;
  }
  return true;
}

}  // namespace rewarp::sim
