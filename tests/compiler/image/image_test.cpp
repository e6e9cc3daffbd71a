#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "compiler/image/fat_binary.h"
#include "compiler/image/host_file.h"
#include "compiler/image/load.h"
#include "support/error.h"
#include "support/file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace rewarp::image {
namespace {

std::string built(const std::string& name) { return readFile(IMAGE_FOLDER "/" + name); }

template <class T>
void patch(std::string& bytes, size_t offset, T value) {
  std::memcpy(&bytes.at(offset), &value, sizeof value);
}

std::string refusalOf(const std::string& bytes) {
  try {
    ptxIn(bytes, "input", 86);
  } catch (const Error& error) {
    return format("{} {}", static_cast<int>(error.status()), error.what());
  }
  return "accepted";
}

TEST(Image, UnpacksEachCompressionToTheSameText) {
  const std::string text = entriesOf(built("plain.fatbin")).at(0).unpack();
  EXPECT_NE(text.find(".entry append"), std::string::npos);
  EXPECT_EQ(text.find('\0'), std::string::npos);
  for (const auto& [name, compression] :
       {std::pair("lz4.fatbin", Compression::Lz4), {"zstd.fatbin", Compression::Zstd}}) {
    const std::string file = built(name);
    const Entry entry = entriesOf(file).at(0);
    EXPECT_EQ(entry.compression, compression);
    EXPECT_EQ(entry.architecture, 80U);
    EXPECT_EQ(entry.unpack(), text);
  }
}

TEST(Image, ChoosesTheNewestPtxThatTheDeviceCouldRun) {
  const std::vector<Entry> entries = {
      {Kind::Ptx, 90, true}, {Kind::Ptx, 75}, {Kind::MachineCode, 86}, {Kind::Ptx, 120}, {Kind::Ptx, 80}};
  EXPECT_EQ(choosePtx(entries, 86), &entries[4]);
  EXPECT_EQ(choosePtx(entries, 90), &entries[0]);
  EXPECT_EQ(choosePtx(entries, 100), &entries[4]);
  EXPECT_EQ(choosePtx(entries, 61), &entries[1]);
  EXPECT_EQ(choosePtx({entries[2]}, 86), nullptr);
}

TEST(Image, TakesTheObjectsOfALinkedProgram) {
  const std::string linked = built("machine.fatbin"), first = built("lz4.fatbin"), object = built("callee.o");
  const char* objects[] = {first.data(), fatBinariesIn(object).at(0).data(), nullptr};
  struct {
    uint32_t magic, version;
    const void *fatBinary, *objects;
  } wrapper{0x466243b1, 2, linked.data(), objects};
  const auto sources = ptxAt(&wrapper, 86);
  ASSERT_EQ(sources.size(), 2U);
  EXPECT_NE(sources[1].text.find("twice"), std::string::npos);
  wrapper.version = 1;
  EXPECT_THROW(ptxAt(&wrapper, 86), Error);
}

TEST(Image, WrappedPtxComesBackUnchanged) {
  const std::string cubin = wrapPtx({{"a.ptx", "first"}, {"", "second"}});
  EXPECT_TRUE(isCubin(cubin));
  const auto sources = ptxAt(cubin.data(), 86);
  ASSERT_EQ(sources.size(), 2U);
  EXPECT_EQ(sources[0].name + sources[0].text + sources[1].name + sources[1].text, "a.ptxfirstsecond");
  EXPECT_TRUE(refusalOf(writeCubin({".text", "code"})).starts_with("209 input has no PTX"));
}

std::string archiveOf(const std::string& member) {
  const std::string entry =
      format("{:<48}{:<10}`\n", "member.o/", member.size()) + member + (member.size() % 2 ? "\n" : "");
  return "!<arch>\n" + entry + entry;
}

std::string portableExecutableWith(const std::string& content) {
  constexpr uint32_t kHeader = 0x40, kOptionalBytes = 16, kSection = kHeader + 24 + kOptionalBytes, kContent = 0x100;
  std::string file = "MZ" + std::string(kContent - 2, '\0') + content;
  patch(file, 0x3c, kHeader);
  file.replace(kHeader, 2, "PE").replace(kSection, 8, ".nv_fatb");
  patch<uint16_t>(file, kHeader + 6, 1);
  patch<uint16_t>(file, kHeader + 20, kOptionalBytes);
  patch<uint32_t>(file, kSection + 8, content.size());
  patch<uint32_t>(file, kSection + 16, content.size() + 100);
  patch(file, kSection + 20, kContent);
  return file;
}

TEST(Image, FindsFatBinariesInHostFiles) {
  const std::string object = built("callee.o"), first = built("lz4.fatbin"), second = built("machine.fatbin");
  EXPECT_EQ(fatBinariesIn(object).size(), 1U);
  EXPECT_EQ(fatBinariesIn(archiveOf(object)).size(), 2U);
  const std::string program = portableExecutableWith(first + std::string(8, '\0') + second);
  EXPECT_EQ(fatBinariesIn(program), (std::vector<std::string_view>{first, second}));
  EXPECT_TRUE(fatBinariesIn(readFile(ownBinaryPath())).empty());
  EXPECT_TRUE(fatBinariesIn("#!/bin/sh\n").empty());
}

TEST(Image, NamesTheDamage) {
  constexpr size_t kEntry = kFatBinaryHeaderBytes;
  const auto damaged = [](size_t offset, auto value) {
    std::string file = built("lz4.fatbin");
    patch(file, offset, value);
    return refusalOf(file);
  };
  EXPECT_NE(refusalOf(built("lz4.fatbin").substr(0, 100)).find("beyond its end at 100"), std::string::npos);
  EXPECT_NE(damaged(4, uint16_t{9}).find("200 damaged fat binary: its header gives version 9"), std::string::npos);
  EXPECT_NE(damaged(kEntry + 4, uint32_t{0}).find("has a header of 0 bytes"), std::string::npos);
  EXPECT_NE(damaged(kEntry + 8, UINT64_MAX).find("beyond its end"), std::string::npos);
  EXPECT_NE(damaged(kEntry + 56, uint64_t{1} << 40).find("claims to unpack"), std::string::npos);
  EXPECT_NE(damaged(kEntry + 56, uint64_t{100}).find("does not unpack"), std::string::npos);
}

TEST(Image, SurvivesRandomDamage) {
  std::mt19937 random(1);
  const std::string object = built("callee.o");
  for (const std::string& original : {built("lz4.fatbin"), built("zstd.fatbin"), object, archiveOf(object),
                                      portableExecutableWith(built("lz4.fatbin")), wrapPtx({{"name", "text"}})}) {
    for (int round = 0; round < 500; ++round) {
      std::string bytes = original;
      for (const size_t reach : {size_t{128}, bytes.size()}) bytes[random() % reach] = static_cast<char>(random());
      if (round % 8 == 0) bytes.resize(random() % bytes.size());
      EXPECT_NO_THROW(LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
    }
  }
}

}  // namespace
}  // namespace rewarp::image
