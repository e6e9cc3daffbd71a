// Loading modules. An image has no length and may hold pointers, so it is turned into plain bytes here.
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "loader/bridge/exports.h"

namespace rewarp::bridge {
namespace {

constexpr std::string_view kOldMagic = "\x01\x5a\xe5\x1e", kWrapperMagic = "\xb1\x43\x62\x46",
                           kFatMagic = "\x50\xed\x55\xba";

/// The fat binary of CUDA 3.2 and older.
struct OldFatBinary {
  struct Entry {
    const char *architecture, *text;  ///< Such as "compute_11". Both are null after the last.
  };
  Word magic, version, gpuInfoVersion;
  const char *key, *name, *usageMode;
  const Entry* ptx;
};

struct Wrapper {
  Word magic, version;
  const char* fatBinary;
};

struct FatHeader {
  Word magic;
  uint16_t version, headerBytes;
  uint64_t entryBytes;
};

Word withoutPtx() {
  sayOnce("the program has no PTX, only NVIDIA machine code, which Rewarp cannot run");
  return codeOf(Status::NoBinaryForGpu);
}

Word loadBytes(Call how, Word out, std::string_view bytes) {
  // The machine code of sm_1x was text.
  if (bytes.starts_with("\177ELF") || bytes.starts_with("architecture")) return withoutPtx();
  Message message{static_cast<Word>(how), {}, std::string(bytes)};
  if (const Word code = exchange(message)) return code;
  *pointerTo<Word>(out) = message.words[0];
  return 0;
}

Word loadOld(Call how, Word out, const OldFatBinary& binary) {
  const OldFatBinary::Entry* newest = nullptr;
  for (const auto* entry = binary.ptx; entry != nullptr && entry->architecture != nullptr; ++entry) {
    if (entry->text != nullptr && (newest == nullptr || std::strcmp(entry->architecture, newest->architecture) > 0))
      newest = entry;
  }
  return newest != nullptr ? loadBytes(how, out, newest->text) : withoutPtx();
}

Word loadImage(Call how, Word out, const char* image) {
  if (out == 0 || image == nullptr) return kInvalidValue;
  // No magic number holds a NUL, so this much can be read whatever the image is.
  const std::string_view text(image);
  if (text.starts_with(kOldMagic)) return loadOld(how, out, *reinterpret_cast<const OldFatBinary*>(image));
  if (text.starts_with(kWrapperMagic)) return loadImage(how, out, reinterpret_cast<const Wrapper*>(image)->fatBinary);
  if (!text.starts_with(kFatMagic)) return loadBytes(how, out, text);
  FatHeader header;
  std::memcpy(&header, image, sizeof header);
  if (header.entryBytes > INT32_MAX) return codeOf(Status::InvalidImage);
  return loadBytes(how, out, {image, header.headerBytes + static_cast<size_t>(header.entryBytes)});
}

Word loadFile(Word out, const char* path) {
  if (out == 0 || path == nullptr) return kInvalidValue;
  const std::unique_ptr<std::FILE, decltype(&std::fclose)> file(std::fopen(path, "rb"), std::fclose);
  if (!file) return codeOf(Status::FileNotFound);
  std::string bytes;
  char buffer[16384];
  while (const size_t count = std::fread(buffer, 1, sizeof buffer, file.get())) bytes.append(buffer, count);
  return loadBytes(Call::LoadModule, out, bytes);
}

/// The options tune a compiler that is not there. Its logs stay empty: errors go to stderr.
Word loadWithOptions(Word out, const char* image, Word count, const Word* options, Word* values) {
  constexpr Word kInfoLog = 3, kErrorLog = 5;
  if (count != 0 && (options == nullptr || values == nullptr)) return kInvalidValue;
  for (Word buffer = 0; buffer < count; ++buffer) {
    if (options[buffer] != kInfoLog && options[buffer] != kErrorLog) continue;
    // Each log's size is the option after it.
    const Word size = std::find(options, options + count, options[buffer] + 1) - options;
    if (size < count && std::exchange(values[size], 0) != 0 && values[buffer] != 0)
      *pointerTo<char>(values[buffer]) = '\0';
  }
  return loadImage(Call::LoadModule, out, image);
}

}  // namespace

EXPORT(2, cuModuleLoad, loadFile(a, pointerTo<char>(b)))
EXPORT(2, cuModuleLoadData, loadImage(Call::LoadModule, a, pointerTo<char>(b)))
EXPORT(2, cuModuleLoadFatBinary, loadImage(Call::LoadModule, a, pointerTo<char>(b)))
EXPORT(5, cuModuleLoadDataEx, loadWithOptions(a, pointerTo<char>(b), c, pointerTo<Word>(d), pointerTo<Word>(e)))
// Its options change nothing here, since the host gets a copy.
EXPORT(8, cuLibraryLoadData, loadImage(Call::LoadAsLibrary, a, pointerTo<char>(b)))

}  // namespace rewarp::bridge
