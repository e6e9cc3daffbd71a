#include "tools/sim/isa/instruction.h"

#include "support/error.h"
#include "tools/sim/isa/families.h"

namespace rewarp::sim {
namespace {

struct Family {
  Action (*decode)(Syntax&);
  Unit unit;
};

constexpr Family kFamilies[] = {
    {decodeWait, Unit::Wait},     {decodeControl, Unit::Scalar}, {decodeScalar, Unit::Scalar},
    {decodeLds, Unit::Memory},    {decodeMemory, Unit::Memory},  {decodeLanes, Unit::Vector},
    {decodeMatrix, Unit::Vector}, {decodeVector, Unit::Vector},
};

}  // namespace

Instruction decode(const Gpu& gpu, unsigned lanes, std::string_view text, std::span<const uint32_t> words) {
  Instruction instruction;
  instruction.bytes = words.size_bytes();
  Syntax syntax(gpu, lanes, text, words, instruction);
  if (gpu.generation == Generation::Gfx12) {
    const ScalarTraffic traffic = scalarTrafficOf(syntax);
    if (traffic.kind != ScalarTraffic::Kind::None) instruction.traffic = std::make_unique<ScalarTraffic>(traffic);
  }
  for (const Family& family : kFamilies) {
    instruction.action = family.decode(syntax);
    if (!instruction.action) continue;
    syntax.finish();
    instruction.unit = family.unit == Unit::Vector && text.starts_with("s_") ? Unit::Scalar : family.unit;
    return instruction;
  }
  fail(Status::IllegalInstruction, "unknown instruction {}", syntax.mnemonic());
}

void failTooFewRegisters(const Launch& launch) {
  fail(Status::IllegalInstruction, "a register lies beyond the kernel's {} vector registers and {} accumulators",
       launch.vectorRegisters, launch.accumulators);
}

}  // namespace rewarp::sim
