#include <gtest/gtest.h>

#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/compiler_choice.h"
#include "support/error.h"
#include "support/file.h"
#include "support/library.h"

namespace rewarp::codegen::llvm {
namespace {

TEST(Llvm, WritesConstantsExactly) {
  EXPECT_EQ(constant(kI8, 0x1ff).typed(), "i8 -1");
  EXPECT_EQ(constant(kFloat, 1).text, "0x36A0000000000000");
  EXPECT_EQ(constant(kFloat, 0xff800001).text, "0xFFF0000020000000");
  EXPECT_EQ(constant(kHalf.vector(2), 0x3c00).typed(), "<2 x half> splat (half 0xH3C00)");
}

TEST(Llvm, RefusesOperandsOfDifferentTypes) {
  Module module;
  Builder b(module, module.define({"f"}));
  EXPECT_THROW(b.binary("add", i32(1), i64(1)), Error);
}

TEST(Llvm, BuildsAFunctionThatRuns) {
  Module module;
  Builder b(module, module.define({"sum", kI32, {{kPointer, "noalias"}, {kI32}}}));
  const Block done = b.addBlock();
  const Block loop = b.addBlock();
  const Value table = module.constantBytes(std::string_view("\1\0\"\\", 4), 4);
  b.switchOn(b.function().parameter(1), loop, {{0, done}});
  b.moveTo(loop);
  const Phi index = b.phi(kI32);
  const Value next = b.binary("add", index.value, 1);
  b.addIncoming(index, i32(0), {});
  b.addIncoming(index, next, loop);
  const Value bytes = b.resize(b.shuffle(b.load(kI8.vector(4), table, {4}), std::array{3, 0}), 32);
  const Value scaled = b.binary("mul", bytes, b.splat(next, 2));
  const Value total = b.intrinsic(kI32, "vector.reduce.add", {scaled.type}, {scaled});
  b.atomic("add", b.function().parameter(0), total, {4, Ordering::Monotonic, "singlethread"});
  b.branch(b.compare("ult", next, b.function().parameter(1)), loop, done, Expect::True);
  b.moveTo(done);
  const Value slot = b.allocate(kI32, 4, 2);
  b.store(i32(7), b.offset(slot, 4), {.alignment = 4, .isVolatile = true});
  b.fence(Ordering::Sequential);
  const Value seven = b.load(kI32, b.index(kI32, slot, i32(1)), {4, Ordering::Acquire});
  b.ret(b.compareExchange(b.function().parameter(0), i32(558), seven, {4, Ordering::AcquireRelease}));

  const TemporaryFolder folder;
  const std::string path = folder.path() + "/sum.so";
  writeFileAtomically(path, requireCompiler().run({"sum", module.text(), {"-O1", "-fPIC", "-c"}, true}));
  int cell = 0;
  EXPECT_EQ(Library(path).require<int(int*, int)>("sum")(&cell, 3), (1 + 2 + 3) * ('\\' + 1));
  EXPECT_EQ(cell, 7);
}

}  // namespace
}  // namespace rewarp::codegen::llvm
