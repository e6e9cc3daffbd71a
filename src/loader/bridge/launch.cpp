// Launches. The old interface builds one from many calls, so those stay in this process until the launch itself.
#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>

#include "loader/bridge/exports.h"

namespace rewarp::bridge {
namespace {

constexpr Word kMostParameterBytes = 4096;

struct Function {
  std::string places;  ///< The reply to ListParameters.
  std::array<Word, 3> block{};
  Word sharedBytes = 0, parameterBytes = 0;
  std::string parameters;
};

/// Calls `use` with what we keep of a function, under a lock.
Word withFunction(Word handle, const std::function<void(Function&)>& use) {
  static auto& mutex = *new std::mutex;
  static auto& functions = *new std::map<Word, Function>;
  const std::lock_guard lock(mutex);
  if (!functions.contains(handle)) {
    Message message{static_cast<Word>(Call::ListParameters), {handle}};
    if (const Word code = exchange(message)) return code;
    functions[handle].places = message.data;
  }
  use(functions[handle]);
  return 0;
}

void put(std::string& parameters, Word offset, const void* value, Word bytes) {
  parameters.resize(std::max<size_t>(parameters.size(), offset + bytes));
  std::copy_n(static_cast<const char*>(value), bytes, parameters.data() + offset);
}

Word setParameter(Word handle, Word offset, const void* value, Word bytes) {
  if (offset > kMostParameterBytes || bytes > kMostParameterBytes - offset || (value == nullptr && bytes != 0))
    return kInvalidValue;
  return withFunction(handle, [&](Function& function) { put(function.parameters, offset, value, bytes); });
}

Word setParameterBytes(Word handle, Word bytes) {
  return bytes > kMostParameterBytes
             ? kInvalidValue
             : withFunction(handle, [&](Function& function) { function.parameterBytes = bytes; });
}

Word setBlock(Word handle, Word x, Word y, Word z) {
  return withFunction(handle, [&](Function& function) { function.block = {x, y, z}; });
}

Word launchGrid(Word handle, Word width, Word height, Word stream) {
  Message message;
  const Word code = withFunction(handle, [&](const Function& function) {
    const auto [x, y, z] = function.block;
    message = {static_cast<Word>(Call::Launch),
               {handle, width, height, 1, x, y, z, function.sharedBytes, stream},
               function.parameters};
    message.data.resize(function.parameterBytes);
  });
  return code != 0 ? code : exchange(message);
}

Word takeBuffer(const Word* extra, std::string& parameters) {
  constexpr Word kPointer = 1, kSize = 2;
  Word start = 0, bytes = 0;
  for (; extra[0] != 0; extra += 2) {
    if ((extra[0] != kPointer && extra[0] != kSize) || extra[1] == 0) return kInvalidValue;
    if (extra[0] == kPointer) start = extra[1];
    if (extra[0] == kSize) bytes = *pointerTo<Word>(extra[1]);
  }
  if (bytes > kMostParameterBytes || (start == 0 && bytes != 0)) return kInvalidValue;
  put(parameters, 0, pointerTo<char>(start), bytes);
  return 0;
}

Word launchKernel(Message message, const void* const* arguments, const Word* extra) {
  if (arguments != nullptr && extra != nullptr) return kInvalidValue;
  bool complete = true;
  const Word code = extra != nullptr
                        ? takeBuffer(extra, message.data)
                        : withFunction(message.words[0], [&](const Function& function) {
                            for (size_t index = 0; complete && index < function.places.size() / 8; ++index) {
                              Word place[2];
                              std::memcpy(place, &function.places[sizeof place * index], sizeof place);
                              complete = arguments != nullptr && arguments[index] != nullptr;
                              if (complete) put(message.data, place[0], arguments[index], place[1]);
                            }
                          });
  return code != 0 ? code : complete ? exchange(message) : kInvalidValue;
}

}  // namespace

EXPORT(4, cuFuncSetBlockShape, setBlock(a, b, c, d))
EXPORT(2, cuFuncSetSharedSize, withFunction(a, [&](Function& function) { function.sharedBytes = b; }))
EXPORT(2, cuParamSetSize, setParameterBytes(a, b))
EXPORT(3, cuParamSeti, setParameter(a, b, &c, sizeof c))
EXPORT(3, cuParamSetf, setParameter(a, b, &c, sizeof c))
EXPORT(4, cuParamSetv, setParameter(a, b, pointerTo<void>(c), d))
EXPORT(1, cuLaunch, launchGrid(a, 1, 1, 0))
EXPORT(3, cuLaunchGrid, launchGrid(a, b, c, 0))
EXPORT(4, cuLaunchGridAsync, launchGrid(a, b, c, d))
EXPORT(11, cuLaunchKernel,
       (launchKernel({static_cast<Word>(Call::Launch), {a, b, c, d, e, f, g, h, i}}, pointerTo<void*>(j),
                     pointerTo<Word>(k))))

}  // namespace rewarp::bridge
