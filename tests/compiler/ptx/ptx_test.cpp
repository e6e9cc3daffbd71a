// What instructions compute is the oracle suite's business. These test reading, linking and messages.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "compiler/ir/prepare.h"
#include "compiler/ir/print.h"
#include "compiler/ptx/bounds.h"
#include "compiler/ptx/devicelib/layout.h"
#include "compiler/ptx/program.h"
#include "compiler/ptx/services.h"
#include "compiler/ptx/table.h"
#include "support/error.h"
#include "support/file.h"

namespace rewarp::ptx {
namespace {

const std::string kHeader = ".version 8.0 .target sm_80 .address_size 64\n";

/// `before` is on line 2 and `body` on line 4.
std::string moduleWith(const std::string& body, const std::string& before = "") {
  return kHeader + before +
         "\n.extern .func absent(); .func unary(.reg .b32 x) {} .visible .entry k(.param .u64 argument) {"
         ".reg .b32 r, %x<4>; .reg .b64 w; .reg .pred p;\n" +
         body + "\n}\n";
}

ir::Program lower(const std::string& text) { return Program({{"test.ptx", text}}).lower("k"); }

template <class Action>
Error errorOf(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return {Status::Ok, "no error"};
}

std::string messageFor(const std::string& text) {
  return errorOf([&] { lower(text); }).what();
}

std::vector<std::string> linesOf(const std::string& path) {
  std::istringstream stream(readFile(path));
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with('#')) lines.push_back(line);
  }
  return lines;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

#define EXPECT_HAS(text, part) EXPECT_NE(std::string(text).find(part), std::string::npos) << (text)

TEST(Messages, NameTheFileTheLineAndTheCause) {
  for (const std::string& line : linesOf("errors.txt")) {
    SCOPED_TRACE(line);
    const size_t arrow = line.find(" => ");
    const bool outside = line.starts_with('^');
    const std::string text = line.substr(outside, arrow - outside);
    const Error error = errorOf([&] { lower(outside ? moduleWith("", text) : moduleWith(text)); });
    EXPECT_EQ(error.status(), Status::InvalidPtx);
    EXPECT_HAS(error.what(), outside ? "test.ptx:2: " : "test.ptx:4: ");
    EXPECT_HAS(error.what(), line.substr(arrow + 4));
  }
}

TEST(Messages, ExplainTextThatIsNotPtx) {
  EXPECT_HAS(messageFor(""), "expected the .version that starts a PTX module, but the text ends");
  EXPECT_HAS(messageFor(std::string("\xff\xfe.\0v\0", 6)), "UTF-16");
  EXPECT_HAS(messageFor(kHeader + ".entry k() {\nret;"), "test.ptx:2: this '{' is never closed");
  EXPECT_EQ(errorOf([] { lower(".version 10.0"); }).status(), Status::UnsupportedPtxVersion);
}

TEST(Limits, BoundEveryKindOfNesting) {
  const std::string deep(kMaxNesting + 1, '{'), closed(kMaxNesting + 1, '}');
  for (const std::string& body :
       {deep + closed, "mov.b32 r, " + deep + "r" + closed + ";", "mov.b32 r, " + std::string(100000, '(') + ";",
        "mov.b32 r, " + std::string(100000, '~') + ";"}) {
    EXPECT_HAS(messageFor(moduleWith(body)), "nested more than 128 deep");
  }
  EXPECT_EQ(lower(moduleWith(".reg .b32 many<4000000000>; mov.b32 many3999999999, 0;")).functions.size(), 1);
}

TEST(Reading, DemotingDoublesIsHarmlessWithoutAny) {
  EXPECT_EQ(lower(".version 1.4\n.target sm_10, map_f64_to_f32\n.entry k() { ret; }").name, "k");
}

TEST(Reading, ABadKernelFailsAlone) {
  const Program program({{"test.ptx", moduleWith("ret;", ".entry bad() { what is { this } \"}\" /* } */ }")}});
  EXPECT_EQ(program.lower("k").name, "k");
  EXPECT_HAS(errorOf([&] { program.lower("bad"); }).what(), "test.ptx:2: in kernel bad: unknown instruction 'what'");
  EXPECT_EQ(errorOf([&] { program.lower("third"); }).status(), Status::NotFound);
}

TEST(Reading, SpellingAndDebugOutputChangeNothing) {
  const std::string code = "ld.param.u64 w, [argument]; // why\nmov.u32 r, %tid.x;\nst.global.u32 [w+4], r;";
  const std::string plain = moduleWith(code);
  const std::string annotated =
      moduleWith(".loc 1 2 3\n.loc 1 4 5, function_name $L__info_string0+2, inlined_at 1 2 3\n.pragma \"nounroll\";\n" +
                 code) +
      ".file 1 \"C:\\{dir}\\\", 1700000000, 42\n.section .debug_info { .b32 .debug_abbrev\n.b8 1 }\n@@DWARF .byte "
      "0x01\n";
  const auto printed = [](const std::string& text) { return ir::print(ir::prepare(lower(text)).body); };
  for (const std::string& text :
       {annotated, "#line 5 \"a.cu\"\n# 7\n" + plain, replaced(plain, "\n", "\r\n"), replaced(plain, "\n", "\r"),
        "\xef\xbb\xbf" + plain, plain + std::string(7, '\0'), replaced(plain, " ", " \t/* caf\xc3\xa9 */ "),
        replaced(plain, "st.global.u32", "st .u32 .global"), replaced(plain, "+4", "- -4")}) {
    EXPECT_EQ(printed(text), printed(plain)) << text;
  }
}

TEST(Reading, EveryFormOfRealApplicationsHasARow) {
  const Source source{"forms.txt", ""};
  for (const std::string& form : linesOf("forms.txt")) {
    std::vector<std::string_view> parts;
    for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
      end = form.find('.', start);
      parts.push_back(std::string_view(form).substr(start, end - start));
    }
    const Form matched = matchForm(parts[0], {parts.begin() + 1, parts.end()}, {&source});
    EXPECT_EQ(matched.row->nature == Nature::Missing, parts[0] == "multimem") << form;
  }
}

TEST(Lowering, MissingHardwareTrapsByName) {
  const std::string text = moduleWith("@p wgmma.fence.sync.aligned; multimem.st.b32 [w], r; add.u8x4 r, r, r;");
  EXPECT_HAS(messageFor(text), "add does not take .u8x4");
  const ir::Program program = lower(replaced(text, "sm_80", "sm_120f"));
  ASSERT_EQ(program.traps.size(), 3);
  EXPECT_EQ(program.traps[0].status, Status::NotSupported);
  EXPECT_HAS(program.traps[0].message, "wgmma.fence.sync.aligned");
  EXPECT_HAS(program.traps[1].message, "multimem.st.b32");
  EXPECT_HAS(program.traps[2].message, "add.u8x4");
}

TEST(Lowering, OnlyKernelsThatShareInAClusterRunInSlices) {
  const auto runsInSlices = [](const std::string& code) {
    return std::ranges::count(lower(moduleWith(code)).variables, kClusterMemoryVariable) != 0;
  };
  EXPECT_FALSE(runsInSlices("mov.u32 r, %cluster_ctarank; ld.shared::cluster.b32 r, [r];"));
  EXPECT_TRUE(runsInSlices("barrier.cluster.arrive;"));
  EXPECT_TRUE(runsInSlices("mapa.shared::cluster.u32 r, r, 1;"));
}

TEST(Checking, ReadsEveryFunction) {
  const auto complaint = [](const std::string& text, bool isWhole = true) {
    return std::string(errorOf([&] { Program({{"test.ptx", text}}).check(isWhole); }).what());
  };
  EXPECT_EQ(complaint(moduleWith("")), "no error");
  EXPECT_EQ(complaint(moduleWith("", ".func unused() { frob; }")), "test.ptx:2: unknown instruction 'frob'");
  EXPECT_HAS(complaint(moduleWith("call f;", ".extern .func far(); .func f() { call far; }")),
             "defines the function 'far'");
  EXPECT_EQ(complaint(moduleWith("call absent;"), false), "no error");
  EXPECT_EQ(complaint(moduleWith("", ".extern .func far(); .func unused() { call far; }")), "no error");
}

TEST(Reading, TheNewestDirectivesChangeNothing) {
  const std::string text = kHeader + R"(.metadata_section { .metadata_domain 1 .metadata 0 { "a", .b32 1 } }
      .entry k() .language "cuda c++" .minperctamemory 1024 { .loc 1 2 3
      .loc_intermediate 2 3 4
      ret; }
      .nv_intermediate_source_section { .code_block { .ir_name: "TileIR" .sourceFileName: 2
      .source_begin #loc = "{ ' .source_end } })";
  EXPECT_EQ(lower(text).name, "k");
}

// The GPU that records the oracle lacks these forms.
TEST(Lowering, MixedPrecisionWidensFirst) {
  const auto printed = [](const std::string& code) {
    const std::string start = ".reg .b16 h; ld.param.u64 w, [argument]; ld.b16 h, [w]; ld.b32 r, [w+4];";
    return ir::print(ir::prepare(lower(moduleWith(start + code + "st.b32 [w], r;"))).body);
  };
  const auto numberless = [&](const std::string& code) {
    std::string text = printed(code);
    std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
    return text;
  };
  EXPECT_EQ(numberless("sub.rz.f32.f16 r, h, r;"), numberless("cvt.f32.f16 %x0, h; sub.rz.f32 r, %x0, r;"));
  EXPECT_EQ(numberless("fma.rn.sat.f32.bf16 r, h, h, r;"),
            numberless("cvt.f32.bf16 %x0, h; fma.rn.sat.f32 r, %x0, %x0, r;"));
}

TEST(Lowering, CountsOnlyTheSharedMemoryThatAKernelUses) {
  const std::string variables = ".shared .b8 unused[999]; .shared .b8 three[3]; .extern .shared .align 4 .b8 rest[];";
  EXPECT_EQ(lower(moduleWith(".shared .b32 own; mov.u32 r, three; mov.u32 r, own;", variables)).sharedBytes, 8);
  EXPECT_EQ(lower(moduleWith("mov.u32 r, rest; mov.u32 r, three;", variables)).sharedBytes, 16);
}

TEST(Index, LaysOutParameters) {
  const Program program(
      {{"test.ptx", kHeader + ".entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b,"
                              ".param .align 16 .b8 c[20], .param .f16 d) .reqntid 8, 4 .maxnreg 32 {}"}});
  const KernelSignature& kernel = *program.findKernel("k");
  std::vector<uint32_t> offsets;
  for (const Parameter& parameter : kernel.parameters) offsets.push_back(parameter.offset);
  EXPECT_EQ(offsets, (std::vector<uint32_t>{0, 8, 16, 36}));
  EXPECT_EQ(kernel.parameterBytes, 38);
  EXPECT_EQ(kernel.maxThreads, 32);
  EXPECT_EQ(kernel.requiredBlock, (ir::Dim3{8, 4, 1}));
  EXPECT_EQ(kernel.architecture, 80);
}

TEST(Index, FindsVariablesDeclaredInsideFunctions) {
  const std::string text = moduleWith(".const .b32 g = 5; ld.const.b32 r, [g]; call f;",
                                      ".global .b32 g = 4; .func f() { .reg .b32 r; ld.global.b32 r, [g]; }");
  const Program program({{"test.ptx", text}});
  ASSERT_EQ(program.variables().size(), 2);
  EXPECT_EQ(program.variables()[1].initial[0], std::byte{5});
  EXPECT_EQ(program.lower("k").variables, (std::vector<std::string>{program.variables()[1].name, "g"}));
}

TEST(Index, GivesEachScopeItsOwnVariables) {
  const Program program({{"test.ptx", moduleWith("ld.global.b32 r, [g]; { .global .b32 g = 1; ld.global.b32 r, [g];"
                                                 "{ .global .b32 g = 2; .global .u64 a = g; ld.global.b32 r, [g]; } }"
                                                 "late: .global .b32 n<2>; ld .global .b32 r, [n1];",
                                                 ".global .b32 g = 3;")}});
  EXPECT_EQ(program.lower("k").variables, (std::vector<std::string>{"g", "g#local", "g#local#1", "n1#local"}));
  EXPECT_EQ(program.variables().at(3).relocations.at(0).variable, "g#local#1");
}

TEST(Linking, ResolvesStrongWeakCommonAndPrivateNames) {
  const std::string first =
      moduleWith("ld.global.b32 r, [own]; ld.global.b32 r, [far]; call f;",
                 ".global .b32 own = 1; .extern .global .b32 far; .common .global .b8 c[4]; .weak .func f() { trap; }");
  const std::string second = kHeader +
                             ".global .b32 own = 2; .visible .global .attribute(.managed) .u64 far = generic(own) + 4;"
                             ".common .global .b8 c[8]; .visible .func f() { .reg .b32 r; ld.global.b32 r, [own]; }";
  const Program program({{"first", first}, {"second", second}});
  std::vector<std::string> described;
  for (const Variable& variable : program.variables())
    described.push_back(format("{} {}", variable.name, variable.bytes));
  ASSERT_EQ(described, (std::vector<std::string>{"own 4", "own#1 4", "far 8", "c 8"}));
  const Variable& far = program.variables()[2];
  EXPECT_TRUE(far.managed);
  EXPECT_EQ(far.relocations.at(0).variable, "own#1");
  EXPECT_EQ(far.relocations.at(0).addend, 4);
  const ir::Program lowered = program.lower("k");
  EXPECT_EQ(lowered.variables, (std::vector<std::string>{"own", "far", "own#1"}));
  EXPECT_TRUE(lowered.traps.empty());
  EXPECT_HAS(errorOf([&] { Program({{"a", second}, {"b", second}}); }).what(), "b:2: 'far' is already defined in a");
}

/// Plays the kernels' part.
class Records : public testing::Test {
 protected:
  Records() { initializeRecords(bytes()); }
  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(words_)); }
  RecordBuffer& header() { return *reinterpret_cast<RecordBuffer*>(words_.data()); }

  uint64_t& claim(const std::string& text, const std::vector<uint64_t>& arguments) {
    uint64_t* record = &words_[(sizeof(RecordBuffer) + header().reserved) / 8];
    std::memcpy(record + 1, text.data(), text.size());
    std::ranges::copy(arguments, record + 2 + text.size() / 8);
    header().reserved += * record = 8 * (2 + text.size() / 8 + arguments.size());
    return *record;
  }

  KernelOutput drain() {
    KernelOutput output = drainRecords(bytes(), [](uint64_t address) { return format("at{}", address); });
    rewindRecords(bytes());
    return output;
  }

  std::vector<uint64_t> words_ = std::vector<uint64_t>(recordBufferBytes(256) / 8);
};

TEST_F(Records, WaitForAnUnfinishedOneAndThenReuseTheRoom) {
  claim("a%d", {1});
  uint64_t& size = claim("b%d", {2});
  const uint64_t finished = std::exchange(size, 0);
  claim("c", {});
  EXPECT_EQ(drain().printed, "a1");
  size = finished;
  EXPECT_EQ(drain().printed, "b2c");
  EXPECT_EQ(header().reserved, 0);
}

TEST_F(Records, ReportAnOverflowAndRecover) {
  claim("kept", {});
  claim("", {}) = kOverflowed;
  header().reserved = 1 << 20;
  const KernelOutput output = drain();
  EXPECT_EQ(output.printed, "kept");
  EXPECT_TRUE(output.overflowed);
  claim("next", {});
  EXPECT_EQ(drain().printed, "next");
}

TEST_F(Records, NeverHandTheCLibraryADangerousFormat) {
  claim("%n|%2$d|%99999999d|%.*f|%", {5, 6, 0xffffffff, 0});
  EXPECT_EQ(drain().printed, "%n|%2$d|%99999999d|0.000000|%");
}

TEST_F(Records, ReportEachAssertionOnce) {
  header().assertsClaimed = 2;
  header().asserts[1] = {1, 2, 3, 44, {5, 0, 0}, {6, 7, 0}, 1};
  EXPECT_EQ(drain().assertions, "at2:44: at3: block: [5,0,0], thread: [6,7,0] Assertion `at1` failed.\n");
  EXPECT_EQ(drain().assertions, "");
}

}  // namespace
}  // namespace rewarp::ptx
