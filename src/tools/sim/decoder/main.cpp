// Serves LLVM's disassembler to the simulator. It is a process of its own because the application already holds the
// LLVM of AMD's runtime, which is too old for the 16-bit register halves that newer compilers use.
#include <unistd.h>

#include <map>
#include <string>

#include "support/environment.h"
#include "support/error.h"
#include "support/folder.h"
#include "support/library.h"
#include "tools/sim/decoder/protocol.h"

namespace rewarp::sim {
namespace {

Library loadLlvm() {
  if (const auto chosen = environment("REWARP_SIM_LLVM")) return Library(*chosen);
  for (int version = 22; version >= 19; --version) {
    try {
      return Library(format("libLLVM.so.{}.1", version));
    } catch (const Error&) {
      continue;
    }
  }
  fail(Status::FileNotFound, "no LLVM 19 to 22 was found: install clang-22, or set REWARP_SIM_LLVM to a libLLVM.so");
}

class Disassembler {
 public:
  Disassembler() {
    for (const char* part : {"TargetInfo", "TargetMC", "Disassembler"}) {
      llvm_.require<void()>(format("LLVMInitializeAMDGPU{}", part).c_str())();
    }
  }

  std::string decode(DecodeRequest& request) {
    const auto decodeOne =
        llvm_.require<size_t(void*, uint8_t*, uint64_t, uint64_t, char*, size_t)>("LLVMDisasmInstruction");
    void* context = contextFor(request);
    std::string lines;
    for (size_t offset = 0; offset < request.size;) {
      char text[512] = "";
      const size_t size = decodeOne(context, request.code + offset, kLongestInstruction, offset, text, sizeof text);
      // What follows undecodable bytes is left for another request.
      if (size == 0) break;
      lines += format("{}{}\n", size / 4, text);
      offset += size;
    }
    return lines;
  }

 private:
  void* contextFor(const DecodeRequest& request) {
    void*& context = contexts_[format("{} {}", request.gpu, request.features)];
    if (!context) {
      context = llvm_.require<void*(const char*, const char*, const char*, void*, int, void*, void*)>(
          "LLVMCreateDisasmCPUFeatures")("amdgcn-amd-amdhsa", request.gpu, request.features, nullptr, 0, nullptr,
                                         nullptr);
    }
    if (!context) fail(Status::NotSupported, "{} has no disassembler for {}", llvm_.path(), request.gpu);
    return context;
  }

  Library llvm_ = loadLlvm();
  std::map<std::string, void*> contexts_;
};

std::string answer(DecodeRequest& request) {
  try {
    static Disassembler disassembler;
    return disassembler.decode(request);
  } catch (const Error& error) {
    return format("!{}", error.what());
  }
}

}  // namespace
}  // namespace rewarp::sim

int main() {
  using namespace rewarp::sim;
  // The application's open files, such as the writing end of a pipe, must not be kept open from here.
  for (const rewarp::FileFacts& file : rewarp::listFolder("/proc/self/fd")) {
    if (const int number = std::stoi(file.name); number > STDERR_FILENO) close(number);
  }
  for (DecodeRequest request; receiveAll(STDIN_FILENO, &request, sizeof request);) {
    const std::string text = answer(request);
    const uint32_t size = text.size();
    if (!sendAll(STDIN_FILENO, &size, sizeof size) || !sendAll(STDIN_FILENO, text.data(), size)) break;
  }
}
