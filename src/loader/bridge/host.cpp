// rewarp-host.exe: runs the 64-bit driver for a 32-bit program, and ends when that program closes its standard input.
#include <cuda.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <thread>
#include <utility>

#include "loader/bridge/protocol.h"
#include "support/environment.h"
#include "support/library.h"
#include "support/platform.h"
#include "support/self.h"

extern "C" uint64_t rewarpNarrowBase();

namespace rewarp::bridge {
namespace {

/// Streams have special handles below this.
constexpr Word kFirstNumber = 16;
/// The driver counts its handles up in these steps, so all have the same upper bits.
constexpr uint64_t kHandleSpacing = 16;
std::atomic<uint64_t> upperBits = 0;

template <class T = uint64_t>
T wideHandle(Word number) {
  return std::bit_cast<T>(number < kFirstNumber ? number : upperBits + (number - kFirstNumber) * kHandleSpacing);
}

Word narrowHandle(uint64_t handle) {
  if (handle < kFirstNumber) return static_cast<Word>(handle);
  upperBits = handle - handle % (kHandleSpacing << 32);
  return static_cast<Word>(handle / kHandleSpacing + kFirstNumber);
}

uint64_t wideAddress(Word address) { return address == 0 ? 0 : rewarpNarrowBase() + address; }
Word narrowAddress(uint64_t address) { return address == 0 ? 0 : static_cast<Word>(address - rewarpNarrowBase()); }

/// An array's descriptor is some sizes and then some 32-bit fields.
struct Layout {
  size_t sizes, fields;

  explicit Layout(char letter) : sizes(letter == 'a' || letter == 'A' ? 2 : 3), fields(sizes) {}

  std::string widen(const std::string& narrow) const {
    std::string wide;
    for (size_t i = 0; i < sizes; ++i) wide.append(narrow, 4 * i, 4).append(4, '\0');
    return wide.append(narrow, 4 * sizes);
  }

  std::string narrow(const std::string& wide) const {
    std::string narrow;
    for (size_t i = 0; i < sizes; ++i) narrow.append(wide, 8 * i, 4);
    return narrow.append(wide, 8 * sizes, 4 * fields);
  }
};

struct Function {
  const char *name, *signature;
};

constexpr Function kFunctions[] = {
#define CALL(count, name, signature) {#name, signature},
#define CALL_V2(count, name, signature) {#name "_v2", signature},
#include "loader/bridge/calls.def"
};

/// In 64-bit Windows every such argument takes one 64-bit place, and a function ignores those that it lacks.
using AnyFunction = CUresult(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

AnyFunction* addressOf(Call call) {
  static const Library driver(kDriverFile);
  if (call == Call::cuTexRefSetAddress2D) return driver.require<AnyFunction>("cuTexRefSetAddress2D_v3");
  return driver.require<AnyFunction>(kFunctions[static_cast<Word>(call)].name);
}

/// The program's memory is out of the device's reach.
bool isLostAttribute(Word attribute) {
  return attribute == CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY || attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING ||
         attribute == CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY || attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED;
}

CUresult forward(Call call, Message& message) {
  const std::string_view signature = kFunctions[static_cast<Word>(call)].signature;
  Word* const words = message.words;
  std::string& data = message.data;
  std::array<uint64_t, 6> arguments{}, results{};
  for (size_t i = 0; i < signature.size(); ++i) {
    const char letter = signature[i];
    if (letter == 'a' || letter == 'b') data = Layout(letter).widen(data);
    if (letter == 'w') data.resize(words[signature.find('n')]);
    if (letter == 'U') data.resize(sizeof(CUuuid));
    if (letter == 'A' || letter == 'B' || letter == 'V')
      data.resize(letter == 'V' ? sizeof(CUdevprop) : sizeof(CUDA_ARRAY3D_DESCRIPTOR));
    switch (letter) {
      case 'i':
      case 'n': arguments[i] = words[i]; break;
      case 'h':
      case 'q': arguments[i] = wideHandle(words[i]); break;
      case 'p': arguments[i] = wideAddress(words[i]); break;
      case 'I':
      case 'Z':
      case 'H':
      case 'P': arguments[i] = reinterpret_cast<uint64_t>(&results[i]); break;
      default: arguments[i] = reinterpret_cast<uint64_t>(data.data());
    }
  }
  CUresult status = std::apply(addressOf(call), arguments);
  if (status == CUDA_SUCCESS && signature.ends_with('q'))
    status = cuStreamSynchronize(wideHandle<CUstream>(words[signature.size() - 1]));
  if (call == Call::cuDeviceGetAttribute && isLostAttribute(words[1])) results[0] = 0;
  for (size_t i = 0; i < signature.size(); ++i) {
    const char letter = signature[i];
    words[i] = letter == 'H'   ? narrowHandle(results[i])
               : letter == 'P' ? narrowAddress(results[i])
                               : static_cast<Word>(std::min<uint64_t>(results[i], UINT32_MAX));
    if (letter == 'A' || letter == 'B') data = Layout(letter).narrow(data);
  }
  if (signature.find_first_of("wABVU") == std::string_view::npos) data.clear();
  return status;
}

CUresult loadModule(Message& message) {
  CUmodule module = nullptr;
  const CUresult status = cuModuleLoadData(&module, std::exchange(message.data, {}).c_str());
  message.words[0] = narrowHandle(reinterpret_cast<uint64_t>(module));
  return status;
}

CUresult loadLibrary(Message& message) {
  CUlibrary library = nullptr;
  const CUresult status =
      cuLibraryLoadData(&library, std::exchange(message.data, {}).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  message.words[0] = narrowHandle(reinterpret_cast<uint64_t>(library));
  return status;
}

CUresult launch(Message& message) {
  const Word* w = message.words;
  std::string parameters = std::exchange(message.data, {});
  size_t bytes = parameters.size();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  return cuLaunchKernel(wideHandle<CUfunction>(w[0]), w[1], w[2], w[3], w[4], w[5], w[6], w[7],
                        wideHandle<CUstream>(w[8]), nullptr, extra);
}

CUresult listParameters(Message& message) {
  for (size_t index = 0, offset = 0, size = 0;; ++index) {
    const CUresult status = cuFuncGetParamInfo(wideHandle<CUfunction>(message.words[0]), index, &offset, &size);
    if (status != CUDA_SUCCESS) return status == CUDA_ERROR_INVALID_VALUE ? CUDA_SUCCESS : status;
    const Word pair[] = {static_cast<Word>(offset), static_cast<Word>(size)};
    message.data.append(reinterpret_cast<const char*>(pair), sizeof pair);
  }
}

CUresult copy(Message& message) {
  Copy given;
  std::memcpy(&given, message.words, sizeof given);
  const auto stream = wideHandle<CUstream>(message.words[sizeof given / sizeof(Word)]);
  std::string source = std::exchange(message.data, {});
  if (given.target.memoryType == kHostMemory) message.data.resize(size_t{given.width} * given.height * given.depth);
  for (Copy::Side* side : {&given.source, &given.target}) {
    if (side->memoryType == kHostMemory)
      *side = {.memoryType = kHostMemory, .pitch = given.width, .height = given.height};
  }
  const Copy::Side &s = given.source, &t = given.target;
  const CUDA_MEMCPY3D wide{s.x,
                           s.y,
                           s.z,
                           s.level,
                           static_cast<CUmemorytype>(s.memoryType),
                           source.data(),
                           wideAddress(s.device),
                           wideHandle<CUarray>(s.array),
                           nullptr,
                           s.pitch,
                           s.height,
                           t.x,
                           t.y,
                           t.z,
                           t.level,
                           static_cast<CUmemorytype>(t.memoryType),
                           message.data.data(),
                           wideAddress(t.device),
                           wideHandle<CUarray>(t.array),
                           nullptr,
                           t.pitch,
                           t.height,
                           given.width,
                           given.height,
                           given.depth};
  const CUresult status = cuMemcpy3DAsync(&wide, stream);
  const bool usesHost = s.memoryType == kHostMemory || t.memoryType == kHostMemory;
  return status == CUDA_SUCCESS && usesHost ? cuStreamSynchronize(stream) : status;
}

CUresult perform(Message& message) try {
  switch (const auto call = static_cast<Call>(message.code)) {
    case Call::LoadModule: return loadModule(message);
    case Call::LoadAsLibrary: return loadLibrary(message);
    case Call::Launch: return launch(message);
    case Call::ListParameters: return listParameters(message);
    case Call::Copy: return copy(message);
    default: return message.code < std::size(kFunctions) ? forward(call, message) : CUDA_ERROR_UNKNOWN;
  }
} catch (const std::bad_alloc&) {
  return CUDA_ERROR_OUT_OF_MEMORY;
}

void serve(HANDLE requests, HANDLE replies) {
  for (Message message; receive(requests, message);) {
    message.code = perform(message);
    if (message.code != CUDA_SUCCESS) message.data.clear();
    if (!send(replies, message)) break;
  }
  CloseHandle(requests);
  CloseHandle(replies);
}

}  // namespace
}  // namespace rewarp::bridge

int main() {
  using namespace rewarp;
  // A crash must close the pipes at once, and not wait behind a dialog.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  setEnvironment("REWARP_NARROW_BYTES", std::to_string(environmentNumber("REWARP_32BIT_MEMORY").value_or(1 << 30)));
  for (bridge::Introduction thread; bridge::receiveBytes(GetStdHandle(STD_INPUT_HANDLE), &thread, sizeof thread);) {
    std::thread(bridge::serve, ULongToHandle(thread.requests), ULongToHandle(thread.replies)).detach();
  }
  ExitProcess(0);
}
