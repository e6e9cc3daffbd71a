// The exports that go to the host as they are, and those that do not exist.
#include <cstring>

#include "loader/bridge/exports.h"

namespace rewarp::bridge {
namespace {

Word forward(Call call, std::string_view signature, std::initializer_list<Word> arguments) {
  Message message{static_cast<Word>(call)};
  std::ranges::copy(arguments, message.words);
  const Word* words = arguments.begin();
  for (size_t i = 0; i < signature.size(); ++i) {
    const char letter = signature[i];
    const char* bytes = pointerTo<char>(words[i]);
    const bool isEmpty = (letter == 'r' || letter == 'w') && words[signature.find('n')] == 0;
    if (bytes == nullptr && !isEmpty && std::strchr("srwabABVU", letter) != nullptr) return kInvalidValue;
    if (letter == 's') message.data = bytes;
    if (letter == 'r') message.data.assign(bytes, words[signature.find('n')]);
    if (letter == 'a' || letter == 'b') message.data.assign(bytes, (letter == 'a' ? 4 : 6) * sizeof(Word));
  }
  if (const Word code = exchange(message)) return code;
  for (size_t i = 0; i < signature.size(); ++i) {
    if (words[i] == 0) continue;
    if (std::strchr("IZHP", signature[i]) != nullptr) *pointerTo<Word>(words[i]) = message.words[i];
    if (std::strchr("wABVU", signature[i]) != nullptr) std::ranges::copy(message.data, pointerTo<char>(words[i]));
  }
  return 0;
}

Word refuse(const char* name, const char* reason) {
  sayOnce(std::string(name) + ": not supported in a 32-bit program (" + reason + ")");
  return codeOf(Status::NotSupported);
}

}  // namespace

#define CALL(count, name, signature)            \
  static_assert(sizeof signature == count + 1); \
  EXPORT(count, name, (forward(Call::name, signature, {WORDS_##count()})))
#define CALL_V2(count, name, signature) \
  CALL(count, name, signature)          \
  EXPORT(count, name##_v2, name(WORDS_##count()))
#include "loader/bridge/calls.def"

EXPORT(4, cuTexRefSetAddress2D_v3, cuTexRefSetAddress2D(a, b, c, d))

#define REFUSE(count, name, reason) EXPORT(count, name, refuse(#name, reason))
#define REFUSE_V2(count, name, reason) EXPORT_V2(count, name, refuse(#name, reason))
#define GRAPHICS(count, name) REFUSE(count, name, "graphics interoperation")
#define GRAPHICS_V2(count, name) REFUSE_V2(count, name, "graphics interoperation")

REFUSE(2, cuGetExportTable, "NVIDIA's own 32-bit runtime, which Rewarp's replaces only in part, and only as a DLL")
REFUSE_V2(3, cuMemHostGetDevicePointer, "kernels cannot reach its memory")
REFUSE_V2(3, cuMemHostRegister, "kernels cannot reach its memory")
REFUSE(1, cuMemHostUnregister, "kernels cannot reach its memory")
REFUSE(3, cuMemcpy, "it has no unified addresses")
REFUSE(4, cuMemcpyAsync, "it has no unified addresses")
REFUSE(3, cuPointerGetAttribute, "it has no unified addresses")
REFUSE(4, cuStreamAddCallback, "callbacks")
GRAPHICS(0, cuGLInit)
GRAPHICS_V2(3, cuGLCtxCreate)
GRAPHICS(2, cuD3D9GetDevice)
GRAPHICS(2, cuD3D10GetDevice)
GRAPHICS(2, cuD3D11GetDevice)
GRAPHICS_V2(4, cuD3D9CtxCreate)
GRAPHICS_V2(4, cuD3D10CtxCreate)
GRAPHICS_V2(4, cuD3D11CtxCreate)
GRAPHICS(3, cuGraphicsGLRegisterBuffer)
GRAPHICS(4, cuGraphicsGLRegisterImage)
GRAPHICS(3, cuGraphicsD3D9RegisterResource)
GRAPHICS(3, cuGraphicsD3D10RegisterResource)
GRAPHICS(3, cuGraphicsD3D11RegisterResource)
GRAPHICS(1, cuGraphicsUnregisterResource)
GRAPHICS(3, cuGraphicsMapResources)
GRAPHICS(3, cuGraphicsUnmapResources)
GRAPHICS_V2(2, cuGraphicsResourceSetMapFlags)
GRAPHICS_V2(3, cuGraphicsResourceGetMappedPointer)
GRAPHICS(4, cuGraphicsSubResourceGetMappedArray)

}  // namespace rewarp::bridge
