#include "tools/sim/decoder/client.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/file.h"
#include "tools/sim/decoder/protocol.h"

namespace rewarp::sim {
namespace {

/// The decoder ends when its socket closes, which is when this process does.
int startDecoder() {
  const std::string library = ownBinaryPath();
  std::string program = folderOf(library) + "/rewarp-sim-decoder";
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    fail(Status::OperatingSystem, "cannot connect to the decoder: {}", lastSystemError());
  }
  const Descriptor theirs(ends[1]);
  std::vector<char*> variables;
  for (char** variable = environ; *variable; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("REWARP_SIM_LLVM=") || text.starts_with("LD_LIBRARY_PATH=")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  char* arguments[] = {program.data(), nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.number(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  errno = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments, variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (child == 0) fail(Status::OperatingSystem, "cannot start {}: {}", program, lastSystemError());
  return ends[0];
}

std::string exchange(const DecodeRequest& request) {
  static const int socket = startDecoder();
  uint32_t size = 0;
  const bool answered = sendAll(socket, &request, sizeof request) && receiveAll(socket, &size, sizeof size);
  std::string text(size, '\0');
  if (!answered || !receiveAll(socket, text.data(), size)) fail(Status::Internal, "the decoder ended unexpectedly");
  if (text.starts_with('!')) fail(Status::NotSupported, "cannot decode machine code: {}", text.substr(1));
  return text;
}

}  // namespace

std::vector<Disassembly> disassemble(const Gpu& gpu, unsigned lanes, std::span<const uint32_t> code) {
  DecodeRequest request{};
  gpu.name.copy(request.gpu, sizeof request.gpu - 1);
  format("+wavefrontsize{}{}", lanes, gpu.generation >= Generation::Gfx11 ? ",+real-true16" : "")
      .copy(request.features, sizeof request.features - 1);
  request.size = std::min(code.size_bytes(), sizeof request.code - kLongestInstruction);
  std::memcpy(request.code, code.data(), std::min(code.size_bytes(), sizeof request.code));

  const std::string text = exchange(request);
  std::vector<Disassembly> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = text.find('\n', start);
    const size_t first = std::min(text.find_first_not_of(" \t", start + 1), end);
    lines.push_back({static_cast<unsigned>(text[start] - '0'), text.substr(first, end - first)});
    start = end + 1;
  }
  return lines;
}

}  // namespace rewarp::sim
