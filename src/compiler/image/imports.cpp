#include "compiler/image/imports.h"

#include <algorithm>

#include "compiler/image/host_file.h"
#include "compiler/image/reader.h"

namespace rewarp::image {
namespace {

std::string stringAt(std::string_view table, uint64_t offset) {
  constexpr size_t kLongest = 4096;
  Reader(table, "table of names").slice(offset, 1);
  return std::string(untilNul(table.substr(offset, kLongest)));
}

Imports elfImports(std::string_view file) {
  constexpr uint64_t kNeeded = 1, kRpath = 15, kRunpath = 29, kTagBytes = 16, kSymbolBytes = 24, kSectionField = 6;
  std::string_view tags, symbols, names;
  for (const auto& [name, content] : sectionsOf(file)) {
    if (name == ".dynamic") tags = content;
    if (name == ".dynsym") symbols = content;
    if (name == ".dynstr") names = content;
  }
  Imports imports;
  const Reader tagReader(tags, "ELF file"), symbolReader(symbols, "ELF file");
  for (uint64_t offset = 0; offset < tags.size(); offset += kTagBytes) {
    const auto tag = tagReader.at<uint64_t>(offset);
    if (tag != kNeeded && tag != kRpath && tag != kRunpath) continue;
    const std::string text = stringAt(names, tagReader.at<uint64_t>(offset + 8));
    if (tag == kNeeded) imports.libraries.push_back(text);
    for (size_t start = 0, end = 0; tag != kNeeded && end != std::string::npos; start = end + 1) {
      end = text.find(':', start);
      imports.searchPaths.push_back(text.substr(start, end - start));
    }
  }
  for (uint64_t offset = kSymbolBytes; offset < symbols.size(); offset += kSymbolBytes) {
    const bool undefined = symbolReader.at<uint16_t>(offset + kSectionField) == 0;
    if (undefined) imports.functions.push_back(stringAt(names, symbolReader.at<uint32_t>(offset)));
  }
  return imports;
}

// The offsets are those of Microsoft's "PE Format", for PE32+.
class PeFile {
 public:
  explicit PeFile(std::string_view file) : file_(file), reader_(file, "PE file"), header_(reader_.at<uint32_t>(0x3c)) {}

  Imports imports() const {
    constexpr uint16_t kMagic64 = 0x20b;
    Imports imports;
    if (reader_.slice(header_, 4) != std::string_view("PE\0\0", 4) || reader_.at<uint16_t>(optional()) != kMagic64) {
      return imports;
    }
    read({.directory = 1, .bytes = 20, .name = 12, .names = 0}, imports);
    read({.directory = 13, .bytes = 32, .name = 4, .names = 16}, imports);  // Delay-loaded.
    return imports;
  }

 private:
  /// Which data directory holds a kind of descriptor, its size, and where its fields are.
  struct Layout {
    uint64_t directory, bytes, name, names;
  };

  uint64_t optional() const { return header_ + 24; }

  uint64_t offsetOf(uint64_t address) const {
    uint64_t section = optional() + reader_.at<uint16_t>(header_ + 20);
    for (unsigned left = reader_.at<uint16_t>(header_ + 6); left > 0; --left, section += 40) {
      const uint64_t within = address - reader_.at<uint32_t>(section + 12);
      if (within < reader_.at<uint32_t>(section + 16)) return reader_.at<uint32_t>(section + 20) + within;
    }
    fail(Status::InvalidImage, "damaged PE file: no section holds the address {:#x}", address);
  }

  void read(const Layout& layout, Imports& imports) const {
    constexpr uint64_t kByOrdinal = uint64_t{1} << 63, kHintBytes = 2;
    if (layout.directory >= reader_.at<uint32_t>(optional() + 108)) return;
    const auto first = reader_.at<uint32_t>(optional() + 112 + 8 * layout.directory);
    if (first == 0) return;
    for (uint64_t at = offsetOf(first); const auto name = reader_.at<uint32_t>(at + layout.name); at += layout.bytes) {
      imports.libraries.push_back(stringAt(file_, offsetOf(name)));
      const auto names = reader_.at<uint32_t>(at + layout.names);
      if (names == 0) continue;
      for (uint64_t slot = offsetOf(names); const auto entry = reader_.at<uint64_t>(slot); slot += 8) {
        if (entry < kByOrdinal) imports.functions.push_back(stringAt(file_, offsetOf(entry) + kHintBytes));
        if (imports.functions.size() > file_.size() / 8)
          fail(Status::InvalidImage, "damaged PE file: its imports overlap");
      }
    }
  }

  std::string_view file_;
  Reader reader_;
  uint64_t header_;
};

}  // namespace

Imports importsOf(std::string_view file) {
  if (isElf(file)) return elfImports(file);
  return isPe(file) ? PeFile(file).imports() : Imports();
}

}  // namespace rewarp::image
